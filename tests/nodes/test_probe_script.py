"""probe.sh with stand-ins for nvidia-smi and systemctl."""

import asyncio
import shlex
import subprocess
from unittest.mock import patch

import pytest

from gpu_tui.nodes.execute import execute
from gpu_tui.nodes.nvidia import FIELDS
from gpu_tui.nodes.probe import BOOT_STAGE_FILE, PROBE_SCRIPT, probe
from gpu_tui.nodes.usage import PROCESS_FIELDS
from gpu_tui.watch.policies import is_idle
from tests.nodes.local_node import redirect_probe
from tests.sshd import required, wait_for, write_script

H100, B300 = "NVIDIA H100 80GB HBM3", "NVIDIA B300 SXM6 AC"
LOST = "Unable to determine the device handle for GPU"
NO_FIELD = 'Field "fabric.state" is not a valid field to query.'
# The layout of `nvidia-smi -q`.
REPORT = """\
GPU 00000000:18:00.0
    Performance State                     : P0
    GPU Fabric GUID                       : 0x6d9419000347bb4c
    Fabric
        State                             : {}
        Status                            : {}
        CliqueId                          : 0
    Processes                             : None
"""


def row(index, name=H100, use=0):
    return f"{index}, GPU-{index}, {name}, 580.95, {use}, 0, 81559, 41, 69.85, 700.00, Disabled\n"


def says(text, status=0):
    return f"printf %s {shlex.quote(text)}; exit {status}"


@pytest.fixture
def ask(ssh, spec, local, monkeypatch):
    """Probes a node whose /proc holds only what the test puts in `home`."""
    for folder in ("switches", "proc"):
        (local.home / folder).mkdir()
    write_script(local.bin / "systemctl", "echo failed; exit 3")
    paths = {"/proc/driver/nvidia-nvswitch/devices": "switches", "/proc/[0-9]*": "proc/[0-9]*"}
    redirect_probe(monkeypatch, paths | {BOOT_STAGE_FILE: "stage"})

    async def probed(gpus=None, fabric=None, report=""):
        gpus, fabric = gpus or says(row(0)), fabric or says("[N/A], [N/A]\n")
        cases = f"*fabric.state*) {fabric} ;;\n-q) {says(report)} ;;\n*) {gpus} ;;"
        write_script(local.bin / "nvidia-smi", f"case $* in\n{cases}\nesac")
        return await probe(ssh, spec, local.node())

    return probed


@pytest.mark.parametrize("status", [0, 15, 255])
@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"{LOST}1: 0000:2A:00.0: Unknown Error\n", "GPU 1 at 0000:2A:00.0: Unknown Error."),
        (f"{LOST}1: Unknown Error\n", "GPU 1: Unknown Error."),
        (f"{LOST}0000:2A:00.0: Unknown Error\n", "GPU at 0000:2A:00.0: Unknown Error."),
        (f"{LOST} 0000:2A:00.0: GPU is lost.  Reboot the system\n", "2A:00.0: GPU is lost."),
        (row(1, use="[GPU requires reset]"), "GPU 1 (GPU-1) needs a reset."),
        (row(1, use="[GPU is lost]"), "lost a GPU: GPU 1 (GPU-1)."),
        (row(1, use="[Unknown Error]"), "GPU 1 (GPU-1) answers with an error"),
        (row(1, use="ERR!"), "GPU 1 (GPU-1) answers with an error"),
    ],
)
async def test_a_faulty_gpu_is_named_and_the_others_are_read(ask, line, named, status):
    reading = await ask(says(line + row(0, use=90) + row(2, use=92) + row(3, use=93), status))
    uses = {gpu.index: gpu.utilization for gpu in reading.gpus if gpu.utilization is not None}
    assert (reading.state, uses) == ("GPU missing", {0: 90, 2: 92, 3: 93})
    assert named in reading.detail


