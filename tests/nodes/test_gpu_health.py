"""probe.sh's health checks, with stand-ins for nvidia-smi, dmesg and sudo."""

import json
import shlex
import sys
from unittest.mock import patch

import pytest

from gpu_tui.nodes import probe as probing
from gpu_tui.nodes.gpu_health import FIELDS
from gpu_tui.nodes.probe import probe
from gpu_tui.watch.policies import is_idle
from tests.nodes.local_node import redirect_probe
from tests.sshd import write_script

SRAM = "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded"
ECC = "ecc.errors.uncorrected.volatile.total"
CLOCKS, OLD_CLOCKS = "clocks_event_reasons.active", "clocks_throttle_reasons.active"
HEALTHY = {
    "gpu_recovery_action": "None",
    ECC: "0",
    SRAM: "No",
    "remapped_rows.failure": "No",
    "remapped_rows.pending": "No",
    "retired_pages.pending": "[N/A]",
    CLOCKS: "0x0000000000000001",
    OLD_CLOCKS: "0x0000000000000001",
}
USE = {"name": "NVIDIA H100 80GB HBM3", "utilization.gpu": "0", "temperature.gpu": "40"}
# As the real one does, it refuses a whole query for the first field that it lacks.
SMI = """
import json, sys
gpus, lacking = json.load(open("gpus.json"))
fields = sys.argv[1].partition("=")[2].split(",")
for field in filter(lacking.__contains__, fields):
    print(f'Field "{field}" is not a valid field to query.\\n')
    sys.exit(2)
for gpu in gpus:
    print(", ".join(gpu.get(field, "[N/A]") for field in fields))
"""
UPTIME = 200_000
DEMAND = "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
WITHDRAWAL = "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"


def xid(number, text="details", age=600, bus="PCI:0000:8a:00"):
    return f"[{UPTIME - age:12.6f}] NVRM: Xid ({bus}): {number}, {text}"


@pytest.fixture
def ask(ssh, spec, local, monkeypatch):
    """Probes a node with two GPUs. `second` is how the second differs from a healthy one."""
    (local.home / "smi.py").write_text(SMI)
    write_script(local.bin / "nvidia-smi", f'exec {shlex.quote(sys.executable)} -SE smi.py "$@"')
    write_script(local.bin / "dmesg", "cat kernel.log")
    (local.home / "uptime").write_text(f"{UPTIME}.00 0.00\n")
    redirect_probe(monkeypatch, {"/proc/uptime": "uptime"})

    async def probed(second=None, log=(), lacking=()):
        gpus = [
            USE | HEALTHY | {"index": str(n), "uuid": f"GPU-{n}", "pci.bus_id": bus}
            for n, bus in enumerate(("00000000:04:00.0", "00000000:8A:00.0"))
        ]
        gpus[1] |= second or {}
        (local.home / "gpus.json").write_text(json.dumps([gpus, lacking]))
        (local.home / "kernel.log").write_text("\n".join(["[    0.000000] Linux", *log, ""]))
        return await probe(ssh, spec, local.node())

    return probed


async def test_a_healthy_node_has_no_findings_and_takes_one_round(ask, ssh):
    with patch.object(ssh, "run", wraps=ssh.run) as run:
        reading = await ask()
    assert (reading.state, reading.detail, reading.findings, reading.unread) == (
        "ready", "", (), ()
    )  # fmt: skip
    assert run.call_count == 1


@pytest.mark.parametrize(
    ("field", "value", "state", "remedy", "words"),
    [
        ("gpu_recovery_action", "Drain and Reset", "unhealthy", "reboot", "Drain and Reset"),
        ("gpu_recovery_action", "Reboot", "unhealthy", "reboot", "Reboot the node"),
        (ECC, "3", "unhealthy", "reboot", "3 uncorrected memory errors"),
        ("remapped_rows.pending", "Yes", "unhealthy", "reboot", "waits to be remapped"),
        ("retired_pages.pending", "Yes", "unhealthy", "reboot", "waits to be retired"),
        ("remapped_rows.failure", "Yes", "unhealthy", "replace", "Replace the node"),
        (SRAM, "Yes", "unhealthy", "replace", "SRAM"),
        (CLOCKS, "0x0000000000000048", "ready", "none", "throttled by heat"),
        (CLOCKS, "0x0000000000000020", "ready", "none", "throttled by heat"),
        (CLOCKS, "0x0000000000000088", "ready", "none", "power supply"),
    ],
)
async def test_the_drivers_fields_name_the_gpu_and_the_remedy(
    ask, field, value, state, remedy, words
):
    reading = await ask({field: value})
    assert (reading.state, reading.remedy, len(reading.gpus)) == (state, remedy, 2)
    assert [finding.gpu for finding in reading.findings] == [1]
    assert "GPU 1" in reading.detail and words in reading.detail


@pytest.mark.parametrize("value", ["[N/A]", "[Not Supported]", "[Unknown Error]", "0x04"])
async def test_a_value_that_says_nothing_or_a_power_cap_is_no_fault(ask, value):
    reading = await ask(dict.fromkeys(HEALTHY, value))
    assert (reading.state, reading.findings) == ("ready", ())


