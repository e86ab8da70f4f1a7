"""Linode's bill. A plan includes its disk and address, and bills even when powered off."""

from gpu_tui.model.cost import Charge, Cost, storage
from gpu_tui.model.spec import Spec

_VOLUME_PER_GB_MONTH = 0.10


def estimate(spec: Spec) -> Cost:
    node, scale = spec.profile.node, spec.profile.scale
    charges = [Charge(f"{spec.offer.machine}, with disk and address", spec.offer.hourly, "node")]
    if node.data_disk_gb:
        charges.append(storage("data disk", node.data_disk_gb, _VOLUME_PER_GB_MONTH, "disk"))
    left_out = ("traffic", "tax", "rounding up to whole hours")
    return Cost(
        spec.offer.currency, scale.fewest, scale.most, tuple(charges), left_out, whole_hours=True
    )
