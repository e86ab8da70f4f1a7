"""The tasks that recur while the app is open. They load and start after its first frame."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gpu_tui.base.errors import Failure, GpuTuiError, reported_to
from gpu_tui.operations.environment import records_may_lag
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.monitor import FleetMonitor
from gpu_tui.ui.page import Page
from gpu_tui.watch.daemon import ensure_watcher

RELOAD_EVERY_S = 1.0
OBSERVE_EVERY_S = 60.0
_BOOTING_EVERY_S = 10
_FLEETS_AT_ONCE = 4  # each may open hundreds of connections
_SYNC_EVERY_S = 60
_RESTART_WATCHER_AFTER_S = 10


@contextmanager
def _alarm_on_failure(app: BaseApp, what: str) -> Iterator[None]:
    """Show a task's failure as an alarm, until the task succeeds again."""
    before = app.failing_jobs.get(what)
    try:
        yield
    except EXPECTED as error:
        app.failing_jobs[what] = Failure.of(error).message
    else:
        app.failing_jobs.pop(what, None)
    if app.failing_jobs.get(what) != before and isinstance(app.screen, Page):
        app.screen.update_bars()


async def keep_reloading(app: BaseApp) -> None:
    """Reload the fleets, and start the watcher whenever one is needed and none is alive."""
    watcher_due = 0.0
    while True:
        is_wanted = app.board.watcher_alive is False and not app.read_only
        if not is_wanted or time.monotonic() >= watcher_due:
            with _alarm_on_failure(app, "The background watcher cannot start"):
                if is_wanted:
                    watcher_due = time.monotonic() + _RESTART_WATCHER_AFTER_S
                    ensure_watcher(app.home, [fleet.record for fleet in app.board.fleets.values()])
        with _alarm_on_failure(app, "This screen is out of date"):
            await app.reload()
        await asyncio.sleep(RELOAD_EVERY_S)


async def keep_syncing(app: BaseApp) -> None:
    """Update the records from a shared backend, and report each problem once."""
    reported: tuple[str, ...] = ()
    while records_may_lag(app.home):
        from gpu_tui.operations.client import sync

        problems = await sync(app.home)
        for problem in set(problems) - set(reported):
            app.tell(problem, "warning")
        reported = problems
        await asyncio.sleep(_SYNC_EVERY_S)


async def keep_observing(app: BaseApp) -> None:
    """Ask each fleet's cloud and nodes regularly, and as soon as an operation has changed one.

    A fleet that a screen is asking is never due here.
    """
    turns, asking = asyncio.Semaphore(_FLEETS_AT_ONCE), set[str]()

    async def ask(monitor: FleetMonitor, every_s: float) -> None:
        try:
            async with turns:
                await monitor.ask(every_s, app.monitors.once)
        finally:
            asking.discard(monitor.record.name)

    while True:
        await asyncio.sleep(RELOAD_EVERY_S)
        records = [fleet.record for fleet in app.board.fleets.values()]
        resting = [app.monitors.of(r) for r in records if r.live_spec and not r.operation]
        for monitor in resting:
            every_s = min(OBSERVE_EVERY_S, _BOOTING_EVERY_S if monitor.is_booting else math.inf)
            if monitor.record.name not in asking and monitor.is_due(every_s):
                asking.add(monitor.record.name)
                app.start(partial(ask, monitor, every_s))
        with _alarm_on_failure(app, "Out of date"):
            if unseen := _unseen(resting):
                raise GpuTuiError(unseen)


def _unseen(monitors: list[FleetMonitor]) -> str:
    """Return which fleets' clouds cannot be asked, and why. A cause that they share stands once."""
    by_cause = defaultdict(list)
    for monitor in monitors:
        if monitor.inventory and monitor.inventory.source != "cloud":
            by_cause[monitor.inventory.problem].append(monitor.record.name)
    return " ".join(f"{', '.join(names)}. {why}" for why, names in by_cause.items())


async def keep_asking_for_jobs(app: BaseApp) -> None:
    """Ask the nodes for their jobs, so that a teammate's shows too.

    A node that does not answer is reported by `keep_observing`, and in the fleet's jobs.
    """
    while True:
        await asyncio.sleep(2 * RELOAD_EVERY_S)
        records = [fleet.record for fleet in app.board.fleets.values()]
        if due := [record for record in records if record.live_spec and not record.operation]:
            from gpu_tui.operations.jobs.fleet_jobs import refresh_all

            with _alarm_on_failure(app, "Jobs are out of date"):
                await refresh_all(app.home, due)
            await asyncio.sleep(OBSERVE_EVERY_S)


async def keep_announcing(app: BaseApp) -> None:
    """Ring the bell at the end of each job, and tell its time and cost, once."""
    told: set[tuple[str, str]] = set()  # with the state: a job that seemed lost can still succeed
    while True:
        await asyncio.sleep(RELOAD_EVERY_S / 2)
        for job_id in app.awaited_jobs.keys() - app.board.jobs.running.keys():
            from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
            from gpu_tui.operations.jobs.results import summary

            jobs = FleetJobs(app.home, app.awaited_jobs.pop(job_id).fleet)
            with reported_to(partial(app.tell, severity="warning")):
                if (job := jobs.store.load(job_id)) and job.state == "running":
                    app.awaited_jobs[job_id] = job  # it is newer than the board
                elif job and (job_id, job.state) not in told:
                    told.add((job_id, job.state))
                    is_well = job.state in ("succeeded", "cancelled")
                    app.bell()
                    app.tell(
                        summary(jobs, job), "information" if is_well else "error", is_long=True
                    )


TASKS = (keep_reloading, keep_syncing, keep_observing, keep_asking_for_jobs, keep_announcing)
