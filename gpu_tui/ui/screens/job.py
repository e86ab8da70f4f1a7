"""One job: how it stands, and the end of its output from all nodes or from one."""

import asyncio
from collections import Counter
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.binding import Binding

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.jobs import text
from gpu_tui.jobs.model import Job, Run, merge
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.logs import LogFollower
from gpu_tui.ui.dialogs import Chooser
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.job_tail import JobTail
from gpu_tui.ui.page import flow
from gpu_tui.ui.screens.job_actions import JOB_BINDINGS, JobKeys
from gpu_tui.ui.screens.log_keys import LogKeys
from gpu_tui.ui.widgets.job_log import JobLog
from gpu_tui.ui.widgets.jobs_table import job_tone, what_follows
from gpu_tui.ui.widgets.lines import Bar, Line, Span
from gpu_tui.ui.widgets.table import Column, Row
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs

_TAIL_BYTES = 256 * 1024  # of what all nodes together have written so far
_LEAST_TAIL_BYTES = 4096  # of each
_RETRY_S = 5
_MOST_NAMED = 4  # with more nodes, their states are counted
_NODE_COLUMNS = [Column("Rank", right=True), Column("Node"), Column("State"), Column("Why")]


def _run_state(run: Run) -> str:
    if run.silent_since and not run.ended:
        return "silent"
    return f"failed ({run.exit_status})" if run.state == "failed" and run.exit_status else run.state


class JobPage(JobKeys, LogKeys):
    AUTO_FOCUS = "#log"
    BINDINGS = [
        *JOB_BINDINGS,
        Binding("o", "next_node", "node", tooltip="Show only the next node, and then all again"),
        Binding("O", "choose_node", "Choose a node from a list", show=False),
        Binding("slash", "search", "search", tooltip="Search the log"),
        Binding("m", "matches", "matches", tooltip="Show only the lines that match, or all"),
        Binding("n", "find(1)", "Next match", show=False),
        Binding("N", "find(-1)", "Previous match", show=False),
        Binding("s", "severity", "severity", tooltip="Minimum severity, by the words in a line"),
        Binding("f", "full", "Log on the full screen", show=False),
        Binding("w", "wrap", "Wrap long lines", show=False),
        Binding("y", "copy", "Copy the pane's text, also over SSH", show=False),
        Binding("S", "save", "Save the pane's text to a file", show=False),
    ]
    _log: JobLog

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.heading = f"Job {job.id} on {job.fleet}"
        self._job, self._jobs = job, FleetJobs(self.app.home, job.fleet)
        self._node = ""  # all
        self._failure: Failure | None = None
        self._status = Bar(classes="bar")
        self._about = TextPane(classes="plain fitted")
        self._log = JobLog()
        self._whole = Bar()
        self._whole.styles.height = 1

    @property
    def job(self) -> Job:
        return self._job

    @property
    def log_name(self) -> str:
        return f"{self._job.fleet}-{self._job.id}"

    def body(self) -> ComposeResult:
        yield from (self._status, self._about, self._log, self._whole)

    def on_mount(self) -> None:
        self._show_node("")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("next_node", "choose_node"):
            return len(self._job.runs) > 1
        return (
            bool(self.search) if action == "matches" else super().check_action(action, parameters)
        )

    def _show_node(self, node: str) -> None:
        """Follow one node or all, afresh: a busy node may have pushed a quiet one's lines out."""
        self._node, job = node, self._job
        names = [run.node for run in job.runs if node in ("", run.node)]
        digits = len(str(len(names) - 1))
        labels = {name: f"{rank:{digits}}" if names[1:] else "" for rank, name in enumerate(names)}
        title = "Log of all nodes, by rank" if names[1:] else f"Log of {names[0]}"
        tail = self._log.start_over(title, labels)
        last_bytes = max(_LEAST_TAIL_BYTES, _TAIL_BYTES // len(names))
        self.run_worker(self._follow(tail, last_bytes), group="log", exclusive=True)
        whole = self.app.home.command(f"job logs {job.fleet} {job.id}")
        self._whole.show([(f" The whole log: {whole}", "muted")])

    async def _follow(self, tail: JobTail, last_bytes: int) -> None:
        follower = LogFollower(self._jobs, self._job, tail, self._node, last_bytes)
        while True:
            try:
                follower.job = await self._look(follower.job)  # which tells where the logs end
                if (await follower.follow(self._look)).is_over:
                    return
            except EXPECTED as error:
                self._failure = Failure.of(error)
            await asyncio.sleep(_RETRY_S)  # also for a job that seems lost, and may answer again

    async def _look(self, job: Job) -> Job:
        self._job, self._failure = await self._jobs.look(job), None
        self.tick()
        return self._job

    def update(self) -> None:
        home, board = self.app.home, self.app.board
        if not self._job.is_settled and (stored := self._jobs.store.load(self._job.id)):
            self._job = merge(self._job, stored)  # the watcher, or a cancel, may know more
        job = self._job
        attempt = f"attempt {job.attempt} of {job.last_attempt} · " if job.last_attempt > 1 else ""
        self._status.show(
            [(f" {job.state}  ", job_tone(job.state)), (text.row(job, 0)[-1], "")],
            [(f" {attempt}{format_duration(job.duration(home.now()))} ", "")],
        )
        lines = [
            self._node_states(),
            *self._news(),
            *what_follows(job, board.jobs.duties.get(job.id)),
        ]
        self._about.show(() if self.has_class("full-log") else lines)

    def _node_states(self) -> Line:
        runs = self._job.runs
        spans: list[Span] = []
        if len(runs) <= _MOST_NAMED:
            for rank, run in enumerate(runs):
                name = f"rank {rank}" if runs[1:] else run.node
                spans += [
                    (" · ", "muted"),
                    (f"{name} ", ""),
                    (_run_state(run), job_tone(run.state)),
                ]
        else:
            for (label, state), count in Counter((_run_state(r), r.state) for r in runs).items():
                nodes = f"{pluralize(count, 'node')} "
                spans += [(" · ", "muted"), (nodes, ""), (label, job_tone(state))]
        return spans[1:]

    def _news(self) -> Iterator[Line]:
        job, now = self._job, self.app.home.now()
        if self._failure:
            yield from failure_lines(self._failure)
        if job.state == "running":
            yield from paragraphs(text.trouble(job, now), "warning")
        else:
            yield from paragraphs(text.outcome(job, now), job_tone(job.state))

    def searched(self) -> None:
        if self._log.only_matches:
            self._log.search, self._log.only_matches = self.search, bool(self.search)
            self._log.refilter()
        else:
            super().searched()

    def action_matches(self) -> None:
        self._log.only_matches = not self._log.only_matches
        self._log.refilter()

    def action_next_node(self) -> None:
        names = ["", *(run.node for run in self._job.runs), ""]
        self._show_node(names[names.index(self._node) + 1] if self._node in names else "")

    @flow
    async def action_choose_node(self) -> None:
        rows = [Row("", ("", "All nodes", "", ""))]
        for rank, run in enumerate(self._job.runs):
            rows.append(Row(run.node, (str(rank), run.node, _run_state(run), run.why)))
        node = await self.app.push_screen_wait(Chooser("Show the log of", _NODE_COLUMNS, rows))
        if node is not None:
            self._show_node(node)
