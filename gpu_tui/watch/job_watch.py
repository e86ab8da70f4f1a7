"""The watcher's side of jobs: looking at each for as long as this computer has duties for it."""

import asyncio
from contextlib import suppress

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.base.files import try_lock
from gpu_tui.base.paths import Home
from gpu_tui.jobs.duties import Duties
from gpu_tui.jobs.model import Job
from gpu_tui.operations import webhook
from gpu_tui.operations.client import Report
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.logs import look_interval, save_logs
from gpu_tui.watch.job_keeper import JobKeeper

_LONGEST_PAUSE_S = 30
_HEAD_START_S = 20


class JobWatch:
    """One fleet's jobs. An error raises an alarm, and the next check tries again."""

    def __init__(self, home: Home, name: str, log: Report) -> None:
        self._home, self._log = home, log
        self._jobs = FleetJobs(home, name)
        self._keeper = JobKeeper(self._jobs, log)
        self._last_alarm = ""

    async def run(self) -> None:
        store = self._jobs.store
        while store.pending():
            await self.check()
            seen, now = store.pending(), self._home.now()
            due = now + min((_pause(*each, now) for each in seen), default=0)
            while now <= self._home.now() < due and store.pending() == seen:
                await asyncio.sleep(0.5)

    async def check(self) -> bool:
        """Do what is due for each job, and return whether all is well."""
        try:
            for job, _ in self._jobs.store.pending():
                if not self._is_newly_followed(job):
                    await self._check(job)
        except Exception as error:  # noqa: BLE001 - no fault of a job's may end the fleets' limits
            cause = f"gpu-tui has a bug: {error!r}"
            if isinstance(error, GpuTuiError | OSError):
                cause = str(explained(error))
            alarm = f"The jobs of {self._jobs.name} are not managed until this is fixed: {cause}"
            if alarm != self._last_alarm:
                self._last_alarm = alarm
                await webhook.tell(self._home, self._jobs.name, "failed", alarm, self._log)
            await asyncio.sleep(2)
            return False
        self._last_alarm = ""
        return not any(duties.problem for _, duties in self._jobs.store.pending())

    def _is_newly_followed(self, job: Job) -> bool:
        """Return whether a command follows a new job, whose output our logins would hold up.

        Only at first, since that command may be suspended, or stuck on a full pipe.
        """
        if not 0 <= self._home.now() - job.started < _HEAD_START_S:
            return False
        with try_lock(self._jobs.store.follower_lock(job.id)) as is_alone:
            return not is_alone

    async def _check(self, job: Job) -> None:
        job = await self._keeper.look(job)
        if not job.is_over:
            # As it goes, since a node's log is lost with the node. The end reports a failure.
            with suppress(GpuTuiError, TimeoutError):
                async with asyncio.timeout(_LONGEST_PAUSE_S):
                    await save_logs(self._jobs, job)
        if job.state != "running":
            await self._keeper.finish(job)


def _pause(job: Job, duties: Duties, now: float) -> float:
    if not job.is_over:
        return look_interval(job, now)
    return (
        _LONGEST_PAUSE_S
        if duties.stage == "blocked"
        else min(_LONGEST_PAUSE_S, max(1, duties.due - now))
    )
