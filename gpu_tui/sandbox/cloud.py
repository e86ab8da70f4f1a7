"""The simulated cloud: what stands behind the provider plugin in the sandbox."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.properties import differences, value_at, with_value
from gpu_tui.nodes.resources import PartlyCreated, Properties, Resources
from gpu_tui.sandbox import schema
from gpu_tui.sandbox.faults import fault_text, is_stockout, raise_fault
from gpu_tui.sandbox.gates import gated
from gpu_tui.sandbox.groups import is_member, reconcile, resize_as_sent
from gpu_tui.sandbox.kinds import Kind
from gpu_tui.sandbox.store import SimulatedResource, Store, transaction

DEFAULT_DELAY_S = 1.5
_NO_ID = "missing ID"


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
        self._caller = os.urandom(4).hex()  # tells this operation's calls from another's

    def check(self, token: str, inputs: Properties) -> None:
        if refusals := schema.refusals(token, inputs):
            raise GpuTuiError("; ".join(refusals))

    def invoke(self, token: str, arguments: Properties) -> Properties:
        return schema.invoke(token, arguments)

    def observed(self, token: str, inputs: Properties, outputs: Properties) -> Properties:
        kind = schema.kind_of(token)
        for path in (*kind.read_back, *kind.computed):
            inputs = with_value(inputs, path, value_at(outputs, path))
        return inputs

    def planned(self, token: str, inputs: Properties, outputs: Properties) -> Properties:
        kind = schema.kind_of(token)
        for path in kind.computed:
            if value_at(inputs, path) is None:
                inputs = with_value(inputs, path, value_at(outputs, path))
        return kind.plan(outputs, inputs)

    def preview_update(self, token: str, old: Properties, new: Properties) -> Properties:
        return new | old  # like the real providers, expects computed outputs to stay

    def forces_replacement(self, token: str, path: str, old: Any, new: Any) -> bool:
        return path.startswith(schema.kind_of(token).replaced_by)

    @contextmanager
    def _changing(self, call: str, token: str, properties: Properties) -> Iterator[Store]:
        """Yield the store for one change. As in a real cloud, its answer comes only later."""
        name = properties.get(schema.kind_of(token).name, "")
        with gated(self._folder, self._caller, call, token, name):
            with transaction(self._folder) as store:
                yield store
            time.sleep(delay())

    def create(self, token: str, inputs: Properties, fleet: str) -> tuple[str, Properties]:
        kind = schema.kind_of(token)
        with self._changing("create", token, inputs) as store:
            thing = schema.new_resource(token, inputs, fleet, store.next_serial(), time.time())
            if parent := store.get(thing.owner):
                thing.place = thing.place or parent.place
            elif thing.owner:
                raise GpuTuiError(f"404: {thing.owner} was not found")
            if refusals := list(kind.create_rules(inputs)):
                raise GpuTuiError("; ".join(refusals))
            fails_late = bool(kind.late_failure) and is_stockout(store, thing.place)
            raise_fault(store, token, thing.place, needs_machine=kind.machine and not fails_late)
            if store.get(thing.id) or (kind.unique and _has_namesake(store, thing)):
                raise GpuTuiError(schema.simulation(token).taken.format(name=thing.name))
            if kind.machine and fails_late:
                thing.problem = fault_text(store, token, thing.place, needs_machine=True)
            store.put(thing)
            reconcile(store, thing)
            if kind.late_failure and thing.problem:
                thing.failed = True
                schema.take_inputs(thing, inputs)
                store.put(thing)
        outputs = _outputs(kind, thing, inputs)
        if thing.failed:
            said = kind.late_failure.format(name=thing.name, cause=thing.problem)
            raise (
                PartlyCreated(said, thing.id, outputs)
                if kind.keeps_failed_id
                else GpuTuiError(said)
            )
        return thing.id if kind.has_id else _NO_ID, outputs

    def read(self, token: str, resource_id: str, known: Properties) -> Properties | None:
        kind = schema.kind_of(token)
        with transaction(self._folder) as store:
            raise_fault(store, token)
            thing = (
                store.get(resource_id) if kind.has_id else _existing(store, token, known["name"])
            )
        return _outputs(kind, thing, known) if thing else None

    def update(self, token: str, resource_id: str, old: Properties, new: Properties) -> Properties:
        kind = schema.kind_of(token)
        with self._changing("update", token, new) as store:
            thing = _existing(store, token, resource_id)
            starts = thing.inputs.get("desiredStatus") != new.get("desiredStatus") == "RUNNING"
            raise_fault(store, token, thing.place, needs_machine=starts)
            if refusals := list(kind.update_rules(old, new)):
                raise GpuTuiError("; ".join(refusals))
            if kind.made_of(old) != kind.made_of(new):
                _renew_nodes(store, thing)
            before = thing.inputs | {key: old[key] for key in kind.write_only if key in old}
            changed = (path for path, _, _ in differences(before, new))
            thing.starts += starts or any(path.startswith(kind.restarted_by) for path in changed)
            resize_as_sent(store, thing, old, new)
            schema.take_inputs(thing, new)
            store.put(thing)
            reconcile(store, thing)
        return _outputs(kind, thing, new)

    def delete(self, token: str, resource_id: str, known: Properties) -> None:
        kind = schema.kind_of(token)
        with self._changing("delete", token, known) as store:
            raise_fault(store, token)
            thing = (
                _existing(store, token, resource_id) if kind.has_id else store.get(known["name"])
            )
            if thing and kind.guarded:
                for user in store.select("instr(inputs, ?)", f'{thing.id}"'):
                    raise GpuTuiError(f"The resource '{thing.name}' is in use by '{user.name}'")
            if thing:
                store.remove(thing.id)


def _outputs(kind: Kind, thing: SimulatedResource, known: Properties) -> Properties:
    """Return what the provider stores: the cloud's answer, fitted to what it knew."""
    outputs = {key: known[key] for key in kind.write_only if key in known} | thing.outputs
    if kind.size and kind.bounds and kind.bounds(thing.inputs):
        outputs = with_value(outputs, kind.size, thing.wanted)
    return kind.stored(known, outputs)


def _renew_nodes(store: Store, holder: SimulatedResource) -> None:
    """Remove the nodes of a pool, or of a cluster's pools, which then make new ones."""
    for owned in store.select("owner = ?", holder.id):
        if is_member(owned):
            store.remove(owned.id)
        else:
            _renew_nodes(store, owned)
            reconcile(store, owned)


def _existing(store: Store, token: str, resource_id: str) -> SimulatedResource:
    raise_fault(store, token)
    if thing := store.get(resource_id):
        return thing
    raise GpuTuiError(f"404: the resource '{resource_id}' was not found")


def _has_namesake(store: Store, thing: SimulatedResource) -> bool:
    """An id that holds the name has already said where that name must be unique."""
    namesakes = store.select(
        "name = ? AND type = ? AND owner = ?", thing.name, thing.type, thing.owner
    )
    return bool(namesakes) and thing.name not in thing.id
