"""Holding an operation at a known point, and killing it there."""

import os
import signal

import psutil

from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.sandbox import console
from tests.user import wait_until


class Gate:
    """The simulated cloud accepts changes to one type, and answers only once this is opened."""

    def __init__(self, user, type_ending="Instance", method="create"):
        self._user = user
        self._folder = user.home.data.parent / f"gate-{os.urandom(4).hex()}"
        self._folder.mkdir()
        self.variables = user.with_worker_running(f"""
            import os, pathlib, time
            from gpu_tui.sandbox.cloud import SimulatedCloud

            def held(self, token, *rest, real=SimulatedCloud.{method}):
                answer, gate = real(self, token, *rest), pathlib.Path({str(self._folder)!r})
                if token.endswith({type_ending!r}):
                    (gate / os.urandom(4).hex()).touch()
                    while gate.exists():
                        time.sleep(0.02)
                return answer

            SimulatedCloud.{method} = held
        """)

    def reach(self, *words, held=2):
        self._user.run(*words, "--yes", "--detach", **self.variables)
        self.wait_for(held)
        return self

    def wait_for(self, held):
        wait_until(lambda: len(list(self._folder.iterdir())) >= held, "calls at the gate")

    def open(self):
        self._folder.rename(self._folder.with_suffix(".open"))


def fails(user, fault, *words, allow=0):
    console.set_fault(user.home.sandbox_cloud, fault, allow=allow)
    done = user.run(*words, "--yes", status=1)
    console.set_fault(user.home.sandbox_cloud, "none")
    return done.text


def worker_of(user, name="lab"):
    return psutil.Process(user.record(name).operation.pid)


def engine_of(user, name="lab"):
    (engine,) = (child for child in worker_of(user, name).children() if child.name() == "pulumi")
    return engine


def is_at_rest(user, name="lab"):
    """A worker saves the record first, then the ledger, and ends its journal last."""
    if user.record(name).state == "busy":
        return False
    return all(past.outcome != "running" for past in past_operations(FleetFolder(user.home, name)))


def settled(user, name="lab"):
    """The fleet's state, once its operation has ended."""
    wait_until(lambda: is_at_rest(user, name), "the operation to end")
    return user.record(name).state


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def crash(user, name="lab"):
    """As in a power cut: the engine has no time to notice that its worker has gone."""
    worker, engine = worker_of(user, name), engine_of(user, name)
    os.killpg(worker.pid, signal.SIGKILL)
    wait_until(lambda: is_gone(engine), "the engine to die")
    assert settled(user, name) == "interrupted"


def lock_file(user):
    (path,) = user.home.state.glob("state/.pulumi/locks/**/*.json")
    return path


def serials(user, type_ending="Instance"):
    """Unlike a name or an id, a serial number never passes to a replacement."""
    return {thing.serial for thing in user.things(type_ending)}
