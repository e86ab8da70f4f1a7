"""Waiting for a job at the command line: its output, Ctrl+C, its end, and what follows that."""

import asyncio
import shutil
import sys

import click

from gpu_tui.base.files import try_lock
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration
from gpu_tui.cli.common import wait_for
from gpu_tui.cli.output import ask, print_err, ring_bell
from gpu_tui.cli.streams import has_terminal
from gpu_tui.jobs import text
from gpu_tui.jobs.model import Job
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.logs import LogFollower, last_lines, look_interval
from gpu_tui.operations.jobs.results import left_to_another_computer, summary
from gpu_tui.watch.job_keeper import JobKeeper

DETACHED = 130


class LogPrinter:
    """A `LogView` on the standard streams. A terminal also shows the line that is being written."""

    def __init__(self, has_names: bool) -> None:
        self._has_names = has_names
        self._is_live, self._is_mid_line = sys.stdout.isatty(), False

    def show(self, node: str, lines: list[str], unfinished: str) -> None:
        prefix = f"{node}: " if self._has_names else ""
        if lines:
            self.clear()
            click.echo(prefix + f"\n{prefix}".join(lines))  # they are printable already
        if unfinished and self._is_live:
            from rich.cells import chop_cells

            width = max(1, shutil.get_terminal_size().columns - 1)
            line = chop_cells(f"{prefix}{unfinished[: 4 * width]}".expandtabs(), width)[0]
            click.echo(f"\r{line}\x1b[K", nl=False)
            self._is_mid_line = True

    def note(self, text: str, colour: str | None = "yellow") -> None:
        self.clear()
        print_err(text, colour)

    def clear(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            click.echo("\r\x1b[K", nl=False)


def way_back(home: Home, job: Job) -> str:
    follow = home.command(f"job logs {job.fleet} {job.id} --follow")
    return f"It keeps running if you leave. To reattach: {follow}"


def attach(jobs: FleetJobs, job: Job, *, shows_logs: bool) -> int:
    """Wait for a job, do what is due after it, and return its exit status."""
    with try_lock(jobs.store.follower_lock(job.id), shared=True):
        return _attach(jobs, job, shows_logs)


def _attach(jobs: FleetJobs, job: Job, shows_logs: bool) -> int:
    waiter = _Waiter(jobs, job, shows_logs)
    while True:
        try:
            job = wait_for(waiter.wait_for_end())
            break
        except KeyboardInterrupt:
            waiter.printer.clear()
            choice = _ask_on_interrupt(job) if shows_logs and has_terminal() else "d"
        except OSError:  # its reader has gone, which is no reason to end a job
            print_err(way_back(jobs.home, job))
            raise
        if choice == "d":
            print_err(f"\nDetached from job {job.id}. {way_back(jobs.home, job)}")
            return DETACHED
        if choice == "c":
            print_err(cancelling(job))
            wait_for(jobs.cancel(job))
    ring_bell()
    try:
        return wait_for(waiter.see_through(job))
    except KeyboardInterrupt:
        if any(job.id == each.id for each, _ in jobs.store.pending()):
            keep = jobs.home.command(f"job cancel {job.fleet} {job.id}")
            then = f", and --then {job.then} follows. To cancel that: {keep}" if job.then else "."
            print_err(f"\nThe watcher is still saving job {job.id}'s output{then}", "yellow")
        return DETACHED


def cancelling(job: Job) -> str:
    return f"Cancelling job {job.id}: SIGTERM now, and SIGKILL in {format_duration(job.grace)}."


def _ask_on_interrupt(job: Job) -> str:
    question = f"\nJob {job.id} is running. Detach (d), cancel it (c), or keep following (Enter)"
    try:
        while (answer := ask(question).lower()) not in ("d", "detach", "c", "cancel", ""):
            continue
    except (KeyboardInterrupt, click.Abort):
        return "d"
    return answer[:1]


class _Waiter:
    def __init__(self, jobs: FleetJobs, job: Job, shows_logs: bool) -> None:
        self._jobs, self._job = jobs, job
        self.printer = LogPrinter(has_names=len(job.runs) > 1)
        self._follower = LogFollower(jobs, job, self.printer) if shows_logs else None
        self._keeper = JobKeeper(jobs)
        self._notices_shown = 0
        self._trouble: object = None

    async def wait_for_end(self) -> Job:
        if self._follower:
            return await self._follower.follow(self._look)
        while (job := await self._look(self._job)).state == "running":
            await asyncio.sleep(look_interval(job, self._jobs.home.now()))
        return job

    async def see_through(self, job: Job) -> int:
        """Report the job's end, and wait until nothing more is due now."""
        jobs, culprit = self._jobs, job.culprit
        self.printer.note(summary(jobs, job), "green" if job.state == "succeeded" else "red")
        if culprit and job.state == "failed" and (job.runs[1:] or not self._follower):
            await self._print_last_lines(job, culprit.node)
        finishing = asyncio.create_task(self._keeper.finish_now(job))
        while not finishing.done():
            await asyncio.wait([finishing], timeout=0.2)
            self._print_notices(job)
        finishing.result()
        if elsewhere := left_to_another_computer(jobs, job):
            self.printer.note(elsewhere)
        duties = jobs.store.duties(job.id)
        is_undone = duties and (duties.problem or (job.fetch and not duties.is_saved))
        return job.exit_status or int(bool(is_undone))

    async def _print_last_lines(self, job: Job, node: str) -> None:
        if lines := await last_lines(self._jobs, job, node):
            print_err("\n  ".join((f"The last lines of {node}:", *lines)))

    async def _look(self, job: Job) -> Job:
        self._job = job = await self._keeper.look(job)
        trouble = [(run.state, bool(run.silent_since)) for run in job.runs]
        if trouble != self._trouble and job.state == "running":
            if said := text.trouble(job, self._jobs.home.now()):
                self.printer.note(said)
            self._trouble = trouble
        if job.state == "running":
            self._print_notices(job)
        return job

    def _print_notices(self, job: Job) -> None:
        if duties := self._jobs.store.duties(job.id):
            for notice in duties.notices[self._notices_shown :]:
                if not (notice.is_urgent and duties.is_saved and not duties.problem):  # outdated
                    self.printer.note(notice.text, "red" if notice.is_urgent else None)
            self._notices_shown = len(duties.notices)
