"""Google's resource types."""

from collections.abc import Mapping
from typing import Any

from gpu_tui.clouds.api import Node
from gpu_tui.clouds.gcp.machines import LOGIN
from gpu_tui.clouds.resources import RESTARTS, WIPES_POOL, Effect, Harm, ResourceType, shrinks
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
_ROLLS = Effect(Harm.WIPE, "recreates the pool's nodes one by one, wiping their disks")


def _power(_old: Any, new: Any) -> Effect:
    if new == "TERMINATED":
        return Effect(Harm.RESTART, "stops the node; its disks are kept and go on billing")
    return Effect(Harm.NONE, "starts the node, which gets a new address")


TYPES = {
    INSTANCE: ResourceType(
        "VM",
        "node",
        updates={
            "desiredStatus": _power,
            "machineType": RESTARTS,
            "serviceAccount": RESTARTS,
            "scheduling": RESTARTS,
            "metadata.user-data": _NEW_NODES_ONLY,
        },
    ),
    DISK: ResourceType("data disk", "data"),
    NETWORK: ResourceType("network"),
    FIREWALL: ResourceType("firewall rule"),
    TEMPLATE: ResourceType("template", name_input="namePrefix"),
    GROUP: ResourceType(
        "managed group", "pool", updates={"targetSize": shrinks, "versions": _NEW_NODES_ONLY}
    ),
    AUTOSCALER: ResourceType("autoscaler", updates={"autoscalingPolicy.maxReplicas": shrinks}),
    CLUSTER: ResourceType("cluster", removal=WIPES_POOL),
    POOL: ResourceType(
        "node pool",
        "pool",
        updates={
            "nodeCount": shrinks,
            "autoscaling.totalMaxNodeCount": shrinks,
            "nodeConfig": _ROLLS,
            "version": _ROLLS,
        },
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
