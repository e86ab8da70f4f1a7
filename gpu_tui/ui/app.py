"""The app: what all screens share, and how it starts and ends."""

import asyncio
import gc
import os
import signal
import sys
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

os.environ.setdefault("TEXTUAL_ANIMATIONS", "none")  # one animated page-down is 80 kB

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import printable
from gpu_tui.base.threads import in_background
from gpu_tui.fleets.overview import Fleets
from gpu_tui.operations.environment import Scrubber, records_may_lag
from gpu_tui.profiles.config import load_config, save_setting
from gpu_tui.ui.board import Board, read_board
from gpu_tui.ui.diff_render import SendsOnlyChanges
from gpu_tui.ui.encoding import use_utf8
from gpu_tui.ui.failures import EXPECTED, ShowsFailures, failure_of
from gpu_tui.ui.page import Page
from gpu_tui.ui.screens.fleets import FleetsPage
from gpu_tui.ui.themes import load_themes
from gpu_tui.ui.typeahead import QUIT_KEYS, KeysInOrder, is_quit
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.watch.daemon import ensure_watcher

if TYPE_CHECKING:
    from gpu_tui.operations.client import Worker

_SYNC_EVERY_S = 60
_OBSERVE_AFTER_S, _OBSERVE_EVERY_S = 2, 60  # the first round waits until the app has started
_RESTART_WATCHER_AFTER_S = 10


