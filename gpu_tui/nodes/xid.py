"""The NVIDIA driver's errors in the kernel's log, sorted by NVIDIA's catalog of Xid numbers."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpu_tui.base.text import format_duration, printable
from gpu_tui.nodes.findings import Finding
from gpu_tui.nodes.gpu_health import GpuHealth, bus_address

RECENT_S = 24 * 3600  # how long an error is reported if it leaves the GPU sound

_OFF_THE_BUS, _VERDICT, _CONTAINED = 79, 154, 94
_SICK = {
    **dict.fromkeys((46, 62, 110, 136, 143, 155, 156, 158), "had an error that needs a reset"),
    **dict.fromkeys((48, 95, 140), "had an uncorrectable memory error"),
    **dict.fromkeys((119, 120), "had a failure of its firmware"),
    64: "could not remap a faulty row of its memory",
    74: "had an NVLink error",
    109: "timed out in a context switch",
    _OFF_THE_BUS: "fell off the bus",
}
_OF_PROGRAMS = {
    **dict.fromkeys((8, 11, 25, 32, 39, 40, 41, 43, 60, 80, 137), "faulted"),
    **dict.fromkeys((68, 69, 70, 71, 72, 75, 76, 77), "faulted"),
    **dict.fromkeys((13, 31), "made a bad memory access"),
    _CONTAINED: "was ended by a contained memory error",
}
# 45 follows another error, and the driver's own fields tell what is left of a 63.
_HARMLESS = (37, 38, 44, 45, 63, 66, 67, 92, 93, 121)

_TIME = re.compile(r"\[ *([0-9]{1,10}\.[0-9]{1,9})\]")
_XID = re.compile(r"(NVRM: Xid|SXid) \((?:PCI:)?([0-9a-fA-F:.]+)\): ([0-9]{1,6}),?(.*)")
_FALLEN = re.compile(r"NVRM: (?:The NVIDIA )?GPU (?:at )?([0-9a-fA-F:]+)\..*fallen off the bus")
_PROGRAM = re.compile(r"pid=[0-9]+, name=([^,]{1,32})")
_NEW_VERDICT = re.compile(r"to 0x[0-9a-f]+ \(([A-Za-z0-9 ]{1,40})\)")


class _Event(Struct, frozen=True):
    bus: str
    xid: int
    rest: str
    age: float | None
    of_switch: bool = False

    @property
    def verdict(self) -> str:
        found = self.xid == _VERDICT and _NEW_VERDICT.search(self.rest)
        return found[1] if found else ""


def kernel_findings(
    lines: Sequence[str], uptime: float | None, gpus: Sequence[GpuHealth]
) -> Iterator[Finding]:
    """Yield what this boot's log says, given its lines from the oldest."""
    by_bus = {gpu.bus: gpu for gpu in gpus}
    events = [event for line in lines if (event := _parse(line, uptime))]
    # The log outlives a GPU's reset. Only the driver's withdrawal of its verdict proves one.
    cured_up_to = {
        event.bus: position
        for position, event in enumerate(events)
        if event.verdict == "None"
        or (event.verdict and event.bus in by_bus and by_bus[event.bus].needs_no_recovery)
    }
    latest = {(event.bus, event.xid): (position, event) for position, event in enumerate(events)}
    for position, event in latest.values():
        finding = _finding(event, by_bus[event.bus].index if event.bus in by_bus else None)
        if finding and finding.is_sick_gpu:
            if position > cured_up_to.get(event.bus, -1):
                yield finding
        elif finding and (event.age or 0) <= RECENT_S:
            yield finding


def _parse(line: str, uptime: float | None) -> _Event | None:
    logged = _TIME.match(line)
    age = max(0, uptime - float(logged[1])) if logged and uptime else None
    if found := _XID.search(line):
        return _Event(bus_address(found[2]), int(found[3]), found[4], age, found[1] == "SXid")
    if found := _FALLEN.search(line):
        return _Event(bus_address(found[1]), _OFF_THE_BUS, "", age)
    return None


def _finding(event: _Event, index: int | None) -> Finding | None:
    xid, when = event.xid, "" if event.age is None else f", {format_duration(event.age)} ago"
    if event.of_switch:
        text = f"The NVSwitch at {event.bus} had a fatal error (SXid {xid}{when})."
        return Finding("gpu", "reboot", text) if event.rest.startswith(" Fatal") else None
    name, source = f"GPU at {event.bus}" if index is None else f"GPU {index}", f"(Xid {xid}{when})"
    if xid in _SICK:
        return Finding("gpu", "reboot", f"{name} {_SICK[xid]} {source}.", index, xid)
    if event.verdict:
        text = f"The driver's advice for {name} is: {event.verdict} {source}."
        return Finding("gpu", "reboot", text, index, xid)
    if xid in _OF_PROGRAMS:
        named = _PROGRAM.search(event.rest)
        program = f"The program {printable(named[1])}" if named else "A program"
        text = f"{program} {_OF_PROGRAMS[xid]} on {name} {source}."
        return Finding("program", "restart-program", text, index, xid)
    if xid in _HARMLESS:
        return None
    text = f"{name} logged an error that gpu-tui does not know {source}."
    return Finding("unknown", "none", text, index, xid)
