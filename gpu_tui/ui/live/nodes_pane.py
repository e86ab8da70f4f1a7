"""A fleet's nodes, with a cursor: each in full if they fit, and otherwise a map above some."""

from collections.abc import Sequence
from itertools import islice

from textual import events
from textual.binding import Binding

from gpu_tui.model.inventory import Node
from gpu_tui.ui.live.gauges import side_by_side
from gpu_tui.ui.live.gpu_map import LEGEND, Grid, gpu_map
from gpu_tui.ui.live.history import history_charts
from gpu_tui.ui.live.node_card import card, card_height
from gpu_tui.ui.live.node_view import NodeView
from gpu_tui.ui.monitor import Sample
from gpu_tui.ui.widgets.canvas import Canvas
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.table import Table, matches

_CARD_WIDTH, _GAP = 92, 4  # the least for cards side by side
_WIDEST_CARD = 140
_FEW = 4  # up to so many nodes are paged through, rather than mapped


def _searched(view: NodeView) -> str:
    processes = view.reading and view.reading.processes
    names = (f"{each.name} {each.user}" for each in processes or ())
    return " ".join([view.node.name, view.node.address or "", view.state, *names])


class NodesPane(Canvas):
    BINDINGS = [
        Binding("space", "select", "select", tooltip="Select the node, for B, N, - or R"),
        Binding("A", "select_all", "Select all nodes that are shown, or none", show=False),
        Binding("n", "next_trouble", "Next node that needs attention", show=False),
        Binding("M", "map", "map", tooltip="Show or hide the map of all GPUs"),
        Binding("right", "across(1)", "Right, in the map", show=False),
        Binding("left", "across(-1)", "Left, in the map", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(id="nodes", title="Nodes")
        self.can_focus = True
        self.views: Sequence[NodeView] = ()  # those that pass the filter
        self._all: Sequence[NodeView] = ()
        self._cursor = ""  # a node's name
        self._selected: set[tuple[str, str]] = set()  # with the id, so that a new machine is not
        self._wants_map: bool | None = None
        self._samples: Sequence[Sample] = ()
        self._when_empty = ""
        self._spots: list[tuple[int, int, int, str]] = []  # the row, columns and name of each node

    @property
    def rank(self) -> int:
        return next((i for i, view in enumerate(self.views) if view.node.name == self._cursor), 0)

    @property
    def current(self) -> NodeView | None:
        return self.views[self.rank] if self.views else None

    @property
    def selected(self) -> list[Node]:
        return [v.node for v in self._all if (v.node.name, v.node.id) in self._selected]

    @property
    def has_map(self) -> bool:
        if self._wants_map is not None:
            return self._wants_map and bool(self.views)
        # By the GPUs that they should have, so that the layout stays as their answers come in.
        needed = sum(1 + len(view.gpus) for view in self._all)
        room = self.size.height * self._card_columns(self.size.width)
        return len(self.views) > _FEW and needed > room

    def fill(
        self, views: Sequence[NodeView], samples: Sequence[Sample], search: str, when_empty: str
    ) -> None:
        self._all, self._samples, self._when_empty = views, samples, when_empty
        self.views = [view for view in views if not search or matches(search, _searched(view))]
        self._repaint()

    def point_at(self, name: str) -> None:
        self._cursor = name
        self._repaint()
        self.post_message(Table.Highlighted())

    def clear_selection(self) -> None:
        self._selected.clear()
        self.point_at(self._cursor)

    def lay_out(self) -> None:
        self._repaint()

    def _repaint(self) -> None:
        self.show(self._picture)
        selected = set(self.selected)
        hidden = len(selected - {view.node for view in self.views})
        counts = ((len(selected), "selected"), (hidden, "of them hidden by the filter"))
        place = f"{self.rank + 1} of {len(self.views)}" if self.views[1:] else ""
        chosen = ", ".join(f"{count} {words}" for count, words in counts if count)
        title = " · ".join(filter(None, ("Nodes", place, chosen)))
        self.label(
            title, LEGEND if self.has_map else "use · memory · temperature · power · processes"
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "across":
            return self.has_map
        if action == "next_trouble":
            return any(view.needs_attention for view in self.views)
        return bool(self.views) or action in ("move", "page")

    def action_move(self, lines: int) -> None:
        if self.views:
            self.point_at(self.views[max(0, min(len(self.views) - 1, self.rank + lines))].node.name)

    def action_across(self, step: int) -> None:
        target = self.rank + step * Grid.of(self.views, self.size.width).rows
        if 0 <= target < len(self.views):
            self.point_at(self.views[target].node.name)

    def action_page(self, pages: int) -> None:
        on_page = max(1, self.size.height // card_height(self.views[0])) if self.views else 0
        self.action_move(
            pages * (Grid.of(self.views, self.size.width).rows if self.has_map else on_page)
        )

    def action_next_trouble(self) -> None:
        after = (*self.views[self.rank + 1 :], *self.views[: self.rank + 1])
        self.point_at(next(view for view in after if view.needs_attention).node.name)

    def action_select(self) -> None:
        if view := self.current:
            self._selected ^= {(view.node.name, view.node.id)}
            self.action_move(1)

    def action_select_all(self) -> None:
        shown = {(view.node.name, view.node.id) for view in self.views}
        self._selected = set() if shown <= self._selected else self._selected | shown
        self.point_at(self._cursor)

    def action_map(self) -> None:
        self._wants_map = not self.has_map
        self._repaint()

    def on_click(self, event: events.Click) -> None:
        if spot := event.get_content_offset(self):
            for y, left, right, name in self._spots:
                if y == spot.y and left <= spot.x < right:
                    self.point_at(name)

    def _card_columns(self, width: int) -> int:
        return max(1, (width + _GAP) // (_CARD_WIDTH + _GAP))

    def _picture(self, width: int, height: int) -> list[Line]:
        self._spots = []
        if not self.views:
            return [(), [(f" {self._when_empty}", "muted")]]
        lines = self._map(width, height - 2) if self.has_map else []
        if lines and height - len(lines) > 4:
            lines.append(())
        lines += self._cards(width, height - len(lines), len(lines))
        return lines + history_charts(self._samples, width, height - len(lines))

    def _map(self, width: int, height: int) -> list[Line]:
        """Return the map or, if it is too tall, the page of it that has the cursor."""
        grid, height = Grid.of(self.views, width), max(1, height)
        top = self.rank % grid.rows // height * height
        for rank, view in enumerate(self.views):
            x, y = rank // grid.rows * grid.pitch, rank % grid.rows - top
            if 0 <= y < height:
                self._spots.append((y, x, x + grid.pitch, view.node.name))
        selected = {node.name for node in self.selected}
        cursor = self.views[self.rank].node.name
        return gpu_map(self.views, grid, cursor, selected)[top : top + height]

    def _cards(self, width: int, height: int, top: int) -> list[Line]:
        """Return the page of cards that has the cursor. Scrolling would repaint at each key."""
        stacks: list[list[NodeView]] = [[]]
        left, current = height, self.views[self.rank]
        for view in self.views:
            if card_height(view) > left and stacks[-1]:
                stacks, left = [*stacks, []], height
            stacks[-1].append(view)
            left -= card_height(view)
        across = min(len(stacks), self._card_columns(width))
        first = next(i for i, stack in enumerate(stacks) if any(v is current for v in stack))
        first -= first % across
        each = min(_WIDEST_CARD, (width + _GAP) // across - _GAP)
        page = [[(view, height) for view in stack] for stack in stacks[first : first + across]]
        # The lines that are left show the headings of the nodes that come next.
        following = (view for stack in stacks[first + across :] for view in stack)
        spare = max(0, height - sum(card_height(view) for view, _ in page[-1]))
        page[-1] += ((view, 1) for view in islice(following, spare))
        blocks = []
        for column, stack in enumerate(page):
            lines: list[Line] = []
            for view, most in stack:
                node, x = view.node, column * (each + _GAP)
                is_selected = (node.name, node.id) in self._selected
                drawn = card(view, each, most, has_cursor=view is current, is_selected=is_selected)
                rows = range(top + len(lines), top + len(lines) + len(drawn))
                self._spots += ((y, x, x + each, node.name) for y in rows)
                lines += drawn
            blocks.append((lines, each))
        return side_by_side(*blocks, gap=_GAP)
