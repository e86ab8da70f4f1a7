"""The app: its first screen, its own keys, and how it starts and ends."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

os.environ.setdefault("TEXTUAL_ANIMATIONS", "none")  # one animated page-down is 80 kB

import codecs

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding
from textual.drivers import linux_driver
from textual.screen import Screen

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import printable
from gpu_tui.base.threads import in_background
from gpu_tui.fleets.overview import Fleet
from gpu_tui.jobs.model import Job
from gpu_tui.ui.base_app import read_board
from gpu_tui.ui.page import Page
from gpu_tui.ui.screens.fleets import FleetsPage
from gpu_tui.ui.themes import ThemedApp
from gpu_tui.ui.typeahead import QUIT_KEYS, is_quit

if TYPE_CHECKING:
    from textual.command import Provider

_OTHER_STYLES = Path(__file__).with_name("screens.tcss")
_NEWS_GATHERS_S = 0.3  # so that 64 answers are drawn a few times, and not 64


def _places() -> "type[Provider]":
    from gpu_tui.ui.palette import Places

    return Places


class GpuTui(ThemedApp):
    COMMANDS = ThemedApp.COMMANDS | {_places}
    CSS_PATH = "app.tcss"
    TITLE = "gpu-tui"
    BINDINGS = [
        Binding(
            "colon,ctrl+p",
            "command_palette",
            "Go to a fleet, node or job, or run an action",
            show=False,
        ),
        Binding(
            ",".join(QUIT_KEYS), "quit", "Quit; operations keep running", show=False, priority=True
        ),
    ]

    _has_news = False

    def takes(self, event: events.Event) -> bool:
        """Return whether to deliver a key. Only ways out pass the notice of a small terminal."""
        self._read_other_styles()  # the list's own search field needs them too
        if not (isinstance(self.screen, Page) and self.screen.is_too_small):
            return True
        return is_quit(event) or (isinstance(event, events.Key) and event.key in ("escape", "q"))

    def get_default_screen(self) -> Screen[None]:
        return FleetsPage()

    def on_mount(self) -> None:
        self.call_after_refresh(self._finish_starting)

    def _read_other_styles(self) -> None:
        if not self.stylesheet.has_source(str(_OTHER_STYLES)):
            self.stylesheet.add_source(_OTHER_STYLES.read_text(), (str(_OTHER_STYLES), ""))

    def _load_screen_css(self, screen: Screen[Any]) -> None:
        if not isinstance(screen, FleetsPage):
            self._read_other_styles()
        super()._load_screen_css(screen)

    def _finish_starting(self) -> None:
        from gpu_tui.ui import background

        if isinstance(fleets_page := self.screen_stack[0], FleetsPage):
            fleets_page.start_pane()
        gc.freeze()  # what start-up made stays, so collections need not walk it
        gc.enable()
        for task in background.TASKS:
            self.attempt(task(self))

    async def reload(self, select: str = "") -> None:
        before = self.board
        board = await in_background(lambda: read_board(self.fleets, before))
        if self.board is not before:  # another reading overtook this one, and may be the older
            await self.reload(select)
            return
        self.board = board
        self.awaited_jobs |= board.jobs.running
        followed = self.screen.following if isinstance(self.screen, Page) else ""
        for name, fleet in board.fleets.items():
            was_busy = name in before.fleets and before.fleets[name].state == "busy"
            if was_busy and fleet.state != "busy" and before.fleets[name].record.is_searching:
                self.bell()
            if was_busy and fleet.state != "busy" and name != followed:
                bad = fleet.state in ("failed", "interrupted")
                self.tell(f"{name}: {fleet.state}.", "error" if bad else "information")
        if isinstance(self.screen, Page):
            self.screen.tick()
        if select and isinstance(fleets_page := self.screen_stack[0], FleetsPage):
            fleets_page.select(select)

    async def run_flow(self, name: str, fleet: Fleet) -> None:
        from gpu_tui.ui.flows import FLOWS  # on first use, to keep the first frame quick

        await FLOWS[name](self, fleet)

    async def run_job_flow(self, name: str, job: Job) -> None:
        from gpu_tui.ui.job_flows import JOB_FLOWS

        await JOB_FLOWS[name](self, job)

    def take_news(self) -> None:
        if not self._has_news and self.is_running:
            self._has_news = True
            self.set_timer(_NEWS_GATHERS_S, self._show_news)

    def _show_news(self) -> None:
        self._has_news = False
        if self.is_running and isinstance(self.screen, Page):
            self.screen.show_news()

    def show_unfinished(self) -> None:
        if self.is_running and isinstance(self.screen, Page):
            self.screen.update_bars()

    async def action_quit(self) -> None:
        if self.unfinished:
            question = f"{'. '.join(self.unfinished)}. Quit, and interrupt that?"
            self.attempt(self._quit_if_confirmed(question))
        elif any(isinstance(page, Page) and page.has_unsaved_work for page in self.screen_stack):
            self.attempt(self._quit_if_confirmed("Quit, and lose the unsaved changes?"))
        else:
            self.exit()

    async def _quit_if_confirmed(self, question: str) -> None:
        from gpu_tui.ui.dialogs import confirmed

        if await confirmed(self, question):
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            for binding, keys in screen.usable_keys():
                if not binding.action.startswith(
                    ("move", "page", "across", "choose", "command_palette")
                ):
                    owner = screen.active_bindings[binding.key].node
                    run = partial(self.run_action, binding.action, owner)
                    call = self.action_quit if binding.action == "quit" else run
                    yield SystemCommand(
                        binding.tooltip or binding.description, f"Key: {keys[0]}", call
                    )
        yield SystemCommand("Theme", "Choose the colours", self.action_change_theme)


def run_app(home: Home, read_only: bool) -> int:
    use_utf8()
    app = GpuTui(home, read_only)

    async def run() -> None:
        signal.signal(signal.SIGHUP, _hang_up)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, app.exit)
        await app.run_async()

    asyncio.run(run())
    if app.crash:
        from gpu_tui.operations.environment import Scrubber

        print(printable(Scrubber()(app.crash)), file=sys.stderr)
        print("gpu-tui has a bug; please report it. Operations keep running.", file=sys.stderr)
    return app.return_code or 0


def _hang_up(*_: object) -> None:
    """Exit at once. There is no terminal left to restore, and Textual's own exit can wait for ever
    on a writer thread that the hang-up has killed."""
    from gpu_tui.nodes.ssh import close_connections

    close_connections()
    os._exit(0)


def use_utf8() -> None:
    """Raise unless the locale is UTF-8, and let a typed byte that is not become U+FFFD."""
    encoding = sys.stderr.encoding  # the stream that Textual draws on
    if codecs.lookup(encoding).name != "utf-8":
        is_forced = os.environ.get("PYTHONIOENCODING")
        setting = "PYTHONIOENCODING=utf-8" if is_forced else "LC_ALL=C.UTF-8"
        raise GpuTuiError(
            f"The app needs UTF-8, and this terminal's encoding is {encoding}.",
            f"Switch the terminal to UTF-8 and set {setting}, or use the commands: gpu-tui --help",
        )
    # Textual's own decoder is strict, and one such byte would end the app.
    forgiving = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")
    vars(linux_driver)["getincrementaldecoder"] = lambda _: forgiving
