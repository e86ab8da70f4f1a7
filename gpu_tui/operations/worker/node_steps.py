"""The steps on one node that are not Pulumi's: a reboot, or a call to its group or pool.

They are reviewed and journalled in the shape of the engine's steps, under a URN of their own.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.text import format_duration
from gpu_tui.clouds import effects
from gpu_tui.clouds.effects import Effect
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.progress import NODE_TYPE, REBOOT_TYPE
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.transport import last_line, require_connection, sh
from gpu_tui.operations.backends import node_control, transport
from gpu_tui.operations.environment import PROJECT
from gpu_tui.operations.messages import Change, Op
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.updates import NODES_TIMEOUT_S, POLL_S

_SYNC_TIMEOUT_S = 60
# The delay lets ssh return a status first.
REBOOT_COMMAND = sh("""
if [ "$(id -u)" = 0 ]; then root=; else root='sudo -n'; fi
exec $root systemd-run --quiet --on-active=2 --timer-property=AccuracySec=1s systemctl reboot
""")
_STARTS = Effect(effects.Harm.NONE, "starts the node, which is off; its address may change")


def _change(spec: Spec, token: str, node: Node, op: Op, effect: Effect) -> Change:
    urn = f"urn:pulumi:{spec.name}::{PROJECT}::{token}::{node.name}"
    return Change(urn, node.name, "node", op, effect, ())


def rebooting(spec: Spec, node: Node) -> Change:
    effect = _STARTS if node.state == "stopped" else effects.RESTARTS
    return _change(spec, REBOOT_TYPE, node, "update", effect)


def replacing(spec: Spec, node: Node) -> Change:
    return _change(spec, NODE_TYPE, node, "replace", effects.WIPES)


def removing(spec: Spec, node: Node) -> Change:
    return _change(spec, NODE_TYPE, node, "delete", effects.WIPES)


@contextmanager
def _journalled(execution: Execution, change: Change, op: str) -> Iterator[None]:
    def write(kind: str) -> None:
        execution.journal.write({kind: {"metadata": {"op": op, "urn": change.urn}}})

    execution.stack.runner.check_cancelled()
    write("resourcePreEvent")
    try:
        yield
    except GpuTuiError:
        write("resOpFailedEvent")
        raise
    write("resOutputsEvent")


def flush_disks(execution: Execution, spec: Spec, nodes: Sequence[Node]) -> None:
    """Have nodes write out their caches, since a cloud's reset or delete may cut the power."""
    link = transport(execution.home, spec)

    async def flush(node: Node) -> None:
        try:
            reply = await link.run(node, "sync", timeout=_SYNC_TIMEOUT_S)
            problem = last_line(reply.stderr) or "it failed" if reply.status else ""
        except GpuTuiError as error:
            problem = error.message
        if problem:
            said = f"{node.name} could not sync its disks: {problem}"
            execution.journal.note(said, "warning")

    async def flush_all() -> None:
        await asyncio.gather(*(flush(n) for n in nodes if n.state == "running" and n.address))

    if spec.kind != "kubernetes":
        asyncio.run(flush_all())


def reboot(execution: Execution, spec: Spec, node: Node) -> None:
    with _journalled(execution, rebooting(spec, node), "update"):
        if cloud_of(spec).plugin:
            flush_disks(execution, spec, [node])
            node_control(execution.home, cloud_of(spec)).reboot(spec, node)
            return
        link = transport(execution.home, spec)
        reply = asyncio.run(link.run(node, REBOOT_COMMAND, timeout=_SYNC_TIMEOUT_S))
        require_connection(node, reply)
        if reply.status:
            raise GpuTuiError(
                f"{node.name} did not reboot: {last_line(reply.stderr) or 'it gave no reason'}.",
                f"That needs systemd, and {node.user} must be root or have passwordless sudo.",
            )


def replace_member(execution: Execution, spec: Spec, node: Node) -> None:
    """Have a group or pool make a node anew, and return once its successor runs."""
    change, known = replacing(spec, node), {n.id for n in (node, *execution.record.nodes)}
    with _journalled(execution, change, "delete-replaced"):
        node_control(execution.home, cloud_of(spec)).recreate(spec, node)
    with _journalled(execution, change, "create-replacement"):
        _wait_for_successor(execution, spec, node, known)


def remove_member(execution: Execution, spec: Spec, node: Node) -> None:
    with _journalled(execution, removing(spec, node), "delete"):
        node_control(execution.home, cloud_of(spec)).remove(spec, node)


def _wait_for_successor(execution: Execution, spec: Spec, old: Node, known: set[str]) -> None:
    """Return once a new node runs. No cloud documents that it has a new id, so it need not."""
    home, began = execution.home, execution.home.now()
    while True:
        if listed := execution.list_nodes(spec):
            execution.save()
            is_as_it_was = any((n.id, n.state) == (old.id, old.state) for n in listed.nodes)
            if old.id in known and not is_as_it_was:
                known.remove(old.id)
                Ssh.of(home, spec).forget_others(n for n in listed.nodes if n.id != old.id)
            if old.id not in known:
                if any(n.id not in known and n.state == "running" for n in listed.nodes):
                    return
                is_trying = any(n.state == "starting" or n.id == old.id for n in listed.nodes)
                if listed.problem and (listed.problem_logged or began) >= began and not is_trying:
                    raise Failed(cloud_of(spec).explain(listed.problem))
        if home.now() > began + 2 * NODES_TIMEOUT_S:  # a pool drains the old node first
            raise GpuTuiError(
                f"{old.name} has no replacement after {format_duration(2 * NODES_TIMEOUT_S)}.",
                f"The cloud goes on trying. See `{home.command(f'status {spec.name}')}`.",
                kind="not ready",
            )
        execution.stack.runner.check_cancelled()
        time.sleep(0.5 if home.sandbox else POLL_S)
