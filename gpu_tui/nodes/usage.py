"""What a node's memory and disks hold, and what runs on its GPUs. Sizes are in MiB."""

from msgspec import Struct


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
