"""Starting a job, and giving it to the watcher whatever happens to the start."""

import asyncio
from functools import partial

from gpu_tui.base.errors import Failure
from gpu_tui.base.threads import in_background
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.launch import start_job
from gpu_tui.operations.jobs.request import expiry_warning
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.job_start import JobStart
from gpu_tui.watch.daemon import refresh_watcher


def begin(app: BaseApp, start: JobStart) -> None:
    """Mark a start as running at once, so that no second key can begin it again."""
    code = start.review.code
    sending = f", then sending {code.summary}" if code else ""
    start.progress = [f"Checking that the nodes are ready{sending}…"]
    start.failure, start.is_running = None, True
    app.job_starts[start.fleet] = start


async def launch(app: BaseApp, start: JobStart) -> None:
    """Set the start's `job`, `failure`, or both. Without a job it stays, for another try."""
    try:
        with app.doing(f"A job is starting on {start.fleet} (J shows it)"):
            try:
                await _start(app, start)
            finally:
                await _hand_over(app, start)
    except EXPECTED as error:
        start.failure = Failure.of(error)
    finally:
        start.is_running = False
    if start.job:
        app.job_starts.pop(start.fleet, None)


async def _start(app: BaseApp, start: JobStart) -> None:
    jobs = FleetJobs(app.home, start.fleet)

    def warn(text: str) -> None:
        if text != expiry_warning(app.home, jobs.record(), start.review.request.timeout):
            app.tell(text, "warning")  # the review has shown that one

    earlier = {job.id for job in jobs.store.open()}
    start.task = asyncio.create_task(start_job(jobs, start.review, start.progress.append, warn))
    try:
        start.job = await start.task
    except asyncio.CancelledError:
        new = (job for job, _ in jobs.store.pending() if job.id not in earlier)
        start.job = next((job for job in new if job.command == start.review.request.command), None)
        start.failure = Failure("The start was cancelled.")
        if start.job:
            start.failure = Failure(f"Job {start.job.id} had begun already.", "K cancels it.")
        if _is_quitting():
            raise


async def _hand_over(app: BaseApp, start: JobStart) -> None:
    if job := start.job:
        app.awaited_jobs[job.id] = job
        work = partial(refresh_watcher, app.home)
        if _is_quitting():  # the exit would not wait for a thread
            work()
        else:
            await in_background(work)


def _is_quitting() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())
