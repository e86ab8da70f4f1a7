"""Ends the engine and its providers when their worker has died. Left alone, providers live on."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MARKER = "GPU_TUI_WORKER"


def reap(marker: str) -> None:
    import psutil

    marked = []
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get(MARKER) == marker and process.pid != os.getpid():
            marked.append(process)
            with suppress(psutil.NoSuchProcess):  # it ended just now
                process.kill()
    psutil.wait_procs(marked, timeout=1)


@contextmanager
def reaper_on_crash(marker: str, scratch: str) -> Iterator[None]:
    """Run the reaper if this process dies: a shell waits on a pipe that would close unwritten."""
    command = ["/bin/sh", "-c", 'read -r goodbye || exec "$@"', "gpu-tui-reaper"]
    command += [sys.executable, "-P", "-m", "gpu_tui.operations.reaper", marker, scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as shell:
        yield
        shell.communicate(b"\n")


if __name__ == "__main__":
    reap(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
