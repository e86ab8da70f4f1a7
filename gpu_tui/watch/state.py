"""The watcher's state for one fleet, kept on disk so that a new watcher goes on from there."""

from pathlib import Path

from msgspec import Struct, field

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.base.files import write_json
from gpu_tui.base.formats import Format
from gpu_tui.fleets.record import FleetFolder, Record

WATCH_STATE_FORMAT = Format()
FIRST_RETRY_S, LONGEST_RETRY_S = 10, 1800
AFTER_CANCEL_S = 300  # time for whoever cancelled to extend the fleet, or change its limits


class Streak(Struct, frozen=True):
    """An unbroken run of checks at which a condition held, and how much of its time counts."""

    since: float
    until: float
    length: float = 0


class History(Struct, frozen=True):
    """What the autoscaler has seen of a group."""

    slots: tuple[int, ...] = ()
    changed: float = 0
    low: Streak | None = None
    wishes: tuple[tuple[float, int], ...] = ()  # the time of a check, and the size it called for
    idle: dict[int, Streak] = {}


class WatchState(Struct):
    version: int = WATCH_STATE_FORMAT.version
    run: str = ""  # the fleet's id and start time; with another of either, the state is dropped
    nodes: list[str] = []
    idle: Streak | None = None
    history: History = History()
    unobserved_since: float | None = field(default=None, name="blind_since")
    unobserved_reason: str = field(default="", name="blind_reason")
    failed_action: str = field(default="", name="duty")  # expiry, idle or resize
    failures: int = 0
    retry_at: float = 0
    error: str = ""
    told: list[str] = []  # the kinds of alarm that were sent, so that each goes once
    checked: float = field(default=0, name="looked")

    def note_check(self, now: float) -> None:
        """Note the time of a check. If the clock was set back, drop the waits that it lengthens."""
        if now < self.checked:
            self.retry_at, self.history = 0, History()
            self.unobserved_since = self.unobserved_since and now
        self.checked = now

    def note_failure(self, action: str, error: str, now: float, cancelled: bool = False) -> None:
        delay = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(self.failures, 20))
        self.retry_at = now + (max(delay, AFTER_CANCEL_S) if cancelled else delay)
        self.failed_action, self.error, self.failures = action, error, self.failures + 1

    def forget_failures(self) -> None:
        self.failed_action, self.error, self.failures, self.retry_at = "", "", 0, 0

    def note_unobserved(self, problem: str) -> None:
        self.unobserved_reason = problem
        self.unobserved_since = (self.unobserved_since or self.checked) if problem else None


_unsaved: dict[Path, WatchState] = {}  # by folder, while it cannot be written to


def load_watch_state(folder: FleetFolder, record: Record) -> WatchState:
    run = f"{record.spec and record.spec.id} {record.clock and int(record.clock.started)}"
    try:
        path = folder.path / "watch.json"
        state = _unsaved.get(folder.path) or WATCH_STATE_FORMAT.read(path, WatchState, "")
    except GpuTuiError:  # forgetting is safe: it only makes the watcher wait longer
        state = None
    return state if state and state.run == run else WatchState(run=run)


def save_watch_state(folder: FleetFolder, state: WatchState) -> str:
    """Save the state. If that fails, keep it in this process and return the cause."""
    try:
        write_json(folder.path / "watch.json", state)
    except OSError as error:
        _unsaved[folder.path] = state
        return explained(error).message
    _unsaved.pop(folder.path, None)
    return ""
