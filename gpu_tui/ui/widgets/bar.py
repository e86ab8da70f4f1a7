"""One line with a left and a right side."""

from rich.cells import cell_len, set_cell_size

from gpu_tui.ui.widgets.lines import Line, Lines, Span, as_drawn


def length(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


class Bar(Lines):
    _left: Line = ()
    _right: Line = ()

    def show(self, left: Line, right: Line = ()) -> None:
        self._left, self._right = as_drawn(left), as_drawn(right)
        self.redraw(1)

    def line_at(self, y: int) -> Line:
        """Return the line, with the left side cut if there is no room for both."""
        room = max(0, self.size.width - length(self._right))
        left: list[Span] = []
        for text, tone in self._left:
            if cell_len(text) > room:
                text = set_cell_size(text, max(0, room - 2)) + "… "[:room]
            left.append((text, tone))
            room -= cell_len(text)
        return [*left, (" " * room, ""), *self._right]
