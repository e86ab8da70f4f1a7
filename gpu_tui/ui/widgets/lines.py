"""The base of all our widgets. Over a slow link every repainted line costs, so it repaints only
those that differ; and since it is given spans and never markup, foreign text stays text."""

from collections.abc import Sequence
from typing import Literal

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.color import Color
from textual.content import Content
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from gpu_tui.base.text import printable

Tone = Literal["", "bold", "muted", "primary", "success", "warning", "error", "cursor", "badge"]
Span = tuple[str, Tone]
Line = Sequence[Span]


def one_line(text: str) -> str:
    """Return text as it is drawn, so that it can be measured."""
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")


def as_drawn(line: Line) -> Line:
    return [(one_line(text), tone) for text, tone in line]


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("pagedown,ctrl+f", "page(1)", "Page down", show=False),
        Binding("pageup,ctrl+b", "page(-1)", "Page up", show=False),
        Binding("home,g", "move(-100000000)", "Top", show=False),
        Binding("end,G", "move(100000000)", "Bottom", show=False),
    ]

    def __init__(self, *, id: str | None = None, classes: str = "", title: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.can_focus = "boxed" in classes.split()
        self.border_title = title or None
        self._border_texts = title, ""
        self._drawn: dict[int, Line] = {}
        self._tones: dict[Tone, Style] = {}

    @property
    def width(self) -> int:
        """The width without a scrollbar's column, so that one appearing moves no text."""
        return max(1, self.size.width - self.can_focus)

    def label(self, title: str, subtitle: str = "") -> None:
        """Set the texts in the border. Textual would repaint it even if they are the same."""
        if self._border_texts != (title, subtitle):
            self._border_texts = title, subtitle
            self.border_title, self.border_subtitle = title or None, subtitle or None

    def line_at(self, y: int) -> Line:
        """Return the widget's `y`th visible line."""
        raise NotImplementedError

    def lay_out(self) -> None:
        """Lay the lines out for a new width."""

    def redraw(self, length: int) -> None:
        if self.virtual_size.height != length:
            self.virtual_size = Size(0, length)
        for y in range(self.size.height):
            if self._drawn.get(y) != self.line_at(y):
                self.refresh(Region(0, y, self.size.width, 1))

    def on_resize(self) -> None:
        self.lay_out()

    def action_move(self, lines: int) -> None:
        # Forced, since a key may come before the layout that shows the scrollbar.
        self.scroll_to(y=self.scroll_y + lines, animate=False, immediate=True, force=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._tones.clear()

    def render_str(self, text_content: str | Content) -> Content:
        """Return a border's title as plain text. Textual would read it as markup."""
        return Content(one_line(str(text_content)))

    def render_line(self, y: int) -> Strip:
        line = self._drawn[y] = self.line_at(y)
        segments = [Segment(one_line(text), self._style(tone)) for text, tone in line]
        return Strip(segments).adjust_cell_length(self.size.width, self._style("")).simplify()

    def _style(self, tone: Tone) -> Style:
        if tone not in self._tones:
            marked = tone in ("cursor", "badge")
            theme = self.app.current_theme
            colour = {
                **dict.fromkeys(("primary", "cursor"), theme.primary),
                **dict.fromkeys(("warning", "badge"), theme.warning),
                "success": theme.success,
                "error": theme.error,
                "muted": theme.variables.get("muted"),
            }.get(tone)
            self._tones[tone] = self.rich_style + Style(
                color=Color.parse(colour).rich_color if colour else None,
                bold=tone in ("bold", "error", "badge") or None,
                reverse=marked or None,  # shows without colour, too
            )
        return self._tones[tone]


def length(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def fitted(line: Line, width: int) -> Line:
    """Return a line cut or padded to a width."""
    spans: list[Span] = []
    for text, tone in as_drawn(line):
        if (size := cell_len(text)) > width:
            if text[width:].isspace():
                return [*spans, (set_cell_size(text, width), tone)]
            return [*spans, (set_cell_size(text, width - 1) + "…", tone)] if width else spans
        spans.append((text, tone))
        width -= size
    return [*spans, (" " * width, "")]


class Bar(Lines):
    """One line with a left and a right side."""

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
