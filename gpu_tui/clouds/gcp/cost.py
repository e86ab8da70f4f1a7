"""Google's bill. Disk, address and system-node prices are those of us-central1."""

from gpu_tui.clouds.cost import Charge, Cost, storage
from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.spec import Spec

_PER_GB_MONTH = {"pd-balanced": 0.10, "hyperdisk-balanced": 0.08}
_ADDRESS, _SPOT_ADDRESS = 0.005, 0.0025
_CLUSTER_FEE = 0.10
_SYSTEM_MACHINE = 0.067


def estimate(spec: Spec) -> Cost:
    node, scale = spec.profile.node, spec.profile.scale
    disk_price = _PER_GB_MONTH[machines.disk_type(spec.offer)]
    charges = [
        Charge(spec.offer.machine, spec.offer.price(node.spot), "running"),
        storage("boot disk", node.boot_disk_gb, disk_price, "node"),
        Charge("address", _SPOT_ADDRESS if node.spot else _ADDRESS, "running"),
    ]
    left_out = ["traffic", "tax", "discounts", "disk prices' regional differences"]
    if node.data_disk_gb:
        charges.append(storage("data disk", node.data_disk_gb, disk_price, "disk"))
    if machines.disk_type(spec.offer) != "pd-balanced":
        left_out.append("disk speed above the baseline")
    if spec.kind == "kubernetes":
        charges += [
            Charge("cluster fee", _CLUSTER_FEE, "fleet"),
            Charge(f"system node, {machines.SYSTEM_MACHINE}", _SYSTEM_MACHINE + _ADDRESS, "fleet"),
            storage("system disk", machines.SYSTEM_DISK_GB, _PER_GB_MONTH["pd-balanced"], "fleet"),
        ]
        left_out.append("GKE's monthly credit")
    return Cost(
        spec.offer.currency, scale.fewest, scale.most, tuple(charges), tuple(left_out), spec.stopped
    )
