"""The watcher as a process: whether it runs, of which release it is, and replacing it."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_tui import __version__
from gpu_tui.base.files import try_lock, write_atomically
from gpu_tui.base.paths import Home

if TYPE_CHECKING:
    import psutil

_EXIT_TIMEOUT_S = 5
_PID = "watch.pid"  # only a number, as release 0.1.0 reads it
_RELEASE = "watch.release"  # a pid and a version; release 0.1.0 writes none


def lock_file(home: Home) -> Path:
    return home.state / "watch.lock"


def is_alive(home: Home) -> bool:
    if not lock_file(home).exists():
        return False
    with try_lock(lock_file(home), shared=True) as abandoned:
        return not abandoned


def announce(home: Home) -> None:
    """Say that this process is the watcher. The pid comes last, so it never lacks its version."""
    write_atomically(home.state / _RELEASE, f"{os.getpid()} {__version__}")
    write_atomically(home.state / _PID, str(os.getpid()))


def start(home: Home, environment: dict[str, str] | None = None) -> None:
    from gpu_tui.base.processes import spawn_detached

    spawn_detached(home, "gpu_tui.watch", environment=environment)


def find(home: Home) -> "tuple[psutil.Process, dict[str, str]] | None":
    """Return the watcher and its variables, or None if it is not running, or just starting."""
    import psutil

    try:
        process = psutil.Process(int((home.state / _PID).read_text()))
        holds_lock = str(lock_file(home).resolve()) in {file.path for file in process.open_files()}
        # Where its code is, is no business of its successor's.
        variables = {k: v for k, v in process.environ().items() if not k.startswith("PYTHON")}
    except (psutil.Error, OSError, ValueError):
        return None
    return (process, variables) if holds_lock else None


def restart(home: Home, watcher: "psutil.Process", environment: dict[str, str]) -> None:
    """End the watcher, wait until it has let go of its lock, and start another."""
    import psutil

    try:
        watcher.terminate()
    except psutil.NoSuchProcess:
        pass  # it had nothing left to watch
    else:
        with try_lock(lock_file(home), shared=True, timeout=_EXIT_TIMEOUT_S):
            pass
    start(home, environment)


def replace_if_older(home: Home) -> None:
    """Replace a watcher of an earlier release by one of this, which keeps its credentials.

    It would take a record of a later version for damage and end, and then no limit would hold.
    """
    if is_alive(home) and _is_older(home) and (found := find(home)):
        watcher, variables = found
        restart(home, watcher, {**os.environ, **variables})


def _is_older(home: Home) -> bool:
    try:
        running = (home.state / _PID).read_text()
        pid, _, release = (home.state / _RELEASE).read_text().partition(" ")
    except (OSError, UnicodeDecodeError):
        return True
    return pid != running or _order(release) < _order(__version__)


def _order(version: str) -> tuple[list[int], bool, list[int]]:
    """Return a key by which 0.2.0.dev1 sorts after 0.1.0, and before 0.2.0."""
    release, _, development = version.partition(".dev")
    numbers = [[int(n) for n in re.findall(r"\d+", part)] for part in (release, development)]
    return numbers[0], not development, numbers[1]
