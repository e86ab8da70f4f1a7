"""One round trip to a node: whether it is ready, and what its GPUs are doing."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.base.text import pluralize, printable
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes import gpu_health, nvidia
from gpu_tui.nodes.findings import Cause, Finding, Remedy, describe, worst_first
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.probe_output import ProbeOutput, parse_probe_output
from gpu_tui.nodes.transport import (
    NodeFault,
    Reply,
    State,
    Transport,
    last_line,
    require_connection,
    sh,
)
from gpu_tui.nodes.usage import PROCESS_FIELDS, GpuProcess, Space, parse_processes

SMI_TIMEOUT_S = 75  # a large machine without persistence mode takes 30 s for each call
SLOW_SMI_S = 10
TIMEOUT_S = SMI_TIMEOUT_S + 25.0
MAX_PARALLEL = 32
SLOW_PROBE_S = 0.3
MAX_OPEN = 200  # each holds three of the usual 1,024 file descriptors

BOOT_LOG = "/var/log/gpu-tui-setup.log"
BOOT_STAGE_FILE = "/var/lib/gpu-tui/stage"
SCRIPT_FOLDER = ".gpu-tui/setup"  # in the login's home: an adopted server's start-up script

PROBE_SCRIPT = Path(__file__).with_suffix(".sh").read_text()
PROBE_ARGUMENTS = (
    BOOT_STAGE_FILE,
    SCRIPT_FOLDER,
    ",".join(nvidia.FIELDS),
    str(SMI_TIMEOUT_S),
    ",".join(gpu_health.FIELDS),
    ",".join(PROCESS_FIELDS),
)
PROBE_COMMAND = sh(f"{PROBE_SCRIPT}probe 2>/dev/null", *PROBE_ARGUMENTS)
# Fails if there are logs and none can be read. If only some can, the others' errors are shown.
BOOT_LOG_COMMAND = sh(f"""
status=0 shown=
for log in /var/log/cloud-init-output.log {BOOT_LOG} ~/{SCRIPT_FOLDER}/log; do
  [ -e "$log" ] || continue
  if [ -r "$log" ]; then root=; else root='sudo -n'; fi
  if $root tail -v -n 300 "$log" 2>&1; then shown=yes; else status=$?; fi
done
[ -n "$shown" ] || exit $status
""")
NOT_RUNNING: dict[str, tuple[State, str]] = {
    "stopped": ("stopped", "The machine is stopped. Start it to use it."),
    "failed": ("unreachable", "The cloud reports a failed machine. See its console."),
}
_STAGE_NOTES = {
    "": "",
    "done": "",
    "failed": "The set-up failed. Read the boot log.",
    "cloud-init": "The first boot has not finished.",
    "driver": "The set-up is installing the NVIDIA driver, which takes some minutes.",
    "rebooting": "The set-up is rebooting the node to load the driver.",
    "containers": "The set-up is still installing Docker and the container toolkit.",
    "agent": "The set-up is still installing the metrics agent.",
    "data-disk": "The set-up is still waiting for the data disk.",
    "startup-script": "The start-up script has not finished.",
}


class Reading(Struct, frozen=True):
    """A node's state and use. None is unknown; `cpu` is in percent; `detail` is for the user."""

    node: Node
    state: State
    detail: str = ""
    gpus: tuple[Gpu, ...] = ()
    cpu: float | None = None
    logged_in: bool | None = None
    installing: bool = False  # our set-up is running, so the load is not the user's
    work: int = 0  # processes seen that gpu-tui started for a user, from any computer
    stage: str = ""  # of our set-up, such as `done` or `failed`; empty if there is no sign of one
    findings: tuple[Finding, ...] = ()  # the worst first
    unread: tuple[str, ...] = ()  # the sources of findings that a node which answered did not give
    ram: Space | None = None
    disks: tuple[Space, ...] = ()  # the root file system first, then the data disk
    processes: tuple[GpuProcess, ...] | None = None
    # If not, the findings, logins and work are from a recent probe, so it is only for showing.
    is_complete: bool = True

    @property
    def remedy(self) -> Remedy:
        return self.findings[0].remedy if self.findings else "none"

    @property
    def is_off(self) -> bool:
        return self.state in ("stopped", "preempted")

    @property
    def is_in_service(self) -> bool:
        return self.state == "ready" and not self.installing


