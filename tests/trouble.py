"""Holding an operation at a known point, and killing it there."""

import os
import signal
from contextlib import contextmanager

import psutil

from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.sandbox import console, faults
from gpu_tui.sandbox.store import transaction
from tests.user import wait_until


class Gate:
    """Holds up or fails some calls of the next operation that makes such calls.

    Held calls have taken effect, and failed ones have not, unless `after` says otherwise.
    """

    def __init__(
        self, user, type_ending="Instance", method="create", name="", error="", after=None
    ):
        self._user, self._key = user, os.urandom(4).hex()
        after = not error if after is None else after
        with self._stored() as stored:
            stored[self._key] = faults.Gate(method, type_ending, name, after, error)

    @contextmanager
    def _stored(self):
        with transaction(self._user.cloud_folder) as store, faults.stored_gates(store) as stored:
            yield stored

    def reach(self, *words, held=2):
        """Start a command, and return once that many of its calls are held."""
        self._user.run(*words, "--yes", "--detach")
        self.wait_for(held)
        return self

    def wait_for(self, held):
        def caught():
            with self._stored() as stored:
                return stored[self._key].caught

        wait_until(lambda: caught() >= held, "calls at the gate")

    def open(self):
        with self._stored() as stored:
            del stored[self._key]

    def fail(self, error):
        """Fail the calls that are held, and those still to come."""
        with self._stored() as stored:
            stored[self._key].error = error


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
