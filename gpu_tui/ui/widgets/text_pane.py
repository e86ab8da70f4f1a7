"""Paragraphs that wrap and scroll."""

import re
from collections.abc import Iterable, Iterator
from typing import cast

from rich.cells import cell_len
from rich.console import Console
from rich.text import Span, Text
from textual.geometry import Region
from textual.strip import Strip

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import printable
from gpu_tui.ui.widgets.lines import Line, Lines, Tone, as_drawn

_CONSOLE = Console()  # never printed to; wrapping asks for one
_HANGING = re.compile(r"(?:[ │]|[├└]─)*(?:[!?✓✗•] )?")


def paragraphs(text: str, tone: Tone = "") -> list[Line]:
    return [[(line, tone)] for line in printable(text).expandtabs(4).split("\n")] if text else []


def failure_lines(failure: Failure) -> list[Line]:
    return [*paragraphs(f"✗ {failure.message}", "error"), *paragraphs(failure.hint)]


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """Yield a line's parts. Later ones are indented like its text, and continue a tree's trunk."""
    line = as_drawn(line)
    text = "".join(piece for piece, _ in line)
    if cell_len(text) <= width:
        yield line
        return
    found = _HANGING.match(text)
    lead = found[0][: width // 2] if found else ""
    indent = re.sub(r"[^│]", " ", lead.replace("├", "│"))
    whole = Text()
    for piece, tone in line:
        whole.append(piece)
        whole.spans.append(Span(len(whole) - len(piece), len(whole), tone))
    head, rest = whole.divide([len(lead)])
    for number, part in enumerate(rest.wrap(_CONSOLE, width - len(lead))):
        yield [(indent, "muted"), *_spans(part)] if number else [*_spans(head), *_spans(part)]


def _spans(text: Text) -> Line:
    return [(text.plain[start:end], cast(Tone, tone)) for start, end, tone in text.spans]


class TextPane(Lines):
    _source: tuple[Line, ...] = ()
    _lines: tuple[Line, ...] = ()
    _wrapped_at = 0

    @property
    def text(self) -> str:
        return "\n".join("".join(piece for piece, _ in line) for line in self._source)

    def show(self, lines: Iterable[Line]) -> None:
        """Replace the text. An empty `fitted` pane is hidden."""
        source = tuple(lines)
        if self.has_class("fitted"):
            self.display = bool(source)
        if source != self._source:
            self._source = source
            self.lay_out()

    def allow_focus(self) -> bool:
        return self.can_focus and (not self.has_class("fitted") or self.max_scroll_y > 0)

    def lay_out(self) -> None:
        self._wrap()
        self.redraw(len(self._lines))

    def _wrap(self) -> None:
        width = self._wrapped_at = self.width if self.size.width else 76
        self._lines = tuple(part for line in self._source for part in wrapped(line, width))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._wrapped_at != self.width:  # Textual paints at a new size before the resize event
            self._wrap()
        return super().render_lines(crop)

    def line_at(self, y: int) -> Line:
        index = y + round(self.scroll_y)
        return self._lines[index] if index < len(self._lines) else ()
