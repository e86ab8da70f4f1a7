"""Stopping and starting, which must not finish some other change that failed earlier."""

from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.spec import Spec, slot_of
from gpu_tui.fleets.progress import urn_name
from gpu_tui.operations.messages import Action, Change
from gpu_tui.operations.worker.changes import planned_changes
from gpu_tui.operations.worker.situation import Situation

ACTIONS = ("stop", "start")


def must_ask_the_cloud(action: Action, seen: Situation, spec: Spec) -> bool:
    """A VM that was preempted, or switched by somebody else, looks unchanged to Pulumi."""
    if spec.kind != "instances" or not seen.spec or seen.snapshot.is_empty:
        return False
    if spec.profile.node.spot or action not in ACTIONS:
        return spec.profile.node.spot
    known = (*seen.record.nodes, *seen.snapshot.nodes(seen.spec))
    asks_again = seen.spec.stopped == spec.stopped
    return asks_again or any((node.state == "stopped") == spec.stopped for node in known)


def looks_done(seen: Situation, spec: Spec) -> bool:
    return all((node.state == "stopped") == spec.stopped for node in seen.record.nodes)


def with_every_node(seen: Situation, spec: Spec) -> Spec:
    """Those that a failed shrink left must be stopped too."""
    existing = {slot_of(node.name) for node in seen.snapshot.nodes(spec)}
    return replace(spec, slots=tuple(sorted({*spec.slots, *existing})))


def preview_stop(seen: Situation, spec: Spec) -> list[dict[str, Any]]:
    """Aimed at the nodes that exist, and at nothing else."""
    cloud, resources = cloud_of(spec), seen.snapshot.resources
    existing = frozenset(urn_name(resource["urn"]) for resource in resources)
    nodes = {r["urn"] for r in resources if cloud.resource_type(r["type"]).role == "node"}
    while True:
        events: list[dict[str, Any]] = []
        seen.stack.preview_stop(spec, events.append, nodes, existing)
        gone = nodes & {c.urn for c in planned_changes(events, cloud) if c.op == "create"}
        if not gone:
            return events
        nodes -= gone


def refusal(action: Action, planned: tuple[Change, ...]) -> Failure | None:
    lost = [change.name for change in planned if change.op in ("replace", "delete")]
    if action not in ACTIONS or not lost:
        return None
    return Failure(
        f"`{action}` would also delete or replace {', '.join(lost)}, so nothing was changed.",
        "Review `up`, which applies that change, or undoes it if the profile is put back.",
    )
