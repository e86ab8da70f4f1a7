"""Linode's shapes: instances behind a firewall, or an LKE cluster."""

import base64
import os
from collections.abc import Sequence
from typing import Any

import pulumi_linode as linode
from pulumi import Output

from gpu_tui.clouds.effects import Outputs
from gpu_tui.clouds.linode.provider import settings_of, vlan_address
from gpu_tui.clouds.linode.resources import private_address, public_address
from gpu_tui.clouds.program import FleetComponent, node_output
from gpu_tui.model.spec import Spec, by_ip_version

_Rule = linode.FirewallInboundArgs
_LKE_NODES = ("192.168.128.0/17",)
_NODE_BALANCERS = ("192.168.255.0/24",)


def declare(fleet: FleetComponent) -> dict[str, Any]:
    firewall = _firewall(fleet)
    if fleet.spec.kind == "kubernetes":
        return _cluster(fleet, firewall)
    # A region has room for few VLANs, and a node that is alone needs none. Leaving one restarts it.
    has_vlan = fleet.spec.profile.scale.most > 1 or any(
        map(private_address, fleet.existing.outputs.values())
    )
    firewall_id = firewall.id.apply(int)
    return {"nodes": [_node(fleet, firewall_id, slot, has_vlan) for slot in fleet.spec.slots]}


def _tags(spec: Spec) -> list[str]:
    labels = (f"{key}:{value}" for key, value in spec.labels.items())
    return sorted({*labels, *(tag.lower() for tag in settings_of(spec.profile).tags)})


def _accept(label: str, protocol: str, ports: str | None, sources: tuple[str, ...]) -> _Rule:
    ipv4s, ipv6s = (ranges or None for ranges in by_ip_version(sources))
    return _Rule(
        action="ACCEPT", label=label, protocol=protocol, ports=ports, ipv4s=ipv4s, ipv6s=ipv6s
    )


def _firewall(fleet: FleetComponent) -> linode.Firewall:
    spec, is_cluster = fleet.spec, fleet.spec.kind == "kubernetes"
    if is_cluster:
        rules = [
            _accept("cluster-tcp", "TCP", "53,179,5473,10250,10256", _LKE_NODES),
            _accept("cluster-udp", "UDP", "53,51820", _LKE_NODES),
            _accept("cluster-pods", "IPENCAP", None, _LKE_NODES),
            _accept("balancers-tcp", "TCP", "30000-32767", _NODE_BALANCERS),
            _accept("balancers-udp", "UDP", "30000-32767", _NODE_BALANCERS),
        ]
    else:  # nodes reach each other over their VLAN, which a firewall does not filter
        rules = [_accept("ssh", "TCP", "22", spec.ssh_sources)]
    rules += [
        _accept(f"port-{entry.port}", "TCP", str(entry.port), entry.sources)
        for entry in spec.profile.access.ports
    ]
    args = linode.FirewallArgs(
        label=spec.prefix,
        inbound_policy="DROP",
        outbound_policy="ACCEPT",
        inbounds=rules,
        linodes=fleet.observed("node_ids", _pool_nodes(fleet)) if is_cluster else None,
        tags=_tags(spec),
    )
    return linode.Firewall("firewall", args, opts=fleet.child())


def _pool_nodes(fleet: FleetComponent) -> list[int] | None:
    """Return the cluster's nodes, which must be named: LKE ignores a pool's `firewall_id`, and
    the provider then loses track of the pool. A node takes only one firewall."""
    pool = fleet.existing.inventory
    if not pool:
        return None
    return sorted(int(n.id) for n in pool.nodes if n.id not in pool.firewalled) or None


