"""OVHcloud's shapes: instances in a security group, or a managed Kubernetes cluster."""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from inspect import signature
from typing import Any

import pulumi
import pulumi_ovh as ovh

from gpu_tui.base.errors import choices
from gpu_tui.clouds.ovh.resources import SYSTEM_FLAVOR, public_address
from gpu_tui.clouds.ovh.shelving import SHELVED
from gpu_tui.clouds.program import FleetComponent, node_output
from gpu_tui.model.spec import Spec

_Groups = list[pulumi.Output[str]]  # the ids of security groups


def declare(fleet: FleetComponent) -> dict[str, Any]:
    if fleet.stop:
        return _shelved(fleet, fleet.stop.slots)
    return _cluster(fleet) if fleet.spec.kind == "kubernetes" else _instances(fleet)


def _id_named(name: str, found: Sequence[Any]) -> str:
    """Return the id of a flavor or an image, which is different in each region."""
    for entry in found:
        if entry.name == name:
            return str(entry.id)
    raise LookupError(f"OVHcloud offers this project no {name!r}")


def _offered_id(fleet: FleetComponent, name: str, found: Sequence[Any], spec: Spec) -> str:
    try:
        return fleet.compute(_id_named, name, found)
    except LookupError as error:
        known = choices(name, sorted({entry.name for entry in found}))
        raise pulumi.RunError(f"{error} in {spec.location}. {known}") from None


def _place(spec: Spec, region: str) -> dict[str, Any]:
    return {"service_name": spec.project, "region": region}


def _instances(fleet: FleetComponent) -> dict[str, Any]:
    spec = fleet.spec
    specs = {slot: spec.for_slot(slot) for slot in spec.slots}
    regions = sorted({each.location for each in specs.values()})
    flavors = {r: ovh.get_cloud_instance_flavors(**_place(spec, r)).flavors for r in regions}
    images = {r: ovh.get_cloud_instance_images(**_place(spec, r)).images for r in regions}

    def look_up_ids(slot: int, own: Spec) -> tuple[str, str]:
        flavor_id = _offered_id(fleet, own.offer.machine, flavors[own.location], own)
        offered = images[own.location]
        if fleet.may_make_node(slot) or any(image.name == own.image for image in offered):
            return flavor_id, _offered_id(fleet, own.image, offered, own)
        return flavor_id, "withdrawn"  # a running node ignores it, and the fleet can still shrink

    ids = {slot: look_up_ids(slot, own) for slot, own in specs.items()}
    name = _key_name(spec)
    args = ovh.CloudSSHKeyArgs(name=name, public_key=spec.keys[0], service_name=spec.project)
    # Deleting the old key first would replace every node that has it, held back or not.
    is_used_by_all = all(_key_name(own) == name for own in specs.values())
    key = ovh.CloudSSHKey("ssh-key", args, opts=fleet.child(delete_before_replace=is_used_by_all))
    groups = {region: _security_groups(fleet, region) for region in regions}
    nodes = [_node(fleet, slot, ids[slot], key, groups[s.location]) for slot, s in specs.items()]
    return {"nodes": nodes}


def _key_name(spec: Spec) -> str:
    return f"{spec.prefix}-{hashlib.sha256(spec.keys[0].encode()).hexdigest()[:6]}"


def _node(
    fleet: FleetComponent, slot: int, ids: tuple[str, str], key: ovh.CloudSSHKey, groups: _Groups
) -> dict[str, Any]:
    spec, (flavor_id, image_id) = fleet.spec.for_slot(slot), ids
    place, volumes = _place(spec, spec.location), []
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
        ssh_key_name=key.name if spec.keys[0] == fleet.spec.keys[0] else _key_name(spec),
        networks=[ovh.CloudInstanceNetworkArgs(auto_assign_public_ip=True)],
        security_group_ids=groups,
        volume_ids=volumes or None,  # the provider stores none as null, which is not []
        user_data=base64.b64encode(spec.user_data.encode()).decode(),
        power_state=SHELVED if spec.stopped else "ACTIVE",
        **place,
    )
    # The provider would wipe the disk for either of these and call it an update. A
    # republished image is ignored; the image's name is in the user data.
    options = fleet.child(ignore_changes=["imageId"], replace_on_changes=["userData"])
    return _instance(fleet, slot, args, options)


def _instance(
    fleet: FleetComponent, slot: int, args: ovh.CloudInstanceArgs, options: pulumi.ResourceOptions
) -> dict[str, Any]:
    current = ovh.CloudInstance(f"node-{slot}", args, opts=options).current_state
    return node_output(fleet.spec.node_name(slot), current.apply(public_address), None)


def _shelved(fleet: FleetComponent, slots: Sequence[int]) -> dict[str, Any]:
    """Declare the instances with all but their power ignored. So no look-up can bar a stop."""
    all_but_power = signature(ovh.CloudInstanceArgs).parameters.keys() - {"__self__", "power_state"}
    rest = fleet.keep_the_rest(version("pulumi_ovh"))
    options = fleet.child(depends_on=rest, ignore_changes=sorted(all_but_power))
    args = ovh.CloudInstanceArgs(flavor_id="", region="", service_name="", power_state=SHELVED)
    return {"nodes": [_instance(fleet, slot, args, options) for slot in slots]}


def _security_groups(fleet: FleetComponent, region: str) -> _Groups:
    """Two, since a group cannot name itself. Named by region: one in use cannot be replaced."""
    spec, place = fleet.spec, _place(fleet.spec, region)
    labels = " ".join(f"{key}={value}" for key, value in spec.labels.items())

    def group(role: str, **more: Any) -> pulumi.Output[str]:
        args = ovh.CloudSecurityGroupArgs(name=f"{spec.prefix}-{role}", **place, **more)
        return ovh.CloudSecurityGroup(f"{role}-{region}", args, opts=fleet.child()).id

    members = group("members", description=labels[:255])
    inbound = partial(ovh.CloudSecurityGroupRuleArgs, direction="INGRESS")
    doors = [(22, spec.ssh_sources), *((p.port, p.sources) for p in spec.profile.access.ports)]
    rules = [
        inbound(
            ethernet_type="IPV6" if ":" in source else "IPV4",
            protocol="TCP",
            port_range_min=port,
            port_range_max=port,
            remote_ip_prefix=source,
        )
        for port, sources in doors
        for source in sources
    ]
    rules.append(inbound(ethernet_type="IPV4", remote_group_id=members))
    return [members, group("access", rules=rules)]


def _cluster(fleet: FleetComponent) -> dict[str, Any]:
    kube, spec, scale = ovh.cloudproject, fleet.spec, fleet.spec.profile.scale
    release = spec.profile.node.kubernetes_version
    args = kube.KubeArgs(
        name=spec.prefix, version=release, plan="free", **_place(spec, spec.location)
    )
    cluster = kube.Kube("cluster", args, opts=fleet.child())
    inside: dict[str, Any] = {"service_name": spec.project, "kube_id": cluster.id}
    if allowed := spec.profile.access.allow_from:
        only_allowed = kube.KubeIpRestrictionsArgs(ips=list(allowed), **inside)
        kube.KubeIpRestrictions("api-access", only_allowed, opts=fleet.child())
    one = partial(kube.KubeNodePoolArgs, desired_nodes=1, min_nodes=1, max_nodes=1)
    system = one(name=f"{spec.prefix}-system", flavor_name=SYSTEM_FLAVOR, **inside)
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
