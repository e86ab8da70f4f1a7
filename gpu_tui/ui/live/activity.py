"""What a fleet has done and cost, read from this computer's files for the list's pane."""

import time
from collections.abc import Iterator

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.base.paths import Home
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.spend import Spend, by_day, load_ledger, spend
from gpu_tui.jobs.store import JobStore
from gpu_tui.ui.widgets.lines import Tone

DAYS = 14
_TONES: dict[str, Tone] = {"succeeded": "", "running": "warning", "cancelled": "muted"}


class Event(Struct, frozen=True):
    time: float
    text: str
    tone: Tone = ""


class Activity(Struct, frozen=True):
    events: tuple[Event, ...] = ()
    spend: Spend | None = None  # in the currency that it is billed in now
    days: tuple[float, ...] = ()  # what is known to have accrued on each; today is the last
    problem: str = ""  # why the spend is missing


def load_activity(home: Home, record: Record) -> Activity:
    folder, now = FleetFolder(home, record.name), home.now()
    events = tuple(_events(home, folder))
    try:
        if not (spends := spend(folder, record, now)):
            return Activity(events)
        days = by_day(load_ledger(folder), spends[0].currency, now, DAYS)
    except (GpuTuiError, OSError) as error:
        return Activity(events, problem=explained(error).message)
    return Activity(events, spends[0], tuple(days))


def _events(home: Home, folder: FleetFolder) -> Iterator[Event]:
    for past in past_operations(folder):
        text = f"{past.action} {past.outcome}" + (f": {past.reason}" if past.reason else "")
        yield Event(past.began + (past.took or 0), text, _TONES.get(past.outcome, "error"))
    for job in JobStore(home, folder.name).all():
        yield Event(job.started, f"job {job.id} started")
        if job.ended:
            yield Event(job.ended, f"job {job.id} {job.state}", _TONES.get(job.state, "error"))


def short_time(timestamp: float, now: float) -> str:
    """Return the time of day or, before today, the date."""
    then = time.localtime(timestamp)
    return time.strftime("%H:%M" if then[:3] == time.localtime(now)[:3] else "%m-%d", then)
