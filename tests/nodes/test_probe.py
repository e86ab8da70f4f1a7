import asyncio
import os
import subprocess
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Node
from gpu_tui.nodes import probe as probing
from gpu_tui.nodes.probe import SCRIPT_FOLDER, boot_log, probe, probe_all
from gpu_tui.nodes.transport import Reply
from gpu_tui.operations import observe
from tests.specs import spec_of
from tests.sshd import L40S, free_port, make_key, silent_port, write_script

NODE = Node("lab-0", "1", "192.0.2.1")
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 580.1"
NOT_LOADED = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
FAILURES = [
    ("bash: nvidia-smi: command not found", 127, "GPU missing", "No NVIDIA driver"),
    (NOT_LOADED, 9, "GPU missing", "not loaded"),
    (MISMATCH, 18, "driver mismatch", "Reboot"),
    ("No devices were found", 6, "GPU missing", "kernel module"),
    ("Unable to determine the device handle for GPU1", 15, "GPU missing", "lost a GPU: GPU 1."),
    ('Field "mig.mode.current" is not a valid field to query.', 2, "driver mismatch", "too old"),
    ("Failed to initialize NVML: Unknown Error", 255, "GPU missing", "container"),
    ("", 124, "unknown", "does not answer"),
    ("\x1b[2Jnonsense", 0, "unknown", "\\x1b[2Jnonsense"),
]


class Canned:
    def __init__(self, smi=L40S, status=0, stage="done", reply=None):
        text = f"gpu-tui stage={stage} cpu= logins=\n{smi}\ngpu-tui status={status}\n"
        self.reply = reply or Reply(0, text)

    async def run(self, node, command, *, timeout, stdin=b""):
        return self.reply


async def test_a_ready_node(ssh, spec, sshd):
    (sshd.bin / "sleep").unlink()
    (sshd.home / ".bashrc").write_text("echo Welcome")
    reading = await probe(ssh, spec, sshd.node())
    assert (reading.state, reading.detail, reading.logged_in) == ("ready", "", False)
    assert [(gpu.name, gpu.utilization) for gpu in reading.gpus] == [("NVIDIA L40S", 9)]
    assert 0 <= reading.cpu <= 100


@pytest.mark.parametrize(("text", "status", "state", "advice"), FAILURES)
async def test_driver_failures(ssh, spec, local, text, status, state, advice):
    local.set_nvidia_smi(text, status)
    reading = await probe(ssh, spec, local.node())
    assert (reading.state, reading.gpus) == (state, ())
    assert advice in reading.detail


@pytest.mark.parametrize(
    ("canned", "state", "advice"),
    [
        (Canned("", 127, ""), "booting", "has not begun"),
        (Canned("", 127, "driver"), "driver installing", "installing"),
        (Canned(NOT_LOADED, 9, "rebooting"), "driver installing", "rebooting"),
        (Canned("", 127, "failed"), "GPU missing", "set-up failed"),
        (Canned(stage="failed"), "ready", "set-up failed"),
        (Canned(stage="cloud-init"), "ready", "first boot has not finished"),
        (Canned(L40S.replace("N/A", "GPU requires reset")), "GPU missing", "needs a reset"),
        (Canned(stage="containers"), "ready", "still installing Docker"),
        (Canned(reply=Reply(255, "gpu-tui stage=done cpu= logins=\n")), "unknown", "not answer"),
        (Canned(reply=Reply(142, 'Please login as the user "ubuntu"')), "unknown", "Please login"),
    ],
)
async def test_boot_stages(canned, state, advice):
    reading = await probe(canned, spec_of(), NODE)
    assert (reading.state, reading.cpu, reading.logged_in) == (state, None, None)
    assert advice in reading.detail


async def test_fewer_gpus_than_were_paid_for():
    reading = await probe(Canned(), spec_of(node={"gpus": 2}), NODE)
    assert (reading.state, len(reading.gpus)) == ("GPU missing", 1)
    assert "1 of 2 GPUs" in reading.detail


