"""The async face of a worker. Dropping it never disturbs an operation that has begun."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.processes import spawn_detached
from gpu_tui.fleets.journal import journal_path
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.messages import (
    Apply,
    Begun,
    FromWorker,
    Refused,
    Request,
    Review,
    Sync,
    Synced,
    ToWorker,
    Warm,
    Working,
)

Answer = TypeVar("Answer")
Report = Callable[[str], None]


class Worker:
    """Starts at once, so that Pulumi loads while the user is still choosing."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._start(theirs)
        self._socket.setblocking(False)
        self._received = bytearray()
        self._reviewed = ""

    def _start(self, channel: socket.socket) -> None:
        number = channel.fileno()
        spawn_detached(self._home, "gpu_tui.operations.worker", str(number), keep=(number,))

    def warm(self, provider: str) -> None:
        try:
            self._socket.send(msgspec.json.encode(Warm(provider)) + b"\n")
        except OSError:
            return  # it has died; the request that follows reports that

    async def review(self, request: Request, report: Report | None = None) -> Review:
        self._reviewed = request.name
        return await self._ask(request, Review, report)

    async def apply(self, consent: Apply) -> Path:
        """Apply the last review. Returns the journal once the fleet is busy."""
        begun = await self._ask(consent, Begun)
        self.close()
        return journal_path(FleetFolder(self._home, self._reviewed), begun.operation_id)

    async def sync(self, name: str | None) -> tuple[str, ...]:
        return (await self._ask(Sync(name), Synced)).problems

    def close(self) -> None:
        """A worker that has begun nothing ends when it notices."""
        self._socket.close()

    async def _ask(
        self, message: ToWorker, expected: type[Answer], report: Report | None = None
    ) -> Answer:
        try:
            line = msgspec.json.encode(message) + b"\n"
            await asyncio.get_running_loop().sock_sendall(self._socket, line)
            while isinstance(reply := await self._receive(), Working):
                if report:
                    report(reply.message)
        except (ConnectionError, EOFError) as error:
            raise GpuTuiError(
                "The worker ended before it answered.",
                f"Its last words are in {self._home.background_log}. Try again.",
            ) from error
        if isinstance(reply, Refused):
            raise Failed(reply.failure)
        assert isinstance(reply, expected)
        return reply

    async def _receive(self) -> FromWorker:
        while (end := self._received.find(b"\n")) < 0:
            chunk = await asyncio.get_running_loop().sock_recv(self._socket, 1 << 20)
            if not chunk:
                raise EOFError
            self._received += chunk
        line, self._received = self._received[:end], self._received[end + 1 :]
        reply: FromWorker = msgspec.json.decode(line, type=FromWorker)
        return reply


async def sync(home: Home, name: str | None = None) -> tuple[str, ...]:
    """Bring records up to date with a shared backend. Returns what could not be read."""
    worker = Worker(home)
    try:
        return await worker.sync(name)
    finally:
        worker.close()
