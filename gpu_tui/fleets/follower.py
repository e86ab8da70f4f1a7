"""A journal and its fold together: live, re-attached or long past."""

from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, UsageError
from gpu_tui.base.files import why_not_writable
from gpu_tui.base.paths import Home
from gpu_tui.fleets.journal import JournalReader
from gpu_tui.fleets.progress import Progress
from gpu_tui.fleets.record import interruption


class Follower:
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
            f"{path} holds no events.", "Give a journal, or a file from Pulumi's --event-log."
        )
    return progress
