"""The folder that a project is written to. Nothing that exists is ever overwritten."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from gpu_tui.base.errors import UsageError
from gpu_tui.base.files import naming


def empty_folder(written: str) -> Path:
    """Return the folder that a user named, or raise unless it is new or empty."""
    hint = "Name a new or empty folder."
    if not written.strip() or "\0" in written:
        raise UsageError("That is not a folder's name.", hint)
    folder = Path(os.path.expanduser(written))  # noqa: PTH111, as that raises for an unknown user
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} exists, and is not a folder.", hint)
    if folder.is_dir() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty, so nothing was written.", hint)
    return folder


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Write all the files or, after an error, none."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for name, text in files.items():
            with naming(path := folder / name), path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(text.encode())
        undo.pop_all()
