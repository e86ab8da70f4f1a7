"""Over a slow link keys arrive in bursts. Textual hands each to whatever has the focus on its
arrival, so `Enter 2` would type the 2 into the screen that Enter is about to leave."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

from gpu_tui.base.text import printable

QUIT_KEYS = ("ctrl+c", "ctrl+q")
_LONGEST_WAIT_S = 1  # a widget that closes meanwhile never answers
_QUIT_WAITS_S = 2  # for the keys before it, which may save or confirm something

Typed = events.Key | events.Paste


def is_quit(event: events.Event) -> bool:
    return isinstance(event, events.Key) and event.key in QUIT_KEYS


class KeysInOrder(App[None]):
    """Delivers a key only once the one before it has had its effect."""

    def __init__(self, *, ansi_color: bool | None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.all_delivered = asyncio.Event()
        self.all_delivered.set()
        self._typed: deque[Typed] = deque()
        self._has_typed = asyncio.Event()
        self._quit_deadlines: deque[float] = deque()  # one for each quit key in `_typed`

    def on_mount(self) -> None:
        self.run_worker(self._deliver())

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, Typed) or event.is_forwarded:
            await super().on_event(event)
            return
        if isinstance(event, events.Paste):  # Textual's fields would draw escape sequences raw
            event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        if is_quit(event):
            self._quit_deadlines.append(time.monotonic() + _QUIT_WAITS_S)
        self._typed.append(event)
        self.all_delivered.clear()
        self._has_typed.set()

    def takes(self, event: events.Event) -> bool:
        return True

    async def _deliver(self) -> None:
        while await self._has_typed.wait():
            event = self._next_event()
            route = (self.focused or self.screen).ancestors_with_self
            if self.takes(event):
                await super().on_event(event)
            for node in route:
                await _drained(node)
            await _drained(self)  # an action may have posted more,
            await _drained(self.screen)  # or opened a screen, which has yet to take the focus
            if not self._typed:
                self._has_typed.clear()
                self.all_delivered.set()

    def _next_event(self) -> Typed:
        """Take the next key. All the text that waits for a field goes in at once, as a paste."""
        typed = self._typed
        if self._quit_deadlines and time.monotonic() > self._quit_deadlines[0]:
            while not is_quit(typed[0]):  # as a terminal drops what was typed before Ctrl+C
                typed.popleft()
        if is_quit(typed[0]):
            self._quit_deadlines.popleft()
        text = ""
        while typed and (character := self._as_text(typed[0])):
            text += character
            typed.popleft()
        return events.Paste(text) if text else typed.popleft()

    def _as_text(self, event: Typed) -> str:
        """Return the key's character, if the focus is on a field that would insert it."""
        if isinstance(event, events.Key) and event.is_printable and self.focused:
            if self.focused.check_consume_key(event.key, event.character):
                return event.character or ""
        return ""


async def _drained(node: MessagePump) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_S):  # 3.11's wait_for can lose a cancellation
                await reached.wait()
