"""The screens that show 64 nodes of 8 GPUs, all changing, in a real 80x24 truecolour pty.

They are measured twice: on 64 real sshds on loopback, all held to one core, and in the sandbox,
whose simulation runs in the app's own process.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from benchmarks.homes import scratch_user
from benchmarks.report import figure
from gpu_tui.sandbox import console
from tests.nodes.gpu_node import install_busy_gpus
from tests.sshd import ssh_lab, write_script
from tests.terminal import Terminal
from tests.user import User

NODES, LARGE = 64, {"gpu": "H100", "gpus": 8}
WATCH_S = 30
KEYS = 100
LOADS = (95, 30)  # either side of a cell's threshold, so that all 512 change at each round


def cpu_seconds(app: psutil.Process) -> float:
    """Return the CPU time of the app, and of the ssh processes that it has started."""
    clients = (child for child in app.children(recursive=True) if child.name() == "ssh")
    return sum(app.cpu_times()[:4]) + sum(sum(each.cpu_times()[:2]) for each in clients)


def watch(terminal: Terminal, set_load: Callable[[int], None], name: str) -> None:
    app = psutil.Process(terminal.process.pid)
    cpu, started, sent = cpu_seconds(app), time.monotonic(), 0
    for turn in range(WATCH_S // 3):
        set_load(LOADS[turn % 2])
        sent += terminal.read_for(3)
    seconds = time.monotonic() - started
    figure(f"{name}: output", sent / seconds, "B/s", 5000)
    figure("  CPU, of one core", 100 * (cpu_seconds(app) - cpu) / seconds, "%", 10)


def keys(terminal: Terminal) -> None:
    """Each key is timed to the output that shows its effect, since other output never stops."""
    waits = []
    for number in range(KEYS):
        key, place = ("j", number + 2) if number < 60 else ("k", 120 - number)
        pressed = time.monotonic()
        waits.append(terminal.step(key, f" {place} of 64") - pressed)
        terminal.read_for(0.13)
    figure(f"  median of {KEYS} keys", statistics.median(waits) * 1000, "ms")
    figure("  the slowest", max(waits) * 1000, "ms", 50)


def measure(user: User, set_load: Callable[[int], None]) -> None:
    set_load(LOADS[0])
    with Terminal(user.command(), user.environment()) as terminal:
        terminal.sees("64/64/64")
        terminal.read_for(20)  # for the first round, and for the worker to warm up
        watch(terminal, set_load, "The list")
        terminal.step("\r", "64 ready", "1 of 64")
        watch(terminal, set_load, "The fleet's map")
        keys(terminal)
        terminal.step("M", "GPU 7")
        watch(terminal, set_load, "The fleet's nodes")
        terminal.send("\x03")
        terminal.ends()


def over_ssh() -> None:
    with tempfile.TemporaryDirectory() as folder, ssh_lab(Path(folder) / "lab") as lab:
        nodes, user = [lab() for _ in range(NODES)], User(Path(folder) / "home", sandbox=False)
        for node in nodes:
            psutil.Process(int((node.folder / "pid").read_text())).cpu_affinity([0])
            install_busy_gpus(node)
            write_script(node.bin / "systemctl", "echo active")

        def set_load(percent: int) -> None:
            for node in nodes:  # replaced whole, since a probe may be reading it
                (node.home / "next").write_text(f"{percent}\n")
                (node.home / "next").replace(node.home / "use")

        servers, access = [n.server() for n in nodes], {"identity_file": str(lab.identity_file)}
        try:
            user.up("train", "hetzner", "servers", servers=servers, access=access, node=LARGE)
            measure(user, set_load)
        finally:
            user.end_background_processes()


def main() -> None:
    print("Over ssh")
    over_ssh()
    print("In the sandbox")
    with scratch_user() as user:
        user.up("train", "gcp", node=LARGE, scale={"count": NODES})
        measure(user, partial(console.set_load, user.cloud_folder, "train"))


if __name__ == "__main__":
    main()
