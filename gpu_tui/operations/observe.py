"""Asking the cloud for a fleet's nodes, and the nodes how they are. Answers go in the record."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text, explained
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time, pluralize
from gpu_tui.base.threads import in_background
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.health import cloud_problem, format_counts, with_original
from gpu_tui.fleets.record import Busy, FleetFolder, Record
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.inventory import Inventory, Node, Probe, merge
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.cluster import probe_cluster
from gpu_tui.nodes.probe import Reading, probe_all
from gpu_tui.operations.backends import cloud_api, transport

_SAVE_EVERY_S = 60  # even if nothing has changed, so that `list` can say when it was seen


def ask_cloud(home: Home, spec: Spec) -> Inventory:
    """Return the cloud's list of the fleet's nodes, dated to when it was asked for."""
    asked = home.now()
    return replace(cloud_api(home, cloud_of(spec)).list_nodes(spec), seen=asked)


async def list_nodes(home: Home, record: Record) -> Inventory:
    """Return the inventory, with its problem in words for the user.

    If the cloud cannot be asked, its source is `record` and its nodes are those last seen.
    """
    if not (spec := record.live_spec):
        return Inventory(wanted=0)
    try:
        news = await in_background(lambda: ask_cloud(home, spec))
    except GpuTuiError as error:
        seen = record.inventory.seen
        when = f" on {format_time(seen)}" if seen else ""
        problem = f"The cloud cannot be asked, so these are the nodes last seen{when}."
        problem = with_original(f"{problem} {error_text(error)}", error.detail)
        return replace(record.inventory, problem=problem, source="record")
    unsaved = await in_background(lambda: _save(home, record, news))
    inventory = merge(record.inventory, news, now=news.seen)
    problem = cloud_problem(home, replace(record, inventory=inventory))
    wanted = 0 if record.state == "parked" else inventory.wanted
    return replace(inventory, wanted=wanted, problem=problem or unsaved)


def _is_worth_saving(known: Inventory, merged: Inventory) -> bool:
    def facts(inventory: Inventory) -> Inventory:
        probes = {name: Probe(probe.state, 0) for name, probe in inventory.probes.items()}
        return replace(inventory, probes=probes, seen=0)

    if facts(known) != facts(merged):
        return True
    ages = [probe.time - known.probes[name].time for name, probe in merged.probes.items()]
    return not all(0 <= age < _SAVE_EVERY_S for age in (merged.seen - known.seen, *ages))


def _save(home: Home, record: Record, news: Inventory) -> str:
    """Merge news into the stored record, and return why it could not be written, if so."""
    folder = FleetFolder(home, record.name)

    def updated(stored: Record) -> Record | None:
        if stored.operation or stored.live_spec != record.spec:
            return None  # an operation has begun or ended since, and its worker knows better
        merged = merge(stored.inventory, news, now=home.now())
        is_new = _is_worth_saving(stored.inventory, merged)
        return replace(stored, inventory=merged) if is_new else None

    try:
        if updated(folder.stored()):
            with folder.locked():  # a worker holds it for a moment after its last save
                if after := updated(before := folder.stored()):
                    FleetStore(folder).save(before, after)  # `cost` reports a damaged ledger
    except Busy:
        pass  # its worker will save what it finds
    except (GpuTuiError, OSError) as error:
        return explained(error).message
    return ""


async def probe_nodes(
    home: Home, spec: Spec, nodes: Sequence[Node]
) -> AsyncGenerator[Reading, None]:
    """Yield each node's reading as it arrives."""
    link = transport(home, spec)
    if spec.kind != "kubernetes":
        async with aclosing(probe_all(link, spec, nodes)) as arriving:
            async for reading in arriving:
                yield reading
    elif nodes:
        try:
            readings = await probe_cluster(link, spec, nodes, await fetch_kubeconfig(home, spec))
        except GpuTuiError as error:
            readings = [Reading(node, "unknown", error_text(error)) for node in nodes]
        for reading in readings:
            yield reading


async def read_nodes(
    home: Home, record: Record, nodes: Sequence[Node]
) -> AsyncGenerator[Reading, None]:
    """Yield each node's reading as it arrives, and then put them all in the record."""
    assert record.spec
    readings: list[Reading] = []
    async with aclosing(probe_nodes(home, record.spec, nodes)) as arriving:
        async for reading in arriving:
            readings.append(reading)
            yield reading
    await save_readings(home, record, readings)


