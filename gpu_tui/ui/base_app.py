"""What a screen may use of the app. `app.py` builds on this, and no screen imports that."""

import os
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from gpu_tui.base.paths import Home
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.ui.board import Board, read_board
from gpu_tui.ui.diff_render import SendsOnlyChanges
from gpu_tui.ui.failures import EXPECTED, ShowsFailures, failure_of
from gpu_tui.ui.typeahead import KeysInOrder

if TYPE_CHECKING:
    from gpu_tui.operations.client import Worker


class BaseApp(KeysInOrder, SendsOnlyChanges, ShowsFailures):
    def __init__(self, home: Home, read_only: bool) -> None:
        # Otherwise Textual turns NO_COLOR into greys, and the terminal's own colours into black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.home = home
        self.sub_title = "sandbox" if home.sandbox else ""
        self.read_only = read_only
        self.fleets = Fleets(home)
        self.board = read_board(self.fleets, Board())
        self.failing_jobs: dict[str, str] = {}  # what a background job cannot do now, and why
        self._spare: Worker | None = None

    async def reload(self, select: str = "") -> None:
        """Read the fleets again and show them, with the list's cursor on `select` if given."""
        raise NotImplementedError

    async def run_flow(self, name: str, fleet: Fleet) -> None:
        """Run one of `flows.FLOWS`. This is how screens lead to each other without a cycle."""
        raise NotImplementedError

    def on_unmount(self) -> None:
        if self._spare:
            self._spare.close()

    def warm_worker(self, provider: str) -> None:
        """Start loading Pulumi and a cloud's SDK, so that a review need not wait for them."""
        if not self.read_only:
            self._spare = self.take_worker()
            self._spare.warm(provider)

    def take_worker(self) -> "Worker":
        from gpu_tui.operations.client import Worker

        worker, self._spare = self._spare or Worker(self.home), None
        return worker

    def attempt(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work in the background. An error that the user can act on opens a dialog."""

        async def guarded() -> None:
            try:
                await work
            except EXPECTED as error:
                from gpu_tui.ui.dialogs import Reader

                self.push_screen(Reader.of(failure_of(error)))

        if self.is_running:
            self.run_worker(guarded(), description="attempt")
        else:  # a screen's timer can fire after a quit has cancelled all work
            work.close()
