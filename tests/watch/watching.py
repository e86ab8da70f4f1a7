"""Letting the watcher work on the sandbox's clock, and seeing what it did."""

from contextlib import contextmanager, suppress

import psutil

from gpu_tui.base.files import locked
from gpu_tui.fleets.daemon import lock_file
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.watch.state import load_watch_state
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
        for waiting in watchers(user):  # a deploy starts one anyway, which waits for the lock
            with suppress(psutil.NoSuchProcess):
                waiting.kill()
        wait_until(lambda: not watchers(user), "those that were waiting to end")


def watch_state(user):
    return load_watch_state(FleetFolder(user.home, "lab"), user.record("lab"))


def check(user, after=0, **options):
    """Let some seconds pass, then run `watch --once`."""
    user.let_pass(after)
    return user.run("watch", "--once", **options)


def check_until(user, condition):
    """Check every four minutes, as cron might, for up to two hours."""
    for _ in range(30):
        check(user, after=240, status=None)
        if condition():
            return
    raise AssertionError(f"it never happened: {watch_state(user)}")


def let_time_pass(user, until):
    """Advance the clock under a running watcher, never by more than it takes for a gap."""

    def advance():
        if is_at_rest(user) and user.now() - watch_state(user).checked < 240:
            user.let_pass(30)
        return until()

    wait_until(advance, "the watcher")
