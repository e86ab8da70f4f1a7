"""Starting our own programs so that they outlive the terminal."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping

from gpu_tui.base.files import open_private
from gpu_tui.base.paths import Home

_MAX_LOG_BYTES = 1 << 20


def _open_log(home: Home) -> int:
    log = home.background_log
    try:
        too_long = log.exists() and log.stat().st_size > _MAX_LOG_BYTES
        return open_private(log, os.O_WRONLY | os.O_APPEND | (os.O_TRUNC if too_long else 0))
    except OSError:  # the program must run even so, and reports a home that it cannot write to
        return os.open(os.devnull, os.O_WRONLY)


def spawn_detached(
    home: Home,
    module: str,
    *arguments: str,
    keep: tuple[int, ...] = (),
    environment: Mapping[str, str] | None = None,
) -> None:
    """Start a module in a new session, out of reach of the terminal's SIGHUP."""
    output = _open_log(home)
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *home.as_arguments(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=keep,
            env=environment,
            start_new_session=True,
            umask=0o077,
        )
    finally:
        os.close(output)
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie
