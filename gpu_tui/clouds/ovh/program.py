"""OVHcloud's shapes: instances in a security group, or a managed Kubernetes cluster."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_ovh as ovh

from gpu_tui.base.errors import choices
from gpu_tui.clouds.ovh.provider import SYSTEM_FLAVOR
from gpu_tui.clouds.ovh.resources import public_address
from gpu_tui.clouds.program import FleetComponent, node_output
from gpu_tui.model.spec import Spec


def declare(fleet: FleetComponent) -> dict[str, Any]:
    return _cluster(fleet) if fleet.spec.kind == "kubernetes" else _instances(fleet)


def _id_named(name: str, found: Sequence[Any], spec: Spec) -> str:
    """Flavors and images have a different id in each region."""
    for entry in found:
        if entry.name == name:
            return str(entry.id)
    known = choices(name, sorted({entry.name for entry in found}))
    raise pulumi.RunError(f"OVHcloud offers this project no {name!r} in {spec.location}. {known}")


def _instances(fleet: FleetComponent) -> dict[str, Any]:
    spec = fleet.spec
    place: dict[str, Any] = {"service_name": spec.project, "region": spec.location}
    flavor_id = _id_named(spec.offer.machine, ovh.get_cloud_instance_flavors(**place).flavors, spec)
    images = ovh.get_cloud_instance_images(**place).images
    image_id = "withdrawn"  # running nodes ignore it, and their fleet must still be able to shrink
    if fleet.may_make_nodes or any(image.name == spec.image for image in images):
        image_id = _id_named(spec.image, images, spec)
    digest = hashlib.sha256(spec.keys[0].encode()).hexdigest()[:6]
    key = ovh.CloudSSHKey(
        "ssh-key",
        ovh.CloudSSHKeyArgs(
            name=f"{spec.prefix}-{digest}", public_key=spec.keys[0], service_name=spec.project
        ),
        opts=fleet.child(),
    )
    groups = _security_groups(fleet, place)
    nodes = []
    for slot in spec.slots:
        volumes = []
        if size := spec.profile.node.data_disk_gb:
            disk = ovh.CloudStorageBlockVolumeArgs(
                name=f"{spec.node_name(slot)}-data", size=size, volume_type="CLASSIC", **place
            )
            name = f"data-{slot}-{spec.location}"
            volumes.append(ovh.CloudStorageBlockVolume(name, disk, opts=fleet.child()).id)
        args = ovh.CloudInstanceArgs(
            name=spec.node_name(slot),
            flavor_id=flavor_id,
            image_id=image_id,
            ssh_key_name=key.name,
            networks=[ovh.CloudInstanceNetworkArgs(auto_assign_public_ip=True)],
            security_group_ids=groups,
            volume_ids=volumes or None,  # the provider stores none as null, which is not []
            user_data=base64.b64encode(spec.user_data.encode()).decode(),
            power_state="ACTIVE",
            **place,
        )
        # The provider would wipe the disk for either of these and call it an update. A
        # republished image is ignored; the image's name is in the user data.
        options = fleet.child(ignore_changes=["imageId"], replace_on_changes=["userData"])
        instance = ovh.CloudInstance(f"node-{slot}", args, opts=options)
        address = instance.current_state.apply(public_address)
        nodes.append(node_output(spec.node_name(slot), address, None))
    return {"nodes": nodes}


def _security_groups(fleet: FleetComponent, place: dict[str, Any]) -> list[pulumi.Output[str]]:
    """Two, since a group cannot name itself. Named by region: one in use cannot be replaced."""
    spec = fleet.spec
    labels = " ".join(f"{key}={value}" for key, value in spec.labels.items())
    members = ovh.CloudSecurityGroup(
        f"members-{spec.location}",
        ovh.CloudSecurityGroupArgs(
            name=f"{spec.prefix}-members", description=labels[:255], **place
        ),
        opts=fleet.child(),
    )
    doors = [(22, spec.ssh_sources), *((p.port, p.sources) for p in spec.profile.access.ports)]
    rules = [
        ovh.CloudSecurityGroupRuleArgs(
            direction="INGRESS",
            ethernet_type="IPV6" if ":" in source else "IPV4",
            protocol="TCP",
            port_range_min=port,
            port_range_max=port,
            remote_ip_prefix=source,
        )
        for port, sources in doors
        for source in sources
    ]
    rules.append(
        ovh.CloudSecurityGroupRuleArgs(
            direction="INGRESS", ethernet_type="IPV4", remote_group_id=members.id
        )
    )
    access = ovh.CloudSecurityGroup(
        f"access-{spec.location}",
        ovh.CloudSecurityGroupArgs(name=f"{spec.prefix}-access", rules=rules, **place),
        opts=fleet.child(),
    )
    return [members.id, access.id]


def _cluster(fleet: FleetComponent) -> dict[str, Any]:
    kube, spec, scale = ovh.cloudproject, fleet.spec, fleet.spec.profile.scale
    cluster = kube.Kube(
        "cluster",
        kube.KubeArgs(
            name=spec.prefix,
            service_name=spec.project,
            region=spec.location,
            version=spec.profile.node.kubernetes_version,
            plan="free",
        ),
        opts=fleet.child(),
    )
    inside: dict[str, Any] = {"service_name": spec.project, "kube_id": cluster.id}
    if allowed := spec.profile.access.allow_from:
        only_allowed = kube.KubeIpRestrictionsArgs(ips=list(allowed), **inside)
        kube.KubeIpRestrictions("api-access", only_allowed, opts=fleet.child())
    system = kube.KubeNodePoolArgs(
        name=f"{spec.prefix}-system",
        flavor_name=SYSTEM_FLAVOR,
        desired_nodes=1,
        min_nodes=1,
        max_nodes=1,
        **inside,
    )
    system_pool = kube.KubeNodePool("system-pool", system, opts=fleet.child())
    # A system pod on a GPU node would keep it from being scaled in. This needs no toleration.
    taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "PreferNoSchedule"}
    gpus = kube.KubeNodePoolArgs(
        name=f"{spec.prefix}-gpu",
        flavor_name=spec.offer.machine,
        autoscale=scale.autoscaled,
        desired_nodes=fleet.existing.pool_size(scale),
        min_nodes=scale.fewest,
        max_nodes=scale.most,
        template=kube.KubeNodePoolTemplateArgs(
            # Annotations, because Kubernetes' labels have stricter rules than ours.
            metadata=kube.KubeNodePoolTemplateMetadataArgs(
                annotations={"gpu-tui/labels": ",".join(map("=".join, spec.labels.items()))},
                finalizers=[],
                labels={},
            ),
            spec=kube.KubeNodePoolTemplateSpecArgs(taints=[taint], unschedulable=False),
        ),
        **inside,
    )
    kube.KubeNodePool("gpu-pool", gpus, opts=fleet.child(depends_on=[system_pool]))
    return {"cluster": spec.prefix, "endpoint": cluster.url}
