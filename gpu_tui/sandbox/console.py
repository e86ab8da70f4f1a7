"""What a person could do in a cloud's console, for rehearsing trouble."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import UsageError
from gpu_tui.base.files import write_atomically
from gpu_tui.base.paths import clock_offset
from gpu_tui.sandbox import node_faults, schema
from gpu_tui.sandbox.faults import MACHINE_TYPES, Fault, store_faults, stored_faults
from gpu_tui.sandbox.groups import is_member, machine_named, machine_of, reconcile
from gpu_tui.sandbox.store import SimulatedResource, Store, transaction


def everything(folder: Path) -> list[SimulatedResource]:
    with transaction(folder) as store:
        return store.select()


def set_fault(folder: Path, kind: str, location: str = "", allow: int = 0, **filters: Any) -> None:
    """Add a fault. `none` removes those with the same filters, and with no filter all."""
    new = Fault(kind, location.casefold(), allow, **filters)
    with transaction(folder) as store:
        faults = stored_faults(store)
        if new == Fault("none"):
            faults.clear()
            node_faults.clear(store)
            for node in store.select("json_extract(body, '$.lost_gpus')"):
                store.put(replace(node, lost_gpus=0))
        if kind == "none":
            store_faults(store, (f for f in faults if replace(f, kind=kind, allow=allow) != new))
        else:
            store_faults(store, [*(f for f in faults if replace(f, allow=allow) != new), new])


def lose_gpu(folder: Path, node_name: str) -> None:
    with transaction(folder) as store:
        node = _node_named(store, node_name)
        store.put(replace(node, lost_gpus=node.lost_gpus + 1))


def break_gpu(folder: Path, node_name: str, kind: str) -> None:
    """Give a node's last GPU one of `node_faults.KINDS`."""
    with transaction(folder) as store:
        node_faults.add_gpu_fault(store, _node_named(store, node_name), kind)


def set_reachable(folder: Path, is_reachable: bool, node_name: str = "") -> None:
    """Cut or restore the way from this computer to one node, or to all. The nodes run on."""
    with transaction(folder) as store:
        if node_name and not is_reachable:
            _node_named(store, node_name)
        node_faults.set_reachable(store, node_name, is_reachable)


def remove(folder: Path, resource_id: str) -> None:
    with transaction(folder) as store:
        store.remove(_find(store, resource_id).id)


def preempt(folder: Path, resource_id: str) -> None:
    """Take back a Spot VM, given its id or its name."""
    with transaction(folder) as store:
        resource = machine_named(store, resource_id) or _find(store, resource_id)
        machine = machine_of(store, resource) if resource.type in MACHINE_TYPES else None
        if not machine or machine.pricing != "spot":
            raise UsageError(f"{resource.name} is not a Spot VM.")
        if node_faults.is_off(store, resource):
            raise UsageError(f"{resource.name} is not running.")
        node_faults.note_preemption(store, resource)
        if not is_member(resource):
            schema.power_off(store, resource)


def set_node_load(folder: Path, fleet: str, node_name: str, percent: float) -> None:
    """Set one node's load, whatever the fleet's or a job's is, until the fleet's is set again."""
    with transaction(folder) as store:
        key = f"node loads {fleet}"
        store.set(key, store.setting(key, {}) | {node_name: percent})


def set_load(folder: Path, fleet: str, percent: float) -> None:
    with transaction(folder) as store:
        store.set(f"load {fleet}", percent)
        store.set(f"node loads {fleet}", {})
        for resource in store.select("fleet = ?", fleet):
            if not is_member(resource):
                reconcile(store, resource)


def advance_clock(folder: Path, seconds: float) -> None:
    """Let time pass for each home that uses this simulated cloud: see `Home.now`."""
    write_atomically(folder / "clock", str(clock_offset(folder) + seconds))


def _node_named(store: Store, name: str) -> SimulatedResource:
    if node := machine_named(store, name):
        return node
    raise UsageError(
        f"The simulated cloud has no node named {name!r}.", "`status` shows a fleet's nodes."
    )


def _find(store: Store, resource_id: str) -> SimulatedResource:
    if resource := store.get(resource_id):
        return resource
    raise UsageError(
        f"The simulated cloud holds nothing with the id {resource_id!r}.",
        "`gpu-tui sandbox ls` shows the ids.",
    )
