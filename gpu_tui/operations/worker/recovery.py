"""After a crash: which creates really happened, and taking those into Pulumi's state."""

from collections.abc import Iterator

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.text import pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.journal import JournalWriter
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.messages import Pending
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.snapshot import Resource
from gpu_tui.operations.worker.matching import (
    claim,
    is_made_from,
    unknown_to,
    with_adopted,
    with_slots_of,
)


def look_up(
    current: CurrentState, unknown: list[CloudResource]
) -> Iterator[tuple[Resource, Pending]]:
    """Yield each unfinished create with what the cloud has of it, which leaves `unknown`."""
    spec = current.spec
    if not spec:
        if current.snapshot.pending_creates:
            raise GpuTuiError("The stack does not say which fleet they belong to.")
        return

    pending = {resource["urn"]: resource for resource in current.snapshot.pending_creates}
    for resource in pending.values():
        yield resource, claim(spec, unknown, resource)
    # A create whose provider died, or lost the cloud's answer, counts as failed and not as pending.
    if unknown and not current.snapshot.is_empty:
        current.stack.preview(with_slots_of(unknown, spec), lambda event: None)
        for resource in current.snapshot.planned_creates(current.stack.saved_plan()):
            if resource["urn"] not in pending and (made := claim(spec, unknown, resource)).found_id:
                yield resource, made


def find_orphans(current: CurrentState, spec: Spec) -> list[CloudResource]:
    """Return what carries the fleet's id in the cloud, and is not in Pulumi's state."""
    exists = cloud_api(current.stack.runner.home, cloud_of(spec)).list_resources(spec)
    return unknown_to(current.snapshot, spec, exists)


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
    """Raise if the cloud has resources of the fleet, which an empty state would make again."""
    if found := find_orphans(current, spec):
        raise GpuTuiError(
            f"Pulumi's state of {spec.name} is empty, but these already exist: "
            f"{', '.join(each.name for each in found)}.",
            "Restore the state from a backup, or delete them in the cloud's console.",
        )


def orphan_warnings(current: CurrentState, found: list[CloudResource]) -> list[str]:
    names = ", ".join(each.name for each in found)
    recover = current.stack.runner.home.command(f"recover {current.record.name}")
    return [f"These already exist, unknown to Pulumi: {names}. Run `{recover}`."] if found else []


def would_duplicate(
    current: CurrentState, spec: Spec, found: list[CloudResource]
) -> Failure | None:
    """Return why the saved plan must not run, if it creates what the cloud already has."""
    if (
        found and current.has_made_nothing
    ):  # the plan may be for another cloud, and would strand them
        return Failure(orphan_warnings(current, found)[0])
    planned = list(current.snapshot.planned_creates(current.stack.saved_plan())) if found else []
    twice = [f for f in found if any(is_made_from(spec, f, each) for each in planned)]
    return Failure(orphan_warnings(current, twice)[0]) if twice else None


def orphaned_creates(
    current: CurrentState, spec: Spec, failed: list[Resource]
) -> list[CloudResource]:
    """Return what the cloud has of creates that were reported as failed."""
    return [
        f
        for f in find_orphans(current, spec)
        if any(is_made_from(spec, f, each) for each in failed)
    ]


def adopt(current: CurrentState, journal: JournalWriter) -> bool:
    """Write each resource that was found into the state with its id, as its create would have.
    Unlike an import this keeps inputs that the cloud never tells, such as SSH keys, so the next
    `up` has no reason to replace the machine. Returns whether any was; the caller refreshes."""
    resources = before = current.snapshot.deployment.get("resources") or []
    for resource, pending in look_up(
        current, find_orphans(current, current.spec) if current.spec else []
    ):
        journal.note(f"{pending.name}: {'adopted' if pending.found_id else 'was never made'}")
        if pending.found_id:
            adopted = resource | {"id": pending.found_id, "outputs": resource.get("inputs", {})}
            resources = with_adopted(resources, adopted)
    if resources != before or current.snapshot.deployment.get("pending_operations"):
        current.stack.rewrite(current.snapshot, resources)
    return resources != before
