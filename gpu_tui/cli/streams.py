"""Setting up the standard streams, so that one that the shell has closed or broken is no crash."""

import errno
import io
import os
import sys
from typing import TextIO

from gpu_tui.base.files import naming
from gpu_tui.base.text import ASCII_STAND_INS

STDOUT = "standard output"


def has_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class _Output(io.TextIOWrapper):
    """Standard output that names itself when a write fails, whoever is writing."""

    def write(self, text: str) -> int:
        with naming(STDOUT):
            return super().write(text)

    def flush(self) -> None:
        with naming(STDOUT):
            super().flush()


def prepare_streams() -> None:
    """Give each stream ASCII stand-ins for what it cannot encode. Raise if stdout is closed."""
    # Or the next file or socket would take a closed stream's number, and be written over.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(2, "w")
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(errors=ASCII_STAND_INS)
    if sys.stdout is None:
        raise OSError(errno.EBADF, "It is closed, so nothing was done", STDOUT)
    sys.stdout = _Output(
        sys.stdout.buffer, sys.stdout.encoding, ASCII_STAND_INS, line_buffering=True
    )


def abandon(stream: TextIO) -> None:
    """Point a broken stream at /dev/null, or each later flush would fail too."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())
