"""What the engine must be told before a deployment, since providers do not find it out."""

from gpu_tui.clouds.existing import Existing
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.progress import urn_name
from gpu_tui.model.inventory import Inventory
from gpu_tui.model.spec import Spec
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.snapshot import Resource, cloud_name


def describe_existing(current: CurrentState, members: Inventory | None = None) -> Existing:
    outputs = {urn_name(r["urn"]): r.get("outputs") or {} for r in current.snapshot.resources}
    return Existing(current.spec, outputs, members)


def prepare(current: CurrentState, spec: Spec) -> None:
    """Tell the stack what exists, and what must be replaced."""
    members = current.listed
    current.stack.existing = describe_existing(current, members)
    current.stack.replaces = [
        resource["urn"]
        for resource in current.snapshot.resources
        if _never_started(current, resource, members) or _is_beyond_update(resource, spec)
    ]


def _never_started(current: CurrentState, resource: Resource, members: Inventory | None) -> bool:
    """Return whether its create was accepted and failed later. Pulumi takes that for a success."""
    if not (members and (spec := current.spec)):
        return False
    if cloud_of(spec).resource_type(resource["type"]).role == "node":
        # By the state too: a machine that ran for weeks may have failed and lost its address.
        name, accounts = cloud_name(spec, resource), (members.nodes, current.snapshot.nodes(spec))
        return all(any(n.name == name and n.never_started for n in nodes) for nodes in accounts)
    is_failed_pool = members.failed_pool == cloud_name(spec, resource)
    return is_failed_pool and all(node.never_started for node in members.nodes)


def _is_beyond_update(resource: Resource, spec: Spec) -> bool:
    kind = cloud_of(spec).resource_type(resource["type"])
    return kind.must_replace(resource.get("outputs") or {}, spec)
