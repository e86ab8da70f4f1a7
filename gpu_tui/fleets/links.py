"""Links, by which a file elsewhere is a fleet's profile.

A link is the symlink `NAME.link` among the saved profiles. Its own name is the fleet's, so nothing
that a checkout does to the file can rename or hide a fleet. A symlink that ends in `.toml` is an
ordinary saved profile, as dotfile managers make them.
"""

import os
from pathlib import Path

from gpu_tui.base.errors import UsageError
from gpu_tui.base.files import naming, private_folder
from gpu_tui.base.paths import Home


class BrokenLink(UsageError):
    """The linked file is gone, cannot be read, or has become another fleet's profile."""


def link_path(home: Home, name: str) -> Path:
    return home.profiles / f"{name}.link"


def linked_files(home: Home) -> dict[str, Path]:
    """Return each linked fleet's file, by the fleet's name."""
    found = {}
    for link in sorted(home.profiles.glob("[!.]*.link")):
        try:
            found[link.stem] = link.parent / link.readlink()
        except OSError:
            continue  # just removed, or no symlink
    return found


def set_link(home: Home, name: str, target: Path) -> None:
    """Make a fleet's link, or point it elsewhere, in one step."""
    link = link_path(home, name)
    draft = private_folder(link.parent) / f".{link.name}.{os.urandom(4).hex()}.tmp"
    with naming(link):
        try:
            draft.symlink_to(target)
            draft.replace(link)
        finally:
            draft.unlink(missing_ok=True)


def unreadable(home: Home, name: str, target: Path, error: OSError) -> BrokenLink:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return _broken(home, name, target, "has moved or is gone")
    return _broken(home, name, target, f"cannot be read: {error.strerror}")


def renamed(home: Home, name: str, target: Path, declared: str) -> BrokenLink:
    return _broken(home, name, target, f"is now the profile of {declared}")


def _broken(home: Home, name: str, target: Path, what: str) -> BrokenLink:
    return BrokenLink(
        f"{name} is linked to {target}, which {what}.",
        f"Put it back, or link another with `{home.command('up PATH --link')}`. That file must be "
        f'called {name}.toml or hold name = "{name}", or it is a second fleet. To unlink, delete '
        f"{link_path(home, name)}. What is deployed is not affected.",
    )
