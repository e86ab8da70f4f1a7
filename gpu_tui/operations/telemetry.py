"""Readings for a screen, which asks the same nodes again and again."""

from collections.abc import AsyncGenerator, Sequence

from gpu_tui.base.paths import Home
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.observe import read_nodes


class Telemetry:
    def __init__(self, home: Home) -> None:
        self._home = home

    def read(self, record: Record, nodes: Sequence[Node]) -> AsyncGenerator[Reading, None]:
        """Yield each node's reading as it arrives."""
        return read_nodes(self._home, record, nodes)

    async def close(self) -> None:
        """Do nothing yet: ssh's shared connections close when the process ends."""
