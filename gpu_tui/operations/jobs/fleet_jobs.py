"""One fleet's jobs: asking the nodes how they stand, and acting on one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError, choices, error_text
from gpu_tui.base.paths import Home
from gpu_tui.base.threads import in_background
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.jobs.host import JobHost, Report, StopReason
from gpu_tui.jobs.inference import Evidence, inferred, reported_jobs
from gpu_tui.jobs.model import Job
from gpu_tui.jobs.store import JobStore
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.execute import all_of
from gpu_tui.operations.backends import job_host
from gpu_tui.operations.observe import list_nodes, probe_nodes
from gpu_tui.profiles.values import shown

Result = TypeVar("Result")
_KILL_TIMEOUT_S = 25  # after the grace: the supervisor gives up on a process in 15


class FleetJobs:
    def __init__(self, home: Home, name: str) -> None:
        self.home, self.name = home, name
        self.folder, self.store = FleetFolder(home, name), JobStore(home, name)
        self.problems: list[str] = []  # why the last refresh may have missed something
        self.starting: list[Job] = []  # whose code is still being sent, at the last refresh
        self._record = Record(name=name)
        self._nodes: tuple[Node, ...] = ()

    @property
    def host(self) -> JobHost:
        if not (spec := self.record().spec):
            raise GpuTuiError(f"{self.name} is not deployed.")
        return job_host(self.home, spec)

    def record(self, *, reload: bool = False) -> Record:
        if reload or not self._record.spec:
            before, self._record = self._record, self.folder.load()
            if self._record != before:  # else the cloud's last list may be newer than the record
                self._nodes = self._record.nodes
        return self._record

    def note_nodes(self, nodes: tuple[Node, ...]) -> None:
        """Take the cloud's list, which the record lacks while an operation runs."""
        self.record(reload=True)
        self._nodes = nodes

    def nodes_of(self, job: Job) -> dict[str, Node]:
        """Return by name those of the job's nodes that still exist, in rank order."""
        spec = self.record().live_spec
        present = {node.name: node for node in self._nodes if spec and spec.id == job.fleet_id}
        return {run.node: present[run.node] for run in job.runs if run.node in present}

    def is_current(self, job: Job) -> bool:
        """Return whether the fleet is up, and has been since the job's end."""
        record = self.record()
        spec, since = record.live_spec, record.clock.started if record.clock else 0
        is_up = spec and spec.id == job.fleet_id and not record.is_off
        return bool(is_up) and (job.ended or since) >= since

    async def refresh(self, only: str = "", *, ask_cloud: bool = False) -> list[Job]:
        """Ask the nodes about one job or all, save what they say, and return those jobs."""
        record, self.problems = self.record(reload=True), []
        known = list(filter(None, [self.store.load(only)])) if only else self.store.all()
        settled = {job.id for job in known if job.is_settled}
        if only in settled:
            return known
        is_listed = ask_cloud and await self.ask_cloud()
        answers = await self._ask_nodes(only, settled)
        wanted = {run.node for job in known if not job.is_over for run in job.runs}
        if not ask_cloud and any(not isinstance(answers.get(name), list) for name in wanted):
            asked, is_listed = self._nodes, await self.ask_cloud()
            if self._nodes != asked:
                answers = await self._ask_nodes(only, settled)
        self.problems += (error_text(a) for a in answers.values() if isinstance(a, GpuTuiError))
        evidence = Evidence(
            fleet_id=record.live_spec.id if record.live_spec else "",
            is_off=record.is_off,
            nodes={node.name: node for node in self._nodes} if is_listed else None,
            answers=answers,
            now=self.home.now(),
        )
        jobs, self.starting = reported_jobs(known, answers)
        for index, job in enumerate(jobs):
            if job.id not in settled:
                news = await self._blaming_sick_gpus(job, inferred(job, evidence))
                jobs[index] = await in_background(partial(self.store.save, news))  # it syncs a disk
        self.problems += self.store.problems.values()
        return sorted(jobs, key=lambda job: (job.started, job.id), reverse=True)

    async def look(self, job: Job) -> Job:
        """Return a job as it stands now."""
        return next(iter(await self.refresh(job.id)), job)

    async def find(self, job_id: str = "", *, or_starting: bool = False) -> Job:
        """Return a job as it stands now. No id means the one that is running, or the newest."""
        jobs = await self.refresh(ask_cloud=True)
        jobs += self.starting if or_starting else []
        for job in sorted(jobs, key=lambda job: job.state != "running"):
            if job_id in ("", job.id):
                return job
        if not jobs:
            unseen = f" {self.problems[0]}" if self.problems else ""
            start = self.home.command(f"run {self.name} -- COMMAND")
            message, kind = f"No job of {self.name} was found.{unseen}", "" if unseen else "refused"
            raise GpuTuiError(message, f"`{start}` starts one.", kind=kind)
        raise UsageError(
            f"{self.name} has no job {shown(job_id)}.", choices(job_id, (job.id for job in jobs))
        )

    async def end_peers(self, job: Job) -> None:
        """End a job on all nodes once one has failed. Silence alone ends nothing."""
        if job.has_live_runs and (culprit := job.culprit) and culprit.ended:
            if culprit.state != "timed-out" or culprit.ended + 5 < self.home.now():  # each its own
                await self.stop(job, "cancel" if _was_cancelled(job) else "peer")

    async def stop(self, job: Job, reason: StopReason) -> dict[str, GpuTuiError]:
        """Tell the job's nodes to end it, and return by name why any could not be told."""
        nodes = self.nodes_of(job).values()
        return _errors(await on_nodes(nodes, lambda node: self.host.stop(node, job, reason)))

    async def cancel(self, job: Job) -> Job:
        """End a job and wait for that. Raise if it may still run on a node."""
        if self.store.load(job.id):
            job = self.store.save(job.without_restarts())
        deadline = time.monotonic() + job.grace + _KILL_TIMEOUT_S
        while True:
            untold = await self.stop(job, "cancel")
            if not (found := await self.refresh(job.id)):  # it was only starting, and is gone
                gone = (replace(r, state="cancelled", ended=self.home.now()) for r in job.runs)
                return replace(job, runs=tuple(gone))
            job = self.store.save(found[0].without_restarts())
            live = [run.node for run in job.runs if not run.ended]
            if not live:
                return job
            if set(live) <= untold.keys() or time.monotonic() > deadline:
                cause = error_text(untold[live[0]]) if live[0] in untold else ""
                raise GpuTuiError(
                    f"Job {job.id} may still run on {', '.join(live)}. {cause}".strip(),
                    "Cancel it again once that answers, or reboot the node.",
                )
            await asyncio.sleep(0.25)

    async def conclude(self, job: Job) -> GpuTuiError | None:
        """Leave what is known of an ended job on its nodes. Return an error if none took it."""
        job = await self.look(job)  # or it would undo another computer's word
        nodes = self.nodes_of(job).values() if self.is_current(job) else ()
        results = await on_nodes(nodes, lambda node: self.host.conclude(node, job))
        return next(iter(results.values()), None) if all(results.values()) else None

    async def ask_cloud(self) -> bool:
        """Take the nodes from the cloud, and return whether it answered."""
        if not self._record.live_spec or self._record.is_off:
            return False
        inventory = await list_nodes(self.home, self._record)
        if inventory.source != "cloud":
            self.problems.append(inventory.problem)
            return False
        self.note_nodes(inventory.nodes)
        return True

    async def _ask_nodes(self, only: str, skip: set[str]) -> dict[str, list[Report] | GpuTuiError]:
        spec = self._record.live_spec
        if not spec or spec.kind == "kubernetes" or self._record.is_off:
            return {}
        host, awake = self.host, (node for node in self._nodes if node.state != "stopped")
        newest = sorted(skip)[:1000]  # they travel in a command line
        return await on_nodes(awake, lambda node: host.reports(node, only, newest))

    async def _blaming_sick_gpus(self, before: Job, job: Job) -> Job:
        """Return the job with a sick node as lost, so that it restarts after the repair."""
        spec, nodes = self._record.live_spec, self.nodes_of(job)
        ended = [
            nodes[run.node]
            for run, earlier in zip(job.runs, before.runs, strict=True)
            if (run.state == "failed" or run.is_casualty)
            and not earlier.ended
            and run.node in nodes
        ]
        if not (spec and job.may_restart and ended):
            return job
        sick = {
            reading.node.name: f"A GPU is faulty. {reading.detail}"
            async for reading in probe_nodes(self.home, spec, ended)
            if any(finding.is_sick_gpu for finding in reading.findings)
        }
        runs = (
            replace(r, state="lost", why=sick[r.node]) if r.node in sick else r for r in job.runs
        )
        return replace(job, runs=tuple(runs))


