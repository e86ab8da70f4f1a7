"""Preview and up of ten Google Cloud nodes with no cloud delay, against a plain script."""

import os
import subprocess
import sys
import time

from benchmarks.homes import scratch_user
from benchmarks.report import ROUNDS, ratio
from benchmarks.start import duration
from gpu_tui.operations.engine import ensure_engine
from tests.terminal import Terminal

TEN_NODES = {"scale": {"count": 10}}
CHOOSING_S = 6  # how long the user looks at the list before asking for a review


def plain_script() -> tuple[float, float]:
    """Seconds to the end of its preview, and to its own end."""
    path = f"{ensure_engine(print).path.parent}{os.pathsep}{os.environ['PATH']}"
    with scratch_user() as user:
        profile = user.save("lab", "gcp", **TEN_NODES)
        command = [sys.executable, "-m", "benchmarks.plain_script", profile, user.home.data]
        environment = user.environment(PATH=path, TMPDIR=str(user.home.data))
        started = time.monotonic()
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        return float(done.stdout) - started, time.monotonic() - started


def command_line() -> float:
    with scratch_user() as user:
        user.save("lab", "gcp", **TEN_NODES)
        return duration(user.command("up", "lab", "--yes"), user)


def in_the_app() -> tuple[float, float]:
    """Seconds from `u` to the preview, and from `y` to the first row that the engine has begun."""
    with scratch_user() as user:
        user.save("lab", "gcp", **TEN_NODES)
        with Terminal(user.command(), user.environment()) as terminal:
            terminal.sees("lab", "keys")
            terminal.read_for(CHOOSING_S)
            asked = time.monotonic()
            to_preview = terminal.step("u", "y apply") - asked
            terminal.read_for(1)
            confirmed = time.monotonic()
            return to_preview, terminal.step("y", ": creating") - confirmed


def main() -> None:
    rounds = [(*plain_script(), command_line(), *in_the_app()) for _ in range(ROUNDS)]
    script_preview, script, ours, preview, first_row = map(list, zip(*rounds, strict=True))
    ratio("Preview and up of 10 nodes, against the script", ours, script, 0.5)
    ratio("In the app: review, against its preview", preview, script_preview, 0.4)
    ratio("In the app: first row, against its preview", first_row, script_preview, 0.4)


if __name__ == "__main__":
    main()