@pytest.mark.parametrize(
    ("stated", "seen", "state"),
    [
        ("H100", "NVIDIA H100 80GB HBM3", "ready"),
        ("A100-80GB", "NVIDIA A100-SXM4-80GB", "ready"),
        ("RTX4000-Ada", "NVIDIA RTX 4000 SFF Ada Generation", "ready"),
        ("nvidia t4", "Tesla T4", "ready"),
        ("H100", "NVIDIA L40S", "GPU missing"),
        ("H100-80GB", "NVIDIA H100 PCIe", "ready"),
        ("L40", "NVIDIA L40S", "GPU missing"),
        ("A40", "NVIDIA A100-PCIE-40GB", "GPU missing"),
        ("RTX6000", "NVIDIA RTX PRO 6000 Blackwell", "GPU missing"),
        ("A100-80GB", "NVIDIA A100-SXM4-40GB", "GPU missing"),
    ],
)
async def test_a_server_must_have_the_model_that_its_profile_states(stated, seen, state):
    spec = spec_of("hetzner", "servers", servers=[{"host": "192.0.2.1"}], node={"gpu": stated})
    reading = await probe(Canned(L40S.replace("NVIDIA L40S", seen)), spec, NODE)
    assert (reading.state, seen in reading.detail) == (state, state != "ready")


@pytest.mark.parametrize(
    ("node", "state"),
    [
        (Node("a", address="192.0.2.1", state="stopped"), "stopped"),
        (Node("a", address="192.0.2.1", state="starting"), "booting"),
        (Node("a", state="failed"), "unreachable"),
        (Node("a"), "booting"),
    ],
)
async def test_what_the_cloud_knows_comes_first(node, state):
    refused = Canned(reply=Reply(255, "", "Connection refused"))
    assert (await probe(refused, spec_of(), node)).state == state


async def test_a_refused_key(ssh, spec, sshd, tmp_path):
    sshd.authorize(make_key(tmp_path / "other"))
    reading = await probe(ssh, spec, sshd.node())
    assert reading.state == "key refused" and "identity_file" in reading.detail


@pytest.mark.parametrize("state", ["running", "starting"])
async def test_a_fault_on_this_computer_is_shown_whatever_the_node_does(ssh, spec, sshd, state):
    sshd.identity_file.chmod(0o644)
    assert "chmod 600" in (await probe(ssh, spec, sshd.node(state=state))).detail
    with pytest.raises(GpuTuiError, match="chmod 600"):
        await boot_log(ssh, sshd.node())


async def test_a_closed_port(ssh, spec):
    node = Node("a", address="127.0.0.1", port=free_port())
    reading = await probe(ssh, spec, node)
    assert reading.state == "unreachable" and "Connection refused" in reading.detail
    with pytest.raises(GpuTuiError, match="cannot be reached"):
        await boot_log(ssh, node)


async def test_a_server_that_never_answers(ssh, spec, monkeypatch):
    monkeypatch.setattr(probing, "TIMEOUT_S", 0.01)
    with silent_port() as port:
        reading = await probe(ssh, spec, Node("a", address="127.0.0.1", port=port))
    assert reading.state == "unreachable" and "no answer within 0.01 s" in reading.detail


async def test_a_shell_counts_as_a_login(ssh, spec, sshd):
    keyboard, terminal = os.openpty()
    command = ssh.shell_command(sshd.node())
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as shell:
        try:
            async with asyncio.timeout(10):
                while not (await probe(ssh, spec, sshd.node())).logged_in:
                    assert shell.poll() is None
            os.write(keyboard, b"exit 7\n")
            assert shell.wait(10) == 7
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)


async def test_logins_are_unknown_without_ps(ssh, spec, sshd):
    write_script(sshd.bin / "ps", "exit 127")
    assert (await probe(ssh, spec, sshd.node())).logged_in is None


