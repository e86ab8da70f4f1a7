"""Starts commands and workers by forking a server that has already imported them.

Imports, the clouds' SDKs above all, are half of what a command costs. Each child is still a process
of its own, with its own session, environment and signals. Nothing outside the sandbox is
forked, nor is the watcher, whose environment the product reads from outside.
"""

import gc
import json
import os
import runpy
import select
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from gpu_tui.base.processes import _open_log
from gpu_tui.operations.client import Worker
from tests import vault

ADDRESS = "TESTS_FORK_SERVER"
_WORKER = "gpu_tui.operations.worker"
_CHANNEL = 3  # a worker's descriptor for talking to its client


class ForkServer:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="gpu-tui-tests-")
        self.address = f"{self._folder.name}/socket"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self.address)
            listener.listen(64)  # requests wait here while the server loads
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=Path(__file__).parent.parent,
                stdin=listener,
                env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"},
            )

    def use(self, monkeypatch):
        monkeypatch.setenv(ADDRESS, self.address)
        monkeypatch.setattr(Worker, "_start", _start_worker)

    def end_children(self):
        for child in psutil.Process(self._process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def close(self):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()


def is_worker_of(process, home):
    """A fork has the server's command line, so it is known by its log."""
    try:
        is_fork = process.info["cmdline"][1:] == ["-m", __name__]
        return is_fork and str(home.background_log) in {f.path for f in process.open_files()}
    except (psutil.Error, TypeError):
        return False


def can_run(command, environment):
    """Return whether a fork would do. Python reads its own variables only when it starts."""
    is_plain = command[:4] == [sys.executable, "-m", "gpu_tui", "--sandbox"]
    special = {name for name, _ in environment.items() - os.environ.items()}
    return is_plain and ADDRESS in environment and not any("PYTHON" in name for name in special)


def run(command, environment, timeout):
    """Run a command to its end with no input, and return what `subprocess.run` would."""
    with (
        Path(os.devnull).open() as stdin,
        tempfile.TemporaryFile("a+") as stdout,
        tempfile.TemporaryFile("a+") as stderr,
        _request(command[2:], environment, [f.fileno() for f in (stdin, stdout, stderr)]) as child,
    ):
        child.settimeout(timeout)
        status = int(child.recv(16))
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


def _start_worker(worker, channel, spawn=Worker._start):
    home = worker._home
    if not home.sandbox or ADDRESS not in os.environ:
        spawn(worker, channel)
        return
    log = _open_log(home)
    with Path(os.devnull).open() as stdin, os.fdopen(log, "a"):
        words = [_WORKER, *home.as_arguments(), str(_CHANNEL)]
        _request(words, os.environ, [stdin.fileno(), log, log, channel.fileno()]).close()


def _request(words, environment, descriptors):
    """Return a socket on which the child's exit status will come."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(environment[ADDRESS])
    socket.send_fds(connection, [b"."], descriptors)
    connection.sendall(json.dumps([words, dict(environment), str(Path.cwd())]).encode() + b"\n")
    connection.shutdown(socket.SHUT_WR)
    return connection


def load_everything():
    """Import the commands, the worker, and what the programs use of the SDKs."""
    from gpu_tui.clouds.registry import clouds

    commands = Path(import_module("gpu_tui.cli").__file__).parent.glob("[!_]*.py")
    programs = [f"clouds.{name}.program" for name, cloud in clouds().items() if cloud.plugin]
    others = ["operations.worker.serving", "watch.loop"]
    for module in (*(f"cli.{path.stem}" for path in commands), *programs, *others):
        import_module(f"gpu_tui.{module}")
    for module in ("gcp.container", "gcp.projects", "gcp.serviceaccount", "ovh.cloudproject"):
        vars(import_module(f"pulumi_{module}"))
    gc.freeze()


def _serve():
    at_start, parent, waiting = dict(os.environ), os.getppid(), {}
    gc.disable()
    load_everything()
    set_by_imports = dict(os.environ.items() - at_start.items())
    Worker._start = _start_worker
    vault.use_for_new_stacks(setattr)

    listener = socket.socket(fileno=0)
    while os.getppid() == parent:
        for ready in select.select([listener, *waiting], [], [], 1)[0]:
            if ready is not listener:
                _report_exit(ready, *waiting.pop(ready))
                continue
            connection, _ = listener.accept()
            _, descriptors, _, _ = socket.recv_fds(connection, 1, 4)
            with connection.makefile("rb") as stream:
                request = stream.read()
            if request.endswith(b"\n"):  # else a test has killed the sender
                words, environment, folder = json.loads(request)
                if not (pid := os.fork()):
                    for each in (connection, *(other for _, other in waiting.values())):
                        each.close()
                    for pidfd in waiting:
                        os.close(pidfd)
                    _become(words, environment | set_by_imports, folder, descriptors)
                waiting[os.pidfd_open(pid)] = pid, connection
            for descriptor in descriptors:
                os.close(descriptor)


def _report_exit(pidfd, pid, connection):
    os.close(pidfd)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with connection, suppress(ConnectionError):  # nobody waits for a worker
        connection.send(b"%d" % status)


def _become(words, environment, folder, descriptors):
    """Do what `python -m` would, in the child."""
    status = 1
    try:
        os.setsid()
        os.chdir(folder)
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
        os.closerange(len(descriptors), max(descriptors) + 1)
        if words[0] == _WORKER:
            os.umask(0o077)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv, tempfile.tempdir = words, None
        runpy.run_module(words[0], run_name="__main__")
    except SystemExit as exit:
        status = exit.code or 0
    except BaseException:  # noqa: BLE001 - reported as the interpreter would
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    _serve()
