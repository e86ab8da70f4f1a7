"""The only writer of a fleet's record, ledger and disk reserve, and remover of its host keys."""

import os
import shutil

from gpu_tui.base.errors import reported_to
from gpu_tui.base.files import naming, open_private, write_json
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.spend import ledger_file, load_ledger, record_usage
from gpu_tui.nodes.ssh import Ssh

# An operation writes a journal and a log, and Pulumi's state several times over.
_BASE_BYTES = 1 << 20
_BYTES_PER_RESOURCE = 128 << 10
_LAST_WRITES_BYTES = 128 << 10


class FleetStore:
    """Save only while the folder is locked."""

    def __init__(self, folder: FleetFolder) -> None:
        self._folder = folder
        self._reserve = folder.path / "reserve"

    def save(self, before: Record, after: Record, since: float | None = None) -> list[str]:
        """Save a change, and return what went wrong beside the record. New usage counts `since`.

        The record comes last: whoever sees the new one also finds its usage in the ledger, and
        after a crash in between, the next save enters only what is still missing.
        """
        problems: list[str] = []
        now = self._folder.home.now()
        with reported_to(problems.append):
            ledger = load_ledger(self._folder)
            record_usage(ledger, before, after, since or now, now)
            write_json(ledger_file(self._folder), ledger)
        with reported_to(problems.append):
            self._forget_former_host_keys(after)
        self.save_progress(after)
        return problems

    def save_progress(self, record: Record) -> None:
        """Save the record of an unfinished operation. Its usage is entered when it ends."""
        write_json(self._folder.record_file, record)

    def fill_reserve(self, record: Record, *, is_own: bool = True) -> None:
        """Set disk space aside, so that the fleet can be ended when the disk is full.

        Unless `is_own`, an operation may be using that space, so this needs plenty to be free.
        """
        size = _BASE_BYTES + _BYTES_PER_RESOURCE * len(record.inventory.resources)
        if not record.live_spec:
            return
        path, spared = self._reserve, _LAST_WRITES_BYTES if is_own else 2 * size
        held = path.stat().st_size if path.exists() else 0
        if (more := min(size - held, shutil.disk_usage(path.parent).free - spared)) > 0:
            with naming(path), os.fdopen(open_private(path, os.O_WRONLY), "ab") as file:
                file.write(os.urandom(more))  # a file system may compress zeros to nothing

    def release_reserve(self) -> None:
        if self._reserve.exists():  # on a read-only disk, even unlinking nothing fails
            self._reserve.unlink(missing_ok=True)

    def _forget_former_host_keys(self, record: Record) -> None:
        if record.spec and record.state != "interrupted" and record.inventory.wanted is not None:
            Ssh.of(self._folder.home, record.spec).forget_others(record.nodes)
