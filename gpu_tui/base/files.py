"""Private folders, atomic writes, and locks that die with their holder."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from gpu_tui.base.errors import explained


def private_folder(path: Path) -> Path:
    """Create a folder, and any missing parents, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def location(path: Path) -> Path:
    """Return a file's path with its folder resolved. A symlink keeps its own name."""
    return Path(os.path.realpath(path.parent)) / path.name


def is_same_file(one: Path, other: Path) -> bool:
    """Return whether two paths lead to one file, which need not exist."""
    return os.path.realpath(one) == os.path.realpath(other)


def open_private(path: Path, flags: int) -> int:
    private_folder(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Set this path on any `OSError`, since a failed write names none or a temporary file."""
    try:
        yield
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file, so that a crash or a full disk leaves the old content or the new.

    A file that exists keeps its mode and owner. A new one is private.
    """
    path = path.resolve()  # keeps a symlink, as dotfile managers make, pointing at its target
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with naming(path), os.fdopen(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
        try:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if path.exists():
                _copy_permissions(path.stat(), file.fileno())
            os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    new = os.fstat(descriptor)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        with suppress(PermissionError):  # only root gives a file away, and a member to a group
            os.fchown(descriptor, old.st_uid if new.st_uid == 0 else -1, old.st_gid)
    if old.st_mode != new.st_mode:
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def why_not_writable(folder: Path) -> str:
    """Return why a small file cannot be written in a folder, or nothing if it can."""
    probe = folder / f".probe.{os.getpid()}"
    try:
        with naming(folder):
            write_atomically(probe, os.urandom(64 << 10))
            probe.unlink()
    except OSError as error:
        return explained(error).message
    return ""


def write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value), indent=1))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a lock. The kernel frees it when its holder dies, so no pid is ever trusted."""
    with _open_lock(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def try_lock(path: Path, *, shared: bool = False, timeout: float = 0) -> Iterator[bool]:
    """Yield whether the lock was taken. A shared lock is how readers ask if anyone holds it."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
    deadline = time.monotonic() + timeout
    with _open_lock(path) as descriptor:
        while not (taken := _flock(descriptor, mode)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield taken


@contextmanager
def _open_lock(path: Path) -> Iterator[int]:
    """Open a lock's file, even in a read-only home. Only NFS needs it open for writing."""
    try:
        descriptor = open_private(path, os.O_RDWR)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise
        descriptor = open_private(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode)
    except BlockingIOError:
        return False
    return True