async def test_the_fields_that_an_old_driver_lacks_do_not_cost_it_the_others(ask):
    lacking = sorted(set(FIELDS) - {"index", "pci.bus_id", ECC, OLD_CLOCKS})
    healthy = await ask(lacking=lacking)
    assert (healthy.state, healthy.detail, healthy.unread) == ("ready", "", ())
    sick = await ask({ECC: "1", OLD_CLOCKS: "0x40"}, lacking=lacking)
    assert [finding.cause for finding in sick.findings] == ["gpu", "slowdown"]


async def test_a_driver_with_no_health_field_at_all_is_still_ready(ask):
    reading = await ask(lacking=FIELDS[1:])
    assert (reading.state, reading.unread) == ("ready", ("health fields",))


@pytest.mark.parametrize(
    ("log", "state", "remedy", "words"),
    [
        ([xid(79)], "unhealthy", "reboot", "GPU 1 fell off the bus (Xid 79, 10m ago)"),
        ([xid(48, bus="0000:8a:00", age=190_000)], "unhealthy", "reboot", "GPU 1 had an uncorr"),
        ([xid(119, bus="PCI:0000:c0:00")], "unhealthy", "reboot", "GPU at 0000:c0:00 had"),
        (["NVRM: GPU 0000:8a:00.0: GPU has fallen off the bus."], "unhealthy", "reboot", "GPU 1"),
        (
            [
                "[ 9.000000] NVRM: The NVIDIA GPU 0000:8a:00.0",
                "            NVRM: (PCI ID: 10de:2330) installed in this system has",
                "            NVRM: fallen off the bus and is not responding to commands.",
            ],
            *("unhealthy", "reboot", "GPU 1 fell off the bus"),
        ),
        (
            [
                "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up",
                "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Severity 1 Engine instance 30",
            ],
            *("unhealthy", "reboot", "NVSwitch at 0000:05:00"),
        ),
        (
            [xid(31, "pid=77, name=train.py, MMU Fault"), xid(45)],
            *("ready", "restart-program", "train.py made a bad memory access on GPU 1"),
        ),
        ([xid(94)], "ready", "restart-program", "restart the program"),
        ([xid(13, "pid=7, name=\x1b[2J, x")], "ready", "restart-program", "\\x1b[2J"),
        ([xid(9999)], "ready", "none", "does not know (Xid 9999"),
    ],
)
async def test_the_kernels_log_tells_a_bug_from_a_sick_gpu(ask, log, state, remedy, words):
    reading = await ask(log=log)
    assert (reading.state, reading.remedy, len(reading.findings)) == (state, remedy, 1)
    assert words in reading.detail


@pytest.mark.parametrize(
    "log",
    [
        [xid(63), xid(92)],
        [xid(13, age=25 * 3600)],
        ["nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress error"],
        [xid(95), xid(154, DEMAND)],  # and the driver's verdict is `None` again
    ],
)
async def test_what_is_harmless_long_past_or_cured_by_a_reset_is_not_reported(ask, log):
    reading = await ask(log=log)
    assert (reading.state, reading.detail) == ("ready", "")


async def test_a_logged_verdict_stands_until_it_is_withdrawn(ask):
    log, old = [xid(95), xid(154, DEMAND)], ["gpu_recovery_action"]
    assert "GPU Reset Required" in (await ask(log=log, lacking=old)).detail
    log.append(xid(154, WITHDRAWAL))
    assert (await ask(log=log, lacking=old)).state == "ready"
    assert (await ask(log=[*log, xid(95)], lacking=old)).state == "unhealthy"


async def test_a_program_that_faults_in_a_loop_neither_hides_a_sick_gpu_nor_fakes_one(ask):
    flood = [xid(13, f"pid={n}, name=a\x0c: 79, Xid (PCI:0000:04:00): 79") for n in range(5000)]
    assert (await ask(log=flood)).state == "ready"
    reading = await ask(log=[xid(74), *flood])
    assert [(each.xid, each.gpu) for each in reading.findings] == [(74, 1), (13, 1)]
    assert "Reboot" in reading.detail and "restart the program" not in reading.detail


async def test_a_restricted_log_is_read_through_sudo_and_is_otherwise_unknown(ask, local):
    write_script(local.bin / "dmesg", '[ -n "$AS_ROOT" ] && cat kernel.log')
    reading = await ask(log=[xid(79)])
    assert (reading.state, reading.unread) == ("ready", ("kernel log",))
    write_script(local.bin / "sudo", '[ "$1" = -n ] && shift && AS_ROOT=1 "$@"')
    reading = await ask(log=[xid(79)])
    assert (reading.state, reading.unread) == ("unhealthy", ())


@pytest.mark.parametrize("fields", [probing.nvidia.FIELDS, FIELDS])
async def test_the_log_tells_why_nvidia_smi_hangs(ask, local, fields):
    stuck = f"900 nvidia-smi --query-gpu={','.join(fields)} --format=csv,noheader,nounits"
    write_script(local.bin / "ps", f"echo {stuck}")
    assert (await ask()).state == "unknown"
    reading = await ask(log=[xid(119)])
    assert (reading.state, reading.remedy) == ("unhealthy", "reboot")
    assert "does not answer" in reading.detail and "firmware" in reading.detail


async def test_a_sick_gpu_does_not_keep_an_idle_fleet_billing(ask):
    assert is_idle(await ask({ECC: "1"}))
    assert not is_idle(await ask({ECC: "1", "utilization.gpu": "90"}))