def unless_running(spec: Spec, node: Node) -> Reading | None:
    """Return the reading of a node that the cloud reports as off or failed."""
    if node.state == "stopped" and not spec.stopped:
        if node.preempted:
            way_back = "It can be started again" if spec.slots else "Its group recreates it"
            detail = f"The cloud preempted this Spot machine. {way_back} when there is capacity."
            return Reading(node, "preempted", detail)
        if node.preempted is None:
            detail = "The machine is stopped. The cloud did not answer whether it was preempted."
            return Reading(node, "stopped", detail)
    return Reading(node, *NOT_RUNNING[node.state]) if node.state in NOT_RUNNING else None


async def probe(transport: Transport, spec: Spec, node: Node) -> Reading:
    """Return a node's reading. A failure is reported in it, never raised."""
    return await read_node(spec, node, lambda: ask(transport, node))


async def read_node(spec: Spec, node: Node, ask: Callable[[], Awaitable[ProbeOutput]]) -> Reading:
    """Return a node's reading, from what `ask` returns or raises. One that is off is not asked."""
    if reading := unless_running(spec, node):
        return reading
    if not node.address:
        return Reading(node, "booting", "The machine has no address yet.")
    try:
        expected = spec.expected_machine(node).gpus or 0
        reading = _reading(node, await ask(), expected, adopted=spec.kind == "servers")
    except NodeFault as fault:
        if node.state == "starting" and fault.state in ("unreachable", "key refused"):
            # The cause is kept, since it may be on this computer, where waiting does not help.
            detail = f"{error_text(fault)} The cloud is still starting the machine."
            return Reading(node, "booting", detail)
        return Reading(node, fault.state, error_text(fault))
    except GpuTuiError as error:
        return Reading(node, "unknown", error_text(error))
    # A cloud's machine type fixes the GPU model. For a server, only the profile states it.
    return _check_gpu_model(reading, spec) if spec.kind == "servers" else reading


def _check_gpu_model(reading: Reading, spec: Spec) -> Reading:
    model, needed = spec.offer.gpu, spec.offer.gpus or 1
    if reading.state != "ready" or sum(gpu.is_a(model) for gpu in reading.gpus) >= needed:
        return reading
    seen = ", ".join(f"{n} × {name}" for name, n in Counter(g.name for g in reading.gpus).items())
    detail = (
        f"nvidia-smi sees {seen}, and the profile says {needed} × {model}. "
        "Check the host, or correct node.gpu and run `up`."
    )
    return replace(reading, state="GPU missing", detail=detail)


async def run_probe(
    transport: Transport, node: Node, expected: int = 0, *, adopted: bool = True
) -> Reading:
    """Return the reading of a node that should have `expected` GPUs. Raise if the login fails."""
    return _reading(node, await ask(transport, node), expected, adopted)


async def ask(transport: Transport, node: Node) -> ProbeOutput:
    return require_output(node, await transport.run(node, PROBE_COMMAND, timeout=TIMEOUT_S))


def require_output(node: Node, reply: Reply, earlier: ProbeOutput | None = None) -> ProbeOutput:
    """Return what the script reported, or raise why it did not run."""
    output = parse_probe_output(reply.stdout, earlier)
    if not output:
        require_connection(node, reply)
        reason = last_line(reply.stderr or reply.stdout) or "nothing"
        raise NodeFault(
            "unknown",
            f"{node.name} did not run our command, and said: {reason}.",
            f"Check that {node.user} has a shell there.",
        )
    return output


def _reading(node: Node, output: ProbeOutput, expected: int, adopted: bool) -> Reading:
    reading = _readiness(node, output, expected, adopted)
    if output.processes is None or not reading.gpus:
        return reading
    processes = parse_processes(output.processes, output.owners, reading.gpus)
    return replace(reading, processes=processes)


