"""The driver's own account of each GPU's health. A field that is absent or N/A says nothing."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpu_tui.base.text import pluralize
from gpu_tui.nodes.findings import Finding
from gpu_tui.nodes.nvidia import number

_RECOVERY = "gpu_recovery_action"
_ECC = "ecc.errors.uncorrected.volatile.total"  # since the last reset; a lifetime's are normal
_WORN_OUT = {
    "remapped_rows.failure": "could not remap a faulty row of its memory",
    "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded": "has had too many SRAM errors",
}
_AWAITING_RESET = {
    "remapped_rows.pending": "has a faulty row of memory that waits to be remapped",
    "retired_pages.pending": "has a faulty page of memory that waits to be retired",
}
# A bit mask. Drivers before 535 know only the second name, and later ones may drop it.
_CLOCKS = ("clocks_event_reasons.active", "clocks_throttle_reasons.active")
_SLOWDOWNS = {0x60: "by heat", 0x80: "by its power supply", 0x08: "by its hardware"}
FIELDS = ("index", "pci.bus_id", _RECOVERY, _ECC, *_WORN_OUT, *_AWAITING_RESET, *_CLOCKS)

_BUS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})(?:\.[0-9a-f])?", re.IGNORECASE)
_ACTION = re.compile(r"(?:GPU )?Reset|(?:Node )?Reboot|Drain P2P|Drain and Reset", re.IGNORECASE)


class GpuHealth(Struct, frozen=True):
    index: int
    bus: str
    values: dict[str, str]  # by field

    @property
    def needs_no_recovery(self) -> bool:
        """Whether the driver says so. An older one says nothing."""
        return self.values.get(_RECOVERY) == "None"


def bus_address(text: str) -> str:
    """Return a PCI address as the kernel writes it, such as 0000:83:00, or nothing."""
    found = _BUS.fullmatch(text)
    return f"{int(found[1], 16):04x}:{found[2].lower()}" if found else ""


def parse_health(lines: Sequence[str]) -> list[GpuHealth]:
    """Parse a line with the fields that the driver accepted, then a row for each GPU."""
    fields, *rows = [[cell.strip() for cell in line.split(",")] for line in lines] or [[]]
    found = []
    for values in (dict(zip(fields, row, strict=True)) for row in rows if len(row) == len(fields)):
        index, bus = number(values.get("index", "")), bus_address(values.get("pci.bus_id", ""))
        if index is not None and bus:
            found.append(GpuHealth(int(index), bus, values))
    return found


def driver_findings(gpu: GpuHealth) -> Iterator[Finding]:
    index, values, name = gpu.index, gpu.values, f"GPU {gpu.index}"
    for field, what in _WORN_OUT.items():
        if values.get(field) == "Yes":
            yield Finding("gpu", "replace", f"{name} {what}.", index)
    if errors := int(number(values.get(_ECC, "")) or 0):
        counted = pluralize(errors, "uncorrected memory error")
        yield Finding("gpu", "reboot", f"{name} has had {counted}.", index)
    for field, what in _AWAITING_RESET.items():
        if values.get(field) == "Yes":
            yield Finding("gpu", "reboot", f"{name} {what}.", index)
    if action := _ACTION.match(values.get(_RECOVERY, "")):
        yield Finding("gpu", "reboot", f"The driver's advice for {name} is: {action[0]}.", index)
    masks = (values.get(field, "") for field in _CLOCKS)
    mask = next((int(text, 16) for text in masks if re.fullmatch("0x[0-9A-Fa-f]{1,16}", text)), 0)
    if why := next((why for bits, why in _SLOWDOWNS.items() if mask & bits), ""):
        yield Finding("slowdown", "none", f"{name} is throttled {why}.", index)
