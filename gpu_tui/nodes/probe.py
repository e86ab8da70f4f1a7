"""One round trip to a node: whether it is ready, and what its GPUs are doing."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Mapping

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import counted, printable
from gpu_tui.clouds.api import Node
from gpu_tui.clouds.spec import Build, Spec
from gpu_tui.nodes.nvidia import QUERY, TIMED_OUT, number, parse_gpus
from gpu_tui.nodes.reading import Reading
from gpu_tui.nodes.transport import (
    NO_CONNECTION,
    NodeFault,
    Reply,
    Transport,
    connection_fault,
    last_line,
    sh,
)

TIMEOUT_S = 25.0
AT_ONCE = 32
PATIENCE_S = 0.3
MOST_OPEN = 200  # each holds three of the usual 1,024 file descriptors

BOOT_LOG = "/var/log/gpu-tui-setup.log"
BOOT_STAGE_FILE = "/var/lib/gpu-tui/stage"
SCRIPT_FOLDER = ".gpu-tui/setup"  # in the login's home: an adopted server's start-up script

# Prints `gpu-tui stage=done cpu=12.5 logins=0`, where an empty value is unknown, then the output
# of nvidia-smi, then `gpu-tui status=0` with its exit status. The first line ends in `fabric=down`
# on an NVSwitch board whose fabric manager is not running.
PROBE_COMMAND = sh(rf"""
export LC_ALL=C
stage=$(cat {BOOT_STAGE_FILE})
[ "${{stage:-done}}" = "done" ] && stage=$(cat ~/{SCRIPT_FOLDER}/stage || echo "$stage")
[ -z "$stage" ] && [ -e /run/cloud-init/status.json ] && [ ! -e /run/cloud-init/result.json ] &&
  stage=cloud-init
cpu=$( (head -n 1 /proc/stat; sleep 0.2; head -n 1 /proc/stat) | awk '{{
  all = $2 + $3 + $4 + $5 + $6 + $7 + $8 + $9 - all; idle = $5 + $6 - idle
}} END {{ if (NR == 2 && all > 0) printf "%.1f", 100 * (all - idle) / all }}')
processes=$(ps -e -o args=)
logins=$([ -n "$processes" ] && {{
  printf '%s\n' "$processes" | grep '^sshd[^ ]*: .*[@,]pts/'
  who | grep -v -e '(tmux' -e ':S[.]'
}} | grep -c .)
fabric=
if [ -n "$processes" ] && [ -n "$(ls /proc/driver/nvidia-nvswitch/devices 2>/dev/null)" ]; then
  printf '%s\n' "$processes" | grep -Eq '^[^ ]*nv-fabricmanager( |$)' || fabric=' fabric=down'
fi
echo "gpu-tui stage=$stage cpu=$cpu logins=$logins$fabric"
timeout -k 2 10 {QUERY} 2>&1
printf '\ngpu-tui status=%s\n' $?
""")
BOOT_LOG_COMMAND = sh(f"""
for log in /var/log/cloud-init-output.log {BOOT_LOG} ~/{SCRIPT_FOLDER}/log; do
  [ -e "$log" ] || continue
  if [ -r "$log" ]; then tail -v -n 300 "$log"; else sudo -n tail -v -n 300 "$log" 2>&1; fi
