"""Long values, floods of keys, foreign text and failing writes."""

import errno
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual.events import Paste

from gpu_tui.operations.client import Worker
from gpu_tui.ui import app as app_module
from gpu_tui.ui import background
from gpu_tui.ui.base_app import Board
from gpu_tui.ui.dialogs import Prompt
from gpu_tui.ui.widgets.table import Column, Table, fit
from gpu_tui.ui.widgets.text_pane import wrapped
from tests.screen import opened

LONG_GPU = "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"


@pytest.mark.parametrize("gpu", [LONG_GPU, "日本" * 1000], ids=["real", "huge"])
async def test_one_long_value_hides_no_fleets_state_or_price(user, no_worker, gpu):
    user.save("lab")
    servers = [{"host": "192.0.2.1"}]
    user.save("b" * 63, "hetzner", "servers", servers=servers, node={"gpu": gpu})
    async with opened(user.home) as screen:
        await screen.sees(
            "State Per hour Use Time left", "saved unknown", "RTX4000-Ada 2 saved $1.04"
        )


async def test_a_line_that_is_wider_than_its_field_shows_its_end(user, no_worker):
    user.save("lab")
    async with opened(user.home) as screen:
        await screen.sees("lab")
        screen.app.push_screen(Prompt("Run", "A line.", str, "x" * 200 + " rm -rf out"))
        await screen.sees("rm -rf out")


columns = st.tuples(
    st.builds(Column, st.just(""), st.booleans(), st.integers(0, 20), st.booleans()),
    st.integers(1, 20) | st.integers(1, 5000),
)


@given(st.lists(columns, min_size=1, max_size=12), st.integers(68, 200))
def test_any_table_fits_and_loses_only_optional_columns(drawn, room):
    widths, gap = fit(*zip(*drawn, strict=True), room)
    assert sum(widths.values()) + gap * (len(widths) - 1) <= room
    assert all(widths.get(i, 0) >= 1 for i, (column, _) in enumerate(drawn) if not column.optional)


spans = st.tuples(st.text("ab 日│•", max_size=30), st.sampled_from(["", "error", "bold"]))


@given(st.lists(spans, max_size=4), st.integers(4, 30))
def test_wrapping_keeps_every_letter_with_its_tone_inside_the_width(line, width):
    def letters(line):
        return [(letter, tone) for text, tone in line for letter in text if letter not in " │"]

    lines = list(wrapped(line, width))
    assert [letter for part in lines for letter in letters(part)] == letters(line)
    assert all(cell_len("".join(text for text, _ in part)) <= width for part in lines)


async def test_titles_notices_and_pasted_text_stay_text(user, no_worker):
    async with opened(user.home) as screen:
        screen.app.screen.query_one(Table).border_title = "[/x] [b]title\x1b[2J"
        await screen.press("/")
        await screen.app.on_event(Paste("[/x]pasted\x1b[2J\rsecond line"))
        await screen.sees(r"[/x] [b]title\x1b[2J", r"[/x]pasted\x1b[2J")
        screen.app.tell("[/x] [b]notice\x1b[2J", "error")
        await screen.sees(r"[/x] [b]notice\x1b[2J")
        assert "\x1b" not in screen.text
        assert "second" not in screen.text


async def test_a_burst_of_text_reaches_the_field_whole_and_is_searched_for_once(user, no_worker):
    async with opened(user.home) as screen:
        searches, page = [], screen.app.screen
        page.searched = lambda: searches.append(page.search)
        await screen.press("/", *"a q?:" * 1000)
        assert searches[-1] == "a q?:" * 1000
        assert len(searches) <= 2


def block(folder):
    """Put a file where a folder should be, which stops root too."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.write_text("")


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device", "/full/disk")


async def test_a_save_that_fails_keeps_the_form_and_its_changes(user, no_worker):
    user.save("lab")
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await screen.press("down", "down", "down", *"us-sea")
        block(user.home.profiles)
        await screen.step("ctrl+s", "That did not work", "Check the path")
        user.home.profiles.unlink()
        await screen.press("escape")
        await screen.step("ctrl+s", "instances in us-sea")


async def test_a_dialog_shows_a_failed_write_and_stays(user, no_worker, monkeypatch):
    user.save("lab")
    monkeypatch.setattr("gpu_tui.fleets.saved.write_atomically", full_disk)
    async with opened(user.home) as screen:
        await screen.step("y", "The copy's name")
        await screen.step("enter", "The copy's name", "/full/disk: No space left on device")


async def test_a_theme_that_cannot_be_remembered_is_used_all_the_same(user, monkeypatch):
    monkeypatch.setattr("gpu_tui.profiles.config.write_atomically", full_disk)
    async with opened(user.home) as screen:
        screen.app.theme = "light"
        await screen.sees("/full/disk: No space left on device")
        await screen.step("o", "Euros are ranked")
        assert screen.app.theme == "light"


async def test_a_worker_that_cannot_start_stops_no_screen(user, monkeypatch):
    user.save("lab")
    monkeypatch.setattr(Worker, "_start", full_disk)
    monkeypatch.setattr("gpu_tui.ui.screens.fleets._WARM_AFTER_S", 0.01)
    async with opened(user.home) as screen:
        await screen.sees("/full/disk: No space left on device")  # from a timer
        screen.app.clear_notifications()
        await screen.step("u", "Review: up lab", "✗ /full/disk", "r review again")
        await screen.press("escape")
        await screen.step("e", "Edit lab")  # from a handler
        await screen.press("escape", "N")
        await screen.step("enter", "step 2 of")  # from a key's action
        await screen.step("enter", "step 3 of")


async def test_a_recurring_failure_is_an_alarm_for_as_long_as_it_lasts(user, monkeypatch):
    monkeypatch.setattr(app_module, "read_board", lambda *_: Board(watcher_alive=False))
    monkeypatch.setattr(background, "ensure_watcher", full_disk)
    async with opened(user.home) as screen:
        await screen.sees(
            "! The background watcher cannot start: /full/disk: No space left on device"
        )
        monkeypatch.setattr(app_module, "read_board", full_disk)
        await screen.sees("! This screen is out of date: /full/disk")
        monkeypatch.setattr(app_module, "read_board", lambda *_: Board(watcher_alive=True))
        await screen.stops_seeing("/full/disk")
