"""Looking at the watcher's work without a command, which would start one."""

from contextlib import contextmanager

from msgspec.structs import replace

from gpu_tui.base.files import locked
from gpu_tui.fleets.daemon import lock_file
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.watch.state import load_watch_state, save_watch_state
from tests.trouble import is_at_rest
from tests.user import wait_until


def history(user, name="lab"):
    """Oldest first."""
    past = past_operations(FleetFolder(user.home, name))
    return [(each.action, each.outcome) for each in reversed(past)]


def wait_for_state(user, state, name="lab"):
    wait_until(
        lambda: user.record(name).state == state and is_at_rest(user, name), f"{name} to be {state}"
    )


def watchers(user):
    return [p for p in user.background_processes() if "gpu_tui.watch" in p.info["cmdline"]]


@contextmanager
def no_watcher(user):
    """Commands take a watcher to be alive, so that only `watch --once` acts."""
    with locked(lock_file(user.home)):
        yield


def memory(user):
    return load_watch_state(FleetFolder(user.home, "lab"), user.record("lab"))


def remember(user, **fields):
    save_watch_state(FleetFolder(user.home, "lab"), replace(memory(user), **fields))
