"""The simulated cloud: what stands behind the provider plugin in the sandbox."""

import os
import time
from pathlib import Path
from typing import Any

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.nodes.resources import Properties, Resources
from gpu_tui.sandbox import schema
from gpu_tui.sandbox.faults import raise_fault
from gpu_tui.sandbox.groups import reconcile
from gpu_tui.sandbox.store import Store, Thing, transaction

DEFAULT_DELAY_S = 1.5


def delay() -> float:
    written = os.environ.get("GPU_TUI_SANDBOX_DELAY") or DEFAULT_DELAY_S
    try:
        if 0 <= float(written) <= 86400:
            return float(written)
    except ValueError:
        pass  # reported below, with the values that are out of range
    raise UsageError(f"GPU_TUI_SANDBOX_DELAY is {written!r}.", "Give a number of seconds.")


class SimulatedCloud(Resources):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def check(self, token: str, inputs: Properties) -> None:
        if refusals := schema.refusals(token, inputs):
            raise GpuTuiError("; ".join(refusals))

    def invoke(self, token: str, arguments: Properties) -> Properties:
        return schema.invoke(token, arguments)

    def observed(self, token: str, inputs: Properties, outputs: Properties) -> Properties:
        return inputs | {
            key: outputs[key] for key in schema.kind_of(token).drifts if key in outputs
        }

    def foresee(self, token: str, old: Properties, new: Properties) -> Properties:
        return new | old  # like the real providers, expects computed outputs to stay

    def forces_replacement(self, token: str, path: str, old: Any, new: Any) -> bool:
        shrinks = path.endswith("size") and isinstance(new, int) and new < (old or 0)
        return shrinks or path.startswith(schema.kind_of(token).replaced_by)

    def create(self, token: str, inputs: Properties, fleet: str) -> tuple[str, Properties]:
        kind = schema.kind_of(token)
        with transaction(self._folder) as store:
            thing = schema.new_thing(token, inputs, fleet, store.next_serial(), time.time())
            if parent := store.get(thing.owner):
                thing.place = thing.place or parent.place
            elif thing.owner:
                raise GpuTuiError(f"404: {thing.owner} was not found")
            raise_fault(store, token, thing.place, needs_machine=kind.machine)
            if store.get(thing.id) or (kind.unique and _has_namesake(store, thing)):
                raise GpuTuiError(schema.simulation(token).taken.format(name=thing.name))
            store.put(thing)
            reconcile(store, thing)
        time.sleep(delay())  # it already exists, as in a real cloud
        return thing.id, inputs | thing.outputs

    def read(self, token: str, resource_id: str, known: Properties) -> Properties | None:
        with transaction(self._folder) as store:
            raise_fault(store, token)
            thing = store.get(resource_id)
        kept = {key: known[key] for key in schema.kind_of(token).write_only if key in known}
        return kept | thing.outputs if thing else None

    def update(self, token: str, resource_id: str, old: Properties, new: Properties) -> Properties:
        with transaction(self._folder) as store:
            thing = _existing(store, token, resource_id)
            starts = thing.inputs.get("desiredStatus") != new.get("desiredStatus") == "RUNNING"
            raise_fault(store, token, thing.place, needs_machine=starts)
            made_of = schema.kind_of(token).made_of
            if made_of(thing.inputs) != made_of(new):
                for member in store.select("owner = ?", thing.id):
                    store.remove(member.id)
            schema.take_inputs(thing, new)
            store.put(thing)
            reconcile(store, thing)
        time.sleep(delay())
        return new | thing.outputs

    def delete(self, token: str, resource_id: str) -> None:
        with transaction(self._folder) as store:
            thing = _existing(store, token, resource_id)
            if schema.kind_of(token).guarded:
                for user in store.select("instr(inputs, ?)", f'{thing.id}"'):
                    raise GpuTuiError(f"The resource '{thing.name}' is in use by '{user.name}'")
            store.remove(resource_id)
        time.sleep(delay())


def _existing(store: Store, token: str, resource_id: str) -> Thing:
    raise_fault(store, token)
    if thing := store.get(resource_id):
        return thing
    raise GpuTuiError(f"404: the resource '{resource_id}' was not found")


def _has_namesake(store: Store, thing: Thing) -> bool:
    """An id that holds the name has already said where that name must be unique."""
    namesakes = store.select(
        "name = ? AND type = ? AND owner = ?", thing.name, thing.type, thing.owner
    )
    return bool(namesakes) and thing.name not in thing.id