async def test_a_driver_that_lists_nothing_after_a_loss_is_asked_for_each_gpu(ask):
    lost = says(f"{LOST}0000:2A:00.0: Unknown Error\n", 255)
    each = f"0) {says(row(0, use=90))} ;; 2) {says(row(2, use=92))} ;; ''|1) {lost} ;;"
    reading = await ask(f"case $4 in {each} *) {says('No devices were found', 6)} ;; esac")
    assert [(gpu.index, gpu.utilization) for gpu in reading.gpus] == [(0, 90), (2, 92)]
    assert reading.state == "GPU missing" and "0000:2A:00.0" in reading.detail


async def test_a_corrupted_inforom_is_only_a_warning(ask):
    reading = await ask(says(f"{row(0)}WARNING: infoROM is corrupted at gpu 0000:2A:00.0\n", 14))
    assert reading.state == "ready" and "corrupted at gpu 0000:2A:00.0" in reading.detail


@pytest.mark.parametrize(
    ("name", "fabric", "report", "fault"),
    [
        (H100, says("In Progress, [N/A]\n" * 8), "", "8 GPUs (In Progress)"),
        (H100, says("Completed, Success\nNot Started, N/A\n"), "", "1 GPU (Not Started)"),
        (H100, says("Completed, Insufficient Resources\n"), "", "(Insufficient Resources)"),
        (H100, says("Completed, Success\n"), "", ""),
        (H100, says("[N/A], [N/A]\n"), "", ""),
        (H100, says("Not Supported, Success\n"), "", ""),
        (H100, says(NO_FIELD, 2), "", ""),
        (B300, says("[N/A], [N/A]\n"), REPORT.format("In Progress", "N/A") * 2, "2 GPUs"),
        (B300, says("In Progress, [N/A]\n"), REPORT.format("Completed", "Success"), ""),
        (B300, says("In Progress, [N/A]\n"), "", "1 GPU (In Progress)"),
    ],
)
async def test_a_node_is_ready_only_once_its_fabric_is(ask, name, fabric, report, fault):
    reading = await ask(says(row(0, name)), fabric, report)
    assert len(reading.gpus) == 1
    if fault:
        assert reading.state == "GPU missing"
        assert all(t in reading.detail for t in (fault, "fabric manager", "service is failed"))
    else:
        assert (reading.state, reading.detail) == ("ready", "")


@pytest.mark.parametrize(
    ("switches", "process", "stage", "state"),
    [
        ([], "sshd", "done", "ready"),
        (["0000:0c:09.0"], "/usr/bin/nv-fabricmanager -c fabricmanager.cfg", "done", "ready"),
        (["0000:0c:09.0"], "less /usr/bin/nv-fabricmanager", "done", "GPU missing"),
        (["0000:0c:09.0"], "sshd", "driver", "driver installing"),
        (["0000:0c:09.0"], None, "done", "ready"),
    ],
)
async def test_an_nvswitch_board_needs_its_fabric_manager(
    ask, local, switches, process, stage, state
):
    for name in switches:
        (local.home / "switches" / name).touch()
    (local.home / "stage").write_text(stage)
    write_script(local.bin / "ps", f"echo {process}" if process else "exit 127")
    reading = await ask(says(row(0, "NVIDIA A100-SXM4-80GB")))
    assert (reading.state, len(reading.gpus)) == (state, 1)
    assert ("fabric manager" in reading.detail) == (state == "GPU missing")


async def test_a_slow_nvidia_smi_is_waited_for_and_the_node_can_be_idle(
    ssh, spec, local, monkeypatch
):
    """The node's clock jumps by 40 s during the call, and its `timeout` records each limit."""
    redirect_probe(monkeypatch, {"/proc/uptime": "uptime", "/proc/[0-9]*": "proc/[0-9]*"})
    (local.home / "uptime").write_text("1000.08 0.00\n")
    jump = "echo 1040.09 0.00 >uptime.$$; mv uptime.$$ uptime"
    write_script(local.bin / "timeout", 'echo "$3" >>limits; shift 3; exec "$@"')
    write_script(local.bin / "nvidia-smi", f"{jump}; {says(row(0, 'NVIDIA L4'))}")
    with patch.object(ssh, "run", wraps=ssh.run) as run:
        reading = await probe(ssh, spec, local.node())
    longest = max(map(int, (local.home / "limits").read_text().split()))
    assert 40 < longest < run.call_args.kwargs["timeout"]
    assert (reading.state, reading.logged_in, reading.gpus[0].utilization) == ("ready", False, 0)
    assert "took 40 s" in reading.detail and "nvidia-smi -pm 1" in reading.detail


