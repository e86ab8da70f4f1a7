"""Errors that a user can act on, such as a full disk. They are shown, and never end the app."""

from typing import TYPE_CHECKING, cast

from textual.message import Message
from textual.message_pump import MessagePump

from gpu_tui.base.errors import Failure, GpuTuiError, from_os_error

if TYPE_CHECKING:
    from gpu_tui.ui.app import GpuTui

EXPECTED = (GpuTuiError, OSError)


def failure_of(error: GpuTuiError | OSError) -> Failure:
    return Failure.of(from_os_error(error) if isinstance(error, OSError) else error)


class ReportsFailures(MessagePump):
    """Goes on after a handler has failed. Textual would stop giving it messages."""

    async def _dispatch_message(self, message: Message) -> None:
        try:
            await super()._dispatch_message(message)
        except EXPECTED as error:
            cast("GpuTui", self.app).report(error)
