"""A search's candidates: those that a review lists, and those that have been tried."""

from collections.abc import Iterator

from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.fleets.progress import Progress
from gpu_tui.model import candidate_text
from gpu_tui.model.candidate import Shortlist
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.table import Column, Row

_OPTIONAL = ("Machine",)
COLUMNS = [
    Column(title, right=title in ("#", "Per hour"), optional=title in _OPTIONAL)
    for title in candidate_text.HEADINGS
]


def candidate_rows(shortlist: Shortlist) -> list[Row]:
    return [Row(cells[0], cells) for cells in candidate_text.rows(shortlist.candidates)]


def search_status(progress: Progress, now: float) -> str:
    """Return which round a search is in, or when the next begins."""
    if pause := progress.pause:
        wait, left = (format_duration(each - now) for each in (pause.next_round, pause.deadline))
        return f"Nothing is billing. Next round in {wait}; gives up in {left}."
    latest = next(reversed(progress.tried.values()), None)
    if not latest:
        return ""
    return f"Round {latest.attempt.round}, {pluralize(len(progress.tried), 'candidate')} tried"


def attempt_lines(progress: Progress, *, has_ended: bool) -> Iterator[Line]:
    """Yield each candidate that was tried, the latest first, and why it failed."""
    for tried in reversed(progress.tried.values()):
        what = str(tried.attempt)
        if tried.failure:
            yield [("✗ ", "error"), (what, "")]
            yield [(f"  {' '.join(tried.failure.message.split())}", "muted")]
        elif progress.finished and progress.finished.outcome == "succeeded":
            yield [("✓ ", "success"), (what, "bold")]
        else:
            yield [("? " if has_ended else "» ", "warning"), (what, "bold")]
