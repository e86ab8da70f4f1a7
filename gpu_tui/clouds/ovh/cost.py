"""OVHcloud's bill, before VAT. A flavor includes its disk, and bills even when stopped."""

from gpu_tui.clouds.ovh.resources import SYSTEM_FLAVOR
from gpu_tui.model.cost import Charge, Cost, storage
from gpu_tui.model.spec import Spec

_VOLUME_PER_GB_MONTH = 0.043
_SYSTEM_NODE = 0.0512


def estimate(spec: Spec) -> Cost:
    node, scale = spec.profile.node, spec.profile.scale
    charges = [Charge(f"{spec.offer.machine}, with disk", spec.offer.hourly, "node")]
    if node.data_disk_gb:
        charges.append(storage("data disk", node.data_disk_gb, _VOLUME_PER_GB_MONTH, "disk"))
    left_out = ["public addresses, whose price is unknown", "VAT"]
    if spec.kind == "kubernetes":
        left_out.append("the system node's disk")
        charges.append(Charge(f"system node, {SYSTEM_FLAVOR}", _SYSTEM_NODE, "fleet"))
    return Cost(spec.offer.currency, scale.fewest, scale.most, tuple(charges), tuple(left_out))
