"""Files to and from nodes, with rsync."""

import asyncio
import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import UsageError, from_os_error
from gpu_tui.clouds.api import Node
from gpu_tui.nodes.execute import Outcome, on_each
from gpu_tui.nodes.names import checked_address, in_rank_order, pick_node
from gpu_tui.nodes.process import run_process
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.transport import NO_CONNECTION, connection_fault, last_line
from gpu_tui.profiles.values import shown

AT_ONCE = 16
_REMOTE = re.compile(r"([A-Za-z0-9][\w.-]*)(?:/([\w.-]+))?:(.*)", re.DOTALL)
# Not --archive: as root it would give the files to whoever has our user's number there. Nor
# --perms: a home folder that took on a source folder's mode 777 would refuse every SSH key.
_RSYNC = ("rsync", "--recursive", "--links", "--executability", "--times", "--protect-args")


class Transfer(Struct, frozen=True):
    """`node` is as the user wrote it, and empty for all of the fleet's nodes."""

    fleet: str
    node: str
    remote: str
    local: str
    upload: bool

    @classmethod
    def parse(cls, source: str, destination: str) -> "Transfer":
        from_node, to_node = _REMOTE.fullmatch(source), _REMOTE.fullmatch(destination)
        remote = from_node or to_node
        local = source if to_node else destination
        if not remote or (from_node and to_node) or not local:
            raise UsageError(
                "One side of a copy must be a local path, and the other on a fleet.",
                "Write FLEET:PATH for all nodes or FLEET/NODE:PATH for one. "
                "Start a local path that holds a colon with ./",
            )
        return cls(remote[1], remote[2] or "", remote[3], local, upload=bool(to_node))


async def copy(ssh: Ssh, nodes: Iterable[Node], transfer: Transfer) -> list[Outcome]:
    """`nodes` are all of the fleet's. Downloads from several go into a subfolder each."""
    chosen = [pick_node(nodes, transfer.node)] if transfer.node else in_rank_order(nodes)
    if transfer.upload and not os.path.lexists(transfer.local):
        raise UsageError(f"{shown(transfer.local)} does not exist.", "Check the path.")
    turns = asyncio.Semaphore(AT_ONCE)

    async def copy_with(node: Node) -> Outcome:
        shell = " ".join(map(_rsync_word, ssh.batch_command(node)))
        address = checked_address(node)
        host = f"[{address}]" if ":" in address else address
        remote = f"{host}:{_as_path(re.sub(r'^~(/+|$)', '', transfer.remote))}"
        local = _as_path(transfer.local)
        if not transfer.upload and len(chosen) > 1:
            local = f"{local}/{node.name}/"
            try:
                Path(local).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise from_os_error(error) from error
        ends = (local, remote) if transfer.upload else (remote, local)
        async with turns:
            reply = await run_process([*_RSYNC, f"--rsh={shell}", *ends])
        if reply.status == 0:
            return Outcome(node, 0)
        # rsync ends on a summary of its own. The cause comes before it.
        cause = re.split(r"rsync error:|rsync: connection unexpectedly closed", reply.stderr)[0]
        if reply.status == NO_CONNECTION:
            raise connection_fault(node, cause)
        problem = (
            f"The copy failed: {last_line(cause.strip() or reply.stderr)}. "
            "Check both paths, and that the node has rsync."
        )
        return Outcome(node, reply.status, problem)

    return await on_each(chosen, copy_with)


def _as_path(text: str) -> str:
    """So that rsync takes it for neither an option nor a host."""
    return text if text.startswith("/") else f"./{text}"


def _rsync_word(text: str) -> str:
    """rsync splits its --rsh by rules of its own, in which a doubled quote is a quote."""
    return "'" + text.replace("'", "''") + "'"
