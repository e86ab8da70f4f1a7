"""What the watcher remembers of a fleet, on disk so that a new watcher goes on from there."""

from pathlib import Path

from msgspec import Struct, field

from gpu_tui.base.errors import GpuTuiError, from_os_error
from gpu_tui.base.files import write_json
from gpu_tui.base.formats import Format
from gpu_tui.fleets.record import FleetFolder, Record

WATCH_STATE_FORMAT = Format()
FIRST_RETRY_S, LONGEST_RETRY_S = 10, 1800
AFTER_CANCEL_S = 300  # time for whoever cancelled to extend the fleet, or change its limits


class Streak(Struct, frozen=True):
    """An unbroken run of looks at which something held, and how much of its time counts."""

    since: float
    until: float
    length: float = 0


class History(Struct, frozen=True):
    """What the autoscaler has seen of a group."""

    slots: tuple[int, ...] = ()
    changed: float = 0
    low: Streak | None = None
    wishes: tuple[tuple[float, int], ...] = ()  # when, and how many nodes would have done
    idle: dict[int, Streak] = {}


class WatchState(Struct):
    version: int = WATCH_STATE_FORMAT.version
    run: str = ""  # which fleet, and which start of it
    nodes: list[str] = []
    idle: Streak | None = None
    history: History = History()
    unobserved_since: float | None = field(default=None, name="blind_since")
    unobserved_reason: str = field(default="", name="blind_reason")
    duty: str = ""  # what failed: expiry, idle or resize
    failures: int = 0
    retry_at: float = 0
    error: str = ""
    told: list[str] = []  # warnings that were sent, so that each goes once
    looked: float = 0

    def note_look(self, now: float) -> None:
        """If the clock was set back, forget each time that would now be waited for too long."""
        if now < self.looked:
            self.retry_at, self.history = 0, History()
            self.unobserved_since = self.unobserved_since and now
        self.looked = now

    def note_failure(self, duty: str, error: str, now: float, cancelled: bool = False) -> None:
        delay = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(self.failures, 20))
        self.retry_at = now + (max(delay, AFTER_CANCEL_S) if cancelled else delay)
        self.duty, self.error, self.failures = duty, error, self.failures + 1

    def forget_failures(self) -> None:
        self.duty, self.error, self.failures, self.retry_at = "", "", 0, 0

    def note_sight(self, problem: str, now: float) -> None:
        self.unobserved_reason = problem
        self.unobserved_since = (self.unobserved_since or now) if problem else None


_unsaved: dict[Path, WatchState] = {}  # by folder, while it cannot be written to


def load_watch_state(folder: FleetFolder, record: Record) -> WatchState:
    run = f"{record.spec and record.spec.id} {record.clock and int(record.clock.started)}"
    try:
        path = folder.path / "watch.json"
        memory = _unsaved.get(folder.path) or WATCH_STATE_FORMAT.read(path, WatchState, "")
    except GpuTuiError:  # forgetting is safe: it only makes the watcher wait longer
        memory = None
    return memory if memory and memory.run == run else WatchState(run=run)


def save_watch_state(folder: FleetFolder, memory: WatchState) -> str:
    """Save the memory. If that fails, keep it in this process and return the cause."""
    try:
        write_json(folder.path / "watch.json", memory)
    except OSError as error:
        _unsaved[folder.path] = memory
        return from_os_error(error).message
    _unsaved.pop(folder.path, None)
    return ""
