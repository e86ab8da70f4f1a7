"""What a person could do in a cloud's console, for rehearsing trouble."""

from pathlib import Path

from gpu_tui.base.errors import UsageError
from gpu_tui.sandbox import faults, schema
from gpu_tui.sandbox.groups import is_member, reconcile
from gpu_tui.sandbox.store import SimulatedResource, Store, transaction


def everything(folder: Path) -> list[SimulatedResource]:
    with transaction(folder) as store:
        return store.select()


def set_fault(folder: Path, kind: str, location: str = "", allow: int = 0) -> None:
    with transaction(folder) as store:
        faults.set_fault(store, kind, location, allow)


def remove(folder: Path, thing_id: str) -> None:
    with transaction(folder) as store:
        store.remove(_find(store, thing_id).id)


def preempt(folder: Path, thing_id: str) -> None:
    with transaction(folder) as store:
        thing = _find(store, thing_id)
        if (
            not thing.inputs.get("scheduling", {}).get("preemptible")
            or not schema.kind_of(thing.type).machine
        ):
            raise UsageError(f"{thing.name} is not a Spot VM of an `instances` fleet.")
        schema.take_inputs(thing, thing.inputs | {"desiredStatus": "TERMINATED"})
        store.put(thing)


def set_load(folder: Path, fleet: str, percent: float) -> None:
    with transaction(folder) as store:
        store.set(f"load {fleet}", percent)
        for thing in store.select("fleet = ?", fleet):
            if not is_member(thing):
                reconcile(store, thing)


def _find(store: Store, thing_id: str) -> SimulatedResource:
    if thing := store.get(thing_id):
        return thing
    raise UsageError(
        f"The simulated cloud holds nothing with the id {thing_id!r}.",
        "`gpu-tui sandbox ls` shows the ids.",
    )
