import asyncio
import sys
import time

from gpu_tui.base.paths import Home
from gpu_tui.base.text import moment, printable
from gpu_tui.watch.loop import watch


def _log(message: str) -> None:
    print(moment(time.time()), printable(message), flush=True)


asyncio.run(watch(Home.from_arguments(sys.argv[1:]), _log))
