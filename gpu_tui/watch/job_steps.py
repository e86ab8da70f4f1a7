"""The steps of a job's duties, taken by whoever holds their lock."""

import copy
import shutil
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError, error_text, explained, reported_to
from gpu_tui.base.threads import in_background
from gpu_tui.jobs import text
from gpu_tui.jobs.duties import FATES, Duties, Ending, Notice
from gpu_tui.jobs.model import Job
from gpu_tui.nodes.transport import NodeFault
from gpu_tui.operations import webhook
from gpu_tui.operations.client import Report
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.logs import save_logs
from gpu_tui.operations.jobs.results import NothingThere, fetch, results_at_risk, summary
from gpu_tui.operations.messages import Request, Review
from gpu_tui.operations.observe import observe
from gpu_tui.watch import policies
from gpu_tui.watch.job_alarms import ending_notice, is_same_run, kept_notice
from gpu_tui.watch.job_restart import restart
from gpu_tui.watch.unattended import act

FIRST_RETRY_S, LONGEST_RETRY_S = 5, 600
IN_USE_RETRY_S = 60
LATE_AFTER_S = 60  # from a job's end, after which somebody may have begun to use the fleet


class JobSteps:
    def __init__(self, jobs: FleetJobs, job: Job, duties: Duties, log: Report) -> None:
        self.duties, self._stored = duties, copy.deepcopy(duties)
        self._jobs, self._home, self._job, self._log = jobs, jobs.home, job, log

    def save(self) -> None:
        if self.duties != self._stored:
            self._jobs.store.save_duties(self._job.id, self.duties)
            self._stored = copy.deepcopy(self.duties)

    async def while_running(self) -> Job:
        """Restart the job if that is due, and return it."""
        job, duties = self._job, self.duties
        if not job.awaits_restart:
            duties.told = duties.problem = ""  # it may have seemed lost, and answer again
        elif not job.has_live_runs and self._is_due:
            cause = text.trouble(job.without_restarts(), self._home.now())
            try:
                again = await restart(self._jobs, job, duties, self._log)
            except (GpuTuiError, OSError) as error:
                await self._retry(f"Job {job.id} could not be restarted", error)
                return job
            duties.due = self._home.now() + (0 if again else FIRST_RETRY_S)
            if again:
                duties.problem, duties.failures, duties.is_late = "", 0, False
                news = f"Job {job.id} restarted, as attempt {again.attempt} of {job.last_attempt}."
                await self._tell("restarted", f"{news} {cause}")
                return again
        return job

    async def after_end(self, *, at_once: bool = False) -> None:
        job, duties = self._job, self.duties
        if duties.stage == "done":
            return
        if duties.stage == "running" and duties.told != job.state:
            duties.told = job.state
            await self._post("job", summary(self._jobs, job))
            self.save()
        if not job.is_over:  # a node is silent, and may come back
            duties.problem = f"{text.outcome(job, self._home.now())} {self._stays()}"
            return
        if at_once and duties.problem:
            duties.due = 0
        published = None if duties.stage == "running" else self._intentions()
        if duties.stage == "running":
            duties.stage, duties.due, duties.problem, duties.failures = "saving", 0, "", 0
        if duties.stage == "saving" and self._is_due:
            await self._save_results()
            self.save()
        if self.duties.stage == "done":
            self.call_off()
        elif duties.stage != "saving":
            await self._yield_to_others()
        if self._intentions() != published:
            await self._jobs.conclude(job)  # if no node takes it, others only know less
        if duties.stage == "ending" and self._is_due:
            await self._end_fleet()

    def call_off(self) -> str:
        """Give up what is left to do, and return a sentence if `--then` was part of that."""
        then = self._intentions()[1] if self.duties.stage != "done" else None
        self._jobs.store.save(replace(self._job, awaits_fetch=False, then=None))
        self._finish()
        return kept_notice(replace(self._job, then=then))

    def _finish(self) -> None:
        self.duties.stage, self.duties.problem = "done", ""
        if (code := self._jobs.store.code(self._job.id)).exists():
            with reported_to(self._log):
                shutil.rmtree(code)

    def _intentions(self) -> tuple[bool, Ending | None]:
        """Return the job's `awaits_fetch` and `then` now. `job cancel` clears them at any time."""
        job = self._jobs.store.load(self._job.id) or self._job
        return job.awaits_fetch, job.then

    async def _yield_to_others(self) -> None:
        """Give up if `--then` was called off, or the fleet is no longer as the job left it."""
        job, (awaits_fetch, then) = self._job, self._intentions()
        is_up = is_same_run(self._jobs.record(reload=True), job, self.duties)
        if self.duties.stage == "ending" and not then:
            self.call_off()
            await self._tell("kept", f"--then of job {job.id} was cancelled. {job.fleet} stays up.")
        elif not self._is_latest() and not (is_up and awaits_fetch):  # that alarm must stay
            if (said := self.call_off()) and self._jobs.record().state == "deployed":
                why = "Another job has followed" if is_up else "The fleet was restarted since"
                await self._tell("kept", f"{why} job {job.id}. {said}")

    @property
    def _is_due(self) -> bool:
        # A wait that is longer than any of ours means that the clock was set back.
        longest = max(LONGEST_RETRY_S, self.duties.keep_failed)
        return not 0 < self.duties.due - self._home.now() <= longest

    async def _save_results(self) -> None:
        jobs, job, duties = self._jobs, self._job, self.duties
        has_succeeded, failures = job.state == "succeeded", []
        try:
            if job.fetch:  # a job that failed may never have written its results
                folder = Path(duties.results)
                said = await fetch(jobs, job, job.fetch, folder, must_exist=has_succeeded)
                duties.notices.append(Notice(said))
        except GpuTuiError as error:
            failures.append(error)
        is_fetched = all(isinstance(failure, NothingThere) for failure in failures)
        what = f"The {'results' if failures else 'logs'} of job {job.id} are not all here"
        try:
            await save_logs(jobs, job)
        except GpuTuiError as error:
            failures.append(error)
        is_up, is_lost = is_same_run(jobs.record(reload=True), job, duties), job.state == "lost"
        if failures and isinstance(failures[0], NodeFault) and is_up and not is_lost:
            await jobs.ask_cloud()  # so that a node that is gone is not tried for ever
            await self._retry(what, failures[0])
            return
        duties.problem, duties.failures, duties.is_saved = "", 0, not failures
        if is_lost or is_fetched:
            jobs.store.save(replace(job, awaits_fetch=False))  # the nodes have no more to give
        _, then = self._intentions()
        if not (failures or is_lost):
            duties.stage = "ending" if then else "done"
            duties.due = self._home.now() + (0 if has_succeeded else duties.keep_failed)
            duties.is_late |= not has_succeeded and duties.keep_failed > 0
            if then and not self._is_due:
                await self._tell("ending", ending_notice(self._home, job, duties))
            return
        is_blocked = is_up and (then or (job.fetch and not is_lost))
        duties.stage = "blocked" if is_blocked else "done"
        cause = f"{what}. {error_text(failures[0])}" if failures else f"Job {job.id} was lost."
        if is_blocked or (failures and job.fetch):
            await self._alarm(f"{cause} {self._stays()}" if is_up else cause)

    def _is_latest(self) -> bool:
        """Return whether the fleet is still as the job left it, by what this computer knows."""
        job = self._job
        others = (each for each in self._jobs.store.all() if each.id != job.id)
        is_followed = any(each.started > job.started or each.state == "running" for each in others)
        return is_same_run(self._jobs.record(reload=True), job, self.duties) and not is_followed

    async def _end_fleet(self) -> None:
        job, duties = self._job, self.duties
        assert job.then
        fate = FATES[job.then]
        duties.is_late |= self._home.now() - (job.ended or 0) > LATE_AFTER_S
        request = Request(job.then, job.fleet, reason=f"job {job.id} has ended: {job.state}")
        if (record := self._jobs.record(reload=True)).state == "busy":
            return
        try:
            if is_done := not duties.is_late or await self._is_unused():
                duties.notices.append(Notice(f"Running `{job.then}` on {job.fleet}."))
                self.save()
                is_done = await act(
                    self._home,
                    record,
                    request,
                    self._is_unused,
                    self._log,
                    delete_data=duties.delete_data,
                )
        except (GpuTuiError, OSError) as error:
            if (kind := Failure.of(error).kind) == "cancelled":
                await self._tell("kept", self.call_off())
            elif kind in ("stale", "busy"):  # somebody was first, and the next look decides
                duties.is_late = True
            else:
                await self._retry(f"{job.fleet} could not be {fate}", error)
            return
        if is_done:
            self._finish()
            await self._tell("ended", f"{job.fleet} was {fate} after job {job.id}.")
            return
        duties.due, duties.is_late, duties.problem = self._home.now() + IN_USE_RETRY_S, True, ""
        await self._yield_to_others()
        waits = Notice(f"{job.fleet} is in use. It is {fate} once nobody uses it.")
        if duties.stage == "ending" and waits not in duties.notices:
            duties.notices.append(waits)

    async def _is_unused(self, review: Review | None = None) -> bool:
        """Return whether `--then` stands, no job has followed and, if late, nobody is at work."""
        jobs = self._jobs
        known = await jobs.refresh(ask_cloud=True)
        if jobs.starting or not self._is_latest() or not self._intentions()[1]:
            return False
        if owed := next((job for job in known if job.awaits_fetch and jobs.is_current(job)), None):
            raise results_at_risk(jobs, owed, "would be lost")
        if not self.duties.is_late:
            return True
        _, readings = await observe(self._home, jobs.record())
        return not any(map(policies.is_in_use, readings))

    def _stays(self) -> str:
        job = self._job
        again = self._home.command(f"job fetch {job.fleet} {job.id}")
        way_out = f"Try `{again}`, and end" if job.fetch else "End"
        return f"{job.fleet} STAYS UP AND BILLING. {way_out} the fleet yourself."

    async def _retry(self, what: str, error: GpuTuiError | OSError) -> None:
        duties = self.duties
        pause = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(duties.failures, 20))
        duties.due, duties.failures = self._home.now() + pause, duties.failures + 1
        duties.is_late = True
        stays = f"{self._job.fleet} STAYS UP AND BILLING while the watcher tries again."
        await self._alarm(f"{what}. {error_text(explained(error))} {stays}")

    async def _alarm(self, problem: str) -> None:
        is_new, self.duties.problem = not self.duties.problem, problem
        if is_new:
            await self._tell("failed", problem, is_urgent=True)

    async def _tell(self, event: str, news: str, *, is_urgent: bool = False) -> None:
        self.duties.notices.append(Notice(news, is_urgent))
        await self._post(event, news)

    async def _post(self, event: str, news: str) -> None:
        self._log(news)
        try:
            await in_background(lambda: webhook.post(self._home, self._job.fleet, event, news))
        except GpuTuiError as error:
            self._log(str(error))
            self.duties.notices.append(Notice(error_text(error)))