async def test_the_queries_do_not_wait_for_each_other(ask):
    def meeting(mine, other):
        return f"touch {mine}; until [ -e {other} ]; do sleep 0.01; done"

    gpus = f"{meeting('a', 'b')}; {says(row(0))}"
    reading = await ask(gpus, f"{meeting('b', 'a')}; echo In Progress")
    assert len(reading.gpus) == 1 and "In Progress" in reading.detail


async def test_a_hung_nvidia_smi_is_ended(ask, local):
    write_script(local.bin / "timeout", f'shift 3; exec {required("timeout")} -k 2 0.01 "$@"')
    reading = await ask("sleep 600", "sleep 600")
    assert reading.state == "unknown"
    assert "nvidia-smi -pm 1" in reading.detail and "reboot" in reading.detail


@pytest.mark.parametrize(
    ("listed", "is_asked"),
    [
        (f"    900 nvidia-smi --query-gpu={','.join(FIELDS)} --format=csv", False),
        (f"    900 nvidia-smi --query-compute-apps={','.join(PROCESS_FIELDS)}", False),
        ("    900 [nvidia-smi]", False),
        (f"     20 nvidia-smi --query-gpu={','.join(FIELDS)} --format=csv", True),
        (f"4123168608 nvidia-smi --query-gpu={','.join(FIELDS)}", True),  # it began after ps did
        ("    900 nvidia-smi -l 1", True),
        ("    900 [nvidia-smi] <defunct>", True),
    ],
)
async def test_no_nvidia_smi_is_added_to_one_that_cannot_be_killed(ask, local, listed, is_asked):
    write_script(local.bin / "ps", f'if [ "$1" = -C ]; then echo "{listed}"; else echo sshd; fi')
    reading = await ask(f"touch asked; {says(row(0))}")
    assert (local.home / "asked").exists() == is_asked
    assert reading.state == ("ready" if is_asked else "unknown")


@pytest.mark.parametrize(
    ("variables", "work"),
    [({"A": "b", "GPU_TUI_WORK": "1"}, 1), ({"NOTE": "\nGPU_TUI_WORK=1\n"}, 0), ({}, 0)],
)
async def test_a_process_counts_as_work_by_its_environment(ask, local, variables, work):
    with subprocess.Popen([required("cat")], stdin=subprocess.PIPE, env=variables) as process:
        (local.home / "proc/1").symlink_to(f"/proc/{process.pid}")
        reading = await ask()
    assert (reading.work, is_idle(reading)) == (work, not work)


@pytest.mark.parametrize("detach", [False, True])
async def test_a_node_is_in_use_until_a_command_of_ours_ends(ask, ssh, local, detach):
    script = "ln -s /proc/$$ proc/1; until [ -e stop ]; do sleep 0.01; done"
    running = asyncio.create_task(
        execute(ssh, [local.node()], ["sh", "-c", script], print, detach=detach)
    )
    process = local.home / "proc/1"
    try:
        await asyncio.to_thread(wait_for, process.exists)
        assert not is_idle(await ask())
    finally:
        (local.home / "stop").touch()
        await running
    async with asyncio.timeout(20):
        while not is_idle(await ask()):
            await asyncio.sleep(0.01)


def test_shellcheck_accepts_it():
    checker = [required("shellcheck"), "-"]
    done = subprocess.run(checker, input=PROBE_SCRIPT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
