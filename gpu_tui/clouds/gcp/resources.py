"""Google's resource types."""

from collections.abc import Mapping
from typing import Any

from gpu_tui.clouds.api import Node
from gpu_tui.clouds.gcp.machines import LOGIN
from gpu_tui.clouds.resources import (
    IN_PLACE,
    RESTARTS,
    WIPES_POOL,
    Effect,
    Harm,
    ResourceType,
    shrinks,
)
from gpu_tui.clouds.spec import Spec

INSTANCE = "gcp:compute/instance:Instance"
DISK = "gcp:compute/disk:Disk"
NETWORK = "gcp:compute/network:Network"
FIREWALL = "gcp:compute/firewall:Firewall"
TEMPLATE = "gcp:compute/instanceTemplate:InstanceTemplate"
GROUP = "gcp:compute/instanceGroupManager:InstanceGroupManager"
AUTOSCALER = "gcp:compute/autoscaler:Autoscaler"
CLUSTER = "gcp:container/cluster:Cluster"
POOL = "gcp:container/nodePool:NodePool"
ACCOUNT = "gcp:serviceaccount/account:Account"
GRANT = "gcp:projects/iAMMember:IAMMember"

_NEW_NODES_ONLY = Effect(Harm.NONE, "in place; only nodes made from now on get the change")
_NEW_SCRIPT = Effect(Harm.NONE, "in place; only nodes made from now on run the new script")
_UPGRADES = Effect(Harm.WIPE, "upgrades the cluster; GKE then recreates its nodes to match")
_ROLLS = Effect(Harm.WIPE, "recreates the pool's nodes one by one, wiping their disks")


def _power(_old: Any, new: Any) -> Effect:
    if new == "TERMINATED":
        return Effect(Harm.RESTART, "stops the node; its disks are kept and go on billing")
    return Effect(Harm.NONE, "starts the node, which gets a new address")


def _group_size(old: Any, new: Any) -> Effect:
    if new is None:
        return Effect(Harm.WIPE, "an autoscaler takes over, and may remove nodes with their disks")
    return shrinks(old, new)


def _gpu_metric(_old: Any, new: Any) -> Effect:
    text = "in place; nodes that are already running have no agent to report their GPU use"
    return Effect(Harm.NONE, text) if new else IN_PLACE


TYPES = {
    INSTANCE: ResourceType(
        "VM",
        "node",
        updates={
            "desiredStatus": _power,
            "machineType": RESTARTS,
            "serviceAccount": RESTARTS,
            "scheduling": RESTARTS,
            "metadata.user-data": _NEW_SCRIPT,
        },
        priced_by=("machineType",),
    ),
    DISK: ResourceType("data disk", "data"),
    NETWORK: ResourceType("network"),
    FIREWALL: ResourceType("firewall rule"),
    TEMPLATE: ResourceType("template", name_input="namePrefix"),
    GROUP: ResourceType(
        "managed group",
        "pool",
        updates={"targetSize": _group_size, "versions": _NEW_NODES_ONLY},
        priced_by=("versions[0].instanceTemplate",),
    ),
    AUTOSCALER: ResourceType(
        "autoscaler",
        updates={
            "autoscalingPolicy.maxReplicas": shrinks,
            "autoscalingPolicy.metrics[0].name": _gpu_metric,
        },
    ),
    CLUSTER: ResourceType("cluster", updates={"minMasterVersion": _UPGRADES}, removal=WIPES_POOL),
    POOL: ResourceType(
        "node pool",
        "pool",
        updates={
            "nodeCount": shrinks,
            "autoscaling.totalMaxNodeCount": shrinks,
            "nodeConfig": _ROLLS,
            "version": _ROLLS,
        },
        priced_by=("nodeConfig.machineType",),
    ),
    ACCOUNT: ResourceType("service account", name_input="accountId"),
    GRANT: ResourceType("role grant", name_input="role"),
}


def node(spec: Spec, outputs: Mapping[str, Any]) -> Node:
    interface = (outputs.get("networkInterfaces") or [{}])[0]
    return Node(
        name=outputs["name"],
        id=str(outputs.get("instanceId", "")),
        address=(interface.get("accessConfigs") or [{}])[0].get("natIp") or None,
        private_address=interface.get("networkIp") or None,
        state="running" if outputs.get("currentStatus", "RUNNING") == "RUNNING" else "stopped",
        user=LOGIN,
    )
