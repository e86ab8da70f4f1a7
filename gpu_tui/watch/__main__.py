import asyncio
import os
import sys
import time

from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_time, printable
from gpu_tui.watch.loop import Watcher


def _log(message: str) -> None:
    os.write(1, f"{format_time(time.time())} {printable(message)}\n".encode())


asyncio.run(Watcher(Home.from_arguments(sys.argv[1:]), _log).run())
