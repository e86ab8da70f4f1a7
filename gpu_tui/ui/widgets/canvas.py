"""A pane that is drawn to fit its size, and so never scrolls."""

from collections.abc import Callable, Sequence

from gpu_tui.ui.widgets.lines import Line, Lines

Draw = Callable[[int, int], Sequence[Line]]


class Canvas(Lines):
    def __init__(self, *, id: str, title: str = "") -> None:
        super().__init__(id=id, classes="boxed", title=title)
        self.can_focus = False
        self._draw: Draw = lambda width, height: ()
        self._lines: Sequence[Line] = ()
        self._drawn_for: object = None

    def show(self, draw: Draw) -> None:
        """Replace the picture. `draw` is given the width and the height, again when they change."""
        self._draw, self._drawn_for = draw, None
        self.redraw(0)

    def line_at(self, y: int) -> Line:
        if self._drawn_for != self.size:
            self._drawn_for, self._lines = self.size, self._draw(*self.size)
        return self._lines[y] if y < len(self._lines) else ()
