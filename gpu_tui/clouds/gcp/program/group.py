"""A managed instance group: template, group and, with bounds, an autoscaler."""

from typing import Any

from pulumi_gcp import compute

from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.program.shared import SharedResources, node_metadata, scheduling
from gpu_tui.clouds.program import FleetComponent
from gpu_tui.model.spec import Spec


def declare(fleet: FleetComponent, shared: SharedResources) -> dict[str, Any]:
    spec = fleet.spec
    template = _template(fleet, shared)
    # Google refuses to resize a group that has an autoscaler, and the engine deletes last. So a
    # group that goes back to a fixed count keeps its autoscaler, with equal bounds.
    args = compute.InstanceGroupManagerArgs(
        name=spec.prefix,
        project=spec.project,
        zone=spec.location,
        base_instance_name=spec.prefix,
        versions=[compute.InstanceGroupManagerVersionArgs(instance_template=template.self_link)],
        target_size=None if spec.ever_autoscaled else spec.profile.scale.count,
        update_policy=compute.InstanceGroupManagerUpdatePolicyArgs(
            type="OPPORTUNISTIC",  # an edit never recreates a node that may be working
            minimal_action="REPLACE",
            max_surge_fixed=0,
            max_unavailable_fixed=1,
        ),
    )
    # Named by zone, so that a move deletes the autoscaler before the group that it holds.
    group = compute.InstanceGroupManager(
        f"group-{spec.location}", args, opts=fleet.child(depends_on=shared.ready)
    )
    if spec.ever_autoscaled:
        compute.Autoscaler(
            f"autoscaler-{spec.location}",
            compute.AutoscalerArgs(
                name=spec.prefix,
                project=spec.project,
                zone=spec.location,
                target=group.self_link,
                autoscaling_policy=_policy(spec),
            ),
            opts=fleet.child(),
        )
    return {"group": spec.prefix, "zone": spec.location}


def _template(fleet: FleetComponent, shared: SharedResources) -> compute.InstanceTemplate:
    spec, offer = fleet.spec, fleet.spec.offer
    gpus = compute.InstanceTemplateGuestAcceleratorArgs(type=offer.accelerator, count=offer.gpus)
    args = compute.InstanceTemplateArgs(
        name_prefix=f"{spec.prefix}-",
        project=spec.project,
        region=machines.region(spec.location),
        machine_type=offer.machine,
        guest_accelerators=[gpus] if machines.attaches_gpus(offer) else None,
        disks=[
            compute.InstanceTemplateDiskArgs(
                boot=True,
                auto_delete=True,
                source_image=spec.image,
                disk_size_gb=spec.profile.node.boot_disk_gb,
                disk_type=machines.disk_type(offer),
            )
        ],
        network_interfaces=[
            compute.InstanceTemplateNetworkInterfaceArgs(
                network=shared.network,
                subnetwork=shared.subnetwork,
                nic_type="GVNIC" if machines.needs_gvnic(offer) else None,
                access_configs=[compute.InstanceTemplateNetworkInterfaceAccessConfigArgs()],
            )
        ],
        scheduling=compute.InstanceTemplateSchedulingArgs(**scheduling(spec)),
        service_account=compute.InstanceTemplateServiceAccountArgs(
            email=shared.account, scopes=shared.scopes
        ),
        metadata=node_metadata(spec),
        labels=spec.labels,
        tags=shared.tags,
    )
    # A template in use cannot be deleted, so its successor comes first.
    options = fleet.child(delete_before_replace=False, ignore_changes=["disks[0].sourceImage"])
    return compute.InstanceTemplate("template", args, opts=options)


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
