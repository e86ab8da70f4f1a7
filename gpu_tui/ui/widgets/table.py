"""A table with a cursor. Textual's own takes most of a second to refill with all the offers."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct
from rich.cells import cell_len, set_cell_size
from textual import events
from textual.message import Message

from gpu_tui.ui.widgets.lines import Line, Lines, Tone, one_line

_LEAST = 16  # a text column's, unless it names its own
_LONG = 40  # past this a value is cut, before any column is dropped for it
_SHORT = 13  # and down to this, before a column folds


class Column(Struct, frozen=True):
    """Where room is short, `optional` columns go first, then the gaps narrow, then those that
    `fold` go, and then text shrinks towards its `least` width. `right` is for figures, which are
    the last to be cut."""

    heading: str
    right: bool = False
    least: int = 0
    optional: bool = False
    folds: bool = False
    hidden: bool = False


class Row(Struct, frozen=True):
    key: Any
    cells: Sequence[str]
    value: Any = None
    tone: Tone = ""  # of the table's `toned` column, or of the whole row if it has none
    searched: str = ""  # what a filter looks in, if not in the cells


@lru_cache(maxsize=32)
def fit(
    columns: tuple[Column, ...], natural: tuple[int, ...], room: int
) -> tuple[dict[int, int], int]:
    """Return the width of each column that is shown, by its index, and the gap between them."""
    widths = {index: min(width, room) for index, width in enumerate(natural)}
    widths = {index: width for index, width in widths.items() if not columns[index].hidden}

    def excess(gap: int, longest: int = room) -> int:
        return sum(min(width, longest) + gap for width in widths.values()) - gap - room

    for index in reversed([i for i in widths if columns[i].optional]):
        if excess(2, _LONG) > 0:
            del widths[index]
    for index in reversed([i for i in widths if columns[i].folds]):
        if excess(1, _SHORT) > 0:
            del widths[index]
    gap = 1 if excess(2, _LONG) > 0 else 2
    texts = [index for index in widths if not columns[index].right]
    for floors in (
        {index: columns[index].least or _LEAST for index in texts},
        dict.fromkeys(texts, _LEAST // 2),
        dict.fromkeys(widths, 1),
    ):
        for _ in range(excess(gap)):
            spare, index = max(((widths[i] - floors[i], i) for i in floors), default=(0, 0))
            if spare > 0:
                widths[index] -= 1
    return widths, gap


def matches(words: str, text: str) -> bool:
    folded = text.casefold()
    return all(word in folded for word in set(words.casefold().split()))


def filtered(words: str, rows: Sequence[Row]) -> list[Row]:
    """Return the rows that hold each of the words."""
    texts = [(row, (row.searched or " ".join(row.cells)).casefold()) for row in rows]
    for word in set(words.casefold().split()):
        texts = [pair for pair in texts if word in pair[1]]
    return [row for row, _ in texts]


class Table(Lines):
    """Rows with a cursor. Each screen binds Enter to `choose` itself, with its own label."""

    class Highlighted(Message):
        pass

    class Chosen(Message):
        def __init__(self, table: "Table", row: Row) -> None:
            super().__init__()
            self.table, self.row = table, row

    columns: Sequence[Column] = ()
    rows: Sequence[Row] = ()
    marked: Collection[Any] = ()  # the keys of the rows that show a tick
    toned: int | None = None
    when_empty = ""
    cursor = 0
    _natural: tuple[int, ...] = ()
    _last_key: Any = None

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def in_view(self) -> Sequence[Row]:
        top = round(self.scroll_y)
        return self.rows[top : top + max(0, self.size.height - 1)]

    def fill(self, columns: Sequence[Column], rows: Sequence[Row], at: Any = None) -> None:
        """Replace the rows. The cursor goes to the key `at`, or else stays on its row."""
        was = self.current.key if self.current else None
        self._last_key = self._last_key if was is None else was  # outlasts a filter with no match
        wanted = self._last_key if at is None else at
        self.columns, self.rows = columns, rows
        was_at = self.cursor
        self.cursor = next((i for i, row in enumerate(rows) if row.key == wanted), 0)
        cells = zip([column.heading for column in columns], *(r.cells for r in rows), strict=False)
        self._natural = tuple(max(map(cell_len, map(one_line, set(column)))) for column in cells)
        has_moved = not self.current or (self.current.key, self.cursor) != (was, was_at)
        self.lay_out(reveal=at is not None or has_moved)
        if (self.current.key if self.current else None) != was:
            self.post_message(self.Highlighted())

    def lay_out(self, reveal: bool = True) -> None:
        self.redraw(len(self.rows) + 1)
        if reveal:
            self.call_after_refresh(self.action_move, 0)

    def action_move(self, lines: int) -> None:
        before = self.cursor
        self.cursor = max(0, min(len(self.rows) - 1, self.cursor + lines))
        self.reveal(self.cursor)
        self.redraw(len(self.rows) + 1)
        if self.cursor != before:
            self.post_message(self.Highlighted())

    def reveal(self, index: int) -> None:
        """Scroll a row to the middle if it is out of view. Each scroll repaints every line."""
        height = self.size.height - 1
        if height > 0 and not 0 <= index - round(self.scroll_y) < height:
            self.scroll_to(y=index - height // 2, animate=False, immediate=True)

    def action_choose(self) -> None:
        if self.current:
            self.post_message(self.Chosen(self, self.current))

    def on_click(self, event: events.Click) -> None:
        if (spot := event.get_content_offset(self)) and spot.y:
            self.action_move(spot.y - 1 + round(self.scroll_y) - self.cursor)

    def line_at(self, y: int) -> Line:
        if not self.rows:
            return [(f" {self.when_empty}", "muted")] if y == 1 else ()
        if y == 0:
            headings = self._fitted([column.heading for column in self.columns])
            return [(" " + "".join(headings.values()), "bold")]
        index = y - 1 + round(self.scroll_y)
        if index >= len(self.rows):
            return ()
        row = self.rows[index]
        cells = self._fitted(row.cells)
        text, is_marked = "".join(cells.values()), row.key in self.marked
        if index == self.cursor and self._is_steered:
            return [(set_cell_size("›✓"[is_marked] + text, self.size.width), "cursor")]
        if is_marked:
            return [(f"✓{text}", "success")]
        spans = [(text, row.tone if self.toned in (None, i) else "") for i, text in cells.items()]
        return [(" ", ""), *spans]

    @property
    def _is_steered(self) -> bool:
        """Whether the arrow keys move the cursor, as they also do from the search field."""
        focused = self.screen.focused
        return focused is self or (focused is not None and focused.id == "search-input")

    def _fitted(self, cells: Sequence[str]) -> dict[int, str]:
        # Worked out here, since the first frame is drawn before the first resize event.
        widths, gap = fit(tuple(self.columns), self._natural, self.width - 1)
        fitted = {}
        for index, width in widths.items():
            text = one_line(cells[index])
            if cell_len(text) > width:  # names, unlike prose, often differ only at their end
                tail = "" if " " in text else text[len(text) - width // 3 :]
                text = f"{set_cell_size(text, max(0, width - 1 - cell_len(tail)))}…{tail}"
            padding = " " * (width - cell_len(text))
            aligned = padding + text if self.columns[index].right else text + padding
            fitted[index] = aligned + " " * gap
        return fitted
