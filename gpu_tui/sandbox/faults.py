"""Failures on request, in the real clouds' words."""

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox.schema import SIMULATIONS, simulation
from gpu_tui.sandbox.store import Store

_MACHINES = [cloud.member_type for cloud in SIMULATIONS.values()]


def fault_text(store: Store, token: str, place: str = "", *, needs_machine: bool = False) -> str:
    """What the cloud would answer instead of doing it, if anything."""
    faults = store.setting("faults", {})
    fault = faults.get(place.casefold()) or faults.get("")
    if not fault or (fault["kind"] != "auth" and not needs_machine):
        return ""
    if fault["allow"]:
        marks = ", ".join("?" * len(_MACHINES))
        if len(store.select(f"type IN ({marks})", *_MACHINES)) < fault["allow"]:
            return ""
    return simulation(token).faults[fault["kind"]].replace("{place}", place)


def raise_fault(store: Store, token: str, place: str = "", *, needs_machine: bool = False) -> None:
    if text := fault_text(store, token, place, needs_machine=needs_machine):
        raise GpuTuiError(text)


def set_fault(store: Store, kind: str, location: str = "", allow: int = 0) -> None:
    """Faults add up by location; `none` with no location clears them all."""
    faults = store.setting("faults", {})
    if kind != "none":
        faults[location.casefold()] = {"kind": kind, "allow": allow}
    elif location:
        faults.pop(location.casefold(), None)
    else:
        faults.clear()
    store.set("faults", faults)
