"""The standard streams: results on stdout, messages and questions on stderr.

No text can drive the terminal.
"""

import json
import os
import select
import sys
import termios
from collections.abc import Iterable, Sequence
from functools import cache

import click
import msgspec

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import naming
from gpu_tui.base.text import ASCII_STAND_INS, printable
from gpu_tui.cli.streams import STDOUT, abandon

_warned: set[str] = set()


def print_out(text: str = "", colour: str | None = None, *, err: bool = False) -> None:
    plain = printable(text)
    coloured = colour and not os.environ.get("NO_COLOR")
    click.echo(click.style(plain, fg=colour) if coloured else plain, err=err)


def print_err(text: str, colour: str | None = None) -> None:
    try:
        print_out(text, colour, err=True)
    except OSError:  # there is nowhere to report it, and a lost remark must not stop the work
        abandon(sys.stderr)


def was_warned(text: str) -> bool:
    """Return whether a warning was printed. A sync, a review and a log can all hold the same."""
    return any(each.endswith(f": {text}") for each in _warned)


def print_warning(text: str, prefix: str = "warning: ") -> None:
    if not was_warned(text):
        _warned.add(prefix + text)
        print_err(prefix + text, "yellow")


def print_failure(error: GpuTuiError) -> None:
    print_err(error.message, "red")
    if error.hint:
        print_err(error.hint)
    if error.detail and error.detail != error.message:
        print_err(f"Original text: {error.detail}")


def ring_bell() -> None:
    if sys.stderr.isatty():
        click.echo("\a", nl=False, err=True)


def print_bytes(content: bytes) -> None:
    with naming(STDOUT):
        click.echo(content)


def print_json(value: object) -> None:
    print_out(json.dumps(msgspec.to_builtins(value), indent=2))


def _as_shown(cell: str) -> str:
    """Return a cell's text as it will be printed, so that its width is known."""
    text, encoding = printable(" ".join(cell.split())), sys.stdout.encoding
    return text.encode(encoding, ASCII_STAND_INS).decode(encoding)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    shown = cache(_as_shown)  # most of the offers' 13,000 cells are repeats
    cells = [list(map(shown, map(str, row))) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    text = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    click.echo(text, color=True)  # each cell is printable already, so Click need strip nothing


def ask(question: str) -> str:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed earlier is no answer to this
    click.echo(f"{printable(question)}: ", nl=False, err=True)
    # With `input`, a Ctrl+C that lands between the prompt and the read goes unseen until Enter.
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        continue
    if not (line := sys.stdin.buffer.readline()):
        click.echo(err=True)
        raise click.Abort
    return line.decode(errors="replace").strip()


def confirm(question: str) -> bool:
    """Enter alone means no."""
    while (answer := ask(f"{question} [y/N]").lower()) not in ("y", "yes", "n", "no", ""):
        click.echo("Type y or n.", err=True)
    return answer in ("y", "yes")