def _was_cancelled(job: Job) -> bool:
    return any(run.state == "cancelled" and not run.is_casualty for run in job.runs)


async def on_nodes(
    nodes: Iterable[Node], work: Callable[[Node], Awaitable[Result]]
) -> dict[str, Result | GpuTuiError]:
    """Return each node's result by its name, or the error that it met."""

    async def guarded(node: Node) -> tuple[str, Result | GpuTuiError]:
        try:
            return node.name, await work(node)
        except GpuTuiError as error:
            return node.name, error

    return dict(await all_of(map(guarded, nodes)))


def _errors(results: Mapping[str, object]) -> dict[str, GpuTuiError]:
    return {name: each for name, each in results.items() if isinstance(each, GpuTuiError)}


async def refresh_all(
    home: Home, records: Iterable[Record], *, ask_cloud: bool = False
) -> dict[str, FleetJobs]:
    """Bring these fleets' jobs up to date, and return them by the fleet's name."""
    fleets = {record.name: FleetJobs(home, record.name) for record in records if record.spec}
    turns = asyncio.Semaphore(4)  # each fleet may open hundreds of connections

    async def in_turn(jobs: FleetJobs) -> None:
        async with turns:
            try:
                await jobs.refresh(ask_cloud=ask_cloud)
            except GpuTuiError as error:
                jobs.problems.append(error_text(error))

    await all_of(map(in_turn, fleets.values()))
    return fleets