def _node(fleet: FleetComponent, firewall_id: Output[int], slot: int, has_vlan: bool) -> Outputs:
    spec, own = fleet.spec.for_slot(slot), settings_of(fleet.spec.profile)
    user_data = base64.b64encode(spec.user_data.encode()).decode()
    vlan = linode.InstanceInterfaceArgs(
        purpose="vlan", label=spec.prefix, ipam_address=f"{vlan_address(slot)}/16"
    )
    args = linode.InstanceArgs(
        label=spec.node_name(slot),
        region=spec.location,
        type=spec.offer.machine,
        image=spec.image,
        authorized_keys=list(spec.keys),
        authorized_users=list(own.authorized_users) or None,
        root_pass=os.environ.get(own.root_pass_env) if own.root_pass_env else None,
        stackscript_id=own.stackscript_id,
        stackscript_data=own.stackscript_data or None,
        metadatas=[linode.InstanceMetadataArgs(user_data=user_data)],
        firewall_id=firewall_id,
        interface_generation="legacy_config",  # the account's default may not boot by itself
        interfaces=[linode.InstanceInterfaceArgs(purpose="public"), *([vlan] if has_vlan else [])],
        booted=True,
        tags=_tags(spec),
    )
    instance = linode.Instance(f"node-{slot}", args, opts=fleet.child())
    if size := spec.profile.node.data_disk_gb:
        volume = linode.VolumeArgs(
            label=f"{spec.node_name(slot)}-data",
            region=spec.location,
            size=size,
            linode_id=instance.id.apply(int),
            tags=_tags(spec),
        )
        linode.Volume(f"data-{slot}", volume, opts=fleet.child())
    private = vlan_address(slot) if has_vlan else None
    return node_output(spec.node_name(slot), instance.ipv4s.apply(public_address), private)


def _cluster(fleet: FleetComponent, firewall: linode.Firewall) -> dict[str, Any]:
    spec, scale = fleet.spec, fleet.spec.profile.scale
    chosen = spec.profile.node.kubernetes_version
    stays = fleet.existing.output("cluster", "region") == spec.location
    running = fleet.existing.output("cluster", "k8sVersion") if stays else None
    pool = linode.LkeClusterPoolArgs(type=spec.offer.machine, count=fleet.existing.pool_size(scale))
    if scale.autoscaled:
        pool.autoscaler = linode.LkeClusterPoolAutoscalerArgs(min=scale.fewest, max=scale.most)
    args = linode.LkeClusterArgs(
        label=spec.prefix,
        region=spec.location,
        k8s_version=chosen or running or linode.get_lke_versions_output().versions.apply(_newest),
        pools=[pool],
        control_plane=linode.LkeClusterControlPlaneArgs(high_availability=False, acl=_acl(fleet)),
        tags=_tags(spec),
    )
    # A newer version on offer must not recycle the nodes of a running cluster.
    options = fleet.child(depends_on=[firewall], ignore_changes=[] if chosen else ["k8sVersion"])
    cluster = linode.LkeCluster("cluster", args, opts=options)
    return {"cluster": spec.prefix, "endpoints": cluster.api_endpoints}


def _acl(fleet: FleetComponent) -> linode.LkeClusterControlPlaneAclArgs:
    """Addresses that are left out stay, and an ACL that has any cannot be switched off. So the
    ones to go are emptied, and an ACL that is no longer wanted is opened to everybody."""
    had = fleet.existing.output("cluster", "controlPlane.acl.addresses[0]") or {}
    everybody = ("0.0.0.0/0", "::/0") if had.get("ipv4s") or had.get("ipv6s") else ()
    ipv4s, ipv6s = by_ip_version(fleet.spec.profile.access.allow_from or everybody)
    if not (ipv4s or ipv6s):
        return linode.LkeClusterControlPlaneAclArgs(enabled=False)
    addresses = linode.LkeClusterControlPlaneAclAddressArgs(
        ipv4s=ipv4s if ipv4s or had.get("ipv4s") else None,
        ipv6s=ipv6s if ipv6s or had.get("ipv6s") else None,
    )
    return linode.LkeClusterControlPlaneAclArgs(enabled=True, addresses=[addresses])


def _newest(versions: Sequence[linode.outputs.GetLkeVersionsVersionResult]) -> str:
    return max((version.id for version in versions), key=lambda v: [int(n) for n in v.split(".")])
