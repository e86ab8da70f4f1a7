"""The review screen and its client, with a worker whose answers the test gives."""

import errno

import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.fleets.journal import Entry, Finished, JournalWriter, Started, journal_path
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.messages import Change, Diff, Review
from gpu_tui.ui.flows import FLOWS
from gpu_tui.ui.screens import fleet_actions, review
from gpu_tui.ui.widgets.text_pane import TextPane
from tests.screen import opened


@pytest.fixture
def worker(user, no_worker):
    """Offers to deploy a saved fleet, which then succeeds."""
    user.save("lab", "gcp")
    fleet, folder = Fleets(user.home).find("lab"), FleetFolder(user.home, "lab")
    journal = JournalWriter(folder, Started("up", "lab", "gcp"))
    journal.write(Entry(finished=Finished("succeeded")))
    journal.close()
    no_worker.journal = journal_path(folder, journal.id)
    no_worker.answer = Review(
        action="up", name="lab", spec=fleet.spec, deployed=None, cost_after=fleet.cost
    )
    return no_worker


def test_every_key_for_a_fleet_has_a_flow():
    assert fleet_actions._STATES.keys() <= FLOWS.keys()


async def test_no_frame_of_a_review_cuts_a_cost_off(user, worker, monkeypatch):
    painted, paint = set(), TextPane.render_line

    def paint_and_note(pane, y):
        strip = paint(pane, y)
        if pane.id == "cost":
            painted.add(strip.text.strip())
        return strip

    monkeypatch.setattr(TextPane, "render_line", paint_and_note)
    async with opened(user.home) as screen:
        await screen.step("u", "y apply", "a month")
        await screen.pilot.pause()
        (pane,) = screen.app.screen.query("#cost")
        assert max(map(len, pane.text.splitlines())) > pane.width
        assert {word for line in painted for word in line.split()} <= set(pane.text.split())
    assert set(worker.warmed) == {"gcp"}


async def test_nothing_is_applied_behind_the_notice_of_a_small_terminal(user, worker):
    async with opened(user.home) as screen:
        await screen.step("u", "y apply")
        await screen.pilot.resize_terminal(60, 24)
        await screen.sees("too small")
        await screen.press("y")
        await screen.pilot.resize_terminal(80, 24)
        await screen.step("escape", "Fleets")
    assert worker.consents == []


async def test_a_refused_review_cannot_be_applied(user, worker):
    worker.answer = replace(worker.answer, refusal=Failure("It is over its cap."))
    async with opened(user.home) as screen:
        await screen.step("u", "✗ It is over its cap.")
        await screen.press("y")
        await screen.step("escape", "Fleets")
    assert worker.consents == []


async def test_a_watcher_that_cannot_start_is_a_warning(user, worker, monkeypatch):
    def fail(home):
        raise OSError(errno.EAGAIN, "No more processes")

    monkeypatch.setattr(review, "refresh_watcher", fail)
    async with opened(user.home) as screen:
        await screen.step("u", "y apply")
        await screen.step("y", "succeeded", "No more processes")
        await screen.step("i", "2 Resources")


async def test_scaling_to_the_deployed_size_saves_that_size(user, deployed, no_worker):
    spec = deployed("resized").spec
    path = user.home.profiles / "resized.toml"
    path.write_text(path.read_text().replace("count = 1", "count = 5"))
    no_worker.answer = Review(
        action="scale", name="resized", spec=spec, deployed=spec, needless=True
    )
    async with opened(user.home) as screen:
        await screen.step("s", "How many nodes?")
        await screen.step("enter", "There is nothing to apply.")
        assert "y apply" not in screen.words
    assert "count = 1" in path.read_text()


async def test_a_diff_is_coloured_and_scrolls_and_a_warning_shows_once(user, worker):
    lines = ("-old [b]\\x1b", *(f"+new {n}" for n in range(60)))
    nodes = [Change(name, name, "VM", "replace", None, ()) for name in ("node-0", "node-1")]
    worker.answer = replace(
        worker.answer,
        changes=tuple(nodes),
        diffs=(Diff("node.startup_script", lines, 60, 1, steps=("node-0", "node-1")),),
        warnings=("Mind the gap.", "These exist.", "Mind the gap."),
        refusal=Failure("These exist."),
    )
    async with opened(user.home) as screen:
        await screen.step("u", "node.startup_script (node-0 and 1 more)", "-old [b]\\x1b")
        assert [screen.words.count(text) for text in ("Mind the gap.", "These exist.")] == [1, 1]
        strips = screen.app.screen._compositor.render_strips()
        colours = {s.text.strip(): s.style.color for strip in strips for s in strip if s.style}
        assert colours["+new 0"] == colours["+new 1"] != colours["-old [b]\\x1b"]
        assert "+new 59" not in screen.words
        await screen.step("G", "+new 59", "node-1")
