"""The field that `/` opens. The arrow keys go on steering the pane that it searches."""

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from gpu_tui.ui.widgets.field import Field, line_input
from gpu_tui.ui.widgets.lines import Lines


class SearchField(Field):
    BINDINGS = [Binding("down", "move(1)", show=False), Binding("up", "move(-1)", show=False)]

    def __init__(self, pane: Widget | None) -> None:
        hint = "enter keeps it, esc clears it"
        super().__init__("Search /", line_input(placeholder=hint, id="search-input"), id="search")
        self._pane = pane

    def action_move(self, lines: int) -> None:
        if isinstance(self._pane, Lines):
            self._pane.action_move(lines)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self._pane)

    def on_unmount(self) -> None:
        if self._pane and self._pane.is_attached:
            self._pane.focus()
