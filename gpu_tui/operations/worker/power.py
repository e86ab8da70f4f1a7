"""Stopping and starting, which delete nothing, whatever change failed earlier."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import pluralize
from gpu_tui.clouds.api import StopsLocalSsd
from gpu_tui.clouds.program import Stop
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.journal import JournalWriter
from gpu_tui.fleets.progress import urn_name
from gpu_tui.fleets.spend import cost_now
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec, slot_of
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.messages import Action, Change
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.changes import planned_changes

ACTIONS = ("stop", "start")


def must_ask_the_cloud(action: Action, current: CurrentState, spec: Spec) -> bool:
    """Return whether the deployment must refresh first.

    A VM that was preempted, or switched by somebody else, looks unchanged to Pulumi. And a
    provider sends a pool's size from the state, however far its autoscaler has grown it since.
    """
    if not current.spec or current.snapshot.is_empty:
        return False
    if spec.kind != "instances":
        return spec.kind == "kubernetes"
    if spec.profile.node.spot or action not in ACTIONS:
        return spec.profile.node.spot
    last_seen, stated = current.record.nodes, current.snapshot.nodes(current.spec)
    asks_again = current.spec.stopped == spec.stopped
    is_ahead = any((node.state == "stopped") == spec.stopped for node in (*last_seen, *stated))
    return asks_again or is_ahead or len(last_seen) < len(stated)


def looks_done(current: CurrentState, spec: Spec) -> bool:
    return all((node.state == "stopped") == spec.stopped for node in current.record.nodes)


def with_known_starts(before: CurrentState, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """A VM that was seen running outweighs a `stopped` that the state has held since before."""
    assert before.spec
    stale = {node for node in before.snapshot.nodes(before.spec) if node.state == "stopped"}
    last_seen = {(node.name, node.id): node for node in before.recorded().nodes}
    return tuple(last_seen.get((n.name, n.id), n) if n in stale else n for n in nodes)


def preview_stop(current: CurrentState, spec: Spec) -> list[dict[str, Any]]:
    """Aimed at the nodes that exist, whatever the spec says, and at nothing else."""
    cloud, types, existing = cloud_of(spec), current.snapshot.types, current.snapshot.resources
    nodes = [r["urn"] for r in existing if cloud.resource_type(r["type"]).role == "node"]
    while True:
        events: list[dict[str, Any]] = []
        kept = {urn_name(urn): token for urn, token in types.items() if urn not in nodes}
        slots = tuple(sorted(slot_of(urn_name(urn)) for urn in nodes))
        current.stack.preview_stop(spec, events.append, nodes, Stop(slots, kept))
        gone = {change.urn for change in planned_changes(events, cloud) if change.op == "create"}
        if gone.isdisjoint(nodes):
            return events
        nodes = [urn for urn in nodes if urn not in gone]


def cost_once_stopped(current: CurrentState, spec: Spec) -> Cost:
    record = current.recorded()
    nodes = tuple(replace(node, state="stopped") for node in record.nodes)
    return cost_now(replace(record, state="stopped", spec=spec, nodes=nodes))


def refusal(action: Action, current: CurrentState, planned: tuple[Change, ...]) -> Failure | None:
    deleted = current.snapshot.deleted
    lost = [c.name for c in planned if c.op in ("replace", "delete") and c.urn not in deleted]
    if action not in ACTIONS or not lost:
        return None
    return Failure(
        f"`{action}` would also delete or replace {', '.join(lost)}, so nothing was changed.",
        "Review `up`, which applies that change, or undoes it if the profile is put back.",
    )


def stop_nodes_with_local_ssd(
    current: CurrentState, spec: Spec, planned: tuple[Change, ...], journal: JournalWriter
) -> bool:
    """Stop the VMs that the plan stops or restarts and the provider cannot. Returns if any was."""
    urns = {change.urn for change in planned if change.wipes_local_ssd}
    if not urns:
        return False
    api = cloud_api(current.stack.runner.home, cloud_of(spec))
    assert isinstance(api, StopsLocalSsd)
    ids = [resource["id"] for resource in current.snapshot.resources if resource["urn"] in urns]
    journal.note(f"Stopping {pluralize(len(ids), 'VM')} with local SSD, which can take minutes")
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(partial(api.stop_discarding_local_ssd, spec), ids))
    return True
