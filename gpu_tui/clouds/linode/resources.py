"""Linode's resource types."""

import ipaddress
from collections.abc import Iterable, Mapping
from typing import Any

from gpu_tui.clouds.api import Node
from gpu_tui.clouds.linode.rules import vlan_address
from gpu_tui.clouds.resources import RESTARTS, WIPES_POOL, Effect, Harm, ResourceType, shrinks
from gpu_tui.clouds.spec import Spec

INSTANCE = "linode:index/instance:Instance"
VOLUME = "linode:index/volume:Volume"
FIREWALL = "linode:index/firewall:Firewall"
CLUSTER = "linode:index/lkeCluster:LkeCluster"
_PRIVATE = ipaddress.ip_network("192.168.128.0/17")

TYPES = {
    INSTANCE: ResourceType(
        "instance",
        "node",
        "label",
        updates={
            "type": Effect(
                Harm.RESTART, f"{RESTARTS.text}. Linode refuses a plan with a smaller disk"
            ),
            "rootPass": RESTARTS,
            "interfaces": RESTARTS,
            "region": Effect(
                Harm.RESTART, "migrates the node: it is off meanwhile, and its address changes"
            ),
        },
        priced_by=("type", "region"),
    ),
    VOLUME: ResourceType("data disk", "data", "label"),
    FIREWALL: ResourceType("firewall", name_input="label"),
    CLUSTER: ResourceType(
        "cluster",
        "pool",
        "label",
        updates={
            "pools[0].type": WIPES_POOL,
            "k8sVersion": WIPES_POOL,
            "pools[0].count": shrinks,
            "pools[0].autoscaler.max": shrinks,
        },
        priced_by=("pools[0].type",),
    ),
}


def public_address(addresses: Iterable[str] | None) -> str | None:
    return next((a for a in addresses or () if ipaddress.ip_address(a) not in _PRIVATE), None)


def node(spec: Spec, outputs: Mapping[str, Any]) -> Node:
    return Node(
        name=outputs["label"],
        id=str(outputs.get("id", "")),
        address=public_address(outputs.get("ipv4s")),
        private_address=vlan_address(int(outputs["label"].rpartition("-")[2])),
        state="stopped" if outputs.get("status") == "offline" else "running",
    )
