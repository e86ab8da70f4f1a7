"""The interface to the jobs on a fleet's nodes, which SSH and the sandbox implement."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import pluralize
from gpu_tui.jobs.model import Job, JobState, Run
from gpu_tui.jobs.workdir import Code
from gpu_tui.model.inventory import Node

Start = Callable[[Mapping[str, str]], Awaitable[None]]  # takes the job's variables
StopReason = Literal["cancel", "peer"]

# By the supervisor's reason for ending the command. Its status then means nothing: a program that
# saves a checkpoint on SIGTERM exits with 0, and has not finished.
_ENDINGS: dict[str, tuple[JobState, str]] = {
    "cancel": ("cancelled", ""),
    "peer": ("cancelled", "It was ended because another node failed."),
    "timeout": ("timed-out", ""),
    "shutdown": ("lost", "The node was shut down, as by a preemption or a reboot."),
}


class End(Struct, frozen=True):
    """How an attempt ended on a node, by the node's clock."""

    status: int
    reason: str  # `exit`, or a key of `_ENDINGS`
    cause_time: float
    time: float
    survivors: int = 0  # processes that SIGKILL did not end


class Report(Struct, frozen=True):
    """What a node says of one attempt."""

    job: Job  # its copy, whose runs are current only if the job is over
    holder: Literal["starter", "supervisor", "nobody"]
    log_bytes: int
    end: End | None
    time: float  # the node's clock

    def applied_to(self, run: Run, now: float) -> Run:
        if not (end := self.end):
            if self.holder != "nobody":
                return Run(run.node, run.machine, log_bytes=self.log_bytes)
            why = "The node restarted, or the job's supervisor was killed."
            return Run(
                run.node, run.machine, "lost", None, why, ended=now, log_bytes=self.log_bytes
            )
        state, why = _ENDINGS.get(end.reason, ("failed" if end.status else "succeeded", ""))
        if end.survivors:
            why = f"{why} SIGKILL did not end {pluralize(end.survivors, 'task')} there.".lstrip()
        return Run(
            run.node,
            run.machine,
            state,
            end.status,
            why,
            is_casualty=end.reason == "peer",
            cause_time=end.cause_time,
            ended=max(1, now - max(0, self.time - end.time)),
            log_bytes=self.log_bytes,
        )


class Fetched(Struct, frozen=True):
    files: int = 0
    size: int = 0
    missing: tuple[str, ...] = ()  # the paths of which no node has a file
    notes: tuple[str, ...] = ()


class FleetHeld(GpuTuiError):
    """Another job holds the fleet."""

    def __init__(self, job_id: str) -> None:
        super().__init__(f"Job {job_id} is using the fleet.")
        self.job_id = job_id


class JobHost(Protocol):
    """A node that cannot be reached raises `NodeFault`."""

    def peer_address(self, node: Node) -> str:
        """Return the address by which the other nodes reach it."""

    def claim(self, node: Node, job: Job) -> AbstractAsyncContextManager[Start]:
        """Hold the node for this attempt, or raise `FleetHeld`. Leaving unstarted frees it."""

    async def send(self, node: Node, job: Job, code: Code) -> None:
        """Copy what has changed of the code into the job's folder."""

    async def reports(self, node: Node, only: str = "", skip: Collection[str] = ()) -> list[Report]:
        """Return the attempts of one job, or the newest of all but the jobs in `skip`."""

    async def stop(self, node: Node, job: Job, reason: StopReason) -> None:
        """Begin to end the attempt. `cancel` also forbids a restart."""

    async def conclude(self, node: Node, job: Job) -> None:
        """Store a job that is over, so that its outcome outlasts the other nodes."""

    async def read_log(
        self, node: Node, job: Job, offset: int, on_data: Callable[[bytes], None], *, follow: bool
    ) -> None:
        """Pass on the attempt's log from `offset`, to its present end or until the attempt ends."""

    async def fetch(
        self, nodes: Sequence[Node], job: Job, paths: Sequence[str], folder: Path
    ) -> Fetched:
        """Copy the nodes' files at these paths into a local folder, or raise."""
