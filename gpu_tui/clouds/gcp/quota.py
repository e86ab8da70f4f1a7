"""A Google fleet at its maximum, against the project's regional and global quotas."""

from collections.abc import Iterable

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.threads import on_thread
from gpu_tui.clouds.api import Check
from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.client import Client
from gpu_tui.clouds.gcp.errors import RAISE_QUOTA
from gpu_tui.clouds.gcp.inventory import belongs
from gpu_tui.clouds.gcp.replies import Instance, Reply
from gpu_tui.clouds.gcp.rules import settings_of
from gpu_tui.clouds.http import unless_missing
from gpu_tui.clouds.preflight import Quota, quota_check
from gpu_tui.clouds.spec import Spec

_FAMILIES = {
    "nvidia-h100-80gb": "NVIDIA_H100",
    "nvidia-h100-mega-80gb": "NVIDIA_H100_MEGA",
    "nvidia-h200-141gb": "NVIDIA_H200",
}
_SYSTEM_CPUS = 2
_A_NETWORK = {"NETWORKS": 1, "SUBNETWORKS": 45}  # a subnetwork in each region, roughly


class _Metric(Reply):
    metric: str
    limit: float
    usage: float = 0


class _Metrics(Reply):
    quotas: list[_Metric] = []


class _Bucket(Reply):
    effective_limit: int = 0  # Google leaves out a zero
    dimensions: dict[str, str] = {}


class _Limit(Reply):
    unit: str = ""
    quota_buckets: list[_Bucket] = []


class _Limits(Reply):
    consumer_quota_limits: list[_Limit] = []


def quota_checks(client: Client, spec: Spec) -> list[Check]:
    offer, node, most = spec.offer, spec.profile.node, spec.profile.scale.most
    region = machines.region(spec.location)
    asked_globally = on_thread(lambda: _quotas(client, client.compute))
    asked_for_vms = on_thread(lambda: client.everywhere("instances", Instance))
    regional = _quotas(client, f"{client.compute}/regions/{region}")
    vms = asked_for_vms.result()
    here = [vm for vm in vms if machines.region(_last(vm.zone)) == region]
    own = [vm for vm in here if belongs(spec, vm.name, vm.labels)]
    own_anywhere = [vm for vm in vms if belongs(spec, vm.name, vm.labels)]
    system = spec.kind == "kubernetes"

    def check(metric: str, needed: int, used: int) -> Check:
        return quota_check(f"{metric} in {region}", regional.get(metric), needed, used, RAISE_QUOTA)

    checks = [
        _regional_gpus(client, spec, regional, here),
        quota_check(
            "GPUS_ALL_REGIONS",
            asked_globally.result().get("GPUS_ALL_REGIONS"),
            most * offer.gpus,
            _gpus(own_anywhere),
            RAISE_QUOTA,
        ),
        check("IN_USE_ADDRESSES", most + system, len(_on(own))),
    ]
    if machines.disk_type(offer) == "pd-balanced":
        each = node.boot_disk_gb + (node.data_disk_gb or 0)
        held = sum(disk.disk_size_gb for vm in own for disk in vm.disks if disk.source)
        checks.append(check("SSD_TOTAL_GB", most * each + system * machines.SYSTEM_DISK_GB, held))
    if machines.attaches_gpus(offer) and offer.vcpus and not node.spot:
        sizes = [vm.machine_type.rpartition("-")[2] for vm in _on(own)]
        held = sum(int(size) for size in sizes if size.isdecimal())
        checks.append(check("CPUS", most * offer.vcpus + system * _SYSTEM_CPUS, held))
    return checks + _network_checks(client, spec, asked_globally.result())


def _network_checks(client: Client, spec: Spec, quotas: dict[str, Quota]) -> list[Check]:
    needs = {name: n for name, n in _A_NETWORK.items() if name in quotas}
    if not needs or settings_of(spec.profile).network:
        return []
    path = f"{client.compute}/global/networks/{spec.prefix}"
    if unless_missing(lambda: client.call(path, Reply)) is not None:
        return []
    hint = f"Set gcp.network to use an existing one. {RAISE_QUOTA}"
    return [quota_check(name, quotas[name], n, 0, hint) for name, n in needs.items()]


def _quotas(client: Client, path: str) -> dict[str, Quota]:
    return {q.metric: Quota(q.limit, q.usage) for q in client.call(path, _Metrics).quotas}


def _regional_gpus(
    client: Client, spec: Spec, regional: dict[str, Quota], vms: list[Instance]
) -> Check:
    accelerator, region = spec.offer.accelerator, machines.region(spec.location)
    family = (
        _FAMILIES.get(accelerator) or accelerator.replace("tesla-", "").replace("-", "_").upper()
    )

    def find(prefix: str, users: list[Instance]) -> tuple[str, Quota | None]:
        metric = f"{prefix}{family}_GPUS"
        if metric in regional:
            return metric, regional[metric]
        by_family = f"{prefix}GPUS_PER_GPU_FAMILY"
        for name, title in ((metric, metric), (by_family, f"{by_family} ({family})")):
            limit = _service_limit(client, name, {"region": region, "gpu_family": family})
            if limit is not None:  # Service Usage gives no usage, so the VMs are counted
                return title, Quota(limit, _gpus(users, accelerator))
        return metric, None

    spot = spec.profile.node.spot
    users = [vm for vm in vms if _is_spot(vm) == spot]
    try:
        metric, quota = find("PREEMPTIBLE_" if spot else "", users)
        if spot and quota and quota.limit == 0:  # Spot VMs then draw on the standard quota
            standard = find("", vms)
            if standard[1]:
                (metric, quota), users = standard, vms
    except GpuTuiError as error:
        return Check(f"Quota: {family} in {region}", "unknown", error.message, error.hint)
    own = _gpus((vm for vm in users if belongs(spec, vm.name, vm.labels)), accelerator)
    needed = spec.profile.scale.most * spec.offer.gpus
    return quota_check(f"{metric} in {region}", quota, needed, own, RAISE_QUOTA)


def _service_limit(client: Client, metric: str, place: dict[str, str]) -> int | None:
    """Newer GPUs' quotas are missing from Compute Engine's own list."""
    path = (
        f"serviceusage.googleapis.com/v1beta1/projects/{client.project}/services"
        f"/compute.googleapis.com/consumerQuotaMetrics/compute.googleapis.com%2F{metric.lower()}"
    )
    found = unless_missing(lambda: client.call(path, _Limits)) or _Limits()
    buckets = [
        bucket
        for limit in found.consumer_quota_limits
        if "{region}" in limit.unit
        for bucket in limit.quota_buckets
        if bucket.dimensions.items() <= place.items()
    ]
    return max(buckets, key=lambda b: len(b.dimensions)).effective_limit if buckets else None


def _last(link: str) -> str:
    return link.rpartition("/")[2]


def _on(vms: Iterable[Instance]) -> list[Instance]:
    return [vm for vm in vms if vm.status not in ("TERMINATED", "STOPPED", "SUSPENDED")]


def _is_spot(vm: Instance) -> bool:
    return vm.scheduling.preemptible or vm.scheduling.provisioning_model == "SPOT"


def _gpus(vms: Iterable[Instance], accelerator: str = "") -> int:
    cards = (card for vm in _on(vms) for card in vm.guest_accelerators)
    return sum(c.accelerator_count for c in cards if accelerator in ("", _last(c.accelerator_type)))