done
true
""")
_ANSWER = re.compile(
    r"gpu-tui stage=(?P<stage>\S*) cpu=(?P<cpu>\S*) logins=(?P<logins>\S*)"
    r"(?P<fabric_down> fabric=down)?\n"
    r"(?P<smi>.*?)(?:gpu-tui status=(?P<status>[0-9]{1,3})|\Z)",
    re.DOTALL,
)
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


def sentence(error: GpuTuiError) -> str:
    return f"{error.message} {error.hint}".strip()


async def probe(transport: Transport, spec: Spec, node: Node) -> Reading:
    """Whatever goes wrong is in the reading."""
    if node.state == "stopped":
        return Reading(node, "stopped", "The machine is stopped. Start it to use it.")
    if node.state == "failed":
        return Reading(node, "unreachable", "The cloud reports a failed machine. See its console.")
    if not node.address:
        return Reading(node, "booting", "The machine has no address yet.")
    try:
        reading = await examine(transport, node, spec.offer.gpus, adopted=spec.kind == "servers")
    except NodeFault as fault:
        if node.state == "starting" and fault.state != "host key changed":
            return Reading(node, "booting", "The cloud is still starting the machine.")
        return Reading(node, fault.state, sentence(fault))
    except GpuTuiError as error:
        return Reading(node, "unknown", sentence(error))
    # A cloud's machine type settles the model. A server's is only the user's word.
    return _held_to_its_model(reading, spec) if spec.kind == "servers" else reading


def _held_to_its_model(reading: Reading, spec: Spec) -> Reading:
    model, needed = spec.offer.gpu, spec.offer.gpus or 1
    if reading.state != "ready" or sum(gpu.is_a(model) for gpu in reading.gpus) >= needed:
        return reading
    seen = ", ".join(f"{n} × {name}" for name, n in Counter(g.name for g in reading.gpus).items())
    detail = (
        f"nvidia-smi sees {seen}, and the profile says {needed} × {model}. "
        "Check the host, or correct node.gpu and run `up`."
    )
    return replace(reading, state="GPU missing", detail=detail)


async def examine(
    transport: Transport, node: Node, paid_for: int = 0, *, adopted: bool = True
) -> Reading:
    """Raises `NodeFault` if the node cannot be logged in to."""
    reply = await transport.run(node, PROBE_COMMAND, timeout=TIMEOUT_S)
    answer = _ANSWER.search(reply.stdout)
    if not answer:
        _require_connection(node, reply)
        said = last_line(reply.stderr or reply.stdout) or "nothing"
        raise NodeFault(
            "unknown",
            f"{node.name} did not run our command, and said: {said}.",
            f"Check that {node.user} has a shell there.",
        )
    stage, logins = answer["stage"], number(answer["logins"])
    note = _STAGE_NOTES.get(stage, f"The set-up is at the stage {last_line(stage)}.")
    logged_in = None if logins is None else logins > 0
    installing = stage in _STAGE_NOTES.keys() - {"", "done", "failed", "startup-script"}
    reading = Reading(node, "ready", note, (), number(answer["cpu"], 100), logged_in, installing)
    try:
        # A driver that hangs in the kernel outlasts even timeout(1), so that no status follows.
        gpus = parse_gpus(answer["smi"], int(answer["status"] or TIMED_OUT))
    except NodeFault as fault:
        if stage in ("driver", "rebooting"):
            return replace(reading, state="driver installing")
        if stage in ("", "cloud-init") and not adopted:
            detail = f"The set-up has not begun; read the boot log if this lasts. {fault.message}"
            return replace(reading, state="booting", detail=detail)
        return replace(reading, state=fault.state, detail=f"{sentence(fault)} {note}".strip())
    if len(gpus) < paid_for:
        detail = (
            f"nvidia-smi sees {len(gpus)} of {counted(paid_for, 'GPU')}. "
            f"Reboot the node, and replace it if that does not help. {note}"
        )
        reading = replace(reading, state="GPU missing", detail=detail.strip())
    elif answer["fabric_down"] and stage in ("driver", "rebooting"):
        reading = replace(reading, state="driver installing")
    elif answer["fabric_down"]:
        detail = (
            "CUDA cannot use the GPUs: this NVSwitch board's fabric manager is not running. "
            f"See `systemctl status nvidia-fabricmanager` there. {note}"
        )
        reading = replace(reading, state="GPU missing", detail=detail.strip())
    return replace(reading, gpus=gpus)


async def probe_all(
    transport: Transport, spec: Spec, nodes: Iterable[Node], builds: Mapping[str, Build] = {}
) -> AsyncGenerator[Reading, None]:
    """Readings as they arrive. A slow probe gives up its turn and goes on waiting aside."""
    turns, open_probes = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(MOST_OPEN)

    async def in_turn(node: Node) -> Reading:
        its_spec = spec.built_as(builds.get(node.name, spec.build))
        async with open_probes, asyncio.TaskGroup() as group, turns:
            asking = group.create_task(probe(transport, its_spec, node))
            await asyncio.wait([asking], timeout=PATIENCE_S)
        return asking.result()

    tasks = [asyncio.create_task(in_turn(node)) for node in nodes]
    try:
        for finished in asyncio.as_completed(tasks):
            yield await finished
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def boot_log(transport: Transport, node: Node) -> str:
    """The ends of cloud-init's log and of the set-up's, fit to be shown."""
    reply = await transport.run(node, BOOT_LOG_COMMAND, timeout=TIMEOUT_S)
    _require_connection(node, reply)
    return printable(reply.stdout or reply.stderr) or f"{node.name} has no boot log.\n"


def _require_connection(node: Node, reply: Reply) -> None:
    if reply.status == NO_CONNECTION:
        raise connection_fault(node, reply.stderr)
