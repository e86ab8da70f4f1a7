"""The form's fields, under their tables' headings.

They are drawn as lines, and one text box is laid over the current one. With five widgets for
each of fifty fields, the form took a second to open.
"""

from collections.abc import Mapping

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message
from textual.widgets import Input, TextArea

from gpu_tui.base.text import pluralize
from gpu_tui.clouds.registry import clouds
from gpu_tui.ui.screens.profile_form.choices import has_picker
from gpu_tui.ui.screens.profile_form.draft import KEYS, Texts, inapplicable
from gpu_tui.ui.screens.profile_form.summary import short_value
from gpu_tui.ui.widgets.field import line_input
from gpu_tui.ui.widgets.lines import Line, Lines, Tone, one_line
from gpu_tui.ui.widgets.text_pane import wrapped

_LABEL = 25  # columns before a field's text
_VALUE = 30  # and between that and its help, where there is room for help
_HELP_FROM = 110
_SCRIPT_HEIGHT = 5
_MISTAKE_HEIGHT = 4
_HEADINGS = {
    "": ("Fleet", "What it is, and where"),
    "node": ("[node]", "What each node is"),
    "scale": ("[scale]", "How many nodes"),
    "search": ("[search]", "What to do when it is sold out"),
    "access": ("[access]", "Who can connect"),
    "limits": ("[limits]", "When it ends, and the most it may cost"),
    "labels": ("[labels]", "Your own labels"),
    "servers": ("[[servers]]", "The machines to adopt"),
    **{name: (f"[{name}]", f"Only on {cloud.title}") for name, cloud in clouds().items()},
}


def _table_of(path: str) -> str:
    first = path.partition(".")[0]
    return first if first in _HEADINGS else ""


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"


class _Script(TextArea):
    """A text area that moves to the next field when the cursor leaves its first or last line."""

    def action_cursor_up(self, select: bool = False) -> None:
        if self.cursor_at_first_line:
            self.query_ancestor(Fields).step(-1)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self.cursor_at_last_line:
            self.query_ancestor(Fields).step(1)
        else:
            super().action_cursor_down(select)


class _Rows(Lines):
    lines: list[tuple[str, Line]] = []  # each with its field's path, or "" for a heading

    def line_at(self, y: int) -> Line:
        index = y + round(self.scroll_y)
        return self.lines[index][1] if index < len(self.lines) else ()

    def lay_out(self) -> None:
        self.query_ancestor(Fields).redraw()

    def on_click(self, event: events.Click) -> None:
        index = event.y + round(self.scroll_y)
        if index < len(self.lines) and (path := self.lines[index][0]):
            self.query_ancestor(Fields).go_to(path)


