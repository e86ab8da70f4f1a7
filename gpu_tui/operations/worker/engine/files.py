"""Pulumi's files, and their repair.

It does not write its small files atomically, and cannot start if one is damaged. On a full disk it
puts a truncated state in place of the good one, and next copies that over the `.bak` file too.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from gpu_tui.base.files import write_atomically
from gpu_tui.base.paths import Home
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.environment import PROJECT, local_stacks, local_state, pulumi_home


def write_project(folder: Path) -> None:
    path, content = folder / "Pulumi.yaml", f"name: {PROJECT}\nruntime: python\n".encode()
    if not _passes(path, lambda found: found == content):
        write_atomically(path, content)


def write_salt(settings: Path, salt: str) -> None:
    line = f"encryptionsalt: {salt}\n".encode()
    if not _passes(settings, lambda found: line in found and b"\0" not in found):
        write_atomically(settings, line)


def repair(home: Home, backend: str | None, stack: str) -> None:
    """Rewrite or remove each damaged file whose content can be rebuilt."""
    disposable = [pulumi_home(home) / "credentials.json", *pulumi_home(home).glob("workspaces/*")]
    if root := _state_folder(home, backend):
        meta, stacks = root / "meta.yaml", root / "stacks" / PROJECT
        # Only a backend of version 1 has stacks in a project's folder.
        if stacks.is_dir() and meta.exists() and not _passes(meta, _has_version):
            write_atomically(meta, "version: 1\n")
        disposable += [root / "meta.yaml.attrs", *stacks.glob(f"{stack}.*.attrs")]
    for path in disposable:
        if path.is_file() and not _passes(path, is_json):
            path.unlink(missing_ok=True)


def remove_damaged_tags(home: Home, backend: str | None, stack: str) -> bool:
    """Remove the stack's tags file if it is damaged, and return whether it was."""
    root = _state_folder(home, backend)
    path = root and root / "stacks" / PROJECT / f"{stack}.pulumi-tags"
    if not (path and path.is_file()) or _passes(path, is_json):
        return False
    path.unlink(missing_ok=True)
    return True


def _state_folder(home: Home, backend: str | None) -> Path | None:
    """Return a file backend's folder, or None for an object store, whose writes are atomic."""
    if not backend:
        return local_state(home) / ".pulumi"
    url = urlsplit(backend)
    if url.scheme != "file":
        return None
    return Path(unquote(url.netloc + url.path)).expanduser() / ".pulumi"


def _passes(path: Path, check: Callable[[bytes], bool]) -> bool:
    try:
        return check(path.read_bytes())
    except (FileNotFoundError, PermissionError):
        return False


def _has_version(content: bytes) -> bool:
    key, _, value = content.partition(b"\n")[0].partition(b": ")
    return key == b"version" and value.isdigit() and b"\0" not in content


def is_json(content: bytes, model: type = object) -> bool:
    try:
        msgspec.json.decode(content, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    return True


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
