"""Separate VMs, each with an optional data disk."""

from importlib.metadata import version
from typing import Any

import pulumi
from pulumi_gcp import compute

from gpu_tui.clouds.effects import Outputs
from gpu_tui.clouds.gcp import machines
from gpu_tui.clouds.gcp.program.shared import IMAGE_KEY, SharedResources, vm_arguments
from gpu_tui.clouds.gcp.provider import settings_of
from gpu_tui.clouds.program import FleetComponent, node_output

_Disks = list[pulumi.Input[compute.InstanceAttachedDiskArgs]] | None
_SERIES_KEY = "gpu-tui-series"  # the provider would try in place a change that Google refuses
_RESERVATION_KEY = "gpu-tui-reservation"  # the provider would keep a reservation that is left out
# Google adds local SSD to A2 Ultra, A3 and A4 unasked, and the provider would then replace the VM.
_ADDED_BY_GOOGLE = ["scratchDisks"]


def declare(fleet: FleetComponent, shared: SharedResources) -> dict[str, Any]:
    slots = fleet.stop.slots if fleet.stop else fleet.spec.slots
    disks = {slot: _data_disk(fleet, slot) for slot in slots}
    if fleet.stop:
        ready = [each for each in shared.ready if fleet.has(each.pulumi_resource_name)]
        shared = shared._replace(
            account=shared.account if fleet.has("identity") else "",
            ready=[*ready, *fleet.keep_the_rest(version("pulumi_gcp"))],
        )
    return {"nodes": [_node(fleet, shared, slot, disks[slot]) for slot in slots]}


def _node(fleet: FleetComponent, shared: SharedResources, slot: int, disks: _Disks) -> Outputs:
    spec = fleet.spec.for_slot(slot)
    boot_disk = compute.InstanceBootDiskInitializeParamsArgs(
        image=spec.image, size=spec.profile.node.boot_disk_gb, type=machines.disk_type(spec.offer)
    )
    all_but_power: dict[str, Any] = vm_arguments(spec, shared) | {
        "name": spec.node_name(slot),
        "zone": spec.location,
        "boot_disk": compute.InstanceBootDiskArgs(initialize_params=boot_disk),
        "attached_disks": disks,
    }
    all_but_power["metadata"][_SERIES_KEY] = machines.resizable_within(spec.offer)
    replacing = [IMAGE_KEY, _SERIES_KEY]
    if reservation := settings_of(spec.profile).reservation:
        all_but_power["metadata"][_RESERVATION_KEY] = reservation
    if fleet.existing.output(f"node-{slot}", f'metadata["{_RESERVATION_KEY}"]'):
        replacing.append(_RESERVATION_KEY)
    # That includes the arguments that are None, which a stop would otherwise remove from the VM.
    ignored = list(all_but_power) if fleet.stop else ["bootDisk.initializeParams.image"]
    options = fleet.child(
        depends_on=shared.ready,
        ignore_changes=[*ignored, *_ADDED_BY_GOOGLE],
        replace_on_changes=[f'metadata["{key}"]' for key in replacing],
    )
    status = "TERMINATED" if spec.stopped else "RUNNING"
    args = compute.InstanceArgs(
        desired_status=status, allow_stopping_for_update=True, **all_but_power
    )
    nic = compute.Instance(f"node-{slot}", args, opts=options).network_interfaces[0]
    return node_output(spec.node_name(slot), nic.apply(_public_address), nic.network_ip)


def _public_address(nic: Any) -> str | None:
    return nic.access_configs[0].nat_ip if nic.access_configs else None


def _data_disk(fleet: FleetComponent, slot: int) -> _Disks:
    spec = fleet.spec.for_slot(slot)
    if not spec.profile.node.data_disk_gb:
        return None
    args = compute.DiskArgs(
        name=f"{spec.node_name(slot)}-data",
        project=spec.project,
        zone=spec.location,
        size=spec.profile.node.data_disk_gb,
        type=machines.disk_type(spec.offer),
        labels=spec.labels,
    )
    disk = compute.Disk(f"data-{slot}", args, opts=fleet.child())
    if not fleet.has(disk.pulumi_resource_name):
        return None
    return [compute.InstanceAttachedDiskArgs(source=disk.self_link, device_name="data")]
