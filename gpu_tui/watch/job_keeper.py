"""Seeing a job through: restarting it, saving its logs and results, and then ending its fleet.

All progress is in the job's `Duties`. So the watcher and a command that waits for the job run the
same steps, whichever comes first, and either can take over from the other.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.base.files import try_lock
from gpu_tui.jobs import text
from gpu_tui.jobs.model import Job
from gpu_tui.jobs.transfer import checked_path
from gpu_tui.operations.client import Report
from gpu_tui.operations.jobs import results
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.watch.job_alarms import kept_notice
from gpu_tui.watch.job_steps import JobSteps

_GIVEN_UP = "Nothing waits for its results any more."


class JobKeeper:
    def __init__(self, jobs: FleetJobs, log: Report = lambda text: None) -> None:
        """`log` is the watcher's. What the user must know also goes to the duties' notices."""
        self._jobs, self._log = jobs, log

    async def look(self, job: Job) -> Job:
        """Return how a job stands, having ended or restarted it on its nodes if that is due."""
        job = await self._jobs.look(job)
        await self._jobs.end_peers(job)
        if job.state == "running":
            with self._steps(job) as steps:
                job = await steps.while_running() if steps else job
        return job

    async def finish(self, job: Job) -> None:
        """Do what is due for a job that has ended, unless another process is at it."""
        with self._steps(job) as steps:
            if steps:
                await steps.after_end()

    async def finish_now(self, job: Job) -> None:
        """Do the same after any other process, and try at once what has failed there."""
        async with self._steps_in_turn(job) as steps:
            if steps:
                await steps.after_end(at_once=True)

    async def cancel(self, job: Job) -> str:
        """End a job, or call off what was to follow one that has ended. Return what was done."""
        home = self._jobs.home
        if job.is_over:
            return f"{text.outcome(job, home.now())} {await self._call_off(job)}".strip()
        said = text.outcome(await self._jobs.cancel(job), home.now())
        keep = home.command(f"job cancel {job.fleet} {job.id}")
        follows = f" --then {job.then} still follows. To keep the fleet, repeat: {keep}"
        return said + follows if job.then else said

    async def _call_off(self, job: Job) -> str:
        """Call off `--then` if it is still to come, or else give up results that are not here."""
        jobs, store = self._jobs, self._jobs.store
        duties = store.duties(job.id)
        if not (duties or jobs.is_current(job)) or (duties and duties.stage == "done"):
            return ""
        if job.then and not (duties and duties.stage == "blocked"):
            said = kept_notice(job)
            store.save(replace(job, then=None))  # at once: a fetch may hold the lock for hours
            duties = store.duties(job.id)
            must_wait = bool(duties and duties.stage == "ending")  # to learn which was first
        elif must_wait := bool(duties and duties.problem):
            said = f"{_GIVEN_UP if job.awaits_fetch else ''} {kept_notice(job)}".strip()
        elif job.awaits_fetch and not duties:
            said = _GIVEN_UP
            store.save(replace(job, awaits_fetch=False))
        else:
            return ""
        if must_wait:
            async with self._steps_in_turn(job) as steps:
                if steps:
                    steps.call_off()
        if (error := await jobs.conclude(job)) and not duties:
            raise GpuTuiError(
                f"The computer of {job.author} cannot be told, since no node takes the message. "
                f"{error_text(error)}"
            )
        if (record := jobs.record(reload=True)).state == "busy" and job.then:
            return f"{job.fleet} is being changed, so it may be too late to cancel --then."
        is_up = record.live_spec and not record.is_off
        return said if is_up else f"It is too late: {job.fleet} is {record.state}."

    async def fetch(self, job: Job, paths: Sequence[str] = (), folder: Path | None = None) -> str:
        """Fetch at the user's word, and return what was done. That can end an alarm."""
        folder = folder.resolve() if folder else results.default_folder(self._jobs, job)
        paths = paths or job.fetch
        said = await results.fetch(self._jobs, job, paths, folder)
        is_whole = set(map(checked_path, job.fetch)) <= set(map(checked_path, paths))
        with self._steps(job) as steps:
            if not (steps and steps.duties.problem and job.is_over):
                return said
            if steps.duties.stage == "saving":
                steps.duties.due = 0  # the nodes answer again, so the watcher need not wait
            if steps.duties.stage != "blocked" or (job.awaits_fetch and not is_whole):
                return said
            steps.duties.is_saved |= is_whole
            said = f"{said} {steps.call_off()}".strip()
        await self._jobs.conclude(job)
        return said

    @contextmanager
    def _steps(self, job: Job) -> Iterator[JobSteps | None]:
        """Yield None if the duties are another computer's, or another process is at them."""
        store = self._jobs.store
        with try_lock(store.folder(job.id) / "lock") as is_ours:
            duties = store.duties(job.id) if is_ours else None
            steps = JobSteps(self._jobs, job, duties, self._log) if duties else None
            try:
                yield steps
            finally:
                if steps:
                    steps.save()

    @asynccontextmanager
    async def _steps_in_turn(self, job: Job) -> AsyncIterator[JobSteps | None]:
        while self._jobs.store.duties(job.id):
            with self._steps(job) as steps:
                if steps:
                    yield steps
                    return
            await asyncio.sleep(0.1)
        yield None
