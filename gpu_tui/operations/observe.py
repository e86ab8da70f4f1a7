"""Asking the cloud for a fleet's real members, and the members how they are."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, from_os_error
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time
from gpu_tui.base.threads import in_background
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.holdovers import holdovers
from gpu_tui.fleets.overview import running_though_stopped
from gpu_tui.fleets.record import Busy, FleetFolder, Record
from gpu_tui.fleets.spend import record_usage
from gpu_tui.model.inventory import Members, Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.cluster import probe_cluster
from gpu_tui.nodes.names import in_rank_order
from gpu_tui.nodes.probe import error_text, probe_all
from gpu_tui.nodes.reading import Reading
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.operations.backends import cloud_api, transport

_NOTE_EVERY_S = 60


class Roll(Struct, frozen=True):
    """If the cloud could not be asked, `is_fresh` is false and these are the last known nodes."""

    nodes: tuple[Node, ...] = ()
    wanted: int | None = None
    problem: str = ""
    is_fresh: bool = True

    def tally(self, readings: Sequence[Reading]) -> dict[str, int | None]:
        running = sum(node.state == "running" for node in self.nodes)
        return {
            "wanted": self.wanted,
            "running": running if self.is_fresh else None,
            "ready": sum(reading.state == "ready" for reading in readings),
        }

    def describe(self, readings: Sequence[Reading]) -> str:
        counts = self.tally(readings).items()
        return ", ".join(f"{'?' if count is None else count} {word}" for word, count in counts)


async def list_nodes(home: Home, record: Record) -> Roll:
    if not (spec := record.live_spec):
        return Roll(wanted=0)
    try:
        members, unsaved = await in_background(lambda: _members(home, record, spec))
    except GpuTuiError as error:
        when = f" on {format_time(record.seen)}" if record.seen else ""
        problem = (
            f"The cloud cannot be asked, so these are the nodes last seen{when}. "
            f"{error_text(error)}"
        )
        return Roll(
            record.nodes, record.wanted, _with_original(problem, error.detail), is_fresh=False
        )
    explained = cloud_of(spec).explain(members.problem) if members.problem else None
    reason = _with_original(explained.message, explained.detail) if explained else ""
    nodes = tuple(in_rank_order(members.nodes))
    return Roll(nodes, members.wanted, reason or _drift(home, record, spec, nodes) or unsaved)


def _with_original(text: str, original: str) -> str:
    """Return our reading of a cloud's error with the cloud's own words, since it may be wrong."""
    return text if original in text else f"{text} Original text: {' '.join(original.split())}"


def _drift(home: Home, record: Record, spec: Spec, nodes: tuple[Node, ...]) -> str:
    if awake := running_though_stopped(home, replace(record, nodes=nodes)):
        return awake
    made = sum(cloud_of(spec).resource_type(each.type).role == "node" for each in record.resources)
    expected = made if record.state == "stopped" else len(spec.slots)
    if record.state in ("deployed", "stopped") and len(nodes) < expected:
        refresh = home.command(f"refresh {record.name}")
        return f"A node is gone from the cloud. Run `{refresh}`, and `up` brings it back."
    return ""


def _members(home: Home, record: Record, spec: Spec) -> tuple[Members, str]:
    """Return the cloud's answer, and why it could not be put in the record, if so."""
    asked = time.time()
    members = cloud_api(home, cloud_of(spec)).members(spec)
    nodes, now = tuple(in_rank_order(members.nodes)), time.time()
    if record.operation or (nodes == record.nodes and 0 <= now - record.seen < _NOTE_EVERY_S):
        return members, ""
    folder = FleetFolder(home, record.name)
    try:
        with folder.locked():  # a worker holds it for a moment after its last save
            before = folder.stored()
            is_overtaken = asked < before.seen <= time.time()  # any later, the clock was set back
            if before.spec == spec and before.live_spec and not (before.operation or is_overtaken):
                has_run = before.has_run or any(node.state == "running" for node in nodes)
                after = replace(
                    before, nodes=nodes, wanted=members.wanted, seen=asked, has_run=has_run
                )
                folder.save(after)
                with suppress(GpuTuiError):  # a damaged ledger is for `cost` to report
                    record_usage(folder, before, after, now, now, from_cloud=True)
                Ssh.of(home, spec).forget_others(nodes)
    except Busy:
        pass  # its worker will note what it finds
    except OSError as error:
        return members, from_os_error(error).message
    return members, ""


async def read_nodes(
    home: Home, record: Record, nodes: Sequence[Node]
) -> AsyncGenerator[Reading, None]:
    """Readings as they arrive. Each node is held to the GPUs that it was made with."""
    assert record.spec
    spec, builds = record.spec, holdovers(replace(record, nodes=tuple(nodes)))
    link = transport(home, spec, builds)
    if spec.kind != "kubernetes":
        async with aclosing(probe_all(link, spec, nodes, builds)) as arriving:
            async for reading in arriving:
                yield reading
    elif nodes:
        try:
            kubeconfig = await fetch_kubeconfig(home, spec)
            readings = await probe_cluster(link, spec, nodes, kubeconfig, builds)
        except GpuTuiError as error:
            readings = [Reading(node, "unknown", error_text(error)) for node in nodes]
        for reading in readings:
            yield reading


async def fetch_kubeconfig(home: Home, spec: Spec) -> str:
    return await in_background(lambda: cloud_api(home, cloud_of(spec)).kubeconfig(spec))


async def observe(home: Home, record: Record) -> tuple[Roll, list[Reading]]:
    roll = await list_nodes(home, record)
    if not record.live_spec:
        return roll, []
    by_node = {reading.node: reading async for reading in read_nodes(home, record, roll.nodes)}
    return roll, [by_node[node] for node in roll.nodes]


async def wait_until_ready(
    home: Home, record: Record, timeout: int, report: Callable[[str], None]
) -> None:
    assert record.spec
    deadline, told = time.monotonic() + timeout, ""
    while True:
        roll, readings = await observe(home, record)
        needed = len(record.spec.profile.servers) or record.spec.profile.scale.fewest
        if record.spec.kind == "kubernetes" and roll.is_fresh:
            needed = min(needed, roll.wanted or 0)  # a pool grows only when pods ask
        if (tally := roll.describe(readings)) != told:
            report(told := tally)
        notes = [f"{r.node.name}: {r.state}. {r.detail}" for r in readings if r.detail]
        # GPUs can answer before the set-up has restarted Docker and mounted the data disk.
        if sum(reading.is_in_service for reading in readings) >= needed:
            for note in notes:
                report(note)
            return
        if (left := deadline - time.monotonic()) <= 0:
            raise GpuTuiError(
                "\n".join(
                    [
                        f"{record.name} is not ready after {format_duration(timeout)}: {tally}.",
                        *notes,
                    ]
                ),
                f"It is still up, and billing. See `{home.command(f'boot-log {record.name}')}`.",
            )
        await asyncio.sleep(min(left, 1 if home.sandbox else 5))
