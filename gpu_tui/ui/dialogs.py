"""Small screens that ask one thing or show one text."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import printable
from gpu_tui.ui.failures import EXPECTED, ReportsFailures, ShowsFailures
from gpu_tui.ui.widgets.field import line_input
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.table import Column, Row, Table
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs

Answer = TypeVar("Answer")


def copy_text(app: ShowsFailures, text: str) -> None:
    app.copy_to_clipboard(printable(text))
    app.tell("Sent to your terminal's clipboard. In tmux that needs: set -g set-clipboard on")


class Dialog(ModalScreen[Answer | None], ReportsFailures):
    app: ShowsFailures
    BINDINGS = [Binding("escape,q", "answer(None)", show=False)]

    def frame(self, title: str, keys: str, *children: Widget) -> Vertical:
        frame = Vertical(*children, classes="boxed frame")
        mode = f" ({self.app.sub_title})" if self.app.sub_title else ""
        frame.border_title = Content(printable(title + mode))
        frame.border_subtitle = keys
        return frame

    def pane(self, lines: Sequence[Line], classes: str = "fitted") -> TextPane:
        pane = TextPane(classes=classes)
        pane.show(lines)
        return pane

    def action_answer(self, answer: Any) -> None:
        if self.is_current:  # keys that were typed ahead must not dismiss the screen below
            self.dismiss(answer)


class _Confirm(Dialog[bool]):
    """A yes-or-no question. Only `y` agrees, so that one Enter too many does no harm."""

    BINDINGS = [Binding("y", "answer(True)"), Binding("n,enter", "answer(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield self.frame("Are you sure?", "y yes · n no", self.pane(paragraphs(self._question)))


async def confirmed(app: ShowsFailures, question: str) -> bool:
    answer: bool | None = await app.push_screen_wait(_Confirm(question))
    return bool(answer)


class Prompt(Dialog[Answer]):
    """Asks for a line of text. `accept` turns it into the answer, or raises why it cannot."""

    def __init__(
        self, title: str, text: str, accept: Callable[[str], Answer], value: str = ""
    ) -> None:
        super().__init__()
        self._title, self._text, self._accept, self._value = title, text, accept, value

    def compose(self) -> ComposeResult:
        self._mistake = self.pane(())
        question = self.pane(paragraphs(self._text))
        keys = "enter confirm · esc cancel"
        yield self.frame(self._title, keys, question, line_input(self._value), self._mistake)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.action_answer(self._accept(event.value.strip()))
        except EXPECTED as error:
            self._mistake.show(failure_lines(Failure.of(error)))
        except ValueError as error:
            self._mistake.show(failure_lines(Failure(str(error))))


class Chooser(Dialog[Any]):
    BINDINGS = [Binding("enter", "choose")]

    def __init__(self, title: str, columns: Sequence[Column], rows: Sequence[Row]) -> None:
        super().__init__()
        self._title = title
        self._table = Table(classes="fitted")
        self._table.can_focus = True
        self._columns, self._rows = columns, rows

    def compose(self) -> ComposeResult:
        yield self.frame(self._title, "enter choose · esc cancel", self._table)

    def on_mount(self) -> None:
        self._table.fill(self._columns, self._rows)

    def action_choose(self) -> None:
        self.action_answer(self._table.current and self._table.current.key)


class Reader(Dialog[None]):
    BINDINGS = [Binding("enter,question_mark", "answer(None)"), Binding("y", "copy")]

    def __init__(self, title: str, lines: Sequence[Line], exact: str = "") -> None:
        large = len(lines) > 9 or sum(len(text) for line in lines for text, _ in line) > 600
        super().__init__(classes="large" if large else "")
        self._title, self._exact = title, exact
        self._pane = self.pane(lines, "" if large else "fitted")
        self._pane.can_focus = True

    @classmethod
    def of(cls, failure: Failure) -> "Reader":
        original = (
            paragraphs(f"\nOriginal text:\n{failure.detail}", "muted") if failure.detail else []
        )
        return cls("That did not work", [*failure_lines(failure), *original])

    @classmethod
    def text(cls, title: str, text: str) -> "Reader":
        return cls(title, paragraphs(text), text)

    def compose(self) -> ComposeResult:
        yield self.frame(self._title, "j k scroll · y copy · esc close", self._pane)

    def action_copy(self) -> None:
        copy_text(self.app, self._exact or self._pane.text)
