"""An operation's journal: Pulumi's engine events and our own entries, one JSON object a line.

Its writer holds a lock on it, which is how readers tell a running operation from a dead one.
"""

import fcntl
import os
import re
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.files import naming, open_private, try_lock
from gpu_tui.base.formats import Document, Format
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.inventory import Node

JOURNAL_FORMAT = Format()  # a migration is given each line in turn
MAX_LINE = 16 * 1024 * 1024
KEPT_JOURNALS = 100
_STAMP = "%Y%m%dT%H%M%S.%f"


class Started(Struct, frozen=True):
    action: str
    fleet: str
    provider: str = ""
    reason: str = ""  # why the watcher did it


class Planned(Struct, frozen=True):
    urn: str
    op: str


class Note(Struct, frozen=True):
    message: str
    severity: str = "info"
    urn: str = ""


class Attempt(Struct, frozen=True):
    """The start of a search's attempt at one candidate."""

    round: int
    provider: str
    candidate: str
    price: str

    def __str__(self) -> str:
        price = "at an unknown price" if self.price == "unknown" else f"{self.price}/h"
        return f"{self.candidate}, {price}"


class Pause(Struct, frozen=True):
    """The wait between two rounds of a search."""

    seconds: float
    next_round: float
    deadline: float


class Finished(Struct, frozen=True):
    outcome: Literal["succeeded", "failed", "cancelled"]
    failure: Failure | None = None
    nodes: tuple[Node, ...] = ()
    remarks: tuple[str, ...] = ()


class Metadata(Struct, frozen=True):
    op: str
    urn: str


class StepEvent(Struct, frozen=True):
    metadata: Metadata


class Summary(Struct, frozen=True, rename="camel"):
    resource_changes: dict[str, int] | None = None


class Policy(Struct, frozen=True, rename="camel"):
    message: str = ""
    resource_urn: str = ""
    enforcement_level: str = ""


class Entry(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One line. A kind of event that is not named here reads as an empty entry."""

    version: int | None = None
    at: float | None = None
    started: Started | None = None
    planned: tuple[Planned, ...] | None = None
    note: Note | None = None
    attempt: Attempt | None = None
    attempt_failed: Failure | None = None
    pause: Pause | None = None
    cancelling: bool = False
    finished: Finished | None = None
    timestamp: float | None = None
    resource_pre_event: StepEvent | None = None
    res_outputs_event: StepEvent | None = None
    res_op_failed_event: StepEvent | None = None
    diagnostic_event: Note | None = None
    stdout_event: Note | None = None
    policy_event: Policy | None = None
    summary_event: Summary | None = None


class _Header(Struct):
    version: int | None = None


_ENTRIES = msgspec.json.Decoder(Entry)


def _next_stamp(folder: FleetFolder) -> str:
    """Return the time, or just after the last journal's if the clock has been set back."""
    now = datetime.fromtimestamp(time.time(), UTC)
    stamps = (re.match(r"\d{8}T\d{6}\.\d{3}", path.name) for path in journals(folder))
    if last := max((stamp[0] for stamp in stamps if stamp), default=None):
        then = datetime.strptime(last, _STAMP).replace(tzinfo=UTC)
        now = max(now, then + timedelta(milliseconds=1))
    return now.strftime(_STAMP)[:-3]


class JournalWriter:
    def __init__(self, folder: FleetFolder, started: Started) -> None:
        self.id = f"{_next_stamp(folder)}-{started.action.split()[0]}"
        self._mutex = threading.Lock()
        self._path = path = journal_path(folder, self.id)
        draft = path.with_suffix(".tmp")  # so that no reader finds it unlocked or empty
        self._descriptor = open_private(draft, os.O_WRONLY | os.O_APPEND | os.O_EXCL)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            self.write(Entry(version=JOURNAL_FORMAT.version, started=started))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for old in journals(folder)[:-KEPT_JOURNALS]:
            old.unlink()

    def write(self, entry: Entry | dict[str, Any]) -> None:
        line = msgspec.json.encode({"at": round(time.time(), 3), **msgspec.to_builtins(entry)})
        with self._mutex, naming(self._path):
            left = line + b"\n"
            while left:
                left = left[os.write(self._descriptor, left) :]

    def note(self, message: str, severity: str = "info") -> None:
        self.write(Entry(note=Note(message, severity)))

    def close(self) -> None:
        os.close(self._descriptor)


class JournalReader:
    """Reads on from where it stopped, so that following and reading history are the same."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.caught_up = False
        self.readable_lines = 0
        self._offset = 0
        self._line_number = 0
        self._partial = b""
        self._version = JOURNAL_FORMAT.version

    def is_live(self) -> bool:
        if not self.path.exists():
            return False
        with try_lock(self.path, shared=True) as abandoned:
            return not abandoned

    def read(self, most_bytes: int = 256 * 1024) -> list[Entry]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            chunk = file.read(most_bytes)
        self._offset += len(chunk)
        self.caught_up = len(chunk) < most_bytes
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        if len(self._partial) > MAX_LINE:
            raise GpuTuiError(
                f"{self.path} has a line of over {MAX_LINE >> 20} MiB.", "Is it an operation's log?"
            )
        return [self._decode(line) for line in lines if line.strip()]

    def last_line(self) -> list[Entry]:
        """Return the entry on a last line that has no newline, unless a crash has torn it."""
        line, self._partial = self._partial, b""
        before = self.readable_lines
        entry = self._decode(line)
        return [entry] if self.readable_lines > before else []

    def _decode(self, line: bytes) -> Entry:
        self._line_number += 1
        try:
            line = line.removeprefix(b"\xef\xbb\xbf")
            if self._line_number == 1:
                self._version = journal_version(line, self.path)
            entry = decode_entry(line, self._version)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            skipped = f"Entry {self._line_number} cannot be read and was skipped: {error}"
            return Entry(note=Note(skipped, "warning"))
        self.readable_lines += 1
        return entry


def journal_version(first_line: bytes, path: Path) -> int:
    """Return the version that a journal's first line states. Pulumi's own event logs state none."""
    version = msgspec.json.decode(first_line, type=_Header).version or JOURNAL_FORMAT.version
    JOURNAL_FORMAT.refuse_later(version, path)
    return version


def decode_entry(line: bytes, version: int) -> Entry:
    if version == JOURNAL_FORMAT.version:
        return _ENTRIES.decode(line)
    document = JOURNAL_FORMAT.migrate(msgspec.json.decode(line, type=Document), version)
    return msgspec.convert(document, Entry)


def journal_path(folder: FleetFolder, operation_id: str) -> Path:
    return folder.journals / f"{operation_id}.jsonl"


def journals(folder: FleetFolder) -> list[Path]:
    """Return the paths, oldest first."""
    return sorted(folder.journals.glob("*.jsonl"))
