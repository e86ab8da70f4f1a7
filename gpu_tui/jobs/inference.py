"""How a job stands, from what its nodes and their cloud have said. Silence proves nothing."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.jobs.host import Report
from gpu_tui.jobs.model import Job, Run, merge
from gpu_tui.model.inventory import Node

# A silent node is shown as lost after this long. If all are silent, the link is the likelier cause.
SILENT_NODE_S = 2 * 60
SILENT_FLEET_S = 30 * 60

Answers = Mapping[str, list[Report] | GpuTuiError]  # by node


class Evidence(Struct, frozen=True, kw_only=True):
    fleet_id: str  # of the fleet that exists under the job's fleet's name, if one does
    is_off: bool = False
    nodes: Mapping[str, Node] | None = None  # by name; None unless the cloud has just listed them
    answers: Answers
    now: float


def reported_jobs(known: Iterable[Job], answers: Answers) -> tuple[list[Job], list[Job]]:
    """Return the jobs known here or to a node, and apart those that may yet fail to start."""
    jobs = {job.id: job for job in known}
    reports = [each for answer in answers.values() if isinstance(answer, list) for each in answer]
    for report in sorted(reports, key=lambda each: each.job.attempt):
        before, copy = jobs.get(report.job.id), report.job
        if report.holder == "starter":
            continue
        if before and before.attempt == copy.attempt and not copy.is_over:
            copy = replace(copy, runs=before.runs)  # its runs are as they were at the start
        jobs[copy.id] = merge(before, copy)
    starting = {each.job.id: each.job for each in reports if each.job.id not in jobs}
    return list(jobs.values()), list(starting.values())


def inferred(job: Job, evidence: Evidence) -> Job:
    """Return the job with the evidence taken in."""
    runs = tuple(_inferred_run(job, run, evidence) for run in job.runs)
    job = merge(job, replace(job, runs=runs))
    is_hopeless = evidence.fleet_id != job.fleet_id or evidence.is_off
    if job.awaits_restart and (is_hopeless or evidence.now > job.restart_deadline):
        return job.without_restarts()
    return job


def _inferred_run(job: Job, run: Run, evidence: Evidence) -> Run:
    def lost(why: str) -> Run:
        return Run(run.node, run.machine, "lost", None, why, ended=evidence.now)

    if evidence.fleet_id != job.fleet_id:
        return lost("The fleet was destroyed before the job's end was seen.")
    if evidence.is_off:
        return lost("The fleet was stopped or parked before the job's end was seen.")
    if isinstance(answer := evidence.answers.get(run.node), list):
        for report in answer:
            if (report.job.id, report.job.attempt) == (job.id, job.attempt):
                return report.applied_to(run, evidence.now)
        return lost(
            "The node has no trace of the job: it was replaced, or the start was interrupted."
        )
    if evidence.nodes is not None:
        if not (node := evidence.nodes.get(run.node)) or node.id != run.machine:
            return lost("The machine is gone.")
        if node.state in ("stopped", "failed"):
            return lost(f"The machine {'was preempted' if node.preempted else f'is {node.state}'}.")
    since = min(run.silent_since or evidence.now, evidence.now)
    others_answer = any(isinstance(each, list) for each in evidence.answers.values())
    is_long = evidence.now - since >= (SILENT_NODE_S if others_answer else SILENT_FLEET_S)
    why = error_text(answer) if answer else "The cloud cannot be asked for it."
    return Run(run.node, run.machine, "lost" if is_long else "running", why=why, silent_since=since)
