"""Commands for the jobs that `run` has started. Their imports are local for `--help`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpu_tui.base.errors import Failure
from gpu_tui.base.paths import Home
from gpu_tui.cli import common
from gpu_tui.cli.common import command, find_fleet, fleet_argument, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.cli.result import ABORTED, current_result, result_option
from gpu_tui.fleets.overview import Fleets
from gpu_tui.jobs import text
from gpu_tui.jobs.model import Job
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.names import pick_node
from gpu_tui.watch.abandoned import dismiss

if TYPE_CHECKING:
    from gpu_tui.operations.jobs.fleet_jobs import FleetJobs


@command("gpu-tui jobs trainers --json", name="jobs")
@fleet_argument(required=False)
@common.json_option
def list_jobs(home: Home, fleet: str | None, as_json: bool) -> None:
    """List the jobs of one fleet or all, newest first."""
    from gpu_tui.operations.jobs.fleet_jobs import refresh_all
    from gpu_tui.operations.jobs.request import refuse_cluster
    from gpu_tui.operations.jobs.results import left_to_another_computer

    if not fleet:
        common.sync_records(home)
    chosen = [find_fleet(home, fleet)] if fleet else Fleets(home).all()
    if fleet and (spec := chosen[0].spec):
        refuse_cluster(home, spec)
    for problem in filter(None, (each.record_problem for each in chosen)):
        print_err(str(problem), "yellow")
    fleets = wait_for(refresh_all(home, (each.record for each in chosen), ask_cloud=True)).values()
    found = [job for each in fleets for job in each.store.all()]
    found.sort(key=lambda job: job.started, reverse=True)
    if as_json:
        print_json(list(map(text.job_json, found)))
    elif found:
        rows = ((job.fleet, *text.row(job, home.now())) for job in found)
        print_table([heading.upper() for heading in ("Fleet", *text.HEADINGS)], rows)
    else:
        print_err(f"No jobs. `{home.command('run FLEET -- COMMAND')}` starts one.")
    for each in fleets:
        if each.problems:
            print_err(f"{each.name} is listed as last seen. {each.problems[0]}", "yellow")
        for newest in each.store.all()[:1]:
            if elsewhere := left_to_another_computer(each, newest):
                print_err(elsewhere, "yellow")
    for job in found:
        if not job.is_over and (trouble := text.trouble(job, home.now())):
            print_err(f"Job {job.id}: {trouble}", "yellow")


@click.group("job")
def job_group() -> None:
    """Follow, wait for, cancel or fetch from a job.

    With no ID, the job is the one that is running, or else the newest.

    \b
    Example:
      gpu-tui job logs trainers --follow
    """


def _on_a_job(name: str, example: str) -> Callable[[Callable[..., Any]], click.Command]:
    def decorate(function: Callable[..., Any]) -> click.Command:
        with_id = click.argument("job_id", metavar="[ID]", default="")(function)
        made = command(example, name=name)(fleet_argument()(with_id))
        job_group.add_command(made)
        return made

    return decorate


def _find(home: Home, fleet: str, job_id: str, **options: bool) -> tuple["FleetJobs", Job]:
    from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
    from gpu_tui.operations.jobs.request import refuse_cluster

    if (found := find_fleet(home, fleet)).spec:
        refuse_cluster(home, found.spec)
    jobs = FleetJobs(home, found.name)
    result = current_result()
    result.default_kind = "other"
    job = wait_for(jobs.find(job_id, **options))
    result.extra |= {"id": job.id}
    return jobs, job


def _report_job(jobs: "FleetJobs", job: Job) -> Job:
    """Put the job in the result as it is by now, and return that."""
    job = jobs.store.load(job.id) or job
    current_result().extra |= {"job": text.job_json(job)}
    return job


@_on_a_job("logs", "gpu-tui job logs trainers --node 0 --follow")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the job ends.")
@click.option("--node", default="", help="Only this node, by name, name suffix or rank.")
def job_logs(home: Home, fleet: str, job_id: str, follow: bool, node: str) -> int:
    """Print a job's output."""
    from gpu_tui.cli.attach import LogPrinter
    from gpu_tui.operations.jobs.logs import LogFollower

    jobs, job = _find(home, fleet, job_id)
    name = node and pick_node([Node(run.node) for run in job.runs], node).name
    printer = LogPrinter(has_names=len(job.runs) > 1 and not name)
    follower = LogFollower(jobs, job, printer, name)
    try:
        wait_for(follower.follow() if follow else follower.show_so_far())
    finally:
        printer.clear()
    print_err(text.outcome(follower.job, home.now()))
    return int(not follower.is_whole)


@_on_a_job("wait", "gpu-tui job wait trainers")
@result_option
def job_wait(home: Home, fleet: str, job_id: str) -> int:
    """Wait for a job, its fetch and its --then, and exit with its status."""
    from gpu_tui.cli.attach import attach

    common.refuse_if_read_only()
    jobs, job = _find(home, fleet, job_id)
    status = attach(jobs, job, shows_logs=False)
    job = _report_job(jobs, job)
    current_result().failure = _why_not_done(jobs, job, status) if status else None
    return status


def _why_not_done(jobs: "FleetJobs", job: Job, status: int) -> Failure:
    from gpu_tui.cli.attach import DETACHED

    if status == DETACHED and job.exit_status != DETACHED:
        return ABORTED
    if job.state != "succeeded":
        logs = jobs.home.command(f"job logs {job.fleet} {job.id}")
        kind = "cancelled" if job.state == "cancelled" else "job failed"
        return Failure(text.outcome(job, jobs.home.now()), f"See `{logs}`.", kind=kind)
    duties = jobs.store.duties(job.id)
    return Failure((duties and duties.problem) or f"The results of job {job.id} are not here.")


@_on_a_job("cancel", "gpu-tui job cancel trainers")
@click.option(
    "--yes", "-y", is_flag=True, expose_value=False, help="No effect: this command never asks."
)
@result_option
def job_cancel(home: Home, fleet: str, job_id: str) -> None:
    """End a job on all nodes. For one that has ended, cancel its --then."""
    from gpu_tui.cli.attach import cancelling
    from gpu_tui.watch.job_keeper import JobKeeper

    common.refuse_if_read_only()
    if not job_id and dismiss(home, name := find_fleet(home, fleet).name):
        print_out(f"The interrupted `run` is dismissed, and {name} stays up.")
        return
    jobs, job = _find(home, fleet, job_id, or_starting=True)
    if not job.is_over:
        print_err(cancelling(job))
    print_out(wait_for(JobKeeper(jobs).cancel(job)))
    _report_job(jobs, job)


@_on_a_job("fetch", "gpu-tui job fetch trainers --fetch out/ --to results")
@click.option(
    "--fetch",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Path on the nodes. Default: the job's --fetch.",
)
@click.option(
    "--to",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Local folder for results.",
)
@result_option
def job_fetch(
    home: Home, fleet: str, job_id: str, paths: tuple[str, ...], folder: Path | None
) -> None:
    """Download a job's results, while it runs or afterwards."""
    from gpu_tui.watch.job_keeper import JobKeeper

    common.refuse_if_read_only()
    jobs, job = _find(home, fleet, job_id)
    print_out(wait_for(JobKeeper(jobs).fetch(job, paths, folder)))
    _report_job(jobs, job)
