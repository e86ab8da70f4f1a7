"""An operation's progress and log, read from its journal, whether it runs or has ended."""

import time
from collections.abc import Iterator
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.clouds.registry import clouds, verb_for
from gpu_tui.fleets import progress as fold
from gpu_tui.fleets.history import Follower
from gpu_tui.fleets.journal import journals
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.actions import traits_of
from gpu_tui.operations.client import follow
from gpu_tui.ui.dialogs import Reader
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.live.readiness import Readiness
from gpu_tui.ui.screens.fleet_actions import FleetKeys
from gpu_tui.ui.screens.log_keys import LogKeys
from gpu_tui.ui.widgets.candidates import attempt_lines, search_status
from gpu_tui.ui.widgets.lines import Bar, Line, Tone
from gpu_tui.ui.widgets.log_pane import LogPane
from gpu_tui.ui.widgets.table import Column, Row, Table
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs

_BOOT_TAKES_AT_MOST_S = 3600  # an older operation is shown as history
_COLUMNS = [
    Column("Resource", least=14),
    Column("What", optional=True),
    Column("State"),
    Column("Time", right=True),
]
_MARKS: dict[str, tuple[str, Tone]] = {
    "waiting": ("·", "muted"),
    "running": ("»", "warning"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
}
_UNFINISHED = {"running": ("?", "never reported back"), "waiting": ("·", "not begun")}
OUTCOME_TONES: dict[str, Tone] = {
    "succeeded": "success",
    "running": "warning",
    "cancelling": "warning",
}


class DeployPage(FleetKeys, LogKeys):
    AUTO_FOCUS = "#log"
    BINDINGS = [
        Binding("c", "fleet('cancel')", "cancel", tooltip="Cancel the operation"),
        Binding("v", "fleet('recover')", "recover", tooltip="Recover after a crash"),
        Binding("r", "fleet('retry')", "retry", tooltip="Review what is left, and try again"),
        Binding("o", "original", "original", tooltip="Show the error's original text"),
        Binding("i", "fleet('inspect')", "fleet", tooltip="Open the fleet: nodes, cost, history"),
        Binding("J", "fleet('new_job')", "job", tooltip="Start a job"),
        Binding("ctrl+d", "fleet('destroy')", "destroy", tooltip="Destroy the fleet"),
        Binding(
            "x", "fleet('export')", "Export for ssh, MPI, Ansible, kubectl or Pulumi", show=False
        ),
        Binding("slash", "search", "search", tooltip="Search the log"),
        Binding("enter", "choose", "its log", tooltip="Show only this resource's log, or all"),
        Binding("n", "find(1)", "Next match", show=False),
        Binding("N", "find(-1)", "Previous match", show=False),
        Binding(
            "s", "severity", "severity", tooltip="Minimum severity: info, warning, error, debug"
        ),
        Binding("f", "full", "full", tooltip="Log on the full screen"),
        Binding("w", "wrap", "wrap", tooltip="Wrap long lines"),
        Binding("t", "stamps", "Timestamps", show=False),
        Binding("y", "copy", "Copy the log, also over SSH", show=False),
        Binding("S", "save", "Save the log to a file", show=False),
    ]

    def __init__(self, name: str, journal: Path, then: str = "") -> None:
        """`then` is the action to review once this operation, a recovery, has succeeded."""
        super().__init__()
        self._then = then
        self.heading = self.following = name
        self.follower = Follower(journal)
        self._unreadable: Failure | None = None
        self._second, self._opened = 0, time.time()
        self._awaits_nodes = self._has_reloaded = False
        self._ready_at = 0.0
        self._readiness: Readiness | None = None
        self._status = Bar(classes="bar")
        self._table = Table(id="resources", classes="boxed", title="Resources")
        self._table.toned = 2
        self._result = TextPane(id="result", classes="boxed fitted", title="Result")
        self._result.display = False
        self._tried = TextPane(id="tried", classes="boxed fitted", title="Search")
        self._tried.display = False
        self._log = LogPane(self.follower.progress.log)

    @property
    def fleet(self) -> Fleet | None:
        return self.app.board.fleets.get(self.following)

    @property
    def log_name(self) -> str:
        return f"{self.following}-{self.follower.reader.path.stem}"

    @property
    def _failure(self) -> Failure | None:
        return self._unreadable or self.follower.failure(self.app.home)

    def body(self) -> ComposeResult:
        yield self._status
        yield self._result
        yield self._tried
        yield Container(self._table, self._log, id="deploy-body")

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose":
            return self.focused is self._table
        if action == "original":
            return bool(self._failure and self._failure.detail)
        if action == "fleet" and not self._offers(str(parameters[0])):
            return False
        return super().check_action(action, parameters)

    def _offers(self, flow: str) -> bool:
        has_failed = self.fleet is not None and self.fleet.state in ("failed", "interrupted")
        is_ready = bool(self._readiness and self._readiness.is_done)
        return {
            "inspect": True,
            "cancel": not self.follower.ended,
            "destroy": has_failed or bool(self._readiness),
            "new_job": is_ready,
            "export": is_ready,
        }.get(flow, has_failed)

    async def _follow(self) -> None:
        try:
            await follow(self.follower, self._show_journal)
        except EXPECTED as error:
            self._unreadable, self.follower.ended = Failure.of(error), True
        self._awaits_nodes = self._has_started_nodes()
        self.tick()
        await self.app.reload()
        self._has_reloaded = True
        if self._awaits_nodes and self.fleet:
            self.app.monitors.renewed(self.fleet.record)  # a reboot changes nothing in the record
        self.tick()
        if self._then and self.follower.outcome == "succeeded" and self.is_current:
            self.action_fleet(self._then)

    def _has_started_nodes(self) -> bool:
        """Return whether this is the fleet's last operation, and may have left nodes booting."""
        progress = self.follower.progress
        if not (progress.started and self.follower.outcome == "succeeded"):
            return False
        latest = journals(FleetFolder(self.app.home, self.following))[-1:]
        is_recent = self._opened - progress.last_at < _BOOT_TAKES_AT_MOST_S
        is_last = latest == [self.follower.reader.path]
        return traits_of(progress.started.action).adds_nodes and is_recent and is_last

    def _check_nodes(self) -> None:
        """Follow the nodes until the fleet is changed again. A ready one can still fail."""
        if not (self._awaits_nodes and self._has_reloaded):
            return
        if not (self.fleet and self.fleet.state == "deployed" and self._has_started_nodes()):
            self._awaits_nodes, self._readiness = False, None
        else:
            waited = time.time() - self.follower.progress.last_at
            before, self._readiness = self._readiness, Readiness(self.app, self.fleet, waited)
            if self._readiness.is_done and not self._ready_at:
                was_awaited = before and before.has_answers
                self._ready_at = time.time() if was_awaited else self.follower.progress.last_at
                if was_awaited:
                    self.app.bell()

    def show_news(self) -> None:
        self.tick()

    def _show_journal(self, changed: bool) -> None:
        if changed:
            self._log.take_new()
        if changed or int(time.time()) != self._second:
            self._second = int(time.time())
            self.update()

    def update(self) -> None:
        follower, progress = self.follower, self.follower.progress
        now = progress.last_at if follower.ended else max(self._second, progress.last_at)
        if progress.started and self.heading == self.following:
            verb = verb_for(progress.started.action, progress.started.provider)
            self.heading = f"{verb} {self.following}"
            self.update_bars()
        self._check_nodes()
        self._show_status(now - progress.first_at)
        in_order = sorted(progress.rows.values(), key=lambda row: (not row.began, row.began))
        rows = [self._row(row, now) for row in in_order]
        self._table.when_empty = "No resource changed." if follower.ended else "Starting…"
        if progress.pause and not follower.ended:
            self._table.when_empty = "None, until the next round."
        self._table.fill(_COLUMNS, rows)
        if not self._table.has_focus:  # keep what failed or is running in view
            states = [row.state for row in in_order]
            urgent = (states.index(state) for state in ("failed", "running") if state in states)
            self._table.reveal(next(urgent, round(self._table.scroll_y)))
        self._show_search()
        self._result.show(() if self.has_class("full-log") else self._outcome())

    def _show_status(self, elapsed: float) -> None:
        follower, readiness = self.follower, self._readiness
        (done, total), word = follower.progress.counts, follower.outcome
        tone, counts = OUTCOME_TONES.get(word, "error"), f"{done} of {total} steps"
        if readiness:
            (word, tone), done, total = readiness.status, readiness.ready, readiness.wanted
            counts += f" · {done} of {pluralize(total, 'node')} ready"
        elif word == "succeeded" and (self._awaits_nodes or not self._has_reloaded):
            word, tone = "finishing", "warning"
        if readiness and (self._ready_at or readiness.has_answers):
            elapsed = (self._ready_at or time.time()) - follower.progress.first_at
        filled = 20 * done // total if total else 20 if word == "succeeded" else 0
        bar: Line = [("█" * filled, tone), ("░" * (20 - filled), "muted")]
        self._status.show(
            [(f" {word:12}", tone), *bar, (f" {counts}", "")],
            [(f"{format_duration(elapsed)} ", "")],
        )

    def _show_search(self) -> None:
        progress, ended = self.follower.progress, self.follower.ended
        status = "" if ended else search_status(progress, self.app.home.now())
        lines = [*paragraphs(status, "warning"), *attempt_lines(progress, has_ended=ended)]
        self._tried.show(() if self.has_class("full-log") else lines)

    def _row(self, row: fold.Row, now: float) -> Row:
        cloud = clouds().get(self.follower.progress.provider)
        token = fold.urn_type(row.urn)
        mark, tone = _MARKS[row.state]
        word, elapsed = row.word, row.elapsed(now)
        if self.follower.ended:
            mark, word = _UNFINISHED.get(row.state, (mark, word))
        cells = (
            fold.urn_name(row.urn),
            cloud.resource_type(token).title if cloud else token,
            f"{mark} {word}".ljust(12),
            "" if elapsed is None else format_duration(elapsed),
        )
        return Row(row.urn, cells, tone=tone)

    def _outcome(self) -> Iterator[Line]:
        finished = self.follower.progress.finished
        if self._failure:
            yield from failure_lines(self._failure)
        if self._readiness:
            yield from self._readiness.headline()
        if finished:
            for remark in finished.remarks:
                yield from paragraphs(f"! {remark}", "warning")
            if self._readiness:
                yield from self._readiness.nodes()
            for node in () if self._awaits_nodes else finished.nodes:
                private = f"  private {node.private_address}" if node.private_address else ""
                address = node.address or node.state
                yield [(f"{node.name}  ", "bold"), (address, ""), (private, "muted")]

    def on_table_chosen(self, event: Table.Chosen) -> None:
        name = event.row.cells[0]
        self._log.resource = "" if self._log.resource == name else name
        self._log.refilter()

    def action_stamps(self) -> None:
        self._log.stamps = not self._log.stamps
        self._log.refilter()

    def action_original(self) -> None:
        if self._failure:
            self.app.push_screen(Reader.of(self._failure))
