"""Ten times the work may take at most twelve times our own time and memory."""

import subprocess
import time
import tracemalloc
from pathlib import Path
from timeit import timeit

import psutil

from benchmarks.homes import scratch_user, user_with_fleets
from benchmarks.link import engine_event, new_journal
from benchmarks.report import alternate, figure, ratio
from benchmarks.start import first_frame, peak_mib
from gpu_tui.fleets.history import replay
from gpu_tui.fleets.journal import journals
from gpu_tui.fleets.record import FleetFolder
from tests.terminal import Terminal
from tests.user import User, wait_until

MOST_GROWTH = 12


def growth(name: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    for index, (what, unit) in enumerate((("time", "s"), ("memory", "MiB"))):
        note = f"{large[index]:.2f} {unit} against {small[index]:.2f}"
        figure(f"{name}: {what}", large[index] / small[index], "×", MOST_GROWTH, note)


def slowest_key(user: User, opening_keys: str, marker: str) -> float:
    with Terminal(user.command(), user.environment()) as terminal:
        terminal.sees("keys")
        terminal.step(opening_keys, marker)
        terminal.read_for(6)
        waits = []
        for _ in range(30):
            pressed = time.monotonic()
            terminal.send("j")
            terminal.read(5)
            waits.append(terminal.arrived - pressed)
            terminal.read_for(0.15)
    return max(waits) * 1000


def fleets(count: int) -> tuple[float, float]:
    with user_with_fleets(count) as user:
        measured = min(first_frame(user.command(), user, "fleet-010") for _ in range(3))
        if count == 200:
            figure("200 fleets: slowest of 30 keys", slowest_key(user, "", "Fleets"), "ms", 100)
    return measured


def nodes(count: int) -> tuple[float, float]:
    """The worker's own CPU seconds, without the engine's, and its peak memory."""
    with scratch_user() as user:
        user.save("lab", scale={"count": count})
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started = time.monotonic()
        with subprocess.Popen(
            user.command("up", "lab", "--yes"), env=user.environment(), **quiet
        ) as up:
            worker, own = wait_until(user.background_processes)[0], (0.0, 0.0)
            while up.poll() is None:
                try:
                    own = sum(worker.cpu_times()[:2]), peak_mib(worker)
                except (psutil.NoSuchProcess, OSError, IndexError):
                    break  # it has ended, and the last look stands
                time.sleep(0.05)
        assert len(user.record("lab").nodes) == count
        figure(f"{count} nodes: whole deploy, with the engine", time.monotonic() - started, "s")
        if count == 200:
            figure("200 nodes: slowest of 30 keys", slowest_key(user, "\r", "ready"), "ms", 100)
    return own


def journal_of(user: User, events: int) -> Path:
    journal = new_journal(user)
    for number in range(events):
        journal.write(engine_event(number))
    journal.close()
    (path,) = journals(FleetFolder(user.home, "fleet-000"))
    return path


def fold_seconds(path: Path, repeats: int = 1) -> float:
    return timeit(lambda: replay(path), "gc.enable()", time.process_time, repeats) / repeats


def fold_mib(path: Path) -> float:
    tracemalloc.start()
    replay(path)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return peak


def folding() -> None:
    """The sizes take turns of equal length, because the machine's speed drifts."""
    name = "Folding 100,000 events against 10,000"
    with scratch_user() as one, scratch_user() as other:
        small, large = journal_of(one, 10_000), journal_of(other, 100_000)
        times = alternate(lambda: fold_seconds(large), lambda: fold_seconds(small, 10), rounds=21)
        ratio(f"{name}: time", *times, MOST_GROWTH)
        peak = fold_mib(large)
        figure(f"{name}: memory", peak / fold_mib(small), "×", MOST_GROWTH, f"{peak:.2f} MiB")


def main() -> None:
    growth("First frame, 200 fleets against 20", fleets(20), fleets(200))
    growth("Worker, 200 nodes against 20", nodes(20), nodes(200))
    folding()


if __name__ == "__main__":
    main()
