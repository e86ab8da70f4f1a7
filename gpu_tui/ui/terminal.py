"""Suspending the app to run another program in its terminal."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from textual.app import SuspendNotSupported

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.ui.base_app import BaseApp

_THEN_PAUSE = """
trap : INT
if ! "$@" || [ "$0" = pause ]; then printf '\\nPress Enter to go back. '; read -r _; fi
"""


def _run_suspended(app: BaseApp, command: Sequence[str]) -> int:
    before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for the other program
    try:
        with app.suspend():  # nothing may be raised in here, or the screen is never restored
            try:
                return subprocess.run(["/bin/sh", "-c", *command]).returncode
            except OSError as error:
                failure = error
        raise failure
    except SuspendNotSupported as error:
        raise GpuTuiError(
            "The app cannot be suspended in this terminal to run a program."
        ) from error
    finally:
        signal.signal(signal.SIGINT, before)


def own_command(app: BaseApp, words: Sequence[str]) -> list[str]:
    options = ["--sandbox"] if app.home.sandbox else []
    return [sys.executable, "-P", "-m", "gpu_tui", *options, *words]


def run_command(app: BaseApp, *words: str, pause: bool = True) -> None:
    """Run one of our own commands. Its output stays until Enter if it fails, or with `pause`."""
    _run_suspended(app, [_THEN_PAUSE, "pause" if pause else "quietly", *own_command(app, words)])


def run_typed(app: BaseApp, *words: str, rest: str) -> None:
    """Run one of our own commands in the user's shell, which reads `rest` as if typed after it."""
    line = f"{shlex.join(own_command(app, words))} {rest}"
    _run_suspended(app, [_THEN_PAUSE, "pause", os.environ.get("SHELL") or "/bin/sh", "-c", line])


def edit_file(app: BaseApp, path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if status := _run_suspended(app, [f"{editor} {shlex.quote(str(path))}"]):
        raise GpuTuiError(f"{editor} ended with status {status}.", "Set EDITOR to your editor.")
