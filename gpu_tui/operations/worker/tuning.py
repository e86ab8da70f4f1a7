"""Giving the nodes of an earlier release's fleet the host settings that new nodes boot with."""

import asyncio
from collections.abc import Iterable

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import pluralize
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import MAX_PARALLEL, error_text
from gpu_tui.nodes.tuning import TUNING_SUMMARY, lacks_tuning, tune
from gpu_tui.operations.backends import transport


def untuned_nodes(record: Record) -> tuple[Node, ...]:
    if not (record.live_spec and lacks_tuning(record.live_spec)):
        return ()
    return tuple(n for n in record.nodes if n.state == "running" and n.id not in record.tuned)


def tuning_notes(nodes: tuple[Node, ...]) -> list[str]:
    if not nodes:
        return []
    return [
        f"Logs in to {pluralize(len(nodes), 'node')} that an earlier release set up, to "
        f"{TUNING_SUMMARY}. Nothing restarts."
    ]


def tune_all(home: Home, spec: Spec, nodes: Iterable[Node]) -> dict[Node, str]:
    """Return each node's problem, which is empty if it was tuned."""

    async def tune_one(node: Node, turns: asyncio.Semaphore) -> tuple[Node, str]:
        async with turns:
            try:
                await tune(transport(home, spec), node)
            except GpuTuiError as error:
                return node, error_text(error)
        return node, ""

    async def run() -> dict[Node, str]:
        turns = asyncio.Semaphore(MAX_PARALLEL)
        return dict(await asyncio.gather(*(tune_one(node, turns) for node in nodes)))

    return asyncio.run(run())
