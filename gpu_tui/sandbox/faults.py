"""Failures on request, in the real clouds' words."""

from typing import Any

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox.schema import SIMULATIONS, simulation
from gpu_tui.sandbox.store import Store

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


def set_fault(store: Store, kind: str, location: str = "", allow: int = 0) -> None:
    """Set a location's fault, beside those of others. `none` with no location clears all."""
    faults = store.setting("faults", {})
    if kind != "none":
        faults[location.casefold()] = {"kind": kind, "allow": allow}
    elif location:
        faults.pop(location.casefold(), None)
    else:
        faults.clear()
    store.set("faults", faults)
