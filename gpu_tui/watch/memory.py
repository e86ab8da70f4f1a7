"""What the watcher remembers of a fleet, on disk so that a new watcher goes on from there."""

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import read_json, write_json
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.watch.idleness import Spell
from gpu_tui.watch.scaling import History

MEMORY_VERSION = 1


class Memory(Struct):
    version: int = MEMORY_VERSION
    fleet_id: str = ""
    idle: Spell | None = None
    history: History = History()
    blind_since: float | None = None
    blind_reason: str = ""
    failures: int = 0
    retry_at: float = 0
    error: str = ""
    resizing: bool = False  # the last change was a resize of ours that has not succeeded
    told: list[str] = []  # warnings that were sent, so that each goes once


def recall(folder: FleetFolder, record: Record) -> Memory:
    fleet_id = record.spec.id if record.spec else ""
    try:
        memory = read_json(folder.path / "watch.json", Memory, MEMORY_VERSION, "")
    except GpuTuiError:  # forgetting is safe: it only makes the watcher wait longer
        memory = None
    return memory if memory and memory.fleet_id == fleet_id else Memory(fleet_id=fleet_id)


def keep(folder: FleetFolder, memory: Memory) -> None:
    write_json(folder.path / "watch.json", memory)
