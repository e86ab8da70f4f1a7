"""What the engine must be told before a deployment, since providers do not find it out."""

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds.existing import Existing
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.progress import urn_name
from gpu_tui.model.inventory import Members
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.snapshot import Resource, cloud_name


def describe_existing(current: CurrentState, members: Members | None = None) -> Existing:
    outputs = {urn_name(r["urn"]): r.get("outputs") or {} for r in current.snapshot.resources}
    return Existing(current.spec, outputs, members)


def prepare(current: CurrentState, spec: Spec) -> list[str]:
    """Tell the stack what exists, and what must be replaced. Returns warnings."""
    members, warnings = None, []
    is_unsure = spec.kind == "kubernetes" or current.record.state == "failed"
    if is_unsure and current.spec and current.snapshot.resources:
        try:
            members = cloud_api(current.stack.runner.home, cloud_of(spec)).members(current.spec)
        except GpuTuiError as error:
            warnings.append(f"The cloud cannot be asked for the fleet's nodes. {error.message}")
    current.stack.existing = describe_existing(current, members)
    current.stack.replaces = [
        resource["urn"]
        for resource in current.snapshot.resources
        if _never_started(current, resource, members) or _is_beyond_update(resource, spec)
    ]
    return warnings


def _never_started(current: CurrentState, resource: Resource, members: Members | None) -> bool:
    """A create can be accepted and fail later. To Pulumi the thing then exists, and is fine."""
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


def pool_has_changed_size(current: CurrentState) -> bool:
    """Return whether an autoscaler has acted since the review, whose plan may state a size."""
    then = current.stack.existing.members
    if not (
        then and current.spec and current.spec.kind == "kubernetes" and current.spec.ever_autoscaled
    ):
        return False
    now = cloud_api(current.stack.runner.home, cloud_of(current.spec)).members(current.spec)
    return now.wanted != then.wanted