class GpuTui(KeysInOrder, SendsOnlyChanges, ShowsFailures):
    CSS_PATH = "app.tcss"
    TITLE = "gpu-tui"
    BINDINGS = [
        Binding("colon,ctrl+p", "command_palette", "Command palette", show=False),
        Binding(
            ",".join(QUIT_KEYS),
            "quit",
            "Quit, from any screen; operations go on",
            show=False,
            priority=True,
        ),
    ]

    def __init__(self, home: Home, read_only: bool = False) -> None:
        # Otherwise Textual turns NO_COLOR into greys, and the terminal's own colours into black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.home = home
        self.read_only = read_only
        self.fleets = Fleets(home)
        self.board = read_board(self.fleets, Board())
        self._spare: Worker | None = None
        self._watcher_started = float("-inf")
        self._failing: dict[str, str] = {}  # of each recurring job that fails now, the cause
        self._choose_theme()

    def _choose_theme(self) -> None:
        themes, self._startup_problems = load_themes(self.home)
        few_colours = self.no_color or self.console.color_system == "standard"
        chosen = default = "16-colour" if few_colours else "dark"
        with suppress(GpuTuiError):  # `_keep_in_sync` reads the same file, and reports it
            chosen = load_config(self.home).theme or default
        if chosen not in themes:
            self._startup_problems.append(GpuTuiError(f"There is no usable theme named {chosen}."))
        built_in = set(self.available_themes)
        for theme in themes.values():
            self.register_theme(theme)
        self.theme = self._remembered_theme = chosen if chosen in themes else default
        self._styled_for = self.theme
        self.stylesheet.set_variables(self.get_css_variables())
        for name in built_in - themes.keys():
            self.unregister_theme(name)

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return {"muted": "gray", "line": "gray"}

    def refresh_css(self, animate: bool = True) -> None:
        """Textual would parse all styles again for the theme that they were just parsed for."""
        if self.theme != self._styled_for:
            self._styled_for = self.theme
            super().refresh_css(animate=False)

    def takes(self, event: events.Event) -> bool:
        """Nothing is confirmed behind the notice that the terminal is too small."""
        is_covered = isinstance(self.screen, Page) and self.screen.is_too_small
        return not is_covered or is_quit(event)

    def get_default_screen(self) -> Screen[None]:
        return FleetsPage()

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda _: self.call_later(self._remember_theme))
        for problem in self._startup_problems:
            self.call_after_refresh(self.tell, str(problem), "warning")
        self.run_worker(self._keep_board_fresh())
        self.attempt(self._keep_in_sync())
        self.attempt(self._keep_observing())
        self.call_after_refresh(_collect_garbage_again)

    def on_unmount(self) -> None:
        if self._spare:
            self._spare.close()

    def _remember_theme(self) -> None:
        if self.theme != self._remembered_theme and not self.read_only:
            self._remembered_theme = self.theme
            save_setting(self.home, "theme", self.theme)

    @property
    def summary(self) -> Line:
        watcher: dict[bool | None, Line] = {
            None: [],
            True: [("watcher on · ", "muted")],
            False: [("WATCHER OFF", "error"), (" · ", "muted")],
        }
        return [*watcher[self.board.watcher_alive], (f"{self.board.burn} ", "bold")]

    @property
    def alarm_lines(self) -> list[Line]:
        alarms = sorted(self.board.alarms, key=lambda alarm: not alarm.urgent)
        lines: list[Line] = [[(f"! {job}: {why}", "error")] for job, why in self._failing.items()]
        lines += ([(f"! {alarm.text}", "error" if alarm.urgent else "warning")] for alarm in alarms)
        return lines

    @contextmanager
    def _alarm_on_failure(self, what: str) -> Iterator[None]:
        """Show a recurring job's failure as an alarm, until the job succeeds again."""
        before = self._failing.get(what)
        try:
            yield
        except EXPECTED as error:
            self._failing[what] = failure_of(error).message
        else:
            self._failing.pop(what, None)
        if self._failing.get(what) != before and isinstance(self.screen, Page):
            self.screen.update_bars()

    async def _keep_board_fresh(self) -> None:
        while True:
            is_due = time.monotonic() - self._watcher_started > _RESTART_WATCHER_AFTER_S
            is_wanted = self.board.watcher_alive is False and not self.read_only
            if is_due or not is_wanted:
                with self._alarm_on_failure("The watcher cannot start"):
                    if is_wanted:
                        self._watcher_started = time.monotonic()
                        ensure_watcher(self.home, [f.record for f in self.board.fleets.values()])
            await asyncio.sleep(1)
            with self._alarm_on_failure("This screen is out of date"):
                await self.reload()

    async def reload(self) -> None:
        before = self.board
        board = await in_background(lambda: read_board(self.fleets, before))
        if self.board is not before:  # another reading overtook this one, and may be the older
            await self.reload()
            return
        self.board = board
        for name, fleet in board.fleets.items():
            was_busy = name in before.fleets and before.fleets[name].state == "busy"
            if was_busy and fleet.state != "busy" and getattr(self.screen, "following", "") != name:
                bad = fleet.state in ("failed", "interrupted")
                self.tell(f"{name}: {fleet.state}.", "error" if bad else "information")
        if isinstance(self.screen, Page):
            self.screen.tick()

    async def select(self, name: str) -> None:
        """Put the list's cursor on a fleet that has just been saved."""
        await self.reload()
        if isinstance(fleets_page := self.screen_stack[0], FleetsPage):
            fleets_page.select(name)

    async def _keep_in_sync(self) -> None:
        told: tuple[str, ...] = ()
        while records_may_lag(self.home):
            from gpu_tui.operations.client import sync

            try:
                problems = await sync(self.home)
            except EXPECTED as error:
                problems = (f"{Failed(failure_of(error))}\nShowing what this machine last saw.",)
            for problem in set(problems) - set(told):
                self.tell(problem, "warning")
            told = problems
            await asyncio.sleep(_SYNC_EVERY_S)

    async def _keep_observing(self) -> None:
        """Ask each fleet's cloud and nodes. One that cannot be asked shows when it was seen."""
        observed: dict[str, tuple[str, float]] = {}  # by fleet, at which revision and when
        while True:
            await asyncio.sleep(_OBSERVE_AFTER_S)
            due, now = [], time.monotonic()
            for record in (fleet.record for fleet in self.board.fleets.values()):
                revision, then = observed.get(record.name, (None, now))
                is_due = revision != record.revision or now - then >= _OBSERVE_EVERY_S
                if is_due and record.live_spec and not record.operation:
                    observed[record.name] = record.revision, now
                    due.append(record)
            if due:
                from gpu_tui.operations.observe import observe_all

                with self._alarm_on_failure("The nodes cannot be asked"):
                    await observe_all(self.home, due)

    def warm_worker(self, provider: str) -> None:
        """Have Pulumi and the cloud's SDK loaded by the time that the user asks for a review."""
        if not self.read_only:
            self._spare = self.take_worker()
            self._spare.warm(provider)

    def take_worker(self) -> "Worker":
        from gpu_tui.operations.client import Worker

        worker, self._spare = self._spare or Worker(self.home), None
        return worker

    def attempt(self, work: Coroutine[Any, Any, None]) -> None:
        """Run beside the screen, and show an error that the user can act on."""

        async def guarded() -> None:
            try:
                await work
            except EXPECTED as error:
                from gpu_tui.ui.screens.dialogs import Reader

                self.push_screen(Reader.of(failure_of(error)))

        if self.is_running:
            self.run_worker(guarded(), description="attempt")
        else:  # a screen's timer can fire after a quit has cancelled all work
            work.close()

    async def action_quit(self) -> None:
        if any(getattr(screen, "has_unsaved_work", False) for screen in self.screen_stack):
            self.attempt(self._quit_if_confirmed())
        else:
            self.exit()

    async def _quit_if_confirmed(self) -> None:
        from gpu_tui.ui.screens.dialogs import confirmed

        if await confirmed(self, "Quit, and lose the unsaved changes?"):
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            for binding, keys in screen.usable_keys():
                if not binding.action.startswith(("move", "page", "choose", "command_palette")):
                    run = partial(self.run_action, binding.action, screen)
                    title = binding.tooltip or binding.description
                    yield SystemCommand(
                        title,
                        f"Key: {keys[0]}",
                        self.action_quit if binding.action == "quit" else run,
                    )
        yield SystemCommand("Theme", "Choose the colours", self.action_change_theme)


def _collect_garbage_again() -> None:
    gc.freeze()  # what start-up made stays, so collections need not walk it
    gc.enable()


def run_app(home: Home, read_only: bool) -> int:
    use_utf8()
    app = GpuTui(home, read_only)

    async def run() -> None:
        signal.signal(signal.SIGHUP, _hang_up)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, app.exit)
        await app.run_async()

    asyncio.run(run())
    if app.crash:
        print(printable(Scrubber()(app.crash)), file=sys.stderr)
        print("gpu-tui has a bug; please report it. Operations go on.", file=sys.stderr)
    return app.return_code or 0


def _hang_up(*_: object) -> None:
    """There is no terminal left to restore, and Textual's own exit can wait for ever on a writer
    thread that the hang-up has killed."""
    from gpu_tui.nodes.connections import close_connections

    close_connections()
    os._exit(0)
