"""A node's RAM, disks and GPU processes, from the real probe."""

import os
import shlex
import shutil

import psutil
import pytest

from gpu_tui.nodes.probe import probe
from gpu_tui.nodes.usage import GpuProcess, Space
from tests.nodes.local_node import redirect_probe
from tests.sshd import L40S, USER, required, write_script

MIB = 1024 * 1024
PID = os.getpid()


@pytest.fixture
def ask(ssh, spec, local):
    write_script(local.bin / "ps", f'[ "$1" != -o ] || exec {required("ps")} "$@"')

    async def probed(listed="", status=0):
        apps = f"printf %s {shlex.quote(listed)}; exit {status}"
        gpus = f"printf %s {shlex.quote(L40S)}"
        write_script(local.bin / "nvidia-smi", f"case $1 in *apps*) {apps} ;; *) {gpus} ;; esac")
        return await probe(ssh, spec, local.node())

    return probed


async def test_ram_and_the_root_disk_are_this_machines(ask):
    reading, disk, ram = await ask(), shutil.disk_usage("/"), psutil.virtual_memory()
    assert reading.ram.total == ram.total / MIB
    assert reading.ram.percent == pytest.approx(ram.percent, abs=20)
    assert reading.disks[0].name == "/"
    assert reading.disks[0].total == pytest.approx((disk.used + disk.free) / MIB, rel=0.01)
    assert reading.disks[0].used == pytest.approx(disk.used / MIB, abs=2000)


async def test_what_cannot_be_read_is_unknown(ask, local, monkeypatch):
    redirect_probe(monkeypatch, {"/proc/meminfo": "meminfo", "/proc/stat": "absent"})
    (local.home / "meminfo").write_text("MemTotal: 8000 kB\nMemFree: 100 kB\n")
    write_script(local.bin / "timeout", 'case $4 in df) set -- -k 2 0.01 sleep 600; esac\n'
                 f'exec {required("timeout")} "$@"')  # fmt: skip
    reading = await ask("Failed to get the processes: Not Supported\n", 3)
    assert (reading.state, reading.detail) == ("ready", "")
    assert (reading.cpu, reading.ram, reading.disks, reading.processes) == (None, None, (), None)


@pytest.mark.parametrize(
    ("mounts", "is_read"),
    [
        ("/dev/sdb /data ext4 rw 0 0", True),
        ("tank/data /data zfs rw 0 0", True),
        ("/dev/sdb /data2 ext4 rw 0 0", False),
        ("/dev/fuse /data fuse.rclone rw 0 0", False),
        ("/dev/sdb /data ext4 rw 0 0\nfiler:/export /data nfs4 rw 0 0", False),
    ],
)
async def test_only_a_local_data_disk_is_asked(ask, local, monkeypatch, mounts, is_read):
    redirect_probe(monkeypatch, {"/proc/mounts": "mounts"})
    (local.home / "mounts").write_text(f"{mounts}\n")
    heading = "echo Filesystem 1024-blocks Used Available Capacity Mounted on"
    rows = 'shift; for path; do echo "a 1 disk   4200   1024   3072   25% $path"; done'
    write_script(local.bin / "df", f"{heading}; {rows}")
    names = ["/", "/data"] if is_read else ["/"]
    assert (await ask()).disks == tuple(Space(name, 1, 4) for name in names)


@pytest.mark.parametrize(
    ("listed", "processes"),
    [
        ("", []),
        (f"GPU-0000, {PID}, 681, /opt/a, b/*\n", [(PID, "/opt/a, b/*", USER, 681)]),
        (f"GPU-0000, {PID}, [N/A], [Not Found]\n", [(PID, "", "", None)]),
        (
            f"GPU-0000, 4194999, 5, gone\nGPU-0000, {PID}, 900, \x1b[2J\t%s$(id)\n",
            [(PID, "\\x1b[2J %s$(id)", USER, 900), (4194999, "gone", "", 5)],
        ),
        ("[Insufficient Permissions]\n", None),
    ],
    ids=["none", "odd name", "no figures", "gone and hostile", "refused"],  # without our own pid
)
async def test_processes(ask, listed, processes):
    wanted = processes if processes is None else tuple(GpuProcess(0, *row) for row in processes)
    assert (await ask(listed)).processes == wanted


async def test_a_processs_name_cannot_pass_for_a_fact(ask):
    name = "x\ngpu-tui stage=failed\nGPU is lost\ngpu-tui kernel NVRM: Xid (PCI:0000:05:00): 79,"
    reading = await ask(f"GPU-0000, {PID}, 1, {name}\n")
    assert (reading.state, reading.detail, len(reading.processes)) == ("ready", "", 1)


async def test_a_flood_of_processes_is_cut_and_the_node_is_still_read(ask):
    reading = await ask("".join(f"GPU-0000, {pid}, 1, {'x' * 400}\n" for pid in range(1, 1000)))
    assert (reading.state, len(reading.processes)) == ("ready", 512)
