"""Errors that a user can act on, such as a full disk. They are shown, and never end the app."""

import traceback
from typing import Any, cast

from textual.app import App
from textual.message import Message
from textual.message_pump import MessagePump
from textual.worker import WorkerFailed

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.base.text import printable

_PROBLEM_SHOWS_S = 12
EXPECTED = (GpuTuiError, OSError)


class ReportsFailures(MessagePump):
    """Reports a handler's failure and goes on. Textual would stop delivering messages."""

    async def _dispatch_message(self, message: Message) -> None:
        try:
            await super()._dispatch_message(message)
        except EXPECTED as error:
            cast(ShowsFailures, self.app).report(error)


class ShowsFailures(App[None], ReportsFailures):
    """Shows what an action, worker, timer or callback has raised. Only a bug ends the app."""

    crash = ""
    _has_opened = False

    def on_mount(self) -> None:
        self._has_opened = True

    def tell(self, text: str, severity: Any = "information", *, is_long: bool = False) -> None:
        """Show a toast, unless the same text is on the screen already."""
        if any(toast.message == printable(text) for toast in self._notifications):
            return
        seconds = 4 if severity == "information" and not is_long else _PROBLEM_SHOWS_S
        self.notify(printable(text), severity=severity, markup=False, timeout=seconds)

    def report(self, error: GpuTuiError | OSError) -> None:
        """Show an error that nothing else has caught."""
        self.tell(str(explained(error)), "error")

    async def run_action(self, action: Any, *arguments: Any, **keywords: Any) -> bool:
        try:
            return await super().run_action(action, *arguments, **keywords)
        except EXPECTED as error:
            self.report(error)
            return True

    def _handle_exception(self, error: Exception) -> None:
        cause = error.error if isinstance(error, WorkerFailed) else error
        if isinstance(cause, EXPECTED) and self._has_opened and self.is_running:
            self.report(cause)
            return
        # Textual's own report prints local variables, which may hold tokens.
        self.crash = self.crash or "".join(traceback.format_exception(cause))
        self._exception = self._exception or error
        self._exception_event.set()
        self.exit(return_code=1)
