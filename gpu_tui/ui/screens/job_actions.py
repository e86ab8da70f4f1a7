"""The keys that act on a job, which are the same in a fleet's jobs and on the job's own page."""

from textual.binding import Binding

from gpu_tui.jobs.model import Job
from gpu_tui.ui.page import Page, flow

JOB_BINDINGS = [
    Binding("K", "job('cancel')", "cancel job", tooltip="Cancel the job, or its `then` action"),
    Binding("F", "job('fetch')", "fetch", tooltip="Fetch the job's results"),
    Binding("a", "job('again')", "again", tooltip="Run the job again"),
]


class JobKeys(Page):
    @property
    def job(self) -> Job | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "job":
            return super().check_action(action, parameters)
        if self.app.read_only or not (job := self.job):
            return False
        if parameters == ("cancel",) and job.is_over:
            duties = self.app.board.jobs.duties.get(job.id)
            return bool(duties and (job.then or duties.problem))
        return True

    @flow
    async def action_job(self, name: str) -> None:
        if self.job:
            await self.app.run_job_flow(name, self.job)
            await self.app.reload()
