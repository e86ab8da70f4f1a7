"""The parser of probe.sh's output."""

import re

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.text import pluralize
from gpu_tui.nodes.findings import Finding
from gpu_tui.nodes.gpu_health import driver_findings, parse_health
from gpu_tui.nodes.nvidia import ANSWERED, TIMED_OUT, number
from gpu_tui.nodes.transport import last_line
from gpu_tui.nodes.usage import Space, parse_disks, parse_ram
from gpu_tui.nodes.xid import kernel_findings

_TAGS = ("disk", "kernel", "health", "fabric", "fabric-q", "process", "owner")
_LINE = re.compile(rf"gpu-tui (?:({'|'.join(_TAGS)}) (.*)|((?:stage|log|processes|status)=.*))")
_SLOW_FACTS = ("logins", "work", "fabric_fault", "findings", "unread")
_FABRIC_STATE = re.compile(r"(In Progress|Not Started|Completed)(?:, *([^,]*))?", re.IGNORECASE)
_NO_FABRIC_ERROR = re.compile(r"|.*success|n/a|not supported|\[.*\]", re.IGNORECASE)


class ProbeOutput(Struct, frozen=True):
    """What probe.sh reported. None means unknown."""

    stage: str
    cpu: float | None
    logins: float | None
    work: int
    smi: str  # nvidia-smi's output
    status: int  # its exit status
    seconds: float | None  # and how long it took
    fabric_fault: str  # why CUDA cannot start although the GPUs are listed, with the next step
    findings: tuple[Finding, ...]  # from the driver's health fields and the kernel's log
    unread: tuple[str, ...]  # those of the two that gave no answer
    ram: Space | None
    disks: tuple[Space, ...]
    processes: list[str] | None  # nvidia-smi's rows
    owners: list[str]  # each a pid and its user
    is_complete: bool = True


def parse_probe_output(output: str, earlier: ProbeOutput | None = None) -> ProbeOutput | None:
    """Parse the output, skipping any login banner. Return None if the script did not run.

    The output of `probe_use` needs an `earlier` one of `probe`, which gives what it leaves out.
    """
    start = output.find("gpu-tui stage=")
    if start < 0:
        return None
    facts: dict[str, str] = {}
    tagged: dict[str, list[str]] = {tag: [] for tag in _TAGS}
    smi = []
    for line in output[start:].replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if not (found := _LINE.match(line)):
            smi.append(line)
        elif found[1]:
            tagged[found[1]].append(found[2][:1000])
        else:
            facts.update(re.findall(r"(\w+)=(\S*)", found[3]))
    # A driver that hangs in the kernel outlasts even timeout(1), so that no status follows.
    status = number(facts.get("status", ""), 255)
    gpus = parse_health(tagged["health"])
    logged = kernel_findings(tagged["kernel"], number(facts.get("uptime", "")), gpus)
    was_read = {"health fields": bool(gpus), "kernel log": facts.get("log") == "read"}
    parsed = ProbeOutput(
        stage=facts["stage"],
        cpu=number(facts.get("cpu", ""), 100),
        logins=number(facts.get("logins", "")),
        work=int(number(facts.get("work", "")) or 0),
        smi="\n".join(smi),
        status=TIMED_OUT if status is None else int(status),
        seconds=number(facts.get("seconds", "")),
        fabric_fault=_fabric_fault(_fabric_states(tagged), facts),
        findings=(*logged, *(finding for gpu in gpus for finding in driver_findings(gpu))),
        unread=tuple(source for source, is_read in was_read.items() if not is_read),
        ram=parse_ram(facts.get("ram", ""), facts.get("available", "")),
        disks=parse_disks(tagged["disk"]),
        processes=tagged["process"] if number(facts.get("processes", "")) in ANSWERED else None,
        owners=tagged["owner"],
    )
    if not earlier:
        return parsed
    return replace(parsed, is_complete=False, **{key: getattr(earlier, key) for key in _SLOW_FACTS})


def _fabric_states(tagged: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Return each GPU's fabric state and status. The full report outranks the fields."""
    reported, queried = (
        [state for line in tagged[tag] for state in _FABRIC_STATE.findall(line)]
        for tag in ("fabric-q", "fabric")
    )
    return reported or queried


def _fabric_fault(states: list[tuple[str, str]], facts: dict[str, str]) -> str:
    """Return the fault, if any, from each GPU's fabric state and status.

    The systemd unit alone decides nothing: it also fails on machines that need no fabric manager.
    """
    unready = [
        state if state.lower() != "completed" else status
        for state, status in states
        if state.lower() != "completed" or not _NO_FABRIC_ERROR.fullmatch(status.strip())
    ]
    if unready:
        cause = (
            f"the fabric manager has not set up {pluralize(len(unready), 'GPU')} "
            f"({last_line(unready[0])})"
        )
    elif facts.get("manager") == "down":
        cause = "this NVSwitch board's fabric manager is not running"
    else:
        return ""
    unit = last_line(facts.get("unit", ""))
    service = f" Its service is {unit}." if unit else ""
    return (
        f"CUDA cannot use the GPUs: {cause}.{service} "
        "If this lasts, see `journalctl -u nvidia-fabricmanager` there."
    )
