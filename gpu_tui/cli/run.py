"""`run`: from a folder of code to results on this computer. Its imports are local for `--help`."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import pluralize
from gpu_tui.cli import common
from gpu_tui.cli.common import Function, command, find_fleet, fleet_argument, wait_for
from gpu_tui.cli.output import confirm, print_err, print_out, print_warning
from gpu_tui.cli.result import current_result, result_option
from gpu_tui.cli.streams import has_terminal
from gpu_tui.fleets.overview import Fleet
from gpu_tui.jobs.duties import Ending
from gpu_tui.profiles import values
from gpu_tui.watch.abandoned import bringing_up

if TYPE_CHECKING:
    from gpu_tui.jobs.model import Job
    from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
    from gpu_tui.operations.jobs.request import JobReview

_STAY = "Stay until the job has started. If you leave now, the fleet bills with no job."
_FOLDER = click.Path(path_type=Path)


def _duration(name: str, default: str | None, text: str) -> Callable[[Function], Function]:
    def seconds(context: click.Context, option: click.Parameter, written: str | None) -> int:
        if written is None or (written in ("0", "0s") and name in ("--grace", "--keep-failed")):
            return 0
        try:
            return values.duration(written)
        except values.BadValue as problem:
            raise UsageError(f"{name}: {problem}") from None

    return click.option(
        name, default=default, show_default=True, metavar="DURATION", callback=seconds, help=text
    )


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it is the job's own, put -- before the job's command."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from None


@command(
    "gpu-tui run train.toml --workdir . --fetch out/ --then destroy -- torchrun train.py",
    "gpu-tui run trainers --env HF_TOKEN --detach -- 'pip install -e . && ./train.sh'",
    cls=_RunCommand,
)
@fleet_argument()
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--workdir", type=_FOLDER, metavar="DIR", help="Copy this folder to each node, and run in it."
)
@click.option(
    "--exclude", "excludes", multiple=True, metavar="PATTERN", help="Do not copy files that match."
)
@click.option(
    "--env", multiple=True, metavar="NAME[=VALUE]", help="Set an environment variable for the job."
)
@click.option(
    "--fetch", multiple=True, metavar="PATH", help="Download this path when the job ends."
)
@click.option(
    "--to",
    "fetch_to",
    type=_FOLDER,
    metavar="DIR",
    help="Local folder for results. Default: --workdir.",
)
@_duration("--timeout", None, "End the job after this long.")
@_duration("--grace", "30s", "Time between SIGTERM and SIGKILL.")
@click.option("--restart", is_flag=True, help="Run it again after a node is lost, up to 3 times.")
@click.option(
    "--then", type=click.Choice(get_args(Ending)), help="What to do with the fleet after the job."
)
@_duration("--keep-failed", "30m", "How long --then waits if the job does not succeed.")
@click.option("--delete-data", is_flag=True, help="Let --then destroy delete data disks.")
@_duration("--ready-timeout", "20m", "How long to wait for the nodes.")
@click.option("--detach", is_flag=True, help="Print the job's id once it has started, and return.")
@common.yes_option
@result_option
def run(home: Home, fleet: str, detach: bool, yes: bool, **options: Any) -> int:
    """Run a job on all nodes, deploying the fleet first if needed.

    A single COMMAND argument runs in a shell; several are passed unchanged. It gets NODE_RANK,
    NNODES, MASTER_ADDR, GPUS_PER_NODE, NODE_IPS and JOB_ID, and torchrun needs no options. The
    exit status is the job's.
    """
    from gpu_tui.cli.attach import attach, way_back
    from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
    from gpu_tui.operations.jobs.request import JobRequest, review_job

    common.refuse_if_read_only()
    result = current_result()
    result.extra |= {"id": None}
    if result.is_json and not detach:
        why = "otherwise the job's output is the result. `job wait --json` reports its end."
        raise click.UsageError(f"--json needs --detach: {why}")
    found = find_fleet(home, fleet)
    review = review_job(home, found, JobRequest(**options))
    jobs = FleetJobs(home, found.name)
    for note in review.notes:
        print_err(note)
    if review.request.fetch or review.request.then or review.request.restart:
        print_err(f"{'Once it is detached' if detach else 'If you detach'}, {review.watcher_note}")
    for warning in review.warnings:
        print_warning(warning)
    job = _bring_up_and_start(jobs, found, review, yes)
    print_err(f"Job {job.id} started on {pluralize(len(job.runs), 'node')}. {way_back(home, job)}")
    if not detach:
        return attach(jobs, job, shows_logs=True)
    result.extra |= {"id": job.id, "fleet": job.fleet}
    if not result.is_json:
        print_out(job.id)
    return 0


def _bring_up_and_start(jobs: "FleetJobs", fleet: Fleet, review: "JobReview", yes: bool) -> "Job":
    from gpu_tui.operations.jobs.launch import start_job
    from gpu_tui.operations.requests import refuse_namesake
    from gpu_tui.watch.daemon import refresh_watcher

    home, record = jobs.home, fleet.record
    record.refuse_unless_idle(home)
    refuse_namesake(home, fleet, "run")
    is_up = record.live_spec and not record.is_off and (record.state != "failed" or record.nodes)
    if not (yes or has_terminal()) and (review.needs_consent or not is_up):
        asks = "`run` asks before it does that, and there is no terminal."
        raise UsageError(asks, "Add --yes.", kind="refused")
    if is_up and review.needs_consent and not (yes or confirm("Run this job?")):
        raise GpuTuiError("Declined. Nothing was changed.")
    try:
        with nullcontext() if is_up else bringing_up(home, fleet.name):
            if not is_up:
                from gpu_tui.cli.up import bring_up

                with redirect_stdout(sys.stderr):  # which is for the job's output
                    bring_up(home, fleet, yes, _STAY)
            current_result().default_kind = "other"
            job = wait_for(start_job(jobs, review, print_err, print_warning))
    except BaseException:
        after = jobs.record(reload=True)
        if (not is_up or review.request.then) and after.live_spec and not after.is_off:
            unless = ", and --then applies only to a job" if review.request.then else ""
            end = home.command(f"destroy {fleet.name}")
            print_err(f"{fleet.name} may be up and billing{unless}. To end it: {end}", "red")
        raise
    finally:
        refresh_watcher(home)  # a start that broke off may have left a job
    return job
