"""Work that outlives a quit finds no screen, and turns the quit into a crash."""

import asyncio

import pytest
from textual.events import Key

from gpu_tui.ui import typeahead
from gpu_tui.ui.app import GpuTui
from gpu_tui.ui.screens.fleets import FleetsPage
from tests.screen import Screen, opened

pytestmark = pytest.mark.usefixtures("no_worker")


async def unfinished_after_quitting(home, *keys):
    """Textual's own test mode ends differently, so this runs the app as the command does."""
    app = GpuTui(home)

    async def quit_by_key(pilot):
        await Screen(pilot).sees("No fleets yet")
        for key in keys:
            await app.on_event(Key(key, key if len(key) == 1 else None))

    await app.run_async(headless=True, auto_pilot=quit_by_key)
    assert not app.crash
    return [worker.name for worker in app.workers if not worker.is_finished]


@pytest.mark.parametrize("key", ["q", "ctrl+c"])
async def test_no_work_outlives_a_quit(user, key):
    assert await unfinished_after_quitting(user.home, key) == []


async def test_a_quit_that_has_waited_too_long_drops_the_keys_before_it(user, monkeypatch):
    monkeypatch.setattr(typeahead, "_QUIT_WAITS_S", -1)
    handled = []
    monkeypatch.setattr(FleetsPage, "action_help", lambda page: handled.append(page))
    await unfinished_after_quitting(user.home, *["question_mark"] * 1000, "ctrl+c")
    assert handled == []


async def test_a_screen_starts_no_work_while_it_closes(user, monkeypatch):
    asked = []

    def ask_for_work(page):
        asked.append(page)
        page.app.attempt(asyncio.Event().wait())

    monkeypatch.setattr(FleetsPage, "on_unmount", ask_for_work, raising=False)
    assert await unfinished_after_quitting(user.home, "q") == []
    assert asked


async def test_the_app_of_a_test_also_ends_its_work_before_its_screens(user):
    screens_left = []

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            screens_left.append(len(screen.app.screen_stack))

    async with opened(user.home) as screen:
        screen.app.attempt(work())
        await screen.step("o", "Offers")
    assert screens_left == [2]
