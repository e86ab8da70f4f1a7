"""What each GPU machine family needs."""

from gpu_tui.catalog.offers import Offer

SYSTEM_MACHINE = "e2-standard-2"  # GKE's own pods do not fit on less
SYSTEM_DISK_GB = 50
LOGIN = "ubuntu"
_SPOT_ONLY = ("a3-highgpu-1g", "a3-highgpu-2g", "a3-highgpu-4g", "a3-ultragpu-8g", "a4-highgpu-8g")


def spot_only(offer: Offer) -> bool:
    return offer.machine in _SPOT_ONLY


def disk_type(offer: Offer) -> str:
    hyperdisk_only = offer.machine.startswith(("g4-", "a3-ultragpu", "a4-"))
    return "hyperdisk-balanced" if hyperdisk_only else "pd-balanced"


def needs_gvnic(offer: Offer) -> bool:
    return offer.machine.startswith(("g4-", "a3-", "a4-"))


def attaches_gpus(offer: Offer) -> bool:
    """N1 is the one family whose GPUs are not part of the machine type."""
    return offer.machine.startswith("n1-")


def has_local_ssd(offer: Offer) -> bool:
    return offer.machine.startswith(("a2-ultragpu", "a3-", "a4-"))


def resizable_within(offer: Offer) -> str:
    """A VM stays in its series, and one with local SSD cannot change its machine type at all."""
    return offer.machine if has_local_ssd(offer) else offer.machine.partition("-")[0]


def region(zone: str) -> str:
    return zone.rpartition("-")[0]
