"""Disk space set aside for each deployed fleet, so that it can be ended when the disk is full."""

import os
import shutil
from pathlib import Path

from gpu_tui.base.files import naming, open_private
from gpu_tui.fleets.record import FleetFolder, Record

# An operation writes a journal and a log, and Pulumi's state several times over.
_BASE_BYTES = 1 << 20
_BYTES_PER_RESOURCE = 128 << 10
_HEADROOM = 3  # or the reserve would take back the room that it has just given


def _path(folder: FleetFolder) -> Path:
    return folder.path / "reserve"


def hold(folder: FleetFolder, record: Record) -> None:
    """Set the space aside, if the fleet is deployed and the disk has room to spare."""
    path, size = _path(folder), _BASE_BYTES + _BYTES_PER_RESOURCE * len(record.resources)
    if not record.live_spec or (path.exists() and path.stat().st_size >= size):
        return
    if shutil.disk_usage(folder.path).free >= _HEADROOM * size:
        with naming(path), os.fdopen(open_private(path, os.O_WRONLY), "wb") as file:
            file.write(os.urandom(size))  # zeros would take no room on a compressing file system


def release(folder: FleetFolder) -> None:
    if _path(folder).exists():
        _path(folder).unlink(missing_ok=True)
