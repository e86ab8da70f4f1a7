"""OVHcloud's resource types."""

from collections.abc import Mapping
from typing import Any

from gpu_tui.clouds.api import Node
from gpu_tui.clouds.ovh.rules import LOGIN
from gpu_tui.clouds.resources import RESTARTS, WIPES, WIPES_POOL, ResourceType, shrinks
from gpu_tui.clouds.spec import Spec

INSTANCE = "ovh:index/cloudInstance:CloudInstance"
VOLUME = "ovh:index/cloudStorageBlockVolume:CloudStorageBlockVolume"
KEY = "ovh:index/cloudSSHKey:CloudSSHKey"
SECURITY_GROUP = "ovh:index/cloudSecurityGroup:CloudSecurityGroup"
CLUSTER = "ovh:CloudProject/kube:Kube"
POOL = "ovh:CloudProject/kubeNodePool:KubeNodePool"
API_ACCESS = "ovh:CloudProject/kubeIpRestrictions:KubeIpRestrictions"

TYPES = {
    # The provider calls a new image or user data an update, and rebuilds the disk.
    INSTANCE: ResourceType(
        "instance",
        "node",
        updates={"flavorId": RESTARTS, "imageId": WIPES, "userData": WIPES},
        priced_by=("flavorId",),
    ),
    VOLUME: ResourceType("data disk", "data"),
    KEY: ResourceType("SSH key"),
    SECURITY_GROUP: ResourceType("security group"),
    CLUSTER: ResourceType("cluster", updates={"version": WIPES_POOL}, removal=WIPES_POOL),
    POOL: ResourceType("node pool", "pool", updates={"maxNodes": shrinks, "desiredNodes": shrinks}),
    API_ACCESS: ResourceType("API allow-list", name_input="kubeId"),
}


def public_address(current_state: Mapping[str, Any] | None) -> str | None:
    networks = (current_state or {}).get("networks") or ()
    addresses = (address for network in networks for address in network.get("addresses") or ())
    return next((address["ip"] for address in addresses if address.get("version") == 4), None)


def node(spec: Spec, outputs: Mapping[str, Any]) -> Node:
    return Node(
        name=outputs["name"],
        id=str(outputs.get("id", "")),
        address=public_address(outputs.get("currentState")),
        state="running" if outputs.get("powerState", "ACTIVE") == "ACTIVE" else "stopped",
        user=LOGIN,
    )
