"""How the commands, the app and the watcher run an operation: review, apply, follow.

They differ only in how they show a review and get consent to it. Closing a client never disturbs
an operation that has begun.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, GpuTuiError, explained, reported_to
from gpu_tui.base.paths import Home
from gpu_tui.base.processes import spawn_detached
from gpu_tui.fleets import saved, source_remarks
from gpu_tui.fleets.history import Follower
from gpu_tui.fleets.journal import journal_path
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.actions import TRAITS
from gpu_tui.operations import messages
from gpu_tui.operations.messages import Apply, Request, Review

Answer = TypeVar("Answer")
Report = Callable[[str], None]

_POLL_S = 0.025
_BYTES_PER_POLL = 128 * 1024  # few enough to read between two key presses


class Worker:
    """The connection to a worker. It starts at once, so Pulumi can load before it is needed."""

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
            self._socket.send(msgspec.json.encode(messages.Warm(provider)) + b"\n")
        except OSError:
            return  # it has died; the request that follows reports that

    async def review(self, request: Request, report: Report | None = None) -> Review:
        self._reviewed = request.name
        return await self._ask(request, Review, report)

    async def apply(self, consent: Apply) -> Path:
        """Apply the last review, and return the journal once the fleet is busy."""
        begun = await self._ask(consent, messages.Begun)
        self.close()
        return journal_path(FleetFolder(self._home, self._reviewed), begun.operation_id)

    async def sync(self, name: str | None) -> tuple[str, ...]:
        return (await self._ask(messages.Sync(name), messages.Synced)).problems

    def close(self) -> None:
        """Disconnect. The worker then exits, unless it has begun an operation."""
        self._socket.close()

    async def _ask(
        self, message: messages.ToWorker, expected: type[Answer], report: Report | None = None
    ) -> Answer:
        try:
            line = msgspec.json.encode(message) + b"\n"
            await asyncio.get_running_loop().sock_sendall(self._socket, line)
            while isinstance(reply := await self._receive(), messages.Working):
                if report:
                    report(reply.message)
        except (ConnectionError, EOFError) as error:
            raise GpuTuiError(
                "The worker ended before it answered.",
                f"Its log is {self._home.background_log}. Try again.",
            ) from error
        if isinstance(reply, messages.Refused):
            raise Failed(reply.failure)
        assert isinstance(reply, expected)
        return reply

    async def _receive(self) -> messages.FromWorker:
        while (end := self._received.find(b"\n")) < 0:
            chunk = await asyncio.get_running_loop().sock_recv(self._socket, 1 << 20)
            if not chunk:
                raise EOFError
            self._received += chunk
        line, self._received = self._received[:end], self._received[end + 1 :]
        reply: messages.FromWorker = msgspec.json.decode(line, type=messages.FromWorker)
        return reply


class Client:
    """One request, from its review until its operation has begun."""

    def __init__(
        self,
        home: Home,
        fleet: Fleet,
        request: Request,
        warn: Report,
        on_begun: Callable[[Home], None] = lambda home: None,
        start_worker: Callable[[], Worker] | None = None,
    ) -> None:
        """`warn` gets the failures that do not affect the fleet, such as that of `on_begun`."""
        self._home, self._fleet, self._request, self._warn = home, fleet, request, warn
        self._start_worker = start_worker or (lambda: Worker(home))
        self._on_begun = on_begun
        self._worker: Worker | None = None

    async def review(self, report: Report | None = None) -> Review:
        """Return what the request would change. Nothing is changed, here or in the cloud."""
        if not self._worker:
            self._worker = self._start_worker()
            if self._fleet.spec and TRAITS[self._request.action].runs_program:
                self._worker.warm(self._fleet.spec.profile.provider)
        review = await self._worker.review(self._request, report)
        return review if self._request.reason else self._with_source_remarks(review)

    def _with_source_remarks(self, review: Review) -> Review:
        """Return the review with what `_save_profile` will do, which the worker does not know."""
        fleets, fleet = Fleets(self._home), self._fleet
        warnings: tuple[str, ...] = ()
        notes: tuple[str, ...] = ()
        with reported_to(self._warn):  # no profile may stand in the way of a destroy
            if self._spares_profile():
                notes = (f"No profile is written, since a real fleet is named {fleet.name} too.",)
            elif self._request.text is not None:
                warnings, notes = source_remarks.on_deploying(fleets, fleet)
            elif self._request.has_size:
                wanted = review.spec.written.scale if review.spec else None
                warnings, notes = source_remarks.on_resizing(fleets, fleet, wanted)
            warnings = (*source_remarks.on_former_names(fleets, fleet), *warnings)
        return replace(
            review, warnings=(*review.warnings, *warnings), notes=(*review.notes, *notes)
        )

    def _spares_profile(self) -> bool:
        """Return whether a rehearsal in the sandbox would change what a real fleet's `up` does."""
        writes = self._request.text is not None or self._request.has_size
        return writes and saved.is_shared_with_a_real_fleet(self._home, self._fleet.name)

    def accept(self, review: Review) -> bool:
        """Return whether there is anything to apply, or raise the review's refusal.

        If the fleet already is as requested, only its saved profile is brought into line.
        """
        if review.refusal:
            raise Failed(review.refusal)
        if review.needless:
            self._save_profile(review)
        return not review.needless

    async def apply(self, review: Review, consent: Apply) -> Path:
        """Begin the operation, and return its journal."""
        assert self._worker, "nothing was reviewed"
        journal = await self._worker.apply(consent)
        with reported_to(self._warn):
            self._on_begun(self._home)
        self._save_profile(review)
        return journal

    def close(self) -> None:
        """Let the worker go. Another review would start a new one."""
        if self._worker:
            self._worker.close()
        self._worker = None

    def _save_profile(self, review: Review) -> None:
        """Link or copy a profile that was given by path, or save the size that was asked for."""
        fleets, request = Fleets(self._home), self._request
        try:
            if self._spares_profile():
                return
            if self._fleet.wants_link:
                saved.link(fleets, self._fleet)
            elif request.text is not None:
                saved.save_copy(fleets, self._fleet, request.text)
            elif request.has_size and not request.reason:  # the watcher writes no profile
                self._save_size(fleets, review)
        except (GpuTuiError, OSError) as error:
            hint = f"The `up` of {request.name} is not affected. Next time, give it the same path."
            if request.has_size:
                now = "already has that size" if review.needless else "is being scaled anyway"
                hint = (
                    f"{request.name} {now}. Edit the profile, or the next `up` restores its size."
                )
            self._warn(
                f"The saved profile could not be updated. {explained(error).message}\n{hint}"
            )

    def _save_size(self, fleets: Fleets, review: Review) -> None:
        here = fleets.named(self._request.name)
        if not (review.spec and here and here.path):
            return
        if here.linked_to and here.profile_problem:  # as after a switch to another branch
            raise here.profile_problem
        saved.write_size(here.path, review.spec.written)
        if review.deployed and (had := set(review.deployed.profile.servers)):
            saved.drop_servers(fleets, here.path, had - set(review.spec.profile.servers))
        if (here := fleets.named(here.name)) and here.source_note:
            self._warn(here.source_note)


async def follow(follower: Follower, on_poll: Callable[[bool], None] = lambda _: None) -> None:
    """Read a journal until its operation ends. `on_poll` is told whether anything was new."""
    while True:
        on_poll(follower.advance(_BYTES_PER_POLL))
        if follower.ended:
            return
        await asyncio.sleep(_POLL_S)


async def sync(home: Home, name: str | None = None) -> tuple[str, ...]:
    """Update the records from a shared backend, and return what could not be read."""
    try:
        with closing(Worker(home)) as worker:
            return await worker.sync(name)
    except (GpuTuiError, OSError) as error:
        return (f"{explained(error)}\nShowing what this computer last saw.",)
