"""Questions on the terminal."""

import select
import sys
import termios

import click

from gpu_tui.base.text import printable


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
