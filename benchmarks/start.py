"""How soon the app draws, and the quick commands answer."""

import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.homes import user_with_fleets
from benchmarks.report import alternate, figure, ratio
from tests.specs import EIGHT_LARGE, need_text
from tests.terminal import Terminal
from tests.user import User

SMALLEST_APP = """
from textual.app import App
from textual.widgets import Footer, OptionList

class Smallest(App):
    def compose(self):
        yield OptionList(*[f"option {number}" for number in range(12)])
        yield Footer()

Smallest().run()
"""
FRAME_ROUNDS, COMMAND_ROUNDS = 101, 51  # a median of nine swings by more than the margins


def peak_mib(process: subprocess.Popen | psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def first_frame(
    command: list[str], user: User, marker: str, settle_s: float = 2
) -> tuple[float, float]:
    """Seconds from exec to the output that completes the marker, and peak MiB once settled."""
    with Terminal(command, user.environment()) as terminal:
        seconds = terminal.sees(marker) - terminal.started
        terminal.read_for(settle_s)
        measured = seconds, peak_mib(terminal.process)
    user.end_background_processes()
    return measured


def duration(command: list[str], user: User) -> float:
    started = time.monotonic()
    subprocess.run(command, env=user.environment(), capture_output=True, check=True)
    return time.monotonic() - started


def main() -> None:
    with user_with_fleets(20) as user:
        app, smallest = user.command(), [sys.executable, "-c", SMALLEST_APP]
        times = alternate(
            lambda: first_frame(app, user, "fleet-010", settle_s=0)[0],
            lambda: first_frame(smallest, user, "option 11", settle_s=0)[0],
            rounds=FRAME_ROUNDS,
        )
        ratio("First frame, 20 fleets", *times, 1.2)
        peaks = [first_frame(app, user, "fleet-010")[1] for _ in range(3)]
        figure("  its peak memory", max(peaks), "MiB", 64)
        (need := user.home.data / "need.toml").write_text(need_text(**EIGHT_LARGE))
        commands = {
            "--help": ["--help"],
            "list": ["list"],
            "offers": ["offers"],
            "validate": ["validate", "fleet-000"],
            "validate, on all clouds": ["validate", need],
        }
        for name, words in commands.items():
            times = alternate(
                lambda words=words: duration(user.command(*words), user),
                lambda: duration([sys.executable, "-c", "import pulumi"], user),
                rounds=COMMAND_ROUNDS,
            )
            ratio(f"{name}, against importing Pulumi", *times, 0.45)


if __name__ == "__main__":
    main()
