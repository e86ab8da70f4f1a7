"""A zonal GKE cluster with a small system pool and a GPU pool."""

from typing import Any

import pulumi_gcp as gcp

from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.program.shared import SharedResources, key_metadata
from gpu_tui.clouds.program import FleetComponent

# `gcp.container` is named inside functions only: it loads slowly, and other shapes do not need it.

# GKE fills these in for machines with local SSD, and the provider would replace the pool for it.
_ADDED_BY_GKE = ["nodeConfig.ephemeralStorageLocalSsdConfig", "nodeConfig.localNvmeSsdBlockConfig"]
_OS_LOGIN = "enable-oslogin"  # reserved in a pool; one that has it all the same may keep it


def declare(fleet: FleetComponent, shared: SharedResources) -> dict[str, Any]:
    container, spec, offer = gcp.container, fleet.spec, fleet.spec.offer
    scale = spec.profile.scale
    cluster = _cluster(fleet, shared)

    def pool(name: str, config: dict[str, Any], **sizing: Any) -> "gcp.container.NodePoolArgs":
        return container.NodePoolArgs(
            name=f"{spec.prefix}-{name}",
            project=spec.project,
            location=spec.location,
            cluster=cluster.id,
            management=container.NodePoolManagementArgs(auto_repair=True, auto_upgrade=True),
            node_config=container.NodePoolNodeConfigArgs(
                service_account=shared.account,
                oauth_scopes=shared.scopes,
                resource_labels=spec.labels,
                **config,
            ),
            **sizing,
        )

    system_config = {
        "machine_type": machines.SYSTEM_MACHINE,
        "disk_size_gb": machines.SYSTEM_DISK_GB,
        "disk_type": "pd-balanced",
    }
    system = container.NodePool(
        "system-pool", pool("system", system_config, node_count=1), opts=fleet.child()
    )
    driver = container.NodePoolNodeConfigGuestAcceleratorGpuDriverInstallationConfigArgs(
        gpu_driver_version="LATEST" if machines.needs_gvnic(offer) else "DEFAULT"
    )
    metadata = fleet.existing.output("gpu-pool", "nodeConfig.metadata") or {}
    gpu_config = {
        "machine_type": offer.machine,
        "disk_size_gb": spec.profile.node.boot_disk_gb,
        "disk_type": machines.disk_type(offer),
        "spot": spec.profile.node.spot,
        "tags": shared.tags,
        "gvnic": container.NodePoolNodeConfigGvnicArgs(enabled=True)
        if machines.needs_gvnic(offer)
        else None,
        # Left out, it would keep the former SSH keys.
        "metadata": {"disable-legacy-endpoints": "true", **key_metadata(spec)}
        if spec.keys or "ssh-keys" in metadata
        else None,
        "guest_accelerators": [
            container.NodePoolNodeConfigGuestAcceleratorArgs(
                type=offer.accelerator, count=offer.gpus, gpu_driver_installation_config=driver
            )
        ],
    }
    bounds = container.NodePoolAutoscalingArgs(
        total_min_node_count=scale.fewest,
        total_max_node_count=scale.most,
        location_policy="ANY" if spec.profile.node.spot else "BALANCED",
    )
    sizing: dict[str, Any] = {"node_count": scale.count}
    if scale.autoscaled:
        sizing = {"autoscaling": bounds, "node_count": scale.most if _must_shrink(fleet) else None}
    # GKE keeps other pods off GPU nodes only if a pool without GPUs already exists.
    kept = [f'nodeConfig.metadata["{_OS_LOGIN}"]'] if _OS_LOGIN in metadata else []
    options = fleet.child(depends_on=[system], ignore_changes=[*_ADDED_BY_GKE, *kept])
    container.NodePool("gpu-pool", pool("gpu", gpu_config, **sizing), opts=options)
    return {"cluster": spec.prefix, "zone": spec.location, "endpoint": cluster.endpoint}


def _must_shrink(fleet: FleetComponent) -> bool:
    """Return whether the maximum is being lowered below the pool's size.

    GKE would leave the busy nodes running, at a price that no review has shown.
    """
    was, pool, most = fleet.existing.spec, fleet.existing.inventory, fleet.spec.profile.scale.most
    return bool(was and pool and most < min(was.profile.scale.most, pool.wanted or 0))


def _cluster(fleet: FleetComponent, shared: SharedResources) -> "gcp.container.Cluster":
    container, spec = gcp.container, fleet.spec
    args = container.ClusterArgs(
        name=spec.prefix,
        project=spec.project,
        location=spec.location,
        network=shared.network,
        subnetwork=shared.subnetwork,
        min_master_version=spec.profile.node.kubernetes_version,
        master_authorized_networks_config=_authorized_networks(fleet),
        resource_labels=spec.labels,
        deletion_protection=False,
        # GKE insists on a first pool, which the provider removes at once.
        remove_default_node_pool=True,
        initial_node_count=1,
        node_config=container.ClusterNodeConfigArgs(service_account=shared.account),
    )
    unpinned = [] if spec.profile.node.kubernetes_version else ["minMasterVersion"]
    options = fleet.child(
        depends_on=shared.ready,
        ignore_changes=["nodeConfig", *unpinned],  # that is read from whichever pool comes first
        additional_secret_outputs=["masterAuth"],
    )
    return container.Cluster("cluster", args, opts=options)


def _authorized_networks(
    fleet: FleetComponent,
) -> "gcp.container.ClusterMasterAuthorizedNetworksConfigArgs | None":
    """Left out, a list that the cluster has would stay. So that one is opened to everybody."""
    container, allowed = gcp.container, fleet.spec.profile.access.allow_from
    if not (allowed or fleet.existing.output("cluster", "masterAuthorizedNetworksConfig")):
        return None
    return container.ClusterMasterAuthorizedNetworksConfigArgs(
        cidr_blocks=[
            container.ClusterMasterAuthorizedNetworksConfigCidrBlockArgs(cidr_block=source)
            for source in allowed or ("0.0.0.0/0",)
        ],
        gcp_public_cidrs_access_enabled=not allowed,
    )
