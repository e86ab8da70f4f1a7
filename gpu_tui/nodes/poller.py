"""Probing the same nodes every few seconds, over a session for each that stays open.

A ready node is mostly asked only for the figures that move, and the rest of its reading is from
its last complete probe. That is for showing. Whatever decides uses `probe`, which keeps nothing.
"""

import asyncio
import random
import shlex
import time
from collections.abc import Awaitable, Callable

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes import probe
from gpu_tui.nodes.probe import Reading
from gpu_tui.nodes.probe_output import ProbeOutput
from gpu_tui.nodes.process import allow_open_files
from gpu_tui.nodes.session import SHELL_COMMAND, Session
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.transport import Reply

COMPLETE_EVERY_S = 30.0
CLOSE_AFTER_S = 120.0
_START_EVERY_S = 0.01  # starting ssh holds up the event loop for some milliseconds
_FILES_PER_SSH = 4  # three pipes, and from Python 3.12 a handle of the process
_OTHER_FILES = 128


class _PolledNode:
    def __init__(self, ssh: Ssh, node: Node, may_start: Callable[[], Awaitable[None]]) -> None:
        self.turn = asyncio.Lock()
        self.asked = time.monotonic()
        self._ssh, self._node, self._may_start = ssh, node, may_start
        self._session: Session | None = None
        self._complete: ProbeOutput | None = None  # this session's last, while it may be built on
        self._complete_due = 0.0

    async def read(self, spec: Spec) -> Reading:
        async with self.turn:
            reading = await probe.read_node(spec, self._node, self._ask)
            is_same_stage = self._complete and self._complete.stage == reading.stage
            if not (reading.is_in_service and is_same_stage):
                self._complete = None
            self.asked = time.monotonic()
            return reading

    async def _ask(self) -> ProbeOutput:
        if self._session and self._session.is_open:
            earlier = self._complete if time.monotonic() < self._complete_due else None
            reply = await self._session.run("probe_use" if earlier else "probe", probe.TIMEOUT_S)
            # A link that dropped, as when this computer slept, says nothing about the node.
            if not self._session.has_dropped:
                return self._parsed(reply, earlier, COMPLETE_EVERY_S)
        # Nodes that start together would otherwise all be due together.
        return self._parsed(await self._start(), None, COMPLETE_EVERY_S * random.random())

    async def _start(self) -> Reply:
        await self._may_start()
        definitions = f"set -- {shlex.join(probe.PROBE_ARGUMENTS)}\n{probe.PROBE_SCRIPT}"
        self._session = Session(self._ssh.session_command(self._node, SHELL_COMMAND), definitions)
        reply = await self._session.run("probe", probe.TIMEOUT_S)
        return await self._ssh.with_cause(self._node, reply)

    def _parsed(self, reply: Reply, earlier: ProbeOutput | None, good_for_s: float) -> ProbeOutput:
        output = probe.require_output(self._node, reply, earlier)
        if not earlier:
            self._complete, self._complete_due = output, time.monotonic() + good_for_s
        return output

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class Poller:
    """Reads nodes of any fleets. It closes the session of a node that is no longer asked."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str | None, Node], _PolledNode] = {}
        self._starting = asyncio.Lock()
        self._without_session = asyncio.Semaphore(probe.MAX_PARALLEL)
        self._closer: asyncio.Task[None] | None = None
        self._is_closed = False

    async def read(self, ssh: Ssh, spec: Spec, node: Node) -> Reading:
        """Return a node's reading. A failure is reported in it, never raised."""
        key = spec.id, spec.profile.access.identity_file, node
        if not (polled := self._nodes.get(key)):
            needed = _OTHER_FILES + _FILES_PER_SSH * (len(self._nodes) + 1 + probe.MAX_PARALLEL)
            if not allow_open_files(needed):
                return await probe.read_node(spec, node, lambda: self._ask_once(ssh, node))
            polled = self._nodes[key] = _PolledNode(ssh, node, self._may_start)
            if not self._closer or self._closer.done():
                self._closer = asyncio.create_task(self._close_unused())
        return await polled.read(spec)

    async def close(self) -> None:
        """Close all sessions, for good. A read that is under way gives `unknown`."""
        self._is_closed = True
        if self._closer:
            self._closer.cancel()
        await asyncio.gather(*(polled.close() for polled in self._nodes.values()))

    async def _ask_once(self, ssh: Ssh, node: Node) -> ProbeOutput:
        """Probe a node without a session, for which this process may not open enough files."""
        async with self._without_session:
            await self._may_start()
            return await probe.ask(ssh, node)

    async def _may_start(self) -> None:
        async with self._starting:
            await asyncio.sleep(0 if self._is_closed else _START_EVERY_S)
        if self._is_closed:
            raise GpuTuiError("The connection was closed on this computer.")

    async def _close_unused(self) -> None:
        while self._nodes:
            await asyncio.sleep(CLOSE_AFTER_S / 4)
            oldest = time.monotonic() - CLOSE_AFTER_S
            unused = [
                key
                for key, polled in self._nodes.items()
                if polled.asked < oldest and not polled.turn.locked()
            ]
            await asyncio.gather(*(self._nodes.pop(key).close() for key in unused))