class Fields(Container):
    class Moved(Message):
        """Another field has become the current one."""

    def __init__(self, initial: Texts) -> None:
        super().__init__(id="fields", classes="boxed frame")
        self._initial, self._texts = initial, dict(initial)
        self._defaults: Mapping[str, str] = {}
        self._mistakes: Mapping[str, str] = {}
        self.path = next(iter(KEYS))  # of the current field
        self._rows, self._line = _Rows(), line_input(initial[self.path])
        self._script = _Script(compact=True)
        self._script.cursor_blink = self._script.display = False
        self._entry_at = 0  # the current field's line

    def compose(self) -> ComposeResult:
        yield from (self._rows, self._line, self._script)

    def on_mount(self) -> None:
        self.watch(self._rows, "scroll_y", self._place_entry, init=False)

    @property
    def entry(self) -> Input | TextArea:
        return self._script if KEYS[self.path].entry == "lines" else self._line

    @property
    def texts(self) -> dict[str, str]:
        typed = self._script.text if self.entry is self._script else self._line.value
        return {**self._texts, self.path: typed}

    @property
    def shown(self) -> list[str]:
        """The keys that apply, and any other that has a value or the cursor."""
        texts = self.texts
        hidden = inapplicable(texts) - {self.path}
        return [path for path in KEYS if texts[path] or path not in hidden]

    @property
    def mistakes_in_view(self) -> list[str]:
        """The keys whose mistakes begin in the part of the form that is scrolled into view."""
        top = round(self._rows.scroll_y)
        in_view = self._rows.lines[top : top + self._rows.size.height]
        return [path for path, line in in_view if any(text[:2] == "✗ " for text, _ in line)]

    def annotate(self, defaults: Mapping[str, str], mistakes: Mapping[str, str]) -> None:
        if (defaults, mistakes) != (self._defaults, self._mistakes):
            self._defaults, self._mistakes = defaults, mistakes
            self.redraw()

    def step(self, fields: int) -> None:
        shown = self.shown
        self.go_to(shown[(shown.index(self.path) + fields) % len(shown)])

    def step_table(self, tables: int) -> None:
        """Go to the first field of the next or previous table."""
        firsts: dict[str, str] = {}
        for path in self.shown:
            firsts.setdefault(_table_of(path), path)
        index = list(firsts).index(_table_of(self.path)) + tables
        self.go_to(list(firsts.values())[index % len(firsts)])

    def go_to(self, path: str, edits: Texts | None = None) -> None:
        """Give a field the focus, with its text selected so that typing replaces it."""
        self._texts, self.path = {**self.texts, **(edits or {})}, path
        self._script.display = is_script = self.entry is self._script
        self._line.display = not is_script
        with self.prevent(Input.Changed, TextArea.Changed):
            if is_script:
                self._script.load_text(self._texts[path])
            else:
                self._line.value = self._texts[path]
                self._line.select_all()
        self.screen.set_focus(self.entry, scroll_visible=False)
        self.redraw()
        self.post_message(self.Moved())

    def redraw(self) -> None:
        texts, width = self.texts, max(_LABEL + 10, self._rows.size.width - 1)  # less a scrollbar
        lines: list[tuple[str, Line]] = []
        table, first, last = None, 0, 0
        for path in self.shown:
            start = len(lines)
            if table != (table := _table_of(path)):
                name, about = _HEADINGS[table]
                lines.append(("", [(f" {name:{_LABEL - 1}}", "primary"), (about, "primary")]))
            at = len(lines)
            lines += ((path, line) for line in self._field_lines(path, texts[path], width))
            if path == self.path:
                self._entry_at, first, last = at, start, len(lines)
        self._rows.lines = lines
        self._rows.redraw(len(lines))
        self._line.placeholder = one_line(self._default_text(self.path))
        self.entry.styles.width = width - _LABEL
        self._reveal(first, last)

    def _default_text(self, path: str) -> str:
        """Return a default in brackets, which tell it from a value where there is no colour."""
        default = short_value(self._defaults.get(path, ""))
        return f"({default})" if default else ""

    def _field_lines(self, path: str, text: str, width: int) -> list[Line]:
        is_current, is_changed = path == self.path, text != self._initial[path]
        name = path.rpartition(".")[2] + ("*" if is_changed else "")
        tone: Tone = "bold" if is_current else "warning" if is_changed else ""
        label: Line = [
            (f" {'›' if is_current else ' '} {name:{_LABEL - 5}}", tone),
            ("▾ " if has_picker(path) else "  ", "muted"),
        ]
        lines = [label if is_current else [*label, *self._value(path, text, width - _LABEL)]]
        if is_current and self.entry is self._script:
            lines += [()] * (_SCRIPT_HEIGHT - 1)
        if problem := self._mistakes.get(path):
            parts = list(wrapped([(f"✗ {problem}", "error")], width - _LABEL))
            lines += ([(" " * _LABEL, ""), *part] for part in parts[:_MISTAKE_HEIGHT])
            if parts[_MISTAKE_HEIGHT:]:
                lines.append([(" " * _LABEL + "… ^s shows the rest", "muted")])
        return lines

    def _value(self, path: str, text: str, room: int) -> Line:
        first, *more = text.rstrip("\n").split("\n")
        shown = one_line(short_value(first) if text else self._default_text(path))
        rest = f"  and {pluralize(len(more), 'more line')}" if more else ""
        value: Line = [(_cut(shown, room - len(rest)), "" if text else "muted"), (rest, "muted")]
        gap = _VALUE - cell_len(shown + rest)
        if room + _LABEL < _HELP_FROM or gap < 2:
            return value
        about = KEYS[path].help.partition(" Default")[0]
        return [*value, (" " * gap + _cut(about, room - _VALUE), "muted")]

    def _reveal(self, first: int, last: int) -> None:
        """Scroll some lines into view, by half a page: each scroll repaints every line."""
        rows = self._rows
        top, height = round(rows.scroll_y), rows.size.height
        if height and not top <= first <= last <= top + height:
            middle = min(first, (first + last - height) // 2)
            rows.scroll_to(y=middle, animate=False, immediate=True, force=True)
        self._place_entry()

    def _place_entry(self) -> None:
        self.entry.styles.offset = (_LABEL, self._entry_at - round(self._rows.scroll_y))
