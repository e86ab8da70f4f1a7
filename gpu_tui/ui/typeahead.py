"""Over a slow link keys arrive in bursts. Textual hands each to whatever has the focus on its
arrival, so `Enter 2` would type the 2 into the screen that Enter is about to leave."""

import asyncio
from contextlib import suppress

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

_LONGEST_WAIT_S = 1  # a widget that closes meanwhile never answers


class KeysInOrder(App[None]):
    """Delivers a key only once the one before it has had its effect."""

    def __init__(self, *, ansi_color: bool | None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.typed: asyncio.Queue[events.Event] = asyncio.Queue()

    def on_mount(self) -> None:
        self.run_worker(self._deliver())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    def takes(self, event: events.Event) -> bool:
        return True

    async def _deliver(self) -> None:
        while True:
            event = await self.typed.get()
            route = (self.focused or self.screen).ancestors_with_self
            if self.takes(event):
                await super().on_event(event)
            for node in route:
                await _drained(node)
            await _drained(self)  # an action may have posted more,
            await _drained(self.screen)  # or opened a screen, which has yet to take the focus
            self.typed.task_done()


async def _drained(node: MessagePump) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_S):  # 3.11's wait_for can lose a cancellation
                await reached.wait()
