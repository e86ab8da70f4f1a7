"""Trouble on request: faults in the real clouds' words, and gates that hold up or fail a call."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox.schema import SIMULATIONS, simulation
from gpu_tui.sandbox.store import Store, transaction

MACHINE_TYPES = [cloud.member_type for cloud in SIMULATIONS.values()]


def _fault_in(store: Store, place: str) -> dict[str, Any]:
    faults = store.setting("faults", {})
    return dict(faults.get(place.casefold()) or faults.get("") or {})


def is_stockout(store: Store, place: str) -> bool:
    return _fault_in(store, place).get("kind") == "stockout"


def fault_text(store: Store, token: str, place: str = "", *, needs_machine: bool = False) -> str:
    """Return the error with which the cloud would refuse a call, or the empty string."""
    fault = _fault_in(store, place)
    if not fault or (fault["kind"] != "auth" and not needs_machine):
        return ""
    if fault["allow"]:
        marks = ", ".join("?" * len(MACHINE_TYPES))
        machines = store.select(f"type IN ({marks})", *MACHINE_TYPES)
        if sum(not machine.failed for machine in machines) < fault["allow"]:
            return ""
    return simulation(token).faults[fault["kind"]].replace("{place}", place)


def raise_fault(store: Store, token: str, place: str = "", *, needs_machine: bool = False) -> None:
    if text := fault_text(store, token, place, needs_machine=needs_machine):
        raise GpuTuiError(text)


class Gate(Struct):
    """Catches the matching calls of one operation: the first that makes such a call.

    They fail if there is an `error`, and otherwise wait until there is one or the gate is removed.
    """

    call: str  # create, update or delete
    type_ending: str = ""
    name_ending: str = ""
    after: bool = False  # whether a call takes effect before it is caught
    error: str = ""
    caller: str = ""
    caught: int = 0


@contextmanager
def stored_gates(store: Store) -> Iterator[dict[str, Gate]]:
    """Yield the gates by key, and save any change to them."""
    before = store.setting("gates", {})
    gates = msgspec.convert(before, dict[str, Gate])
    yield gates
    if (after := msgspec.to_builtins(gates)) != before:
        store.set("gates", after)


@contextmanager
def gated(folder: Path, caller: str, call: str, token: str, name: str) -> Iterator[None]:
    """Run one call of the cloud between the gates that match it."""
    matching = {}
    with transaction(folder) as store, stored_gates(store) as gates:
        for key, gate in gates.items():
            matches = token.endswith(gate.type_ending) and name.endswith(gate.name_ending)
            if matches and gate.call == call and gate.caller in ("", caller):
                gate.caller, matching[key] = caller, gate.after
    for key in (key for key, after in matching.items() if not after):
        _wait_at(folder, key)
    yield
    for key in (key for key, after in matching.items() if after):
        _wait_at(folder, key)


def _wait_at(folder: Path, key: str) -> None:
    arrivals = 1
    while True:
        with transaction(folder) as store, stored_gates(store) as gates:
            if not (gate := gates.get(key)):
                return
            gate.caught, arrivals = gate.caught + arrivals, 0
        if gate.error:
            raise GpuTuiError(gate.error)
        time.sleep(0.05)
