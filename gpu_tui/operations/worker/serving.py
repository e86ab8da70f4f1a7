"""The worker's side of the conversation: any number of reviews, then at most one apply."""

import gc
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import msgspec

from gpu_tui.base.paths import Home
from gpu_tui.clouds.registry import cloud_named
from gpu_tui.fleets import daemon
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.actions import TRAITS
from gpu_tui.operations import messages
from gpu_tui.operations.worker.actions import ACTIONS
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.diffs import with_diffs
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.execute import apply
from gpu_tui.operations.worker.sync import sync


class _Conversation:
    def __init__(self, runner: Runner, channel: socket.socket) -> None:
        self._runner = runner
        self._channel = channel
        self._loader = ThreadPoolExecutor(max_workers=1)
        self._proposal: tuple[Action, messages.Review] | None = None

    def send(self, message: messages.FromWorker) -> None:
        try:
            self._channel.sendall(msgspec.json.encode(message) + b"\n")
        except ConnectionError:
            return  # nobody is listening any more, which must not stop work that has begun

    def report(self, message: str) -> None:
        self.send(messages.Working(message))

    def wait_for_sdk(self) -> None:
        """Wait until the SDK has loaded. Its lazy imports are not safe from two threads at once."""
        self._loader.submit(gc.freeze).result()
        gc.enable()

    def answer(self, message: messages.ToWorker) -> None:
        match message:
            case messages.Warm(provider):
                # A failure here happens again, and is reported, when the program runs.
                self._loader.submit(lambda: cloud_named(provider).load_program())
            case messages.Sync(name):
                self.send(messages.Synced(tuple(sync(self._runner, name, self.report))))
            case messages.Request():
                self._proposal = None
                if TRAITS[message.action].is_way_out:
                    FleetStore(FleetFolder(self._runner.home, message.name)).release_reserve()
                kind = ACTIONS[message.action]
                action = kind(self._runner, message, self.report, self.wait_for_sdk)
                self._proposal = action, (review := action.propose())
                self.send(with_diffs(review, action.stack))
            case messages.Apply():
                assert self._proposal, "nothing was reviewed"
                apply(
                    *self._proposal, message, lambda operation: self.send(messages.Begun(operation))
                )

    def end_without_applying(self) -> None:
        if self._proposal:
            folder = self._proposal[0].stack.folder
            FleetStore(folder).fill_reserve(folder.stored())


def serve(home: Home, channel: socket.socket) -> None:
    daemon.replace_if_older(home)  # it may be what started us, and would not see this work through
    with Runner(home) as runner, channel.makefile("rb") as incoming:
        conversation = _Conversation(runner, channel)
        for message in _messages(incoming):
            try:
                conversation.answer(message)
            except Exception as error:  # noqa: BLE001 - every failure goes to the user
                conversation.send(messages.Refused(runner.failure_of(error)))
            else:
                if isinstance(message, messages.Apply):
                    return
        conversation.end_without_applying()


def _messages(incoming: IO[bytes]) -> Iterator[messages.ToWorker]:
    try:
        while (line := incoming.readline()).endswith(b"\n"):
            yield msgspec.json.decode(line, type=messages.ToWorker)
    except ConnectionError:
        return  # closed with an answer unread
