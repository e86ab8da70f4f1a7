"""After a crash: which creates really happened, and taking those into Pulumi's state."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.text import pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.journal import JournalWriter
from gpu_tui.fleets.progress import urn_name
from gpu_tui.fleets.record import LOCKED
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.messages import Pending, Review
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.locks import lock_holders
from gpu_tui.operations.worker.engine.snapshot import Resource, cloud_name

_NO_ID = "missing ID"  # what Pulumi's bridge stores for a resource that has only a name


def review(current: CurrentState, review: Review) -> Review:
    holders = lock_holders(current.stack)
    review = replace(review, holders=holders)
    if any(holder.alive for holder in holders):
        refusal = Failure("A live process holds the lock.", "Wait for it to end.", kind=LOCKED)
        return replace(review, refusal=refusal)
    try:
        unknown = find_orphans(current, current.spec) if current.spec else []
        pending = tuple(found for _, found in _look_up(current, unknown))
    except GpuTuiError as error:
        names = ", ".join(
            urn_name(resource["urn"]) for resource in current.snapshot.pending_creates
        )
        refusal = Failure(
            f"What exists cannot be checked{f' (pending: {names})' if names else ''}, "
            f"and gpu-tui will not guess. {error.message}",
            error.hint,
            error.detail,
        )
        return replace(review, refusal=refusal)
    is_known = not current.spec or (current.is_remembered and current.record.live_spec is not None)
    is_sound = is_known and not holders and not pending and current.record.state != "interrupted"
    if current.spec and unknown and not pending:  # else a later round may adopt them
        review = replace(review, warnings=(str(unmanaged(current.spec, unknown)),))
    return replace(review, pending=pending, needless=is_sound)


def _look_up(
    current: CurrentState, unknown: list[CloudResource]
) -> Iterator[tuple[Resource, Pending]]:
    """Takes out of `unknown` each thing that it can match to a create."""
    spec = current.spec
    if not spec:
        if current.snapshot.pending_creates:
            raise GpuTuiError("The stack does not say which fleet they belong to.")
        return

    def claim(resource: Resource) -> Pending:
        found = next((f for f in unknown if _is_made_from(spec, f, resource)), None)
        if found:
            unknown.remove(found)
        return Pending(resource["urn"], urn_name(resource["urn"]), found.id if found else None)

    pending = {resource["urn"]: resource for resource in current.snapshot.pending_creates}
    for resource in pending.values():
        yield resource, claim(resource)
    # A create whose provider died, or lost the cloud's answer, counts as failed and not as pending.
    if unknown and not current.snapshot.is_empty:
        current.stack.preview(_with_slots_of(unknown, spec), lambda event: None)
        for resource in current.snapshot.planned_creates(current.stack.saved_plan()):
            if resource["urn"] not in pending and (made := claim(resource)).found_id:
                yield resource, made


def _with_slots_of(found: list[CloudResource], spec: Spec) -> Spec:
    """A state that was restored from a backup may be of a smaller fleet than exists."""
    named = (re.fullmatch(rf"{spec.prefix}-(\d+)(-data)?", each.name) for each in found)
    slots = {*spec.slots, *(int(name[1]) for name in named if name)}
    return replace(spec, slots=tuple(sorted(slots))) if spec.slots else spec


def find_orphans(current: CurrentState, spec: Spec) -> list[CloudResource]:
    """What carries the fleet's id in the cloud, and is neither in the state nor a group's node."""
    cloud = cloud_of(spec)
    known = {(f.type, f.name if f.id == _NO_ID else f.id) for f in current.snapshot.found(spec)}
    has_group = not cloud.declares_nodes(spec.kind) and not current.snapshot.is_empty
    return [
        found
        for found in cloud_api(current.stack.runner.home, cloud).inventory(spec)
        if (found.type, found.id) not in known
        and not (has_group and cloud.resource_type(found.type).role == "node")
    ]


def unmanaged(spec: Spec, found: list[CloudResource]) -> GpuTuiError:
    cloud = cloud_of(spec)
    listing = (f"  {cloud.resource_type(f.type).title} {f.name} ({f.id})" for f in found)
    return GpuTuiError(
        "\n".join(
            [
                f"{pluralize(len(found), 'resource')} of {spec.name} left behind, "
                "unknown to Pulumi:",
                *listing,
            ]
        ),
        f"They may be billing. Delete them in {cloud.title}'s console, then run this again.",
    )


def refuse_if_state_was_lost(current: CurrentState, spec: Spec) -> None:
    """Deploying from an empty state would make a second of everything that is still there."""
    if found := find_orphans(current, spec):
        raise GpuTuiError(
            f"Pulumi's state of {spec.name} is empty, but these already exist: "
            f"{', '.join(each.name for each in found)}.",
            "Restore the state from a backup, or delete them in the cloud's console.",
        )


def orphan_warnings(current: CurrentState, found: list[CloudResource]) -> list[str]:
    names = ", ".join(each.name for each in found)
    recover = current.stack.runner.home.command(f"recover {current.record.name}")
    return [f"These already exist, unknown to Pulumi: {names}. Run `{recover}`."] * bool(found)


def would_duplicate(
    current: CurrentState, spec: Spec, found: list[CloudResource]
) -> Failure | None:
    """Why the saved plan must not run, if it creates what the cloud already has."""
    if (
        found and current.has_made_nothing
    ):  # the plan may be for another cloud, and would strand them
        return Failure(orphan_warnings(current, found)[0])
    planned = list(current.snapshot.planned_creates(current.stack.saved_plan())) if found else []
    twice = [f for f in found if any(_is_made_from(spec, f, each) for each in planned)]
    return Failure(orphan_warnings(current, twice)[0]) if twice else None


def orphaned_creates(
    current: CurrentState, spec: Spec, failed: list[Resource]
) -> list[CloudResource]:
    """What the cloud has of creates that were reported as failed."""
    return [
        f
        for f in find_orphans(current, spec)
        if any(_is_made_from(spec, f, each) for each in failed)
    ]


def _is_made_from(spec: Spec, found: CloudResource, resource: Resource) -> bool:
    name = cloud_name(spec, resource)
    is_prefix = name.endswith("-")
    return found.type == resource["type"] and (
        found.name.startswith(name) if is_prefix else found.name == name
    )


def recover(current: CurrentState, journal: JournalWriter, break_lock: bool) -> None:
    if holders := lock_holders(current.stack):
        for holder in holders:
            journal.note(str(holder))
            if holder.alive or (holder.alive is None and not break_lock):
                raise GpuTuiError(f"The lock was left alone. {holder}")
        current.stack.remove_locks()
        journal.note("Removed the lock.")
    adopt(current, journal)


def adopt(current: CurrentState, journal: JournalWriter) -> bool:
    """Write each resource that was found into the state with its id, as its create would have.
    Unlike an import this keeps inputs that the cloud never tells, such as SSH keys, so the next
    `up` has no reason to replace the machine. Returns whether any was; the caller refreshes."""
    resources = before = current.snapshot.deployment.get("resources") or []
    for resource, pending in _look_up(
        current, find_orphans(current, current.spec) if current.spec else []
    ):
        journal.note(f"{pending.name}: {'adopted' if pending.found_id else 'was never made'}")
        if pending.found_id:
            adopted = resource | {"id": pending.found_id, "outputs": resource.get("inputs", {})}
            resources = _with_adopted(resources, adopted)
    if resources != before or current.snapshot.deployment.get("pending_operations"):
        current.stack.rewrite(current.snapshot, resources)
    return resources != before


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
