"""Set-up over SSH: of adopted servers, and of host settings on an earlier release's nodes."""

import asyncio
import base64
import re
import shlex
import time
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import format_duration, printable
from gpu_tui.clouds.boot.cloud_config import TUNE_PATH, BootFile, boot_files, tune_file, writes_file
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Boot, Spec
from gpu_tui.nodes.execute import Outcome, on_each
from gpu_tui.nodes.probe import BOOT_LOG, BOOT_STAGE_FILE, MAX_PARALLEL, SCRIPT_FOLDER, run_probe
from gpu_tui.nodes.ssh_errors import error_summary
from gpu_tui.nodes.transport import (
    NO_CONNECTION,
    Transport,
    connection_fault,
    last_line,
    require_connection,
    sh,
)

TIMEOUT_S = 25.0
DRIVER_TIMEOUT_S = 45 * 60.0
SCRIPT_TIMEOUT_S = 5 * 60.0
LONGEST_PAUSE_S = 5.0

# NVIDIA's PCI device ids rise with the generation.
_FIRST_MAXWELL = 0x1340  # the oldest that driver branch 580 supports
_FIRST_TURING = 0x1E00  # the oldest that the open kernel module supports


class _Job(Struct, frozen=True):
    stage_file: str
    log: str
    running_stages: tuple[str, ...]


_DRIVER = _Job(BOOT_STAGE_FILE, BOOT_LOG, ("driver", "rebooting", "containers"))
_SCRIPT = _Job(f"~/{SCRIPT_FOLDER}/stage", f"~/{SCRIPT_FOLDER}/log", ("startup-script",))

PCI_COMMAND = sh("""
for device in /sys/bus/pci/devices/*; do
  case $(cat "$device/vendor")$(cat "$device/class") in 0x10de0x03*) cat "$device/device" ;; esac
done
""")
AS_ROOT_COMMAND = sh('if [ "$(id -u)" = 0 ]; then exec sh -s; else exec sudo -n sh -s; fi')
_INSTALL = """\
set -eu
grep -qx ID=ubuntu /etc/os-release || {{ echo "this is not Ubuntu" >&2; exit 1; }}
# An interrupted adoption may have left it running.
if [ "$(systemctl show -p SubState --value gpu-tui-setup.service)" = running ]; then exit; fi
{files}
mkdir -p /var/lib/gpu-tui
rm -f /var/lib/gpu-tui/finished /var/lib/gpu-tui/rebooted /etc/gpu-tui/startup
systemctl daemon-reload
systemctl enable gpu-tui-setup.service
echo driver >{stage_file}
systemctl restart gpu-tui-setup.service
"""
# Each run has its own folder, so that an earlier script that still runs cannot set its stage.
SCRIPT_COMMAND = sh(
    f"""
set -eu
mkdir -p ~/{PurePosixPath(SCRIPT_FOLDER).parent}
folder=$(mktemp -d ~/{SCRIPT_FOLDER}-XXXXXX)
cat >"$folder/script"
chmod 700 "$folder/script"
echo startup-script >"$folder/stage"
ln -sfn "$folder" ~/{SCRIPT_FOLDER}
root=
if [ "$(id -u)" != 0 ] && sudo -n true 2>/dev/null; then root='sudo -n'; fi
setsid -f sh -c "$1" sh "$folder" "$root" </dev/null >"$folder/log" 2>&1
""",
    'if $2 "$1/script"; then end=done; else end=failed; fi; echo $end >"$1/stage"',
)


TUNING_NOTE = (
    "Logs in to {nodes} that an earlier release set up, to turn on GPU persistence mode, start the "
    "fabric manager where one is needed, stop unattended kernel upgrades, and rename the container "
    "toolkit's apt source. Nothing restarts."
)
TUNING_TIMEOUT_S = 15 * 60.0  # it may have to install the fabric manager

# The output goes to the log, so that a dropped connection cannot break apt's pipe.
_TUNE = f"{TUNE_PATH} </dev/null >>{BOOT_LOG} 2>&1 || {{ tail -n 15 {BOOT_LOG} >&2; exit 1; }}"


async def install_driver(transport: Transport, node: Node, boot: Boot, *, has_driver: bool) -> None:
    """Install the driver, Docker and the container toolkit, with at most one reboot."""
    if boot.open_module and not has_driver:  # open is also what a profile with no GPU gets
        boot = replace(boot, open_module=await _supports_open_module(transport, node))
    files = "\n".join(map(write_command, boot_files(replace(boot, startup_script=""))))
    await _run(
        transport,
        node,
        AS_ROOT_COMMAND,
        _INSTALL.format(files=files, stage_file=BOOT_STAGE_FILE),
        "install_driver needs Ubuntu with systemd, and root or sudo without a password.",
    )
    if not await _wait(transport, node, _DRIVER, DRIVER_TIMEOUT_S):
        raise GpuTuiError(
            f"The set-up of {node.name} has not finished after "
            f"{format_duration(DRIVER_TIMEOUT_S)}.",
            f"Read {BOOT_LOG} there. Deploy again to go on waiting.",
        )


