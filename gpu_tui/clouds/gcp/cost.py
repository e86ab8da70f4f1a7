"""Google's bill. Disk, address and system-node prices are those of us-central1."""

from gpu_tui.base.text import HOURS_PER_MONTH
from gpu_tui.clouds.gcp import machines
from gpu_tui.model.cost import Charge, Cost, Per, storage
from gpu_tui.model.spec import Spec

_PER_GB_MONTH = {"pd-balanced": 0.10, "hyperdisk-balanced": 0.08}
_PER_IOPS_MONTH, _PER_MIB_S_MONTH = 0.005, 0.04
_FREE_IOPS, _MAX_IOPS = 3000, 160_000
_FREE_MIB_S, _MAX_MIB_S = 140, 2400
_ADDRESS, _SPOT_ADDRESS = 0.005, 0.0025
_CLUSTER_FEE = 0.10
_SYSTEM_MACHINE = 0.067


def estimate(spec: Spec) -> Cost:
    node, scale = spec.profile.node, spec.profile.scale
    disk_type = machines.disk_type(spec.offer)
    charges = [
        Charge(spec.offer.machine, spec.offer.price(node.spot), "running"),
        *_disk("boot disk", node.boot_disk_gb, disk_type, "node"),
        Charge("address", _SPOT_ADDRESS if node.spot else _ADDRESS, "running"),
    ]
    left_out = ["traffic", "tax", "discounts", "disk prices' regional differences"]
    if node.data_disk_gb:
        charges += _disk("data disk", node.data_disk_gb, disk_type, "disk")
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


def _disk(label: str, gigabytes: int, disk_type: str, per: Per) -> list[Charge]:
    """Return a disk's charges. A Hyperdisk gets speed by its size unasked, and that is billed."""
    space = storage(label, gigabytes, _PER_GB_MONTH[disk_type], per)
    if disk_type != "hyperdisk-balanced":
        return [space]
    billed_iops = min(6 * gigabytes, _MAX_IOPS - _FREE_IOPS)
    billed_mib_s = min(1.5 * gigabytes, _MAX_MIB_S - _FREE_MIB_S)
    monthly = billed_iops * _PER_IOPS_MONTH + billed_mib_s * _PER_MIB_S_MONTH
    return [space, Charge(f"{label} speed", monthly / HOURS_PER_MONTH, per)]
