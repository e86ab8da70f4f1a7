"""Reading a fleet's journals: one as it grows, and all of them in summary."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failure, UsageError
from gpu_tui.base.files import why_not_writable
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time
from gpu_tui.clouds.failures import FINAL_KINDS
from gpu_tui.fleets.journal import JOURNAL_FORMAT, Entry, JournalReader, decode_entry, journals
from gpu_tui.fleets.progress import Progress
from gpu_tui.fleets.record import FleetFolder, interruption
from gpu_tui.model.actions import ActionName, traits_of
from gpu_tui.model.spec import Spec


class Follower:
    """A journal and the progress that it tells of, whether its operation runs or has ended."""

    def __init__(self, path: Path) -> None:
        self.progress = Progress()
        self.reader = JournalReader(path)
        self.ended = False

    def advance(self, most_bytes: int = 256 * 1024) -> bool:
        """Fold in some of what is new, and return whether anything changed."""
        if self.ended:
            return False
        live = self.reader.is_live()  # asked first, so that nothing written meanwhile is missed
        entries = self.reader.read(most_bytes)
        for entry in entries:
            self.progress.add(entry)
        self.ended = self.progress.finished is not None or (self.reader.caught_up and not live)
        return bool(entries) or self.ended

    def catch_up(self) -> "Follower":
        self.advance()
        while not (self.ended or self.reader.caught_up):
            self.advance()
        return self

    @property
    def outcome(self) -> str:
        if self.progress.finished:
            return self.progress.finished.outcome
        if self.ended:
            return "interrupted"
        return "cancelling" if self.progress.cancelling else "running"

    def failure(self, home: Home) -> Failure | None:
        if self.progress.finished:
            return self.progress.finished.failure
        if not self.ended:
            return None
        folder = self.reader.path.parent.parent
        failure = interruption(home, folder.name)
        # A worker that cannot write cannot say so either.
        if cause := why_not_writable(folder):
            return replace(failure, message=f"{failure.message} {cause}")
        return failure


def replay(path: Path) -> Progress:
    """Fold a journal, or a file from Pulumi's `--event-log`."""
    reader, progress = JournalReader(path), Progress()
    while not reader.caught_up:
        for entry in reader.read():
            progress.add(entry)
    for entry in reader.last_line():
        progress.add(entry)
    if not reader.readable_lines and path.stat().st_size:
        raise UsageError(
            f"{path} holds no events.",
            "Give a log from `logs --history`, or a file from Pulumi's --event-log.",
        )
    return progress


_FINISH_THEMSELVES: tuple[ActionName, ...] = ("stop", "start", "park", "destroy", "up --rolling")
_TAIL_BYTES = 256 * 1024


class PastOperation(Struct, frozen=True):
    path: Path
    action: str
    reason: str
    outcome: str
    began: float
    took: float | None = None

    @property
    def cells(self) -> tuple[str, ...]:
        took = "" if self.took is None else format_duration(self.took)
        return format_time(self.began), self.action, self.outcome, took, self.reason


def past_operations(folder: FleetFolder) -> list[PastOperation]:
    """Return the operations, newest first."""
    return [_summarise(path) for path in reversed(journals(folder))]


def last_change(folder: FleetFolder) -> PastOperation | None:
    past = map(_summarise, reversed(journals(folder)))
    return next((p for p in past if traits_of(p.action).changes_cloud), None)


def finishing_action(folder: FleetFolder, spec: Spec | None) -> ActionName:
    """Return the action that completes a failed change. `up` would undo a stop or a destroy."""
    actions = (_summarise(path).action for path in reversed(journals(folder)))
    last = next(
        (a for a in actions if traits_of(a).changes_cloud and not traits_of(a).on_nodes), ""
    )
    for action in _FINISH_THEMSELVES:
        if action == last:
            return action
    if spec and spec.stopped:
        return "park" if spec.parked else "stop"
    return "up --rolling" if spec and spec.is_rolling else "up"


def next_steps_hint(folder: FleetFolder, spec: Spec, failure: Failure | None = None) -> str:
    finish, destroy = (
        f"`{folder.home.command(f'{action} {folder.name}')}`"
        for action in (finishing_action(folder, spec), "destroy")
    )
    is_final = failure and failure.kind in FINAL_KINDS
    when = " only after the cause is fixed" if is_final else ""
    return f"{finish} completes it{when}" + (
        f"; {destroy} removes it." if finish != destroy else "."
    )


def _summarise(path: Path) -> PastOperation:
    try:
        return _read_ends(path)
    except OSError as error:  # history is no reason to hold up an operation
        return PastOperation(path, "?", error.strerror or "", "unreadable", path.lstat().st_mtime)


def _read_ends(path: Path) -> PastOperation:
    live = JournalReader(path).is_live()
    with path.open("rb") as file:
        heading = file.readline(_TAIL_BYTES)
        version = _entry(heading, JOURNAL_FORMAT.version).version or 1
        first = _entry(heading, version)
        file.seek(max(0, file.seek(0, 2) - _TAIL_BYTES))
        endings = (_entry(line, version) for line in file.read().splitlines()[-3:])
        last = next((entry for entry in endings if entry.finished), Entry())
    action, reason = (first.started.action, first.started.reason) if first.started else ("?", "")
    began = first.at or path.stat().st_mtime
    if last.finished:
        took = (last.at or began) - began
        return PastOperation(path, action, reason, last.finished.outcome, began, took)
    return PastOperation(path, action, reason, "running" if live else "interrupted", began)


def _entry(line: bytes, version: int) -> Entry:
    try:
        return decode_entry(line, version)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Entry()  # torn by a crash, so the operation reads as interrupted
