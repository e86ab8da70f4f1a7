"""Readings for a screen, which asks the same nodes again and again."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from gpu_tui.base.paths import Home
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.poller import Poller
from gpu_tui.nodes.probe import Reading, as_they_arrive
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.operations.backends import transport
from gpu_tui.operations.observe import is_news, probe_nodes, save_readings


class Telemetry:
    """Keeps a connection to each node that it reads. Decide nothing by it: see `is_complete`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._poller = Poller()

    async def read(self, record: Record, nodes: Sequence[Node]) -> AsyncGenerator[Reading, None]:
        """Yield each node's reading as it arrives, and then put what is new in the record."""
        assert record.spec
        poller, now, news = self._poller, self._home.now(), []
        async with aclosing(self._arriving(record.spec, nodes)) as arriving:
            async for reading in arriving:
                if poller is not self._poller:
                    return  # it was closed, which is no news of the node
                if reading.is_complete and is_news(record, reading, now):
                    news.append(reading)
                yield reading
                await asyncio.sleep(0)  # many may be waiting, and keys must not wait for them all
        if news:
            await save_readings(self._home, record, news)

    async def close(self) -> None:
        """Close all connections, and end the reads that are under way."""
        closing, self._poller = self._poller, Poller()
        await closing.close()

    def _arriving(self, spec: Spec, nodes: Sequence[Node]) -> AsyncGenerator[Reading, None]:
        link = transport(self._home, spec)
        if isinstance(link, Ssh) and spec.kind != "kubernetes":
            return as_they_arrive(self._poller.read(link, spec, node) for node in nodes)
        return probe_nodes(self._home, spec, nodes)