def _readiness(node: Node, output: ProbeOutput, expected: int, adopted: bool) -> Reading:
    stage = output.stage
    note = _STAGE_NOTES.get(stage, f"The set-up is at the stage {last_line(stage)}.")
    reading = Reading(
        node,
        "ready",
        note,
        cpu=output.cpu,
        logged_in=None if output.logins is None else output.logins > 0,
        installing=stage in _STAGE_NOTES.keys() - {"", "done", "failed", "startup-script"},
        work=output.work,
        stage=stage,
        unread=output.unread,
        ram=output.ram,
        disks=output.disks,
        is_complete=output.is_complete,
    )
    awaits_driver = stage in ("driver", "rebooting")
    try:
        gpus = nvidia.parse_gpus(output.smi, output.status)
    except nvidia.GpuFault as fault:
        if awaits_driver and not fault.gpus:
            return replace(reading, state="driver installing")
        if stage in ("", "cloud-init") and not (adopted or fault.gpus or output.findings):
            detail = f"The set-up has not begun; read the boot log if this lasts. {fault.message}"
            return replace(reading, state="booting", detail=detail)
        return _with_fault(reading, fault, output.findings)
    findings, fabric = output.findings, output.fabric_fault
    is_short = len(gpus) < expected
    if is_short:
        seen = f"nvidia-smi sees {len(gpus)} of {pluralize(expected, 'GPU')}."
        # Unless the cloud gave the number, it is the profile's, which may be wrong.
        cause: Cause = "gpu" if node.machine and node.machine.gpus else "unknown"
        findings, fabric = (Finding(cause, "reboot", seen), *findings), ""
    elif fabric and awaits_driver:
        return replace(reading, state="driver installing", gpus=gpus)
    remarks = [fabric, describe(findings), note, *nvidia.warnings(output.smi)]
    if output.seconds and output.seconds >= SLOW_SMI_S and not awaits_driver:
        remarks.append(f"nvidia-smi took {output.seconds:.0f} s. {nvidia.PERSISTENCE_HINT}")
    state: State = "unhealthy" if any(each.is_sick_gpu for each in findings) else "ready"
    return replace(
        reading,
        state="GPU missing" if is_short or fabric else state,
        detail=" ".join(filter(None, remarks)),
        gpus=gpus,
        findings=worst_first(
            (*findings, Finding("driver", "none", fabric)) if fabric else findings
        ),
    )


def _with_fault(reading: Reading, fault: nvidia.GpuFault, others: tuple[Finding, ...]) -> Reading:
    """Return the reading of a node whose nvidia-smi failed. Other findings may tell why."""
    state, own, told = fault.state, fault.findings, error_text(fault)
    if sick := [each for each in others if each.is_sick_gpu]:
        state = "unhealthy" if state == "unknown" else state
        told = f"{fault.message} {describe(sick)}"
    elif reading.stage == "failed" and not fault.gpus:  # a driver may be only half installed
        own = tuple(replace(each, cause="driver") for each in own)
    detail, findings = f"{told} {reading.detail}".strip(), worst_first((*own, *others))
    return replace(reading, state=state, detail=detail, gpus=fault.gpus, findings=findings)


def probe_all(
    transport: Transport, spec: Spec, nodes: Iterable[Node]
) -> AsyncGenerator[Reading, None]:
    """Yield readings as they arrive. A slow probe frees its slot for the next, and runs on."""
    slots, open_probes = asyncio.Semaphore(MAX_PARALLEL), asyncio.Semaphore(MAX_OPEN)

    async def limited(node: Node) -> Reading:
        async with open_probes, asyncio.TaskGroup() as group, slots:
            task = group.create_task(probe(transport, spec, node))
            await asyncio.wait([task], timeout=SLOW_PROBE_S)
        return task.result()

    return as_they_arrive(map(limited, nodes))


async def as_they_arrive(
    probes: Iterable[Coroutine[Any, Any, Reading]],
) -> AsyncGenerator[Reading, None]:
    """Run the probes at once, and yield their readings. Closing this cancels the rest."""
    tasks = list(map(asyncio.create_task, probes))
    try:
        for finished in asyncio.as_completed(tasks):
            yield await finished
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def boot_log(transport: Transport, node: Node) -> str:
    """Return the last lines of cloud-init's log and the set-up's, safe to print."""
    reply = await transport.run(node, BOOT_LOG_COMMAND, timeout=TIMEOUT_S)
    require_connection(node, reply)
    if reply.status:
        output = printable(f"{reply.stdout}{reply.stderr}").strip()
        raise GpuTuiError(
            f"The boot log of {node.name} cannot be read (status {reply.status}): "
            f"{last_line(output) or 'no reason was given'}.",
            f"Check that {node.user} has a shell there, and is root or has passwordless sudo.",
            output,
        )
    return printable(reply.stdout or reply.stderr) or f"{node.name} has no boot log.\n"
