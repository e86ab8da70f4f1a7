"""Bars, columns, and putting blocks of lines side by side."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from gpu_tui.ui.widgets.lines import Line, Span, Tone, fitted

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def bar(percent: float | None, width: int, tone: Tone = "primary") -> Line:
    """Return a bar. It is empty only at zero, and blank if the figure is unknown.

    Its cells are squares, since full blocks would fuse with the bar in the next row.
    """
    if percent is None:
        return [(" " * width, "")]
    filled = min(width, max(percent > 0, round(percent / 100 * width)))
    return [("■" * filled, tone), ("·" * (width - filled), "muted")]


def whole(value: float | None, unit: float = 1) -> str:
    return "?" if value is None else f"{value / unit:.0f}"


def percent_text(value: float | None) -> str:
    return "   ?" if value is None else f"{value:3.0f}%"


def share(used: float | None, total: float | None) -> float | None:
    return 100 * used / total if used is not None and total else None


def columns(values: Sequence[float | None], top: float, height: int) -> list[str]:
    """Return the rows of a column chart. Unknown is blank, and only zero gets the lowest bar."""
    most = height * 8
    levels = [0 if v is None else 1 + math.ceil(v / (top or 1) * (most - 1)) for v in values]
    return [
        "".join(_EIGHTHS[max(0, min(8, level - row * 8))] for level in levels)
        for row in reversed(range(height))
    ]


def side_by_side(*blocks: tuple[Sequence[Line], int], gap: int = 3) -> list[Line]:
    """Return blocks of lines as columns, each cut or padded to its width."""
    joined: list[Line] = []
    for row in zip_longest(*(lines for lines, _ in blocks), fillvalue=()):
        spans: list[Span] = []
        for line, (_, width) in zip(row, blocks, strict=True):
            spans += (*fitted(line, width), (" " * gap, ""))
        joined.append(spans[:-1])
    return joined
