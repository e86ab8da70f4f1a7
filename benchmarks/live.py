"""The screens that show 64 nodes of 8 GPUs, all changing, in a real 80x24 truecolour pty."""

import statistics
import time

import psutil

from benchmarks.homes import scratch_user
from benchmarks.report import figure
from gpu_tui.sandbox import console
from tests.terminal import Terminal
from tests.user import User

WATCH_S = 30
KEYS = 100
LOADS = (95, 30)  # either side of a cell's threshold, so that all 512 change at each round


def watch(terminal: Terminal, user: User, name: str) -> None:
    app = psutil.Process(terminal.process.pid)
    cpu, started, sent = sum(app.cpu_times()[:2]), time.monotonic(), 0
    for turn in range(WATCH_S // 3):
        console.set_load(user.cloud_folder, "train", LOADS[turn % 2])
        sent += terminal.read_for(3)
    seconds = time.monotonic() - started
    figure(f"{name}: output", sent / seconds, "B/s", 5000)
    figure("  CPU, of one core", 100 * (sum(app.cpu_times()[:2]) - cpu) / seconds, "%", 10)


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


def main() -> None:
    with scratch_user() as user:
        user.up("train", "gcp", node={"gpu": "H100", "gpus": 8}, scale={"count": 64})
        console.set_load(user.cloud_folder, "train", LOADS[0])
        with Terminal(user.command(), user.environment()) as terminal:
            terminal.sees("64/64/64")
            terminal.read_for(6)  # for the worker to warm up
            watch(terminal, user, "The list")
            terminal.step("\r", "64 ready", "1 of 64")
            watch(terminal, user, "The fleet's map")
            keys(terminal)
            terminal.step("M", "GPU 7")
            watch(terminal, user, "The fleet's nodes")


if __name__ == "__main__":
    main()
