"""Managed groups and pools, which make their own nodes."""

import time

from gpu_tui.base.properties import value_at
from gpu_tui.model.machine import Machine
from gpu_tui.sandbox import schema
from gpu_tui.sandbox.faults import fault_text
from gpu_tui.sandbox.kinds import Inputs
from gpu_tui.sandbox.store import SimulatedResource, Store

_AUTOSCALER = "gcp:compute/autoscaler:Autoscaler"
_SCALE_OUT_AT = 60


def is_member(thing: SimulatedResource) -> bool:
    return bool(thing.owner) and not thing.inputs


def machine_of(store: Store, node: SimulatedResource) -> Machine | None:
    """Return the machine that the simulated cloud gave a node."""
    if not is_member(node):
        hardware = schema.kind_of(node.type).hardware(node.inputs)
    elif not (hardware := node.outputs.get("hardware", {})):
        # Release 0.1.0 noted at most a group's template, which may have been deleted since.
        for maker in store.select("name = ? OR id = ?", node.outputs.get("template"), node.owner):
            hardware = hardware or schema.kind_of(maker.type).hardware(maker.inputs)
    if not hardware:
        return None
    return Machine.reported(node.type.partition(":")[0], node.place, **hardware)


def _new_hardware(store: Store, maker: SimulatedResource) -> Inputs:
    """Return what a group or a pool would give a node that it made now."""
    if versions := maker.inputs.get("versions"):
        maker = store.get(versions[0]["instanceTemplate"].partition("/v1/")[2]) or maker
    return schema.kind_of(maker.type).hardware(maker.inputs)


def resize_as_sent(store: Store, pool: SimulatedResource, old: Inputs, new: Inputs) -> None:
    """Remove the nodes above the size that an update sends, however busy they are."""
    kind = schema.kind_of(pool.type)
    sent = value_at(new, kind.size) if kind.size else None
    if sent is not None and (sent != value_at(old, kind.size) or kind.sends_size(old, new)):
        for member in store.select("owner = ?", pool.id)[sent:]:
            store.remove(member.id)


def reconcile(store: Store, thing: SimulatedResource) -> None:
    """Bring a group to its size. As in a real cloud, a failure shows only in the group's errors."""
    if thing.type == _AUTOSCALER:
        for group in store.select("id = ?", thing.inputs["target"].partition("/v1/")[2]):
            reconcile(store, group)
        return
    if not (sizing := schema.kind_of(thing.type).bounds):
        return
    bounds = sizing(thing.inputs)
    for scaler in store.select("type = ? AND instr(inputs, ?)", _AUTOSCALER, f'{thing.id}"'):
        policy = scaler.inputs["autoscalingPolicy"]
        bounds = policy["minReplicas"], policy["maxReplicas"]
    if not bounds:
        return
    thing.wanted = bounds[store.setting(f"load {thing.fleet}", 0) > _SCALE_OUT_AT]
    thing.problem = ""
    members = store.select("owner = ?", thing.id)
    for member in members[thing.wanted :]:
        store.remove(member.id)
    member_type = schema.simulation(thing.type).member_type
    origin = {"hardware": _new_hardware(store, thing)}
    for _ in range(thing.wanted - len(members)):
        thing.problem = fault_text(store, thing.type, thing.place, needs_machine=True)
        if thing.problem:
            break
        serial = store.next_serial()
        name = f"{thing.name}-{serial}"
        store.put(
            SimulatedResource(
                name,
                member_type,
                name,
                thing.place,
                thing.fleet,
                serial,
                time.time(),
                outputs=origin,
                owner=thing.id,
            )
        )
    store.put(thing)
