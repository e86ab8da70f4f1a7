"""A managed instance group: template, group and, with bounds, an autoscaler."""

from typing import Any

from pulumi_gcp import compute

from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.program.shared import SharedResources, vm_arguments
from gpu_tui.clouds.program import FleetComponent
from gpu_tui.model.spec import Spec


def declare(fleet: FleetComponent, shared: SharedResources) -> dict[str, Any]:
    spec = fleet.spec
    # Google refuses to resize a group that has an autoscaler, and the engine deletes last. So a
    # group that goes back to a fixed count keeps its autoscaler, with equal bounds.
    group = compute.InstanceGroupManager(
        f"group-{spec.location}",  # by zone, so that a move deletes the autoscaler before it
        fleet.child(depends_on=shared.ready),
        name=spec.prefix,
        project=spec.project,
        zone=spec.location,
        base_instance_name=spec.prefix,
        versions=[{"instance_template": _template(fleet, shared).self_link}],
        target_size=None if spec.ever_autoscaled else spec.profile.scale.count,
        update_policy={
            "type": "OPPORTUNISTIC",  # an edit never recreates a node that may be working
            "minimal_action": "REPLACE",
            "max_surge_fixed": 0,
            "max_unavailable_fixed": 1,
        },
    )
    if spec.ever_autoscaled:
        compute.Autoscaler(
            f"autoscaler-{spec.location}",
            fleet.child(),
            name=spec.prefix,
            project=spec.project,
            zone=spec.location,
            target=group.self_link,
            autoscaling_policy=_policy(spec),
        )
    return {"group": spec.prefix, "zone": spec.location}


def _template(fleet: FleetComponent, shared: SharedResources) -> compute.InstanceTemplate:
    spec, offer = fleet.spec, fleet.spec.offer
    disk = compute.InstanceTemplateDiskArgs(
        boot=True,
        auto_delete=True,
        source_image=spec.image,
        disk_size_gb=spec.profile.node.boot_disk_gb,
        disk_type=machines.disk_type(offer),
    )
    return compute.InstanceTemplate(
        "template",
        # A template in use cannot be deleted, so its successor comes first.
        fleet.child(delete_before_replace=False, ignore_changes=["disks[0].sourceImage"]),
        name_prefix=f"{spec.prefix}-",
        region=machines.region(spec.location),
        disks=[disk],
        **vm_arguments(spec, shared),
    )


def _policy(spec: Spec) -> compute.AutoscalerAutoscalingPolicyArgs:
    scale = spec.profile.scale
    cpu = compute.AutoscalerAutoscalingPolicyCpuUtilizationArgs(target=scale.target_use)
    gpu = compute.AutoscalerAutoscalingPolicyMetricArgs(
        name="agent.googleapis.com/gpu/utilization",
        type="GAUGE",
        target=round(scale.target_use * 100, 6),
        # The autoscaler wants one series per VM, and the agent writes one per GPU.
        filter='metric.labels.gpu_number = "0"' if spec.offer.gpus > 1 else None,
    )
    return compute.AutoscalerAutoscalingPolicyArgs(
        min_replicas=scale.fewest,
        max_replicas=scale.most,
        cooldown_period=scale.cooldown_s,
        cpu_utilization=cpu if scale.signal == "cpu" else None,
        metrics=[gpu] if scale.signal == "gpu" else None,
    )
