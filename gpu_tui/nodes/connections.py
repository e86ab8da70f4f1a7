"""The sockets of reused SSH connections. They belong to one process, and end with it."""

import atexit
import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

_MAX_PARENT_BYTES = 50  # a socket's path holds 104; we add 34 and ssh another 17
_lock = threading.RLock()  # a signal handler may close them
_folder: Path | None = None


def socket_path(identity: str) -> Path:
    """Return the control socket for `identity`, in a folder that only this user can enter."""
    global _folder
    with _lock:
        # A cleaner may empty /tmp under a watcher that has run for days.
        if not (_folder and _folder.is_dir() and _folder.stat().st_uid == os.geteuid()):
            short = len(tempfile.gettempdirb()) <= _MAX_PARENT_BYTES
            _folder = Path(tempfile.mkdtemp(prefix="gpu-tui-", dir=None if short else "/tmp"))
        return _folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]


@atexit.register
def close_connections() -> None:
    global _folder
    with _lock:
        folder, _folder = _folder, None
    if folder and folder.is_dir():
        quiet = subprocess.DEVNULL
        command = ["ssh", "-F", os.devnull, "-O", "exit", "-S"]
        closing = [
            subprocess.Popen([*command, path.name, "node"], cwd=folder, stdin=quiet, stderr=quiet)
            for path in folder.iterdir()
        ]
        for process in closing:
            process.wait()
        shutil.rmtree(folder, ignore_errors=True)  # the masters are removing their sockets too