async def test_a_failed_script_shows_in_the_reading_and_the_log(ssh, spec, sshd):
    assert "no boot log" in await boot_log(Canned(reply=Reply(0)), NODE)
    folder = sshd.home / SCRIPT_FOLDER
    folder.mkdir(parents=True)
    (folder / "stage").write_text("failed\n")
    (folder / "log").write_text("\x1b[31mno space left\n")
    assert "set-up failed" in (await probe(ssh, spec, sshd.node())).detail
    assert "\\x1b[31mno space left" in await boot_log(ssh, sshd.node())


async def test_many_hung_nodes_hold_up_no_other_and_end_with_the_round(monkeypatch):
    monkeypatch.setattr(probing, "SLOW_PROBE_S", 0)
    hanging = set()

    class Hanging(Canned):
        async def run(self, node, command, **options):
            if node is NODE:
                return self.reply
            hanging.add(node)
            try:
                await asyncio.Event().wait()
            finally:
                hanging.remove(node)

    nodes = [*(Node(f"hung-{n}", address="192.0.2.2") for n in range(150)), NODE]
    async with asyncio.timeout(5), aclosing(probe_all(Hanging(), spec_of(), nodes)) as readings:
        assert (await anext(readings)).node is NODE
        assert len(hanging) == 150
    assert not hanging


async def test_a_node_of_a_former_build_is_ready_with_its_own_gpus_while_another_hangs(
    home, monkeypatch
):
    hung = Node("hung", address="192.0.2.2", state="running")

    class Hanging(Canned):
        async def run(self, node, command, **options):
            return await asyncio.Event().wait() if node is hung else self.reply

    monkeypatch.setattr(observe, "transport", lambda *_: Hanging())
    outdated = replace(NODE, machine=spec_of().template.machine)
    record = Record(name="lab", state="failed", spec=spec_of(node={"gpus": 2}))
    reading_all = observe.read_nodes(home, record, (hung, outdated))
    async with asyncio.timeout(5), aclosing(reading_all) as readings:
        first = await anext(readings)
    assert (first.node, first.state) == (outdated, "ready")


async def test_nodes_that_answer_are_asked_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(probing, "SLOW_PROBE_S", 60)
    counts = [0]

    class Counting(Canned):
        async def run(self, node, command, **options):
            counts.append(counts[-1] + 1)
            await asyncio.sleep(0)
            counts.append(counts[-1] - 1)
            return self.reply

    readings = [reading async for reading in probe_all(Counting(), spec_of(), [NODE] * 100)]
    assert (len(readings), max(counts)) == (100, probing.MAX_PARALLEL)


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
async def test_any_login_shell_runs_the_probe_and_the_boot_log(ssh, spec, sshd, shell):
    sshd.set_login_shell(shell)
    (sshd.home / SCRIPT_FOLDER).mkdir(parents=True)
    (sshd.home / SCRIPT_FOLDER / "log").write_text("all set!\n")
    assert (await probe(ssh, spec, sshd.node())).state == "ready"
    assert "all set!" in await boot_log(ssh, sshd.node())


async def test_a_boot_log_that_cannot_be_read_is_an_error(ssh, sshd):
    (sshd.home / SCRIPT_FOLDER).mkdir(parents=True)
    (sshd.home / SCRIPT_FOLDER / "log").touch()
    write_script(sshd.bin / "tail", "echo 'tail: Input/output error' >&2; exit 1")
    with pytest.raises(GpuTuiError, match=r"cannot be read.*Input/output error"):
        await boot_log(ssh, sshd.node())


async def test_a_login_that_runs_no_command_has_no_boot_log_to_show(ssh, sshd):
    sshd.set_login_shell("sh", start_up="echo 'This account is not available.'; exit 1")
    with pytest.raises(GpuTuiError, match="account is not available"):
        await boot_log(ssh, sshd.node())
