"""What the clouds and the nodes have answered while the app is open. All screens share it."""

import asyncio
import math
import statistics
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial

from msgspec import Struct

from gpu_tui.base.paths import Home
from gpu_tui.fleets.health import format_counts
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Inventory, Node
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.observe import count_nodes, list_nodes, read_nodes
from gpu_tui.operations.telemetry import Telemetry

LIVE_EVERY_S = 2.5  # screens ask once a second, so a node's turn comes every three
CLOUD_EVERY_S = 15.0
_LATE_AFTER_S, _LEAST_WAIT_S = 10, 2
_SAMPLE_EVERY_S = 2
_NODES_AT_FULL_PACE = 64  # a larger fleet is asked less often, so that it costs no more
_SAMPLES_KEPT = 900
_CHANGES_KEPT = 1000

Read = Callable[[Record, Sequence[Node]], AsyncGenerator[Reading, None]]


class Change(Struct, frozen=True):
    """A node that answered with another state than before."""

    time: float
    node: str
    state: str


class Sample(Struct, frozen=True):
    """All of a fleet's GPUs at one time: use and memory in percent, and the highest °C."""

    time: float
    use: float | None
    memory: float | None
    temperature: float | None


class FleetMonitor:
    """One fleet's answers since its last operation. Each node has its own turn to be asked."""

    def __init__(self, home: Home, record: Record, on_news: Callable[[], None]) -> None:
        self.home, self.record = home, record
        self.inventory: Inventory | None = None
        self.readings: dict[Node, Reading] = {}
        self.earlier: dict[Node, Reading] = {}  # the reading before the last
        self.samples: list[Sample] = []
        self.changes: deque[Change] = deque(maxlen=_CHANGES_KEPT)
        self._on_news = on_news
        # None stands for the cloud itself.
        self._answered: dict[Node | None, float] = {}
        self._awaited: dict[Node | None, float] = {}  # and when the answer will be late
        self._began = time.monotonic()

    @property
    def nodes(self) -> Sequence[Node]:
        """The cloud's nodes or, until it has answered, those last seen."""
        return (self.inventory or self.record.inventory).nodes if self.record.live_spec else ()

    @property
    def use(self) -> float | None:
        """The mean use of the GPUs whose nodes are answering."""
        uses = [gpu.utilization for gpu in self._gpus() if gpu.utilization is not None]
        return statistics.fmean(uses) if uses else None

    def _gpus(self) -> list[Gpu]:
        return [gpu for reading in self._current() for gpu in reading.gpus]

    def _current(self) -> list[Reading]:
        return [each for node, each in self.readings.items() if self.overdue_by(node) is None]

    @property
    def tally(self) -> str:
        if not self.inventory:
            return "asking the cloud"
        counts = format_counts(**count_nodes(self.inventory, current := self._current()))
        waiting = len(self.nodes) - len(current)
        return f"{counts}, {waiting} being asked" if waiting else counts

    @property
    def is_booting(self) -> bool:
        return any(r.state == "booting" or r.installing for r in self.readings.values())

    def overdue_by(self, node: Node) -> float | None:
        """Return the age of a node's last answer, if it has been asked and the next is late."""
        now = time.monotonic()
        if now < self._awaited.get(node, math.inf):
            return None
        return now - self._answered.get(node, self._began)

    def is_due(self, every_s: float) -> bool:
        return bool(self._due([None], self._cloud_pace(every_s)) or self._due_nodes(every_s))

    async def ask(self, every_s: float, read: Read) -> None:
        """Ask whoever has not answered in the last `every_s` seconds. None waits for another."""

        async def cloud_and_new_nodes() -> None:
            await self._ask_cloud(every_s)
            await self._ask_nodes(every_s, read)

        await asyncio.gather(cloud_and_new_nodes(), self._ask_nodes(every_s, read))

    def _cloud_pace(self, every_s: float) -> float:
        is_settled = all(node.state != "starting" for node in self.nodes)
        return max(every_s, CLOUD_EVERY_S) if is_settled and not self.home.sandbox else every_s

    def _due(self, asked: Sequence[Node | None], every_s: float) -> list[Node | None]:
        latest = time.monotonic() - every_s
        idle = (who for who in asked if who not in self._awaited)
        return [who for who in idle if self._answered.get(who, -math.inf) <= latest]

    def _node_pace(self, every_s: float) -> float:
        is_cluster = self.record.spec and self.record.spec.kind == "kubernetes"
        by_size = LIVE_EVERY_S * (len(self.nodes) // _NODES_AT_FULL_PACE)
        return max(every_s, by_size, CLOUD_EVERY_S if is_cluster else 0)

    def _due_nodes(self, every_s: float) -> list[Node]:
        nodes = self.nodes if self.inventory else ()
        return [node for node in self._due(nodes, self._node_pace(every_s)) if node]

    async def _ask_cloud(self, every_s: float) -> None:
        if not self._due([None], self._cloud_pace(every_s)):
            return
        self._awaited[None] = time.monotonic()
        try:
            self.inventory = await list_nodes(self.home, self.record)
        finally:
            self._end_turn(None)
        for gone in self.readings.keys() - set(self.nodes):
            del self.readings[gone], self._answered[gone]
            self.earlier.pop(gone, None)
        self._on_news()

    async def _ask_nodes(self, every_s: float, read: Read) -> None:
        if not (nodes := self._due_nodes(every_s)):
            return
        now = time.monotonic()
        for node in nodes:  # an old answer, as after a shell, is marked sooner than a fresh one
            expected = self._answered.get(node, now) + self._node_pace(every_s) + _LATE_AFTER_S
            self._awaited[node] = max(expected, now + _LEAST_WAIT_S)
        unanswered, listed = set(nodes), (self.inventory, set(self.nodes))
        try:
            async with aclosing(read(self.record, nodes)) as arriving:
                async for reading in arriving:
                    unanswered.discard(reading.node)
                    self._end_turn(reading.node)
                    if listed[0] is not self.inventory:
                        listed = (self.inventory, set(self.nodes))
                    if reading.node in listed[1]:
                        self._take(reading)
        finally:
            for node in unanswered:
                self._end_turn(node)
        self._sample()

    def _end_turn(self, who: Node | None) -> None:
        del self._awaited[who]
        self._answered[who] = time.monotonic()

    def _take(self, reading: Reading) -> None:
        node = reading.node
        if before := self.readings.get(node):
            self.earlier[node] = before
        if reading.state != (before.state if before else self._recorded_state(reading)):
            self.changes.append(Change(self.home.now(), node.name, reading.state))
        self.readings[node] = reading
        self._on_news()

    def _recorded_state(self, reading: Reading) -> str:
        probe = self.record.inventory.probes.get(reading.node.name)
        return probe.state if probe else reading.state

    def _sample(self) -> None:
        now = time.monotonic()
        if self.samples and now - self.samples[-1].time < _SAMPLE_EVERY_S:
            return
        if gpus := self._gpus():
            known = [gpu for gpu in gpus if gpu.memory_total and gpu.memory_used is not None]
            used, total = (
                sum(g.memory_used or 0 for g in known),
                sum(g.memory_total or 0 for g in known),
            )
            hottest = max((g.temperature for g in gpus if g.temperature is not None), default=None)
            sample = Sample(now, self.use, 100 * used / total if total else None, hottest)
            self.samples = [*self.samples[1 - _SAMPLES_KEPT :], sample]
            self._on_news()


def _identity(record: Record) -> object:
    return record.revision, record.state, record.spec and record.spec.id


class Monitors:
    def __init__(self, home: Home, on_news: Callable[[], None]) -> None:
        self._home, self._on_news = home, on_news
        self._by_name: dict[str, FleetMonitor] = {}
        self.live: Read = (telemetry := Telemetry(home)).read  # over connections that stay open
        self.once: Read = partial(read_nodes, home)
        self.close = telemetry.close

    def of(self, record: Record) -> FleetMonitor:
        """Return a fleet's monitor. After an operation it is a new one, without older answers."""
        monitor = self._by_name.get(record.name)
        if not monitor or _identity(monitor.record) != _identity(record):
            return self.renewed(record)
        monitor.record = record
        return monitor

    def renewed(self, record: Record) -> FleetMonitor:
        monitor = FleetMonitor(self._home, record, self._on_news)
        if before := self._by_name.get(record.name):
            monitor.samples, monitor.changes = before.samples, before.changes.copy()
        self._by_name[record.name] = monitor
        return monitor
