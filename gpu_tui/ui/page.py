"""What every screen has: the top bar, alarms, the key bar, help, and a search field."""

from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, cast

from textual._context import active_app
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from gpu_tui.ui.failures import ReportsFailures
from gpu_tui.ui.widgets.bar import Bar, length
from gpu_tui.ui.widgets.lines import Line, Lines, Span
from gpu_tui.ui.widgets.table import Table
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

if TYPE_CHECKING:
    from textual.widgets import Input

    from gpu_tui.ui.app import GpuTui

Arguments = ParamSpec("Arguments")
SMALLEST = (72, 20)
_KEY_NAMES = {"escape": "esc", "question_mark": "?", "slash": "/", "colon": ":"}


def flow(action: Callable[Arguments, Coroutine[Any, Any, None]]) -> Callable[Arguments, None]:
    """For an action that waits on dialogs or the network: it runs beside the screen."""

    @wraps(action)
    def start(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        cast("GpuTui", active_app.get()).attempt(action(*arguments, **keywords))

    return start


def key_name(binding: Binding) -> str:
    return binding.key_display or _KEY_NAMES.get(binding.key, binding.key).replace("ctrl+", "^")


class Page(Screen[None], ReportsFailures):
    app: "GpuTui"
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]
    CHANGING: frozenset[str] = frozenset()  # the actions that --read-only removes
    BINDINGS = [
        Binding("escape", "back", "back"),
        Binding("question_mark,f1", "help", "Keys of this screen", show=False),
    ]
    heading = ""

    def __init__(self) -> None:
        super().__init__()
        self.search = ""
        self._top_bar = Bar(id="top-bar", classes="bar")
        self._key_bar = Bar(id="key-bar", classes="bar")
        self._alarms = TextPane(id="alarms", classes="fitted")
        self._too_small = TextPane(id="too-small")
        self._alarms.display = False

    def compose(self) -> ComposeResult:
        yield self._top_bar
        yield self._alarms
        yield from self.body()
        yield self._key_bar
        yield self._too_small

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def update(self) -> None:
        """Show the app's fleets as they are now. Called about once a second."""

    def tick(self) -> None:
        self.update()
        self.update_bars()

    def on_screen_resume(self) -> None:
        self.tick()

    @property
    def is_too_small(self) -> bool:
        return self.app.size.width < SMALLEST[0] or self.app.size.height < SMALLEST[1]

    def on_resize(self) -> None:
        self._too_small.display = self.is_too_small
        too_small = "The terminal is too small: gpu-tui needs {}×{}.".format(*SMALLEST)
        self._too_small.show(paragraphs(too_small, "warning"))
        self.update_bars()

    def on_descendant_focus(self) -> None:
        self.update_bars()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not (self.app.read_only and action in self.CHANGING)

    def update_bars(self) -> None:
        app = self.app
        modes = ["sandbox"] * app.home.sandbox + ["read-only"] * app.read_only
        badges: list[Span] = [
            span for mode in modes for span in ((f" {mode} ", "badge"), (" ", ""))
        ]
        self._top_bar.show([(" gpu-tui ", "primary"), *badges, (self.heading, "bold")], app.summary)
        self._alarms.show(app.alarm_lines)
        typing = getattr(self.focused, "cursor_blink", None) is not None
        more: Line = [("f1" if typing else "?", "primary"), (" keys ", "")]
        shown: list[Span] = [(" ", "")]
        for binding, _ in self.usable_keys():
            entry: Line = [(key_name(binding), "primary"), (f" {binding.description}  ", "")]
            if self.shows_in_bar(binding) and length([*shown, *entry, *more]) <= app.size.width:
                shown += entry
        self._key_bar.show(shown, more)

    def shows_in_bar(self, binding: Binding) -> bool:
        return binding.show

    def usable_keys(self) -> Iterator[tuple[Binding, list[str]]]:
        """Each action that a key can start now, with all of its keys. Esc comes last."""
        by_action: dict[str, list[Binding]] = {}
        active = sorted(self.active_bindings.values(), key=lambda found: found.node is not self)
        for node, binding, enabled, _ in active:
            ours = node in (self, self.app) or isinstance(node, Lines)
            if enabled and ours and binding.description and "." not in binding.action:
                by_action.setdefault(binding.action, []).append(binding)
        for action in sorted(by_action, key=lambda action: action == "back"):
            yield by_action[action][0], [key_name(binding) for binding in by_action[action]]

    def action_help(self) -> None:
        from gpu_tui.ui.screens.dialogs import Reader

        lines: list[Line] = [
            [(f"{' '.join(keys):14}", "primary"), (binding.tooltip or binding.description, "")]
            for binding, keys in self.usable_keys()
        ]
        self.app.push_screen(
            Reader("Keys", [*lines, [("tab           ", "primary"), ("Next pane or field", "")]])
        )

    def action_choose(self) -> None:
        if isinstance(self.focused, Table):
            self.focused.action_choose()

    def action_back(self) -> None:
        if self.query("#search"):
            self.close_search()
        elif len(self.app.screen_stack) > 1:
            self.app.pop_screen()

    async def action_search(self) -> None:
        from gpu_tui.ui.widgets.search import SearchField

        if not self.query("#search"):
            await self.mount(SearchField(self.focused), before=self._key_bar)
        self.query_one("#search-input").focus()

    def close_search(self) -> None:
        self.query("#search").remove()
        self.search = ""
        self.searched()

    def on_input_changed(self, event: "Input.Changed") -> None:
        if event.input.id == "search-input":
            self.search = event.value
            self.searched()

    def searched(self) -> None:
        self.update()
