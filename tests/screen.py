"""Drives the real app by keys, and reads what is on its screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Key
from textual.keys import _character_to_key

from gpu_tui.ui.app import GpuTui


class Screen:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def words(self):
        """The text without borders and line breaks, for finding a sentence that wraps."""
        return " ".join(self.text.translate(dict.fromkeys(map(ord, "│┃▁▂▃▄▅▆▇"), " ")).split())

    async def press(self, *keys):
        """All in one burst, as over a slow link."""
        for key in keys:
            typed = len(key) == 1
            await self.app.on_event(Key(_character_to_key(key), key) if typed else Key(key, None))
        await self.app.all_delivered.wait()

    async def until(self, condition, what="a condition", timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            assert not self.app.crash, self.app.crash
            assert time.monotonic() < deadline, f"never saw {what}:\n{self.text}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.words for text in texts), texts)

    async def stops_seeing(self, text):
        await self.until(lambda: text not in self.words, f"the end of {text!r}")

    async def step(self, key, *texts):
        await self.press(key)
        await self.sees(*texts)


@asynccontextmanager
async def opened(home, size=(80, 24), read_only=False):
    async with GpuTui(home, read_only).run_test(size=size, notifications=True) as pilot:
        screen = Screen(pilot)
        try:
            await screen.sees("gpu-tui")
            yield screen
        finally:
            # As a user's quit does. `run_test` would remove the screens from under running work.
            pilot.app.exit()
            await pilot.app._task
        assert not pilot.app.crash, pilot.app.crash
