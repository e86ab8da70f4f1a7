"""Disk space set aside for each deployed fleet, so that it can be ended when the disk is full."""

import os
import shutil
from pathlib import Path

from gpu_tui.base.files import naming, open_private
from gpu_tui.fleets.record import FleetFolder, Record

# An operation writes a journal and a log, and Pulumi's state several times over.
_BASE_BYTES = 1 << 20
_BYTES_PER_RESOURCE = 128 << 10
_LAST_WRITES_BYTES = 128 << 10


def take_back(folder: FleetFolder, record: Record) -> None:
    """Set the space aside again after an operation, or as much as the disk still has."""
    _fill(folder, record, leaving=_LAST_WRITES_BYTES)


def top_up(folder: FleetFolder, record: Record) -> None:
    """Set the space aside if the disk has plenty. On a full one, an operation may be using it."""
    _fill(folder, record, leaving=2 * _size(record))


def release(folder: FleetFolder) -> None:
    if _path(folder).exists():
        _path(folder).unlink(missing_ok=True)


def _path(folder: FleetFolder) -> Path:
    return folder.path / "reserve"


def _size(record: Record) -> int:
    return _BASE_BYTES + _BYTES_PER_RESOURCE * len(record.inventory.resources)


def _fill(folder: FleetFolder, record: Record, leaving: int) -> None:
    if not record.live_spec:
        return
    path = _path(folder)
    held = path.stat().st_size if path.exists() else 0
    if (more := min(_size(record) - held, shutil.disk_usage(folder.path).free - leaving)) > 0:
        with naming(path), os.fdopen(open_private(path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(os.urandom(more))  # zeros would take no room on a compressing file system
