"""What the nodes that a change would end are doing, and which of them can best be spared."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import aclosing, suppress

from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration
from gpu_tui.jobs.store import JobStore
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.observe import probe_nodes

TIMEOUT_S = 8  # a node that does not answer must not hold up a destroy
_BUSY_PERCENT = 5
_LOADED_MIB = 1024  # a model that waits for requests uses memory and no time
_UNHEALTHY = ("GPU missing", "driver mismatch", "unhealthy")
_MOST_NAMED = 8


def read_quickly(home: Home, spec: Spec, nodes: Sequence[Node]) -> dict[str, Reading]:
    """Return a reading for each node by name. One that is slow to answer is unknown."""
    late = f"It did not answer within {format_duration(TIMEOUT_S)}."
    readings = {node.name: Reading(node, "unknown", late) for node in nodes}

    async def read() -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_S), aclosing(probe_nodes(home, spec, nodes)) as each:
                async for reading in each:
                    readings[reading.node.name] = reading

    asyncio.run(read())
    return readings


def is_broken(reading: Reading) -> bool:
    """Return whether the node or its cloud says that it is. No answer says nothing."""
    is_off = reading.is_off or reading.node.state == "failed"
    return is_off or reading.state in _UNHEALTHY or reading.stage == "failed"


def is_proven(reading: Reading) -> bool:
    """Return whether a node is ready, and its start-up script has ended well."""
    return reading.is_in_service and reading.stage in ("", "done")


def _use(reading: Reading) -> str | None:
    """Return how busy a node's GPUs are in words, "" if they are idle, or None if unknown."""
    if (percent := max((gpu.utilization or 0 for gpu in reading.gpus), default=0)) > _BUSY_PERCENT:
        return f"{percent:.0f}%"
    if (mib := max((gpu.memory_used or 0 for gpu in reading.gpus), default=0)) >= _LOADED_MIB:
        return f"{mib / 1024:.0f} GB of memory in use"
    is_known = reading.gpus and all(gpu.utilization is not None for gpu in reading.gpus)
    return "" if is_known else None


def worth(reading: Reading | None) -> int:
    """Return 0 for a node that is gone or broken, then 1 if idle, 2 if unknown and 3 if busy."""
    if not reading or is_broken(reading):
        return 0
    if use := _use(reading):
        return 3
    return 2 if use is None or reading.logged_in or reading.work else 1


def use_warnings(readings: Sequence[Reading]) -> Iterator[str]:
    uses = {r.node.name: _use(r) for r in readings if not r.is_off}
    if busy := [f"{name} ({use})" for name, use in uses.items() if use]:
        yield f"GPUs are busy on {_listed(busy)}. That work would be interrupted."
    if unknown := [name for name, use in uses.items() if use is None]:
        yield f"Whether GPUs are busy is unknown for {_listed(unknown)}."


def job_warnings(store: JobStore, ending: Collection[str]) -> Iterator[str]:
    """Yield a warning for each job known here that runs on these nodes, or has results there."""
    unsaved = {job.id for job, duties in store.pending() if job.fetch and not duties.is_saved}
    for job in store.open():
        if any(run.node in ending for run in job.runs):
            if job.state == "running":
                yield f"Job {job.id} was running when last seen, and would be lost."
            elif job.id in unsaved:
                yield f"The results of job {job.id} are not all fetched."


def use_notes(readings: Sequence[Reading]) -> Iterator[str]:
    if idle := [reading.node.name for reading in readings if _use(reading) == ""]:
        yield f"GPUs are idle on {_listed(idle)}."


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
