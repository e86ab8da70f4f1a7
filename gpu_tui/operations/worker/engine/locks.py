"""Who holds Pulumi's lock on a stack, and whether they are still running."""

from datetime import datetime

import psutil

from gpu_tui.base.errors import Failed, Failure
from gpu_tui.fleets.record import LOCKED, this_host
from gpu_tui.operations.messages import LockHolder
from gpu_tui.operations.worker.engine.diagnosis import LOCK_LINE, TORN_LOCK, lock_failure
from gpu_tui.operations.worker.engine.stack import FleetStack


def lock_holders(stack: FleetStack) -> tuple[LockHolder, ...]:
    """Return who holds the stack's lock.

    Pulumi has no command for this. But creating a stack that exists changes nothing and takes the
    lock first, so its error names the holders on every self-managed backend.
    """
    if (stack.backend or "").startswith("http"):
        with stack.diagnosed():
            ours = [s for s in stack.workspace.list_stacks() if s.name == stack.folder.name]
        updating = any(summary.update_in_progress for summary in ours)
        return (LockHolder("an update in Pulumi Cloud", "earlier", None),) if updating else ()
    try:
        stack.create()
    except Failed as error:
        if error.failure.kind != LOCKED:
            raise
        if TORN_LOCK in error.detail:
            alive = None if stack.backend else False
            return (LockHolder("an unknown process (the lock is half written)", "earlier", alive),)
        return tuple(
            LockHolder(f"{user}@{host} (pid {pid})", since, _is_alive(host, int(pid), since))
            for user, host, pid, since in LOCK_LINE.findall(error.detail)
        )
    return ()


def _is_alive(host: str, pid: int, since: str) -> bool | None:
    if host != this_host():
        return None
    try:
        process = psutil.Process(pid)
        # A process that began after the lock was taken has only reused the pid.
        is_holder = process.create_time() <= datetime.fromisoformat(since).timestamp() + 2
        return is_holder and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def in_use(stack: FleetStack) -> Failure | None:
    """Return a failure if someone may be deploying, whose pending creates are then no crash."""
    for holder in lock_holders(stack):
        if holder.alive is not False:
            message = f"{stack.folder.name} is being changed by somebody else. {holder}"
            return lock_failure(stack.folder, message)
    return None
