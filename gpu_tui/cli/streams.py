"""Making the standard streams safe to use, whatever the shell has done with them."""

import errno
import io
import os
import sys
from typing import TextIO

from gpu_tui.base.text import ASCII_STAND_INS

STDOUT = "standard output"


def prepare() -> None:
    """Give each stream ASCII stand-ins for what it cannot encode. Raise if stdout is closed."""
    # Or the next file or socket would take a closed stream's number, and be written over.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(2, "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=ASCII_STAND_INS)
    if sys.stdout is None:
        raise OSError(errno.EBADF, "It is closed, so nothing was done", STDOUT)


def abandon(stream: TextIO) -> None:
    """Send all that is left for a broken stream nowhere, or each later flush would fail too."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())
