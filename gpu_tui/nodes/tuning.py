"""Host settings for nodes whose user data predates them. New user data would replace the node."""

import asyncio

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import printable
from gpu_tui.clouds.boot.cloud_config import TUNE_PATH, tune_file, writes_file
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.execute import Outcome, on_each
from gpu_tui.nodes.probe import BOOT_LOG, MAX_PARALLEL, run_probe
from gpu_tui.nodes.server_setup import AS_ROOT_COMMAND, write_command
from gpu_tui.nodes.transport import Transport, last_line, require_connection

NOTE = (
    "Logs in to {nodes} that an earlier release set up, to turn on GPU persistence mode, start the "
    "fabric manager where one is needed, stop unattended kernel upgrades, and rename the container "
    "toolkit's apt source. Nothing restarts."
)
TIMEOUT_S = 15 * 60.0  # it may have to install the fabric manager

# The output goes to the log, so that a dropped connection cannot break apt's pipe.
_RUN = f"{TUNE_PATH} </dev/null >>{BOOT_LOG} 2>&1 || {{ tail -n 15 {BOOT_LOG} >&2; exit 1; }}"


def lacks_tuning(spec: Spec) -> bool:
    """Return whether the fleet's nodes boot from user data that has no tune script."""
    return spec.kind in ("instances", "group") and not writes_file(spec.user_data, TUNE_PATH)


async def tune(transport: Transport, node: Node) -> None:
    """Run the tune script as root on a running node. It restarts nothing, and can run again."""
    if (await run_probe(transport, node)).installing:
        raise GpuTuiError(
            f"{node.name} is still setting up, so it was not tuned.", "Try again once it is ready."
        )
    script = f"set -eu\n{write_command(tune_file())}\n{_RUN}\n"
    reply = await transport.run(node, AS_ROOT_COMMAND, timeout=TIMEOUT_S, stdin=script.encode())
    require_connection(node, reply)
    if reply.status:
        cause = last_line(reply.stderr) or f"status {reply.status}"
        raise GpuTuiError(
            f"{node.name} could not be tuned: {cause}.",
            f"Tuning needs root, or sudo without a password. Its log is {BOOT_LOG} on the node.",
            printable(reply.stderr),
        )


async def tune_all(transport: Transport, nodes: list[Node]) -> dict[Node, str]:
    """Return each node's problem, which is empty if it was tuned."""
    turns = asyncio.Semaphore(MAX_PARALLEL)

    async def tune_one(node: Node) -> Outcome:
        async with turns:
            await tune(transport, node)
        return Outcome(node, 0)

    return {outcome.node: outcome.problem for outcome in await on_each(nodes, tune_one)}
