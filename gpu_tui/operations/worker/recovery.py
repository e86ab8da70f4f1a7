"""After a crash: whose lock it is, and which of the pending creates really happened."""

from collections.abc import Iterator
from datetime import datetime

import psutil
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.clouds.api import Found
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.spec import Spec
from gpu_tui.fleets.journal import JournalWriter
from gpu_tui.fleets.progress import urn_name
from gpu_tui.fleets.record import this_host
from gpu_tui.operations.far_end import cloud_api
from gpu_tui.operations.messages import LockHolder, Pending, Review
from gpu_tui.operations.reaper import reap
from gpu_tui.operations.worker.diagnosis import LOCK_LINE, LOCKED
from gpu_tui.operations.worker.situation import Situation
from gpu_tui.operations.worker.snapshot import Resource, cloud_name
from gpu_tui.operations.worker.stack import FleetStack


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


def refuse_if_in_use(stack: FleetStack) -> None:
    """Creates are pending during a teammate's healthy deploy, too."""
    for holder in lock_holders(stack):
        if holder.alive is not False:
            raise Failed(
                Failure(
                    f"{stack.folder.name} is being changed by somebody else. {holder}",
                    "Wait for that to end. If it has died, run "
                    f"`{stack.folder.home.command(f'recover {stack.folder.name}')}`.",
                    kind=LOCKED,
                )
            )


def review(seen: Situation, review: Review) -> Review:
    if seen.record.operation:
        reap(seen.record.operation.marker)  # its worker is dead, or the fleet would be busy
    holders = lock_holders(seen.stack)
    review = replace(review, holders=holders)
    if any(holder.alive for holder in holders):
        refusal = Failure("A live process holds the lock.", "Wait for it to end.", kind=LOCKED)
        return replace(review, refusal=refusal)
    try:
        pending = tuple(found for _, found in _look_up(seen))
    except GpuTuiError as error:
        names = ", ".join(urn_name(resource["urn"]) for resource in seen.snapshot.pending_creates)
        refusal = Failure(
            f"The cloud cannot be asked whether {names} exist, and gpu-tui will not guess. "
            f"{error.message}",
            error.hint,
            error.detail,
        )
        return replace(review, refusal=refusal)
    is_sound = not holders and not pending and seen.record.state != "interrupted"
    return replace(review, pending=pending, needless=is_sound)


def _look_up(seen: Situation) -> Iterator[tuple[Resource, Pending]]:
    if not seen.snapshot.pending_creates:
        return
    if not seen.spec:
        raise GpuTuiError("The stack does not say which fleet they belong to.")
    unknown = strays(seen, seen.spec)
    for resource in seen.snapshot.pending_creates:
        matches = [found for found in unknown if _is_made_from(seen.spec, found, resource)]
        if matches:
            unknown.remove(matches[0])
        found_id = matches[0].id if matches else None
        yield resource, Pending(resource["urn"], urn_name(resource["urn"]), found_id)


def strays(seen: Situation, spec: Spec) -> list[Found]:
    """What carries the fleet's id in the cloud, and is not in Pulumi's state."""
    known = {(resource["type"], resource["id"]) for resource in seen.snapshot.resources}
    inventory = cloud_api(seen.stack.runner.home, cloud_of(spec)).inventory(spec)
    return [found for found in inventory if (found.type, found.id) not in known]


def _is_made_from(spec: Spec, found: Found, resource: Resource) -> bool:
    name = cloud_name(spec, resource)
    is_prefix = name.endswith("-")
    return found.type == resource["type"] and (
        found.name.startswith(name) if is_prefix else found.name == name
    )


def recover(seen: Situation, journal: JournalWriter, break_lock: bool) -> None:
    """Adopt by writing each pending resource into the state with its id, as its create would
    have. Unlike an import this keeps inputs that the cloud never tells, such as SSH keys, so the
    next `up` has no reason to replace the machine. The caller then refreshes."""
    if holders := lock_holders(seen.stack):
        for holder in holders:
            journal.note(str(holder))
            if holder.alive or (holder.alive is None and not break_lock):
                raise GpuTuiError(f"The lock was left alone. {holder}")
        seen.stack.remove_locks()
        journal.note("Removed the lock.")
    if not seen.snapshot.deployment.get("pending_operations"):
        return
    resources = list(seen.snapshot.deployment.get("resources") or ())
    for resource, pending in _look_up(seen):
        journal.note(f"{pending.name}: {'adopted' if pending.found_id else 'was never made'}")
        if pending.found_id:
            adopted = resource | {"id": pending.found_id, "outputs": resource.get("inputs", {})}
            resources = _with_adopted(resources, adopted)
    seen.stack.rewrite(seen.snapshot, resources)


def _with_adopted(resources: list[Resource], adopted: Resource) -> list[Resource]:
    """A URN may have one live resource. If the create was a replacement, that is the old one
    until the next `up`, which deletes the adopted one and replaces again. Where the old one was
    already deleted, the adopted one takes its place."""
    for index, resource in enumerate(resources):
        if resource["urn"] == adopted["urn"] and not resource.get("delete"):
            if not resource.get("pendingReplacement"):
                return [*resources, adopted | {"delete": True}]
            return _after_dependencies([*resources[:index], adopted, *resources[index + 1 :]])
    return [*resources, adopted]


def _after_dependencies(resources: list[Resource]) -> list[Resource]:
    """The engine refuses a state in which a resource comes before one that it depends on."""
    first_of = {resource["urn"]: resource for resource in reversed(resources)}
    ordered: dict[int, Resource] = {}

    def place(resource: Resource) -> None:
        if id(resource) not in ordered:
            provider = resource.get("provider", "").rpartition("::")[0]
            for urn in (resource.get("parent"), provider, *resource.get("dependencies", ())):
                if urn in first_of:
                    place(first_of[urn])
            ordered[id(resource)] = resource

    for resource in resources:
        place(resource)
    return list(ordered.values())
