"""The deploy screen, on a journal that the test writes as it goes."""

import pytest

from gpu_tui.base.errors import Failure
from gpu_tui.fleets.journal import Entry, Finished, JournalWriter, Started, journal_path
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.ui.screens.deploy import DeployPage
from tests.screen import opened

URN = "urn:pulumi:lab::gpu-tui::linode:index/instance:Instance::node-{}"


@pytest.fixture
async def deploy(user):
    folder = FleetFolder(user.home, "lab")
    journal = JournalWriter(folder, Started("up", "lab", "linode"))
    for number in range(100):
        journal.note(f"line {number}.")
    async with opened(user.home) as screen:
        await screen.app.push_screen(DeployPage("lab", journal_path(folder, journal.id)))
        await screen.sees("line 99.", "following")
        yield screen, journal
    journal.close()


async def test_it_follows_until_scrolled_and_then_counts_what_waits(deploy):
    screen, journal = deploy
    journal.note("fresh")
    await screen.sees("fresh")
    await screen.step("g", "line 0.")
    for _ in range(3):
        journal.note("later")
    await screen.sees("3 new lines", "line 0.")
    await screen.step("G", "later", "following")


async def test_search_and_filters(deploy):
    screen, journal = deploy
    for number in (0, 1):
        journal.write(
            {"resourcePreEvent": {"metadata": {"op": "create", "urn": URN.format(number)}}}
        )
    journal.note("noise", "debug")
    journal.note("careful", "warning")
    await screen.sees("careful", "node-1: creating")
    assert "noise" not in screen.text
    await screen.step("s", "warning and up", "careful")
    assert "line 99" not in screen.text
    await screen.press("s")
    await screen.step("s", "debug and up", "noise")
    await screen.press("tab", "enter")
    await screen.sees("one resource", "node-0: creating")
    assert "node-1: creating" not in screen.text
    await screen.press("enter", "tab", "/", *"2.", "enter")
    await screen.sees("line 2.")
    await screen.press("n", "n")
    await screen.sees("line 22.")
    await screen.step("N", "line 12.")


async def test_wrap_timestamps_full_screen_copy_and_save(deploy, tmp_path, monkeypatch):
    screen, journal = deploy
    monkeypatch.chdir(tmp_path)
    journal.note("long " * 30 + "THE-END")
    await screen.sees("long long")
    assert "THE-END" not in screen.text
    await screen.step("w", "THE-END")
    await screen.press("t")
    await screen.until(lambda: "┃ line 99." in screen.text, "lines without timestamps")
    await screen.press("f")
    await screen.stops_seeing("Resources")
    await screen.step("y", "clipboard")
    assert "line 0.\n" in screen.app.clipboard
    await screen.step("S", "Saved")
    assert next(tmp_path.glob("lab-*.log")).read_text() == screen.app.clipboard


async def test_a_failure_is_on_screen_without_scrolling_and_stays_text(deploy):
    screen, journal = deploy
    hostile = "[bold]no[/x] \x1b]0;title\x07"
    journal.note(hostile, "error")
    journal.write(Entry(finished=Finished("failed", Failure(hostile, "Do this next."))))
    await screen.sees(r"✗ [bold]no[/x] \x1b]0;title\x07", "Do this next.")
    assert "\x1b" not in screen.text
