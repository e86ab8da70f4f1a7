"""Starting an attempt of a job: wait for the nodes, hold them, send the code, and go."""

import asyncio
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.fleets.record import author
from gpu_tui.jobs.duties import Duties
from gpu_tui.jobs.holder import hold
from gpu_tui.jobs.host import FleetHeld, Start
from gpu_tui.jobs.model import MOST_RESTARTS, Job, Run
from gpu_tui.jobs.transfer import keep_copy
from gpu_tui.jobs.workdir import Code
from gpu_tui.model.spec import new_fleet_id
from gpu_tui.nodes.copy import MAX_PARALLEL
from gpu_tui.nodes.execute import all_of
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs, on_nodes
from gpu_tui.operations.jobs.readiness import Say, wait_for_nodes, wait_for_results
from gpu_tui.operations.jobs.request import JobReview, check_fleet, expiry_warning

MASTER_PORT = "29500"  # torchrun's own default
_FOR_TORCHRUN = {
    "PET_NNODES": "NNODES",
    "PET_NODE_RANK": "NODE_RANK",
    "PET_MASTER_ADDR": "MASTER_ADDR",
    "PET_MASTER_PORT": "MASTER_PORT",
    "PET_NPROC_PER_NODE": "GPUS_PER_NODE",
}


async def start_job(jobs: FleetJobs, review: JobReview, say: Say, warn: Say) -> Job:
    """Start a job on a fleet that is up. The caller then starts the watcher."""
    home, request, record = jobs.home, review.request, jobs.record(reload=True)
    record.refuse_unless_idle(home)
    if not (spec := record.live_spec) or record.is_off:
        raise GpuTuiError(f"{jobs.name} is not running.", "Bring it up first.")
    check_fleet(home, spec, request)
    if (running := jobs.store.running()) and (await jobs.look(running)).state == "running":
        raise _held(jobs, running.id)  # also while it waits to restart, and no node says so
    await wait_for_results(jobs, request.ready_timeout, say)
    readings = await wait_for_nodes(jobs, request.ready_timeout, say, warn)
    job = Job(
        id=new_fleet_id(),
        fleet=jobs.name,
        fleet_id=spec.id,
        author=author(),
        command=request.command,
        folder=review.folder,
        variables=tuple(review.variables),
        fetch=request.fetch,
        awaits_fetch=bool(request.fetch),
        then=request.then,
        timeout=request.timeout,
        grace=request.grace,
        started=home.now(),
        last_attempt=1 + MOST_RESTARTS if request.restart else 1,
        runs=new_runs(readings),
    )
    duties = Duties(
        workdir=str(review.code.folder) if review.code else "",
        excludes=request.excludes,
        results=str(review.results),
        inherited=tuple(name for name in request.env if "=" not in name),
        restart=request.restart,
        delete_data=request.delete_data,
        keep_failed=request.keep_failed,
        fleet_started=record.clock.started if record.clock else 0,
    )
    try:
        code = review.code
        if code and request.restart:
            code = await keep_copy(code, jobs.store.code(job.id))
        job = await launch(jobs, job, readings, code, review.variables, duties)
    finally:
        if not jobs.store.load(job.id) and jobs.store.folder(job.id).exists():
            shutil.rmtree(jobs.store.folder(job.id))
    if warning := expiry_warning(home, jobs.record(), request.timeout):
        warn(warning)
    return job


def new_runs(readings: Sequence[Reading]) -> tuple[Run, ...]:
    return tuple(Run(reading.node.name, reading.node.id) for reading in readings)


async def launch(
    jobs: FleetJobs,
    job: Job,
    readings: Sequence[Reading],
    code: Code | None,
    variables: Mapping[str, str],
    duties: Duties | None = None,
) -> Job:
    """Start an attempt on all of its nodes or on none. `duties` come with a job's first."""
    host, nodes = jobs.host, [reading.node for reading in readings]
    slots = asyncio.Semaphore(MAX_PARALLEL)
    starts: dict[str, Start] = {}

    async def claim(index: int) -> None:
        starts[nodes[index].name] = await claims.enter_async_context(host.claim(nodes[index], job))

    async def prepare(index: int) -> None:
        if index:
            await claim(index)
        if code:
            async with slots:
                await host.send(nodes[index], job, code)

    async with AsyncExitStack() as claims:
        try:
            await claim(0)  # alone, so that of two jobs that start at once, one wins
            await all_of(map(prepare, range(len(nodes))))
        except FleetHeld as held:
            raise _held(jobs, held.job_id) from None
        addresses = [host.peer_address(node) for node in nodes]
        each = {
            reading.node.name: _environment(job, rank, addresses, len(reading.gpus), variables)
            for rank, reading in enumerate(readings)
        }
        # Saved first, so that no crash can leave a job running that this computer knows nothing of.
        if duties:
            job = replace(job, started=jobs.home.now())
            jobs.store.save_duties(job.id, duties)
            hold(jobs.home, job, variables)
        jobs.store.save(job)
        results = await on_nodes(nodes, lambda node: starts[node.name](each[node.name]))
    for name, error in results.items():
        if error:
            await jobs.stop(job, "peer")
            raise GpuTuiError(
                f"Job {job.id} did not start on {name}, and was ended on the other nodes. "
                f"{error_text(error)}"
            )
    return job


def _environment(
    job: Job, rank: int, addresses: Sequence[str], gpus: int, given: Mapping[str, str]
) -> dict[str, str]:
    """Return a node's variables. The user's own win.

    RANK and WORLD_SIZE are torchrun's to set for each process. Set here, they would make a library
    in a plain script wait for processes that never come.
    """
    ours = {
        "JOB_ID": job.id,
        "JOB_ATTEMPT": str(job.attempt),
        "NODE_RANK": str(rank),
        "NNODES": str(len(addresses)),
        "NODE_IPS": "\n".join(addresses),
        "MASTER_ADDR": addresses[0],
        "MASTER_PORT": MASTER_PORT,
        "GPUS_PER_NODE": str(gpus),
        "PYTHONUNBUFFERED": "1",
        **given,
    }
    return {option: ours[name] for option, name in _FOR_TORCHRUN.items()} | ours


def _held(jobs: FleetJobs, job_id: str) -> GpuTuiError:
    wait, cancel = (jobs.home.command(f"job {w} {jobs.name} {job_id}") for w in ("wait", "cancel"))
    return GpuTuiError(
        f"Job {job_id} is using {jobs.name}, which runs one job at a time.",
        f"Wait for it with `{wait}`, or end it with `{cancel}`.",
        kind="busy",
    )
