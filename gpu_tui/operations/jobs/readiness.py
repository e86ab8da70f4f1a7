"""Waiting until a fleet can take a job: its nodes are ready, and earlier results are safe."""

import asyncio
import time
from collections.abc import Callable

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.jobs.fleet_jobs import FleetJobs
from gpu_tui.operations.jobs.results import results_at_risk
from gpu_tui.operations.observe import needed_nodes, observe

Say = Callable[[str], None]
_NEEDS_A_PERSON = ("host key changed", "driver mismatch", "stopped")
_NEEDS_A_REPAIR = ("unhealthy", "preempted")


def is_fit(reading: Reading, *, awaits_script: bool = True) -> bool:
    return reading.is_in_service and not (awaits_script and reading.stage == "startup-script")


async def wait_for_results(jobs: FleetJobs, timeout: int, say: Say) -> None:
    """Wait until the watcher has fetched earlier jobs' results, which a new job could overwrite."""
    deadline, told = time.monotonic() + timeout, ""
    while owed := [
        (job, duties)
        for job, duties in jobs.store.pending()
        if job.is_over and job.awaits_fetch and jobs.is_current(job)
    ]:
        job, duties = owed[0]
        if duties.problem or time.monotonic() >= deadline:
            raise results_at_risk(jobs, job, "a new job could overwrite them")
        if told != job.id:
            told = job.id
            say(f"The job waits until the results of job {job.id} are fetched.")
        await asyncio.sleep(0.2)


async def wait_for_nodes(jobs: FleetJobs, timeout: int, say: Say, warn: Say) -> list[Reading]:
    """Return a reading of each node, once all are ready and their start-up scripts have ended.

    A script that outlasts the timeout, or an earlier job, is taken for a service.
    """
    home, deadline, told = jobs.home, time.monotonic() + timeout, ""
    used = {(run.node, run.machine) for job in jobs.store.all()[:1] for run in job.runs}
    while True:
        record = jobs.record(reload=True)
        record.refuse_unless_idle(home)
        if not (spec := record.live_spec) or record.is_off:
            raise GpuTuiError(f"No job was started: {jobs.name} is {record.state}.")
        inventory, readings = await observe(home, record)
        jobs.note_nodes(inventory.nodes)
        is_late = time.monotonic() >= deadline
        unfit = [
            each
            for each in readings
            if not is_fit(
                each, awaits_script=not is_late and (each.node.name, each.node.id) not in used
            )
        ]
        wanted = max(1, len(readings), inventory.wanted or 0, needed_nodes(spec, inventory))
        if len(readings) - len(unfit) == wanted:
            for reading in readings:
                if reading.stage in ("failed", "startup-script"):
                    warn(f"{reading.node.name}: {reading.detail}")
            return readings
        tally = f"{len(readings) - len(unfit)} of {pluralize(wanted, 'node')} can take it."
        causes = [_cause(each) for each in unfit[:8]]
        causes += filter(None, [inventory.problem])
        lacks_a_node = spec.slots and len(readings) < wanted
        if is_late or lacks_a_node or any(_is_stuck(spec, each) for each in unfit):
            after = f" in {format_duration(timeout)}" if is_late else ""
            raise GpuTuiError(
                "\n".join((f"No job was started{after}: {tally}", *causes)),
                f"See `{home.command(f'status {jobs.name}')}`.",
                kind="not ready",
            )
        if (news := " ".join((f"The job waits: {tally}", *causes[:1]))) != told:
            say(told := news)
        await asyncio.sleep(min(max(0, deadline - time.monotonic()), 0.5 if home.sandbox else 3))


def _cause(reading: Reading) -> str:
    state = "" if reading.state == "ready" else f" {reading.state}."
    return f"{reading.node.name}:{state} {reading.detail}".strip()


def _is_stuck(spec: Spec, reading: Reading) -> bool:
    """Return whether waiting for a node cannot help."""
    is_mended = spec.profile.node.auto_repair or (reading.state == "preempted" and not spec.slots)
    return reading.state in _NEEDS_A_PERSON or (reading.state in _NEEDS_A_REPAIR and not is_mended)
