"""Runs the real command line in real processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from gpu_tui.base.paths import Home
from gpu_tui.fleets.record import FleetFolder
from tests.specs import profile_text

ROOT = Path(__file__).parent.parent


def wait_until(condition, what="a condition", patience=90):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class User:
    def __init__(self, root, sandbox=True, **variables):
        self.home = Home(root, root, root / "cache", sandbox)
        self.variables = {"GPU_TUI_HOME": str(root), **variables}

    def command(self, *words):
        sandbox = ["--sandbox"] if self.home.sandbox else []
        return [sys.executable, "-m", "gpu_tui", *sandbox, *map(str, words)]

    def environment(self, **variables):
        return {**os.environ, **self.variables, **variables}

    def run(self, *words, status=0, **variables):
        """`status=None` accepts any."""
        done = subprocess.run(
            self.command(*words),
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"status {done.returncode}:\n{done.text}"
        return done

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
        return {
            thing["name"]: thing["id"]
            for thing in self.json("sandbox", "ls")
            if thing["type"].endswith(type_ending)
        }

    def background_processes(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if str(self.home.data) in (process.info["cmdline"] or ())
        ]

    def end_background_processes(self):
        while found := self.background_processes():
            for process in found:
                try:
                    process.kill()
                except psutil.NoSuchProcess:
                    continue
            time.sleep(0.02)
