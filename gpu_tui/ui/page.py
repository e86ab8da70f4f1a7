"""What every screen has: the top bar, alarms, the key bar, help, and a search field."""

from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, cast

from textual._context import active_app
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import ScreenResume
from textual.screen import Screen

from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.failures import ReportsFailures
from gpu_tui.ui.widgets.lines import Bar, Line, Lines, Span, length
from gpu_tui.ui.widgets.table import Table
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

if TYPE_CHECKING:
    from textual.widgets import Input

Arguments = ParamSpec("Arguments")
SMALLEST = (72, 20)
_KEY_NAMES = {"escape": "esc", "question_mark": "?", "slash": "/", "colon": ":", "minus": "-"}
_WATCHER_STATUS: dict[bool | None, Line] = {
    None: [],
    True: [("watcher on · ", "muted")],
    False: [("WATCHER OFF", "error"), (" · ", "muted")],
}


def flow(action: Callable[Arguments, Coroutine[Any, Any, None]]) -> Callable[Arguments, None]:
    """Make an action run in the background, so that it can wait on dialogs or the network."""

    @wraps(action)
    def start(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        cast(BaseApp, active_app.get()).attempt(action(*arguments, **keywords))

    return start


def key_name(binding: Binding) -> str:
    return binding.key_display or _KEY_NAMES.get(binding.key, binding.key).replace("ctrl+", "^")


class Page(Screen[None], ReportsFailures):
    app: BaseApp
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(150, "-wide")]
    VERTICAL_BREAKPOINTS = [(36, "-tall")]
    CHANGING: frozenset[str] = frozenset()  # the actions that --read-only removes
    BINDINGS = [
        Binding("escape,q", "back", "back"),
        Binding("question_mark,f1", "help", "Keys of this screen", show=False),
    ]
    heading = ""
    following = ""  # the fleet whose operation this page shows, so that no notice repeats it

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

    def show_news(self) -> None:
        """Show what nodes have just answered."""

    def tick(self) -> None:
        self.update()
        self.update_bars()

    def on_screen_resume(self, event: ScreenResume) -> None:
        event.refresh_styles = False  # each widget has just been styled, as it was mounted
        self.tick()

    @property
    def is_too_small(self) -> bool:
        return self.app.size.width < SMALLEST[0] or self.app.size.height < SMALLEST[1]

    @property
    def has_unsaved_work(self) -> bool:
        return False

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
        title: list[Span] = [(" gpu-tui ", "primary")]
        for mode, is_on in (("sandbox", app.home.sandbox), ("read-only", app.read_only)):
            if is_on:
                title += [(f" {mode} ", "badge"), (" ", "")]
        status: Line = [*_WATCHER_STATUS[app.board.watcher_alive], (f"{app.board.hourly} ", "bold")]
        self._top_bar.show([*title, (self.heading, "bold")], status)
        self._update_alarms()
        typing = self.focused and self.focused.check_consume_key("question_mark", "?")
        more: Line = [("f1" if typing else "?", "primary"), (" keys ", "")]
        shown: list[Span] = [(" ", "")]
        for binding, _ in self.usable_keys():
            entry: Line = [(key_name(binding), "primary"), (f" {binding.description}  ", "")]
            if self.shows_in_bar(binding) and length([*shown, *entry, *more]) <= app.size.width:
                shown += entry
        self._key_bar.show(shown, more)

    def _update_alarms(self) -> None:
        alarms = self.app.alarm_texts.items()
        lines: list[Line] = [[(f"! {t}", "error" if urgent else "warning")] for t, urgent in alarms]
        lines += ([(f"» {what}…", "primary")] for what in self.app.unfinished)
        self._alarms.show(lines)

    def shows_in_bar(self, binding: Binding) -> bool:
        return binding.show

    def usable_keys(self) -> Iterator[tuple[Binding, list[str]]]:
        """Yield each action that a key can start now, with all of its keys. Esc comes last."""
        by_action: dict[str, list[Binding]] = {}
        active = sorted(self.active_bindings.values(), key=lambda found: found.node is not self)
        for node, binding, enabled, _ in active:
            ours = node in (self, self.app) or isinstance(node, Lines)
            if enabled and ours and binding.description and "." not in binding.action:
                by_action.setdefault(binding.action, []).append(binding)
        for action in sorted(by_action, key=lambda action: action in ("back", "leave")):
            yield by_action[action][0], [key_name(binding) for binding in by_action[action]]

    def action_help(self) -> None:
        from gpu_tui.ui.dialogs import Reader

        lines: list[Line] = [
            [(f"{' '.join(keys):14}", "primary"), (binding.tooltip or binding.description, "")]
            for binding, keys in self.usable_keys()
        ]
        if not any("tab" in keys for _, keys in self.usable_keys()):
            lines.append([(f"{'tab':14}", "primary"), ("Next pane or field", "")])
        self.app.push_screen(Reader("Keys", lines))

    def action_choose(self) -> None:
        if isinstance(self.focused, Table):
            self.focused.action_choose()

    def action_turn(self, step: int) -> None:
        (self.focus_next if step > 0 else self.focus_previous)()

    def action_back(self) -> None:
        if self.query("#search"):
            self.close_search()
        elif len(self.app.screen_stack) > 1:
            self.app.pop_screen()

    async def action_search(self) -> None:
        from gpu_tui.ui.widgets.field import SearchField

        if not self.query("#search"):
            await self.mount(SearchField(self.focused), before=self._key_bar)
        self.query_one("#search-input").focus()

    def close_search(self) -> None:
        from gpu_tui.ui.widgets.field import SearchField

        for field in self.query(SearchField):
            field.close()
        self.search = ""
        self.searched()

    def on_input_changed(self, event: "Input.Changed") -> None:
        if event.input.id == "search-input":
            self.search = event.value
            self.searched()

    def searched(self) -> None:
        self.update()
