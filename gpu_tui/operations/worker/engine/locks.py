"""Who holds Pulumi's lock on a stack, and whether they live."""

from datetime import datetime

import psutil

from gpu_tui.base.errors import Failed, Failure
from gpu_tui.fleets.record import LOCKED, this_host
from gpu_tui.operations.messages import LockHolder
from gpu_tui.operations.worker.engine.diagnosis import LOCK_LINE, TORN_LOCK
from gpu_tui.operations.worker.engine.stack import FleetStack


def lock_holders(stack: FleetStack) -> tuple[LockHolder, ...]:
    """Pulumi has no command that lists locks. Creating a stack that exists changes nothing,
    and takes the lock first, so its refusal names the holders on every self-managed backend."""
    if (stack.backend or "").startswith("http"):
        with stack.diagnosed():
            mine = [s for s in stack.workspace.list_stacks() if s.name == stack.folder.name]
        updating = any(summary.update_in_progress for summary in mine)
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
            LockHolder(f"{user}@{host} (pid {pid})", since, _lives(host, int(pid), since))
            for user, host, pid, since in LOCK_LINE.findall(error.detail)
        )
    return ()


def _lives(host: str, pid: int, since: str) -> bool | None:
    if host != this_host():
        return None
    try:
        process = psutil.Process(pid)
        # A process that began after the lock was taken has only inherited the number.
        took_it = process.create_time() <= datetime.fromisoformat(since).timestamp() + 2
        return took_it and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def in_use(stack: FleetStack) -> Failure | None:
    """Creates are pending during a teammate's healthy deploy, too."""
    for holder in lock_holders(stack):
        if holder.alive is not False:
            return Failure(
                f"{stack.folder.name} is being changed by somebody else. {holder}",
                "Wait for that to end. If it has died, run "
                f"`{stack.folder.home.command(f'recover {stack.folder.name}')}`.",
                kind=LOCKED,
            )
    return None