async def run_script(transport: Transport, node: Node, script: str) -> None:
    """Run the start-up script, as root if possible. A slow one, perhaps a service, runs on."""
    text = script if script.startswith("#!") else f"#!/bin/bash\n{script}"
    await _run(transport, node, SCRIPT_COMMAND, text, f"Check that {node.user} can write to ~.")
    await _wait(transport, node, _SCRIPT, SCRIPT_TIMEOUT_S)


async def _supports_open_module(transport: Transport, node: Node) -> bool:
    listed = await _run(transport, node, PCI_COMMAND, "", "install_driver needs Ubuntu.")
    devices = [int(found, 16) for found in re.findall(r"(?m)^0x[0-9a-f]{4}$", listed)]
    supported = [device for device in devices if device >= _FIRST_MAXWELL]
    if not supported:
        raise GpuTuiError(
            f"{node.name} has no NVIDIA GPU that driver branch 580 supports.",
            "Check the host, or remove install_driver.",
        )
    return max(supported) >= _FIRST_TURING


def write_command(file: BootFile) -> str:
    """Return shell lines that write the file. It is renamed into place, as it may be running."""
    path, content = PurePosixPath(file.path), base64.b64encode(file.text.encode()).decode()
    target, folder = shlex.quote(str(path)), shlex.quote(str(path.parent))
    return (
        f"mkdir -p {folder}\necho {content} | base64 -d >{target}.new\n"
        f"chmod {file.mode} {target}.new\nmv {target}.new {target}"
    )


async def _run(transport: Transport, node: Node, command: str, stdin: str, hint: str) -> str:
    reply = await transport.run(node, command, timeout=4 * TIMEOUT_S, stdin=stdin.encode())
    require_connection(node, reply)
    if reply.status:
        cause = error_summary(reply.stderr) or f"status {reply.status}"
        raise GpuTuiError(f"The set-up of {node.name} cannot start: {cause}.", hint)
    return reply.stdout


async def _wait(transport: Transport, node: Node, job: _Job, timeout: float) -> bool:
    """Return whether the job ended in time. Raise if it failed or the server stays unreachable."""
    deadline, pause = time.monotonic() + timeout, 0.05
    # The file is empty for a moment while it is rewritten.
    read = sh(f'stage=$(cat {job.stage_file}) && echo "${{stage:-{job.running_stages[0]}}}"')
    while True:
        reply = await transport.run(node, read, timeout=TIMEOUT_S)
        stage, late = last_line(reply.stdout), time.monotonic() >= deadline
        if reply.status == NO_CONNECTION:
            fault = connection_fault(node, reply.stderr)
            if late or fault.state == "host key changed":
                raise fault
        elif reply.status or stage == "failed":
            log = await transport.run(node, sh(f"tail -n 15 {job.log}"), timeout=TIMEOUT_S)
            tail = printable(f"{log.stdout[-4000:]}{log.stderr}{reply.stderr}").rstrip()
            raise GpuTuiError(
                f"The set-up of {node.name} failed. {job.log} ends:\n{tail}",
                "Fix the cause, then deploy again.",
            )
        elif stage not in job.running_stages:
            return True
        elif late:
            return False
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_S))


def lacks_tuning(spec: Spec) -> bool:
    """Return whether the user data predates our host settings. New data would replace the node."""
    return spec.kind in ("instances", "group") and not writes_file(spec.user_data, TUNE_PATH)


async def tune(transport: Transport, node: Node) -> None:
    """Run the tune script as root on a running node. It restarts nothing, and can run again."""
    if (await run_probe(transport, node)).installing:
        raise GpuTuiError(
            f"{node.name} is still setting up, so it was not tuned.", "Try again once it is ready."
        )
    script = f"set -eu\n{write_command(tune_file())}\n{_TUNE}\n"
    reply = await transport.run(
        node, AS_ROOT_COMMAND, timeout=TUNING_TIMEOUT_S, stdin=script.encode()
    )
    require_connection(node, reply)
    if reply.status:
        cause = last_line(reply.stderr) or f"status {reply.status}"
        raise GpuTuiError(
            f"{node.name} could not be tuned: {cause}.",
            f"Tuning needs root, or sudo without a password. Its log is {BOOT_LOG} on the node.",
            printable(reply.stderr),
        )


async def tune_all(transport: Transport, nodes: list[Node]) -> dict[Node, str]:
    """Return each node's problem, which is empty if it was tuned."""
    turns = asyncio.Semaphore(MAX_PARALLEL)

    async def tune_one(node: Node) -> Outcome:
        async with turns:
            await tune(transport, node)
        return Outcome(node, 0)

    return {outcome.node: outcome.problem for outcome in await on_each(nodes, tune_one)}
