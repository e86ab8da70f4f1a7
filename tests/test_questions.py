"""Answers to a question, typed on a real terminal."""

import os
import sys

import pytest

from tests.user import Terminal

ASKING = """
import click, select, signal, sys, threading
from gpu_tui.cli.output import confirm

# Another thread takes the signal, so it interrupts no read: as when it comes just before one.
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
print("Working", file=sys.stderr)
select.select([sys.stdin], [], [])
try:
    sys.exit(0 if confirm("Continue?") else 1)
except (click.Abort, KeyboardInterrupt):
    sys.exit(130)
"""


@pytest.mark.parametrize(
    ("keys", "status"),
    [("y\n", 0), (" YES \n", 0), ("n\n", 1), ("\n", 1), ("\x03", 130), ("\x04", 130)],
)
def test_only_a_yes_agrees_and_ctrl_c_needs_no_enter(keys, status):
    terminal = Terminal([sys.executable, "-c", ASKING], os.environ)
    terminal.answer("Working", "y\n")  # too early to count
    terminal.answer("Continue? [y/N]: ", "yesterday\n")
    terminal.answer("Type y or n.")
    terminal.answer("Continue? [y/N]: ", keys)
    assert terminal.status() == status
