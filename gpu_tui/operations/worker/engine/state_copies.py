"""Going back to the last sound copy of a fleet's local state.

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


class _State(Struct):
    version: int
    checkpoint: dict[str, msgspec.Raw]


def state_file(folder: FleetFolder) -> Path:
    return local_stacks(folder.home) / f"{folder.name}.json"


def _own_copy(folder: FleetFolder) -> Path:
    return folder.path / "state.last"


def save_if_valid(folder: FleetFolder) -> None:
    """Keep the current checkpoint by a hard link, which needs no room on the disk."""
    state, kept = state_file(folder), _own_copy(folder)
    draft = kept.with_suffix(".next")
    # It is a spare: a file system without hard links, or a read-only one, must not stop the work.
    with suppress(OSError):
        if not (kept.exists() and kept.samefile(state)):
            draft.unlink(missing_ok=True)
            os.link(state, draft)
            if _is_sound(draft):
                draft.replace(kept)
            draft.unlink(missing_ok=True)


def copy_to_restore(folder: FleetFolder) -> Path | None:
    """Return the newest sound copy, if the state is damaged and there is one."""
    state = state_file(folder)
    if not state.exists() or _is_sound(state):
        return None
    backups = local_state(folder.home) / ".pulumi" / "backups" / PROJECT / folder.name
    copies = [_own_copy(folder), state.with_suffix(".json.bak"), *backups.glob("*.json")]
    by_age = sorted(filter(Path.is_file, copies), key=lambda copy: -copy.stat().st_mtime_ns)
    return next(filter(_is_sound, by_age), None)


def restore(folder: FleetFolder, copy: Path) -> None:
    """Put the copy in the state's place, and keep the damaged state beside the record."""
    state = state_file(folder)
    write_atomically(folder.path / "state.damaged", state.read_bytes())
    write_atomically(state, copy.read_bytes())


def _is_sound(path: Path) -> bool:
    try:
        msgspec.json.decode(path.read_bytes(), type=_State)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True
