"""The parser of probe.sh's output."""

import re

from msgspec import Struct

from gpu_tui.base.text import pluralize
from gpu_tui.nodes.nvidia import TIMED_OUT, number
from gpu_tui.nodes.transport import last_line

_FACTS = re.compile(r"gpu-tui ((?:stage|status)=.*)")
_FABRIC = re.compile(r"gpu-tui (fabric|fabric-q) (.*)")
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


def parse_probe_output(output: str) -> ProbeOutput | None:
    """Parse the output, skipping any login banner. Return None if the script did not run."""
    start = output.find("gpu-tui stage=")
    if start < 0:
        return None
    facts: dict[str, str] = {}
    fabric: dict[str, list[tuple[str, str]]] = {"fabric": [], "fabric-q": []}
    smi = []
    for line in output[start:].splitlines():
        if found := _FACTS.match(line):
            facts.update(re.findall(r"(\w+)=(\S*)", found[1]))
        elif found := _FABRIC.match(line):
            fabric[found[1]] += _FABRIC_STATE.findall(found[2])
        else:
            smi.append(line)
    # A driver that hangs in the kernel outlasts even timeout(1), so that no status follows.
    status = number(facts.get("status", ""), 255)
    return ProbeOutput(
        stage=facts["stage"],
        cpu=number(facts.get("cpu", ""), 100),
        logins=number(facts.get("logins", "")),
        work=int(number(facts.get("work", "")) or 0),
        smi="\n".join(smi),
        status=TIMED_OUT if status is None else int(status),
        seconds=number(facts.get("seconds", "")),
        fabric_fault=_fabric_fault(fabric["fabric-q"] or fabric["fabric"], facts),
    )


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
