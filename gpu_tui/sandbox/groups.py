"""Managed groups and pools, which make their own nodes."""

import time

from gpu_tui.sandbox import schema
from gpu_tui.sandbox.faults import fault_text
from gpu_tui.sandbox.store import Store, Thing

_AUTOSCALER = "gcp:compute/autoscaler:Autoscaler"
_SCALE_OUT_AT = 60


def is_member(thing: Thing) -> bool:
    return bool(thing.owner) and not thing.inputs


def reconcile(store: Store, thing: Thing) -> None:
    """Bring a group to its size. As in a real cloud, a failure shows only in the group's errors."""
    if thing.type == _AUTOSCALER:
        for group in store.select("id = ?", thing.inputs["target"].partition("/v1/")[2]):
            reconcile(store, group)
        return
    sizing = schema.kind_of(thing.type).bounds
    if not (bounds := sizing(thing.inputs) if sizing else None):
        return
    for scaler in store.select("type = ? AND instr(inputs, ?)", _AUTOSCALER, f'{thing.id}"'):
        policy = scaler.inputs["autoscalingPolicy"]
        bounds = policy["minReplicas"], policy["maxReplicas"]
    thing.wanted = bounds[store.setting(f"load {thing.fleet}", 0) > _SCALE_OUT_AT]
    thing.problem = ""
    members = store.select("owner = ?", thing.id)
    for member in members[thing.wanted :]:
        store.remove(member.id)
    member_type = schema.simulation(thing.type).member_type
    versions = thing.inputs.get("versions")
    origin = {"template": versions[0]["instanceTemplate"].rpartition("/")[2]} if versions else {}
    for _ in range(thing.wanted - len(members)):
        thing.problem = fault_text(store, thing.type, thing.place, needs_machine=True)
        if thing.problem:
            break
        serial = store.next_serial()
        name = f"{thing.name}-{serial}"
        store.put(
            Thing(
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
