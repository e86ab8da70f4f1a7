"""Fetching a job's results, and saying how that went."""

from collections.abc import Sequence
from pathlib import Path

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.text import format_size, pluralize
from gpu_tui.fleets.spend import cost_between
from gpu_tui.jobs import text
from gpu_tui.jobs.model import Job
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs, on_nodes


class NothingThere(GpuTuiError):
    """All that the nodes have was fetched, and they have no file at one of the paths."""


def results_at_risk(jobs: FleetJobs, job: Job, risk: str) -> GpuTuiError:
    get, drop = (jobs.home.command(f"job {w} {job.fleet} {job.id}") for w in ("fetch", "cancel"))
    where = "" if jobs.store.duties(job.id) else f" on the computer of {job.author}"
    return GpuTuiError(
        f"The results of job {job.id} are not fetched, and {risk}.",
        f"Fetch them with `{get}`{where}, or give them up with `{drop}`.",
    )


def left_to_another_computer(jobs: FleetJobs, job: Job) -> str:
    """Return what the computer that started a job has yet to do, if that is not this one."""
    if jobs.store.duties(job.id) or not jobs.is_current(job):
        return ""
    said = []
    if job.awaits_fetch:
        said.append(f"The computer of {job.author} has yet to fetch the results of job {job.id}.")
    if job.then:
        keep = jobs.home.command(f"job cancel {job.fleet} {job.id}")
        said.append(f"After job {job.id}, the computer of {job.author} may {job.then} {job.fleet}.")
        said += [f"To keep it: {keep}"] if job.is_over else []
    return " ".join(said)


async def fetch(
    jobs: FleetJobs, job: Job, paths: Sequence[str], folder: Path, *, must_exist: bool = True
) -> str:
    """Copy results here, and return a sentence that says so. Raise unless the fetch is whole.

    What the nodes that are left have is fetched even then.
    """
    if not paths:
        raise UsageError(f"Job {job.id} named nothing to fetch.", "Give a path with --fetch.")
    nodes = [node for node in jobs.nodes_of(job).values() if node.state != "stopped"]
    if jobs.record().is_off or not nodes:
        raise GpuTuiError(f"No node of job {job.id} is running, so nothing can be fetched.")
    answers = await on_nodes(nodes, lambda node: jobs.host.reports(node, job.id))
    reached = [node for node in nodes if isinstance(answers[node.name], list)]
    silence = next((each for each in answers.values() if isinstance(each, GpuTuiError)), None)
    # A part of the nodes would be laid out otherwise than all of them, when they answer again.
    if silence and not (reached and job.state == "lost"):
        raise silence
    fetched = await jobs.host.fetch(reached, job, paths, folder)
    total = f"{pluralize(fetched.files, 'file')} ({format_size(fetched.size)})"
    said = " ".join((f"Fetched {total} into {folder}.", *fetched.notes))
    if (newest := next(iter(await jobs.refresh()), job)).started > job.started:
        said += f" Job {newest.id} has started since, and may have changed those files."
    intact = {node.name for node in reached if answers[node.name]}  # a new machine knows no job
    if absent := [run.node for run in job.runs if run.node not in intact]:
        raise GpuTuiError(f"The results of {', '.join(absent)} cannot be reached. {said}")
    if fetched.missing:
        where = f"~/{job.folder}" if job.folder else "the user's home folder"
        lack = f"No node has a file at {', '.join(fetched.missing)}, in {where}."
        if must_exist:
            raise NothingThere(f"{lack} {said}" if fetched.files else lack)
        return f"{said} {lack}"
    return said


def summary(jobs: FleetJobs, job: Job) -> str:
    """Return how a job ended, with its time and what its fleet cost meanwhile."""
    now = jobs.home.now()
    try:
        cost = cost_between(jobs.folder, job.started, job.ended or now)
    except GpuTuiError:  # `cost` reports a damaged ledger
        cost = "unknown"
    return f"{text.outcome(job, now)} Estimated cost: {cost}."


def default_folder(jobs: FleetJobs, job: Job) -> Path:
    """Return where the job was to put its results. For another computer's job, this folder."""
    duties = jobs.store.duties(job.id)
    return Path(duties.results) if duties else Path.cwd()
