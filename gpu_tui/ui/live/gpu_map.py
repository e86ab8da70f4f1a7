"""A map with a cell for each GPU. Nodes run down its columns, in rank order."""

import math
from collections.abc import Container, Sequence
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from gpu_tui.ui.live.node_view import STRAGGLER, GpuView, NodeView
from gpu_tui.ui.widgets.lines import Line, Span

LEGEND = "■ busy  ▪ some use  · idle  ▼ straggler  ✗ fault  ? unknown"
_BUSY, _IDLE = 60, 5  # percent
_LONGEST_LABEL = 8


class Grid(Struct, frozen=True):
    label: int  # the widths of a node's label and of its cells
    cells: int
    rows: int

    @classmethod
    def of(cls, views: Sequence[NodeView], width: int) -> "Grid":
        label = min(_LONGEST_LABEL, max((len(view.short_name) for view in views), default=1))
        cells = max((len(view.gpus) for view in views), default=1)
        across = max(1, (width + 1) // (label + cells + 3))
        return cls(label, cells, max(1, math.ceil(len(views) / across)))

    @property
    def pitch(self) -> int:
        return self.label + self.cells + 3


def _cell(node: NodeView, view: GpuView) -> Span:
    use = view.gpu.utilization
    if view.is_faulty:
        return "✗", "error"
    if use is None or node.is_late:
        return "?", node.tone if node.needs_attention else "muted"
    if view.mark == STRAGGLER:
        return "▼", "badge"
    glyph = "■" if use >= _BUSY else "▪" if use >= _IDLE else "·"
    return glyph, "warning" if view.mark else "muted" if use < _IDLE else "success"


def cells(view: NodeView) -> Line:
    each = (_cell(view, gpu) for gpu in view.gpus)
    return [("".join(c for c, _ in run), tone) for tone, run in groupby(each, itemgetter(1))]


def gpu_map(
    views: Sequence[NodeView], grid: Grid, cursor: str = "", selected: Container[str] = ()
) -> list[Line]:
    """Return the map's lines. `cursor` and `selected` are nodes' names."""
    lines: list[list[Span]] = [[] for _ in range(grid.rows)]
    for rank, view in enumerate(views):
        name, label = view.node.name, view.short_name[-grid.label :].rjust(grid.label)
        mark = "✓" if name in selected else "›" if name == cursor else " "
        tone = "primary" if name in selected else view.tone if view.needs_attention else "muted"
        lines[rank % grid.rows] += (
            (f"{mark}{label}", "cursor" if name == cursor else tone),
            (" ", ""),
            *cells(view),
            (" " * (grid.cells - len(view.gpus) + 1), ""),
        )
    return list(lines)
