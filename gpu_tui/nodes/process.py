"""A local program run under asyncio, with bounded output and nothing left behind."""

import asyncio
import os
import resource
import signal
from collections.abc import AsyncIterable, Callable, Sequence
from contextlib import suppress

from gpu_tui.base.errors import GpuTuiError, explained
from gpu_tui.nodes.transport import NO_CONNECTION, Reply

MAX_OUTPUT_BYTES = 256 * 1024
STDOUT, STDERR = 1, 2
_PIPE_GRACE_S = 0.5

Listener = Callable[[int, bytes], None]
Input = bytes | AsyncIterable[bytes] | None  # None leaves it open

_residents: set[int] = set()


class _Output(asyncio.SubprocessProtocol):
    """Collects output. It tells exit from end of file: an SSH master may keep the pipes open."""

    def __init__(self, limit: int, listener: Listener | None) -> None:
        self._limit, self._listener = limit, listener
        self._kept = {STDOUT: bytearray(), STDERR: bytearray()}
        self.exited, self.drained, self.finished = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.listener_error: Exception | None = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept[fd] += data
        del self._kept[fd][: -self._limit]
        if self._listener and not self.listener_error:
            try:
                self._listener(fd, data)
            except Exception as error:  # noqa: BLE001 (raised by run_process; the loop would only log it)
                self.listener_error = error
                self.finished.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def text(self, fd: int) -> str:
        return self._kept[fd].decode(errors="replace")


async def run_process(
    argv: Sequence[str],
    *,
    timeout: float | None = None,
    stdin: Input = b"",
    pass_fds: Sequence[int] = (),
    limit: int = MAX_OUTPUT_BYTES,
    listener: Listener | None = None,
    resident: bool = False,
) -> Reply:
    """Run a program, and keep the last `limit` bytes of each stream.

    A `resident` one has no end of its own, so `kill_residents` ends it too.
    """
    output = _Output(limit, listener)
    try:
        # In a session of its own, neither it nor a jump host can prompt over the app's screen.
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: output, *argv, pass_fds=pass_fds, start_new_session=True
        )
    except FileNotFoundError as error:
        raise GpuTuiError(f"{argv[0]} is not installed.", "Install it, on your PATH.") from error
    except OSError as error:
        raise explained(error) from error
    if resident:
        _residents.add(process.get_pid())
    writing = asyncio.create_task(_write(process.get_pipe_transport(0), stdin))
    try:
        in_time = await _wait(timeout, output.finished)
        _residents.discard(process.get_pid())  # its number may soon be another's
        if output.exited.is_set():
            await _wait(_PIPE_GRACE_S, output.drained)
    finally:
        _residents.discard(process.get_pid())
        writing.cancel()
        try:
            if not output.exited.is_set():
                with suppress(ProcessLookupError):  # it ended just now
                    os.killpg(process.get_pid(), signal.SIGKILL)
                await output.exited.wait()
        finally:
            process.close()
    if output.listener_error:
        raise output.listener_error
    if not in_time:
        stderr = f"{output.text(STDERR)}\n{no_answer(timeout or 0)}"
        return Reply(NO_CONNECTION, output.text(STDOUT), stderr)
    status = process.get_returncode()
    assert status is not None
    return Reply(status if status >= 0 else 128 - status, output.text(STDOUT), output.text(STDERR))


def no_answer(timeout: float) -> str:
    return f"no answer within {timeout:g} s"


def kill_residents() -> None:
    """Kill the resident programs. It needs no event loop, so a signal handler may call it."""
    for pid in list(_residents):
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


def allow_open_files(count: int) -> bool:
    """Raise this process's limit towards `count`, and return whether it got that far."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
    return not 0 <= hard < count


async def _write(pipe: asyncio.BaseTransport | None, stdin: Input) -> None:
    if stdin is None or not isinstance(pipe, asyncio.WriteTransport):
        return
    if isinstance(stdin, bytes):
        pipe.write(stdin)
    else:
        async for part in stdin:
            pipe.write(part)
    pipe.write_eof()


async def _wait(seconds: float | None, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
