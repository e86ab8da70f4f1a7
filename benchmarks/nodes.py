"""Telemetry and `exec` over 64 nodes, all of them one sshd on loopback.

Run from the repository's root: python -m benchmarks.nodes
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from gpu_tui.base.paths import Home
from gpu_tui.nodes.execute import execute
from gpu_tui.nodes.probe import probe_all
from gpu_tui.nodes.ssh import Ssh, close_connections
from tests.specs import spec_of
from tests.sshd import Sshd, ssh_lab

NODES = 64
ROUNDS = 3


async def report(
    title: str, job: Callable[[], Awaitable[None]], before: Callable[[], None] = lambda: None
) -> None:
    seconds = []
    for _ in range(ROUNDS):
        before()
        start = time.perf_counter()
        await job()
        seconds.append(time.perf_counter() - start)
    print(f"{title:34}{statistics.median(seconds):6.2f} s  ({min(seconds):.2f}–{max(seconds):.2f})")


async def measure(folder: Path, sshd: Sshd) -> None:
    spec = spec_of("hetzner", "servers", servers=[sshd.server()])
    ssh = Ssh(Home(folder, folder, folder), spec.id, str(sshd.identity_file))
    nodes = [sshd.node(f"lab-{number}") for number in range(NODES)]

    async def telemetry() -> None:
        readings = [reading async for reading in probe_all(ssh, spec, nodes)]
        assert not [reading.detail for reading in readings if reading.state != "ready"]

    async def at_once() -> None:
        outcomes = await execute(ssh, nodes, ["true"], print)
        assert not [outcome.problem for outcome in outcomes if outcome.status]

    async def plain_loop() -> None:
        for node in nodes:
            command = [*ssh.batch_command(node), sshd.host, "true"]
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True)

    print(f"{NODES} nodes on loopback, {os.cpu_count()} cores for both ends, median of {ROUNDS}")
    await report("telemetry, new connections", telemetry, before=close_connections)
    await report("telemetry, reused connections", telemetry)
    await report("exec true", at_once)
    await report("a loop of ssh true", plain_loop)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ssh_lab(Path(folder) / "lab") as lab:
        asyncio.run(measure(Path(folder), lab()))


if __name__ == "__main__":
    main()
