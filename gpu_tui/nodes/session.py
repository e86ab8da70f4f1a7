"""A shell on a node that stays open, so that a command costs no login and no new process here."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.nodes.process import MAX_OUTPUT_BYTES, STDOUT, no_answer, run_process
from gpu_tui.nodes.transport import NO_CONNECTION, Reply

# It reads commands until its input ends, as that does when this process or the connection ends.
# The last word only tells whoever sees it in `ps` what it is.
SHELL_COMMAND = "exec sh -s gpu-tui-telemetry"
_END = "\ngpu-tui end\n"
_KEPT_ERROR_BYTES = 16 * 1024


class Session:
    """`argv` runs `SHELL_COMMAND` on the node, and `definitions` is the first text that it gets."""

    def __init__(self, argv: Sequence[str], definitions: str) -> None:
        self._input: asyncio.Queue[str] = asyncio.Queue()
        self._input.put_nowait(definitions)
        self._output = bytearray()
        self._has_news = asyncio.Event()
        self._process = asyncio.create_task(
            run_process(
                argv,
                stdin=self._lines(),
                listener=self._receive,
                limit=_KEPT_ERROR_BYTES,
                resident=True,
            )
        )
        self._process.add_done_callback(lambda _: self._has_news.set())

    @property
    def is_open(self) -> bool:
        return not (self._process.done() or self._process.cancelling())

    @property
    def has_dropped(self) -> bool:
        """Whether it ended without being closed."""
        return self._process.done() and not self._process.cancelling()

    async def run(self, command: str, timeout: float) -> Reply:
        """Return a command's output, or how the session ended. Only one may run at a time.

        A time-out or a cancellation closes the session, or a late answer would pass for the next.
        """
        self._has_news.clear()
        self._input.put_nowait(f"{command} </dev/null 2>/dev/null; printf %s '{_END}'\n")
        try:
            async with asyncio.timeout(timeout):
                if not self._process.done():
                    await self._has_news.wait()
        except TimeoutError:
            await self.close()
            return Reply(NO_CONNECTION, self._output.decode(errors="replace"), no_answer(timeout))
        except asyncio.CancelledError:
            await self.close()
            raise
        answer, is_whole, _ = self._output.decode(errors="replace").partition(_END)
        self._output.clear()
        if is_whole:
            return Reply(0, answer)
        if self._process.cancelled():
            raise GpuTuiError("The connection was closed on this computer.")
        ending = self._process.result()
        return Reply(ending.status, answer, ending.stderr)

    async def close(self) -> None:
        if self.is_open:
            self._process.cancel()
        await asyncio.wait([self._process])

    async def _lines(self) -> AsyncIterator[bytes]:
        while True:
            yield (await self._input.get()).encode()

    def _receive(self, fd: int, data: bytes) -> None:
        if fd == STDOUT:
            self._output += data
            del self._output[:-MAX_OUTPUT_BYTES]
            if _END.encode() in self._output[-len(data) - len(_END) :]:
                self._has_news.set()