def is_news(record: Record, reading: Reading, now: float) -> bool:
    """Return whether the record has another state for the node, or has not had one for long."""
    known = record.inventory.probes.get(reading.node.name)
    return not (known and known.state == reading.state and 0 <= now - known.time < _SAVE_EVERY_S)


async def save_readings(home: Home, record: Record, readings: Sequence[Reading]) -> None:
    now = home.now()
    probes = {reading.node.name: Probe(reading.state, now) for reading in readings}
    news = Inventory(tuple(reading.node for reading in readings), probes=probes, source="probes")
    await in_background(lambda: _save(home, record, news))  # `list_nodes` reports a failed write


async def fetch_kubeconfig(home: Home, spec: Spec) -> str:
    return await in_background(lambda: cloud_api(home, cloud_of(spec)).kubeconfig(spec))


async def observe(home: Home, record: Record) -> tuple[Inventory, list[Reading]]:
    """Return the inventory, and a reading for each of its nodes."""
    inventory = await list_nodes(home, record)
    if not record.live_spec:
        return inventory, []
    by_node = {reading.node: reading async for reading in read_nodes(home, record, inventory.nodes)}
    return inventory, [by_node[node] for node in inventory.nodes]


async def observe_all(home: Home, records: Iterable[Record]) -> dict[str, str]:
    """Bring the records of fleets at rest up to date. Returns by name why any could not be."""
    resting = [record for record in records if record.live_spec and not record.operation]
    turns = asyncio.Semaphore(4)  # each fleet may open hundreds of connections

    async def in_turn(record: Record) -> tuple[str, str]:
        async with turns:
            inventory, _ = await observe(home, record)
        return record.name, "" if inventory.source == "cloud" else inventory.problem

    return {name: why for name, why in await asyncio.gather(*map(in_turn, resting)) if why}


def count_nodes(inventory: Inventory, readings: Sequence[Reading]) -> dict[str, int | None]:
    """Return how many nodes are wanted, running and ready right now. None is unknown."""
    return {
        "wanted": inventory.wanted,
        "running": inventory.running if inventory.source == "cloud" else None,
        "ready": sum(reading.state == "ready" for reading in readings),
    }


def needed_nodes(spec: Spec, inventory: Inventory) -> int:
    """Return the fewest nodes with which a fleet is up. A pool grows only when pods ask."""
    fewest = len(spec.profile.servers) or spec.profile.scale.fewest
    is_pool = spec.kind == "kubernetes" and inventory.source == "cloud"
    return min(fewest, inventory.wanted or 0) if is_pool else fewest


def why_unhealthy(record: Record, inventory: Inventory, readings: Sequence[Reading]) -> str:
    """Return why a monitor should raise an alarm, or nothing if every wanted node is ready."""
    if not (spec := record.live_spec) or record.is_off or record.state == "interrupted":
        return "it is not deployed" if record.state == "saved" else f"it is {record.state}"
    if inventory.source != "cloud":
        return "the cloud cannot be asked for its nodes"
    ready = sum(reading.state == "ready" for reading in readings)
    wanted = max(inventory.wanted or 0, needed_nodes(spec, inventory))
    if ready < wanted:
        return f"{ready} of {pluralize(wanted, 'wanted node')} ready"
    # A pool that is gone wants no nodes, and has none.
    return "the cloud reports a problem" if inventory.problem and not ready else ""


async def wait_until_ready(
    home: Home, record: Record, timeout: int, report: Callable[[str], None]
) -> None:
    assert record.spec
    deadline, told = time.monotonic() + timeout, ""
    while True:
        inventory, readings = await observe(home, record)
        if (tally := format_counts(**count_nodes(inventory, readings))) != told:
            report(told := tally)
        notes = [f"{r.node.name}: {r.state}. {r.detail}" for r in readings if r.detail]
        # GPUs can answer before the set-up has restarted Docker and mounted the data disk.
        if sum(r.is_in_service for r in readings) >= needed_nodes(record.spec, inventory):
            for note in notes:
                report(note)
            return
        if (left := deadline - time.monotonic()) <= 0:
            late = f"{record.name} is not ready after {format_duration(timeout)}: {tally}."
            raise GpuTuiError(
                "\n".join([late, *notes]),
                f"It is still up, and billing. See `{home.command(f'boot-log {record.name}')}`.",
                kind="not ready",
            )
        await asyncio.sleep(min(left, 1 if home.sandbox else 5))
