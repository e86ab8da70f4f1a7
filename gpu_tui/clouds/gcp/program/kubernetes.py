"""A zonal GKE cluster with a small system pool and a GPU pool."""

from typing import Any

import pulumi_gcp as gcp

from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.program.groundwork import Groundwork, login_metadata
from gpu_tui.clouds.program import Fleet

# `gcp.container` is named inside functions only: it loads slowly, and other shapes do not need it.


def declare(fleet: Fleet, ground: Groundwork) -> dict[str, Any]:
    container, spec, offer = gcp.container, fleet.spec, fleet.spec.offer
    scale = spec.profile.scale
    cluster = _cluster(fleet, ground)

    def pool(name: str, config: dict[str, Any], **sizing: Any) -> "gcp.container.NodePoolArgs":
        return container.NodePoolArgs(
            name=f"{spec.prefix}-{name}",
            project=spec.project,
            location=spec.location,
            cluster=cluster.id,
            management=container.NodePoolManagementArgs(auto_repair=True, auto_upgrade=True),
            node_config=container.NodePoolNodeConfigArgs(
                service_account=ground.account,
                oauth_scopes=ground.scopes,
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
    gpu_config = {
        "machine_type": offer.machine,
        "disk_size_gb": spec.profile.node.boot_disk_gb,
        "disk_type": machines.disk_type(offer),
        "spot": spec.profile.node.spot,
        "tags": ground.tags,
        "gvnic": container.NodePoolNodeConfigGvnicArgs(enabled=True)
        if machines.needs_gvnic(offer)
        else None,
        "metadata": {"disable-legacy-endpoints": "true", **login_metadata(spec)}
        if spec.keys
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
    sizing = {"autoscaling": bounds} if scale.autoscaled else {"node_count": scale.count}
    # GKE keeps other pods off GPU nodes only if a pool without GPUs already exists.
    container.NodePool(
        "gpu-pool", pool("gpu", gpu_config, **sizing), opts=fleet.child(depends_on=[system])
    )
    return {"cluster": spec.prefix, "zone": spec.location, "endpoint": cluster.endpoint}


def _cluster(fleet: Fleet, ground: Groundwork) -> "gcp.container.Cluster":
    container, spec = gcp.container, fleet.spec
    allowed = [
        container.ClusterMasterAuthorizedNetworksConfigCidrBlockArgs(cidr_block=source)
        for source in spec.profile.access.allow_from
    ]
    only_allowed = container.ClusterMasterAuthorizedNetworksConfigArgs(
        cidr_blocks=allowed, gcp_public_cidrs_access_enabled=False
    )
    args = container.ClusterArgs(
        name=spec.prefix,
        project=spec.project,
        location=spec.location,
        network=ground.network,
        subnetwork=ground.subnetwork,
        min_master_version=spec.profile.node.kubernetes_version,
        master_authorized_networks_config=only_allowed if allowed else None,
        resource_labels=spec.labels,
        deletion_protection=False,
        # GKE insists on a first pool, which the provider removes at once.
        remove_default_node_pool=True,
        initial_node_count=1,
        node_config=container.ClusterNodeConfigArgs(service_account=ground.account),
    )
    options = fleet.child(
        depends_on=ground.ready,
        ignore_changes=["nodeConfig"],  # is read back from whichever pool comes first
        additional_secret_outputs=["masterAuth"],
    )
    return container.Cluster("cluster", args, opts=options)
