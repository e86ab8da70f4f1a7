"""What a node's memory and disks hold, and what runs on its GPUs. Sizes are in MiB."""

import re
from collections.abc import Iterable

from msgspec import Struct

from gpu_tui.base.text import printable
from gpu_tui.nodes.nvidia import Gpu, number

# The name is last, since it may hold commas.
PROCESS_FIELDS = ("gpu_uuid", "pid", "used_gpu_memory", "process_name")
_PROCESS = re.compile(r"([^,]+), ([0-9]{1,10}), ([^,]*), ?(.*)")
_NO_NAME = ("", "[N/A]", "[Not Found]", "[No data]", "[Insufficient Permissions]")
_REMARKS = ("WARNING: ", "No running ")
_DISK = re.compile(r" ([0-9]{1,15}) +([0-9]{1,15}) +[0-9]+% (/|/data)$")


class Space(Struct, frozen=True):
    """The node's RAM, or the file system that is mounted at `name`."""

    name: str
    used: float
    total: float

    @property
    def percent(self) -> float:
        return 100 * self.used / self.total


class GpuProcess(Struct, frozen=True):
    """A program that holds a GPU, which is given by its index. Empty and None are unknown."""

    gpu: int
    pid: int
    name: str = ""
    user: str = ""
    memory: float | None = None


def parse_ram(total: str, available: str) -> Space | None:
    """Return the RAM, given /proc/meminfo's figures. A cache that can be dropped counts as free."""
    size, free = number(total), number(available)
    if not size or free is None or free > size:
        return None
    return Space("RAM", (size - free) / 1024, size / 1024)


def parse_disks(lines: Iterable[str]) -> tuple[Space, ...]:
    """Parse `df -Pk`. As in its percentages, the blocks that are reserved for root do not count."""
    rows = ((int(row[1]), int(row[2]), row[3]) for row in map(_DISK.search, lines) if row)
    return tuple(
        Space(name, used / 1024, (used + free) / 1024) for used, free, name in rows if used + free
    )


def parse_processes(
    lines: Iterable[str], owners: Iterable[str], gpus: Iterable[Gpu]
) -> tuple[GpuProcess, ...] | None:
    """Parse nvidia-smi's rows of `PROCESS_FIELDS`, and lines of a pid and its user.

    Return them by GPU, the largest first, or None if there are rows and none is understood.
    """
    indexes = {gpu.uuid: gpu.index for gpu in gpus}
    users = {words[0]: words[1] for words in map(str.split, owners) if len(words) == 2}
    rows = [line for line in lines if not line.startswith(_REMARKS)]
    found = []
    for row in map(_PROCESS.fullmatch, rows):
        if row and row[1] in indexes:
            uuid, pid, memory, name = row.groups()
            # In a container the pid is the host's, and whatever has it here is another process.
            name, user = ("", "") if name in _NO_NAME else (name, users.get(pid, ""))
            name = printable(name).replace("\t", " ")
            found.append(GpuProcess(indexes[uuid], int(pid), name, printable(user), number(memory)))
    found.sort(key=lambda process: (process.gpu, -(process.memory or 0), process.pid))
    return tuple(found) if found or not rows else None
