"""Runs the real command line in real processes."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from pathlib import Path

import psutil

from gpu_tui.base.paths import Home, clock_offset
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.sandbox.console import advance_clock, everything
from tests import forking
from tests.specs import profile_text

ROOT = Path(__file__).parent.parent


def wait_until(condition, what="a condition", timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Terminal:
    """A command on a terminal of its own, which can be typed at and closed."""

    _CONTROLLING = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"

    def __init__(self, command, environment):
        self._ours, theirs = pty.openpty()
        wrapped = [sys.executable, "-c", self._CONTROLLING, *command]
        self.process = subprocess.Popen(wrapped, stdin=theirs, env=environment)
        os.close(theirs)
        self.text = ""

    def _read(self):
        """False once the command has closed its end."""
        assert select.select([self._ours], [], [], 90)[0], f"stuck after:\n{self.text}"
        try:
            chunk = os.read(self._ours, 65536)
        except OSError:
            return False
        self.text += chunk.decode(errors="replace")
        return bool(chunk)

    def answer(self, prompt, keys=""):
        """Wait for text that has come since the last answer, then type."""
        while prompt not in self.text:
            assert self._read(), f"no {prompt!r} in:\n{self.text}"
        self.text = self.text.partition(prompt)[2]
        os.write(self._ours, keys.encode())

    def hang_up(self):
        os.close(self._ours)
        return self.process.wait(90)

    def status(self):
        while self._read():
            assert "Traceback" not in self.text, self.text
        status = self.process.wait(90)
        os.close(self._ours)
        return status


class User:
    def __init__(self, root, sandbox=True, **variables):
        self.home = Home(root, root, root / "cache", sandbox)
        self.variables = {"GPU_TUI_HOME": str(root), **variables}

    @property
    def cloud_folder(self):
        return Path(self.variables.get("GPU_TUI_SANDBOX_CLOUD", self.home.sandbox_cloud))

    def command(self, *words):
        sandbox = ["--sandbox"] if self.home.sandbox else []
        return [sys.executable, "-m", "gpu_tui", *sandbox, *map(str, words)]

    def environment(self, **variables):
        return {**os.environ, **self.variables, **variables}

    def run(self, *words, status=0, **variables):
        """`status=None` accepts any."""
        command, environment = self.command(*words), self.environment(**variables)
        if forking.can_run(command, environment):
            done = forking.run(command, environment, timeout=240)
        else:
            streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
            done = subprocess.run(command, env=environment, timeout=240, **streams)
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"status {done.returncode}:\n{done.text}"
        return done

    def terminal(self, *words, **variables):
        return Terminal(self.command(*words), self.environment(**variables))

    def json(self, *words, **variables):
        return json.loads(self.run(*words, "--json", **variables).stdout)

    def save(self, name, *shape, **tables):
        path = self.home.profiles / f"{name}.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(profile_text(*shape, **tables))
        return path

    def up(self, name, *shape, **tables):
        self.save(name, *shape, **tables)
        return self.run("up", name, "--yes")

    def changes(self, name):
        """The preview's counts that are not zero."""
        return {op: n for op, n in self.json("preview", name)["changes"].items() if n}

    def record(self, name):
        return FleetFolder(self.home, name).load()

    def cloud(self, type_ending=""):
        """What exists in the simulated cloud, as {name: id}."""
        return {thing.name: thing.id for thing in self.things(type_ending)}

    def things(self, type_ending=""):
        """Return the same in full, with namesakes."""
        return [
            thing for thing in everything(self.cloud_folder) if thing.type.endswith(type_ending)
        ]

    def now(self):
        return time.time() + clock_offset(self.cloud_folder)

    def let_pass(self, seconds):
        """Advance the sandbox's clock."""
        advance_clock(self.cloud_folder, seconds)

    def background_processes(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if str(self.home.data) in (process.info["cmdline"] or ())
            or forking.is_worker_of(process, self.home)
        ]

    def end_background_processes(self):
        while self.home.data.exists() and (found := self.background_processes()):
            for process in found:
                try:
                    process.kill()
                except psutil.NoSuchProcess:
                    continue
            time.sleep(0.02)
