"""The only writer of a fleet's record and ledger, and the only remover of its host keys."""

from gpu_tui.base.errors import reported_to
from gpu_tui.base.files import write_json
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.spend import ledger_file, load_ledger, record_usage
from gpu_tui.nodes.ssh import Ssh


class FleetStore:
    """Use it only while the folder is locked."""

    def __init__(self, folder: FleetFolder) -> None:
        self._folder = folder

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

    def _forget_former_host_keys(self, record: Record) -> None:
        if record.spec and record.state != "interrupted" and record.inventory.wanted is not None:
            Ssh.of(self._folder.home, record.spec).forget_others(record.nodes)
