"""Textual repaints whole lines, with both colours for every span, though a tick of the clock
changes one cell. This remembers what the terminal shows, and sends only what differs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual._compositor import ChopsUpdate, CompositorUpdate, LayoutUpdate
from textual.app import App
from textual.screen import Screen
from textual.strip import Strip

Row = dict[int, tuple[str, Style | None]]
_CHEAPER_THAN_A_JUMP = 24  # unchanged cells; after a jump the colours must be sent again


class SendsOnlyChanges(App[None]):
    _drawn_for: object = None

    @cached_property
    def _shown(self) -> dict[int, Row]:
        return defaultdict(dict)

    def on_resize(self) -> None:
        self._shown.clear()

    def _resume_signal(self) -> None:
        self._shown.clear()  # another program has had the terminal
        super()._resume_signal()

    def _display(self, screen: Screen[Any], renderable: Any) -> None:
        if isinstance(renderable, LayoutUpdate | ChopsUpdate):
            if self._drawn_for != (now := (id(screen), screen.outer_size)):
                self._drawn_for = now
                self._shown.clear()  # so each new screen also mends a garbled terminal
            renderable = _Changes(renderable, self._shown)
        super()._display(screen, renderable)


class _Changes(CompositorUpdate):
    def __init__(self, update: LayoutUpdate | ChopsUpdate, shown: dict[int, Row]) -> None:
        self._update, self._shown = update, shown

    def render_segments(self, console: Console) -> str:
        return "".join(
            f"\x1b[{y + 1};{start + 1}H{part.render(console)}"
            for x, y, strip in _strips(self._update)
            for start, part in _changed(self._shown[y], x, strip)
        )


def _strips(update: LayoutUpdate | ChopsUpdate) -> Iterator[tuple[int, int, Strip]]:
    if isinstance(update, LayoutUpdate):
        for y, line in enumerate(update.strips, update.region.y):
            yield update.region.x, y, Strip.join(line)
        return
    for y, left, right in update.spans:
        for x, strip in update.chops[y].items():
            if strip is not None and left - strip.cell_length < x < right:
                yield x, y, strip.crop(0, right - x)


def _changed(row: Row, x: int, strip: Strip) -> Iterator[tuple[int, Strip]]:
    """Yield the parts of a strip that differ from the row, and update the row."""
    cells = [(character, style) for text, style, _ in strip for character in text]
    if len(cells) != strip.cell_length:  # terminals disagree on where wide characters end
        row.clear()
        yield x, strip
        return
    runs: list[list[int]] = []
    for index, cell in enumerate(cells):
        if row.get(x + index) != cell:
            row[x + index] = cell
            if runs and index - runs[-1][1] <= _CHEAPER_THAN_A_JUMP:
                runs[-1][1] = index + 1
            else:
                runs.append([index, index + 1])
    for start, end in runs:
        alike = groupby(cells[start:end], key=itemgetter(1))
        segments = [Segment("".join(text for text, _ in run), style) for style, run in alike]
        yield x + start, Strip(segments)
