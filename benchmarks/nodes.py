"""Telemetry and `exec` over 64 nodes of 8 GPUs, all of them one sshd on loopback.

The probe, ssh and sshd are real, and so are the programs that the probe runs, but for nvidia-smi,
dmesg and systemctl. Rounds come at a screen's pace, for as long as it takes every node to have a
complete probe, and a figure is their mean.

Run from the repository's root: python -m benchmarks.nodes
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.report import figure, ratio
from gpu_tui.base.paths import Home
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.inventory import Inventory
from gpu_tui.nodes.execute import execute
from gpu_tui.nodes.poller import COMPLETE_EVERY_S
from gpu_tui.nodes.probe import Reading, probe_all
from gpu_tui.nodes.ssh import Ssh, close_connections
from gpu_tui.operations.telemetry import Telemetry
from tests.nodes.gpu_node import GPUS, install_busy_gpus
from tests.specs import spec_of
from tests.sshd import Sshd, ssh_lab, write_script

NODES = 64
REPEATS = 3
ROUND_EVERY_S = 3


async def timed(job: Callable[[], Awaitable[None]]) -> float:
    start = time.perf_counter()
    await job()
    return time.perf_counter() - start


@asynccontextmanager
async def loop_delays(longest: list[tuple[float, float]]) -> AsyncIterator[None]:
    """Append the longest wait of a 1 ms timer, and the most CPU that the loop used in one."""
    waits, work = [], []

    async def watch() -> None:
        while True:
            before = time.thread_time()
            waits.append(await timed(lambda: asyncio.sleep(0.001)))
            work.append(time.thread_time() - before)

    watching = asyncio.create_task(watch())
    yield
    watching.cancel()
    longest.append((max(waits), max(work)))


def print_delays(longest: list[tuple[float, float]]) -> None:
    wait, work = (1000 * statistics.median(column) for column in zip(*longest, strict=True))
    note = f"{wait:.0f} ms with the wait for a core, which the nodes share"
    figure("  the most CPU between two turns of the event loop", work, "ms", note=note)


def check(readings: list[Reading]) -> None:
    assert len(readings) == NODES
    for reading in readings:
        assert reading.state == "ready", reading.detail
        assert len(reading.gpus) == len(reading.processes or ()) == GPUS
        assert reading.ram and reading.disks and reading.cpu is not None and not reading.unread


async def measure(home: Home, sshd: Sshd) -> None:
    access = {"identity_file": str(sshd.identity_file)}
    node = {"gpu": "H100", "gpus": GPUS}
    spec = spec_of("hetzner", "servers", servers=[sshd.server()], access=access, node=node)
    nodes = tuple(sshd.node(f"lab-{number}") for number in range(NODES))
    folder, ssh, telemetry = FleetFolder(home, "lab"), Ssh.of(home, spec), Telemetry(home)
    with folder.locked():
        record = Record(name="lab", state="deployed", spec=spec, inventory=Inventory(nodes))
        FleetStore(folder).save(folder.stored(), record)
    use, cpu = 0, []

    async def screens_round() -> None:
        nonlocal use
        use = (use + 1) % 100
        (sshd.home / "use").write_text(f"{use}\n")
        record, before = folder.stored(), time.process_time()
        readings = [reading async for reading in telemetry.read(record, nodes)]
        cpu.append(time.process_time() - before)
        check(readings)
        assert {gpu.utilization for reading in readings for gpu in reading.gpus} == {use}

    async def paced_rounds() -> list[float]:
        seconds = [0.0]
        for _ in range(round(COMPLETE_EVERY_S / ROUND_EVERY_S)):
            await asyncio.sleep(ROUND_EVERY_S - seconds[-1])
            seconds.append(await timed(screens_round))
        return seconds[1:]

    async def complete_round() -> None:
        check([reading async for reading in probe_all(ssh, spec, nodes)])

    async def at_once() -> None:
        outcomes = await execute(ssh, nodes, ["true"], print)
        assert not [outcome.problem for outcome in outcomes if outcome.status]

    async def plain_loop() -> None:
        for node in nodes:
            command = [*ssh.batch_command(node), sshd.host, "true"]
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True)

    first, means, slowest, own_cpu, plain = [], [], [], [], []
    new, reused, executed, first_delays, delays = [], [], [], [], []
    for _ in range(REPEATS):
        async with loop_delays(first_delays):
            first.append(await timed(screens_round))
        cpu.clear()
        seconds = await paced_rounds()
        means.append(statistics.fmean(seconds))
        slowest.append(max(seconds))
        own_cpu.append(statistics.fmean(cpu))
        await asyncio.sleep(ROUND_EVERY_S)
        async with loop_delays(delays):  # apart, since watching costs CPU
            await screens_round()
        await telemetry.close()
        plain.append(await timed(plain_loop))
        new.append(await timed(complete_round))
        reused.append(await timed(complete_round))
        close_connections()
        executed.append(await timed(at_once))

    median = statistics.median
    print(f"{NODES} nodes on loopback, {os.cpu_count()} cores for both ends, median of {REPEATS}")
    ratio("telemetry round, against a loop of ssh true", means, plain, 0.1)
    figure("  the slowest round", median(slowest), "s")
    share = f"{median(own_cpu) / ROUND_EVERY_S:.1%} of a core"
    figure("  this process's CPU for a round", 1000 * median(own_cpu), "ms", note=share)
    print_delays(delays)
    figure("first telemetry round", median(first), "s")
    print_delays(first_delays)
    figure("complete probes as `status` makes, new connections", median(new), "s")
    figure("complete probes, reused connections", median(reused), "s")
    figure("exec true", median(executed), "s")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ssh_lab(Path(name) / "lab") as lab:
        folder, sshd = Path(name), lab()
        install_busy_gpus(sshd)
        for program in ("ps", "who"):
            (sshd.bin / program).unlink()
        write_script(sshd.bin / "systemctl", "echo active")
        asyncio.run(measure(Home(folder, folder, folder), sshd))


if __name__ == "__main__":
    main()
