"""Saving and restoring the last valid copy of a fleet's local state.

On a full disk Pulumi puts a truncated checkpoint in place of the good one, and at its next attempt
copies that over the `.bak` file too.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gpu_tui.base.files import write_atomically
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.environment import PROJECT, local_stacks, local_state
from gpu_tui.operations.worker.engine.files import is_json


class _State(Struct):
    version: int
    checkpoint: dict[str, msgspec.Raw]


def state_file(folder: FleetFolder) -> Path:
    return local_stacks(folder.home) / f"{folder.name}.json"


def _saved_copy(folder: FleetFolder) -> Path:
    return folder.path / "state.last"


def save_if_valid(folder: FleetFolder) -> None:
    """Keep the current checkpoint by a hard link, which needs no room on the disk."""
    state, kept = state_file(folder), _saved_copy(folder)
    draft = kept.with_suffix(".next")
    # A file system that is read-only or has no hard links must not stop the operation.
    with suppress(OSError):
        if not (kept.exists() and kept.samefile(state)):
            draft.unlink(missing_ok=True)
            os.link(state, draft)
            if _is_valid(draft):
                draft.replace(kept)
            draft.unlink(missing_ok=True)


def copy_to_restore(folder: FleetFolder) -> Path | None:
    """Return the newest valid copy, if the state is damaged and there is one."""
    state = state_file(folder)
    if not state.exists() or _is_valid(state):
        return None
    backups = local_state(folder.home) / ".pulumi" / "backups" / PROJECT / folder.name
    copies = [_saved_copy(folder), state.with_suffix(".json.bak"), *backups.glob("*.json")]
    by_age = sorted(filter(Path.is_file, copies), key=lambda copy: -copy.stat().st_mtime_ns)
    return next(filter(_is_valid, by_age), None)


def restore(folder: FleetFolder, copy: Path) -> None:
    """Put the copy in the state's place, and keep the damaged state beside the record."""
    state = state_file(folder)
    write_atomically(folder.path / "state.damaged", state.read_bytes())
    write_atomically(state, copy.read_bytes())


def _is_valid(path: Path) -> bool:
    return is_json(path.read_bytes(), _State)
