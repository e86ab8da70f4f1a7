"""rsync's command line, its listings and its errors."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from gpu_tui.nodes.process import STDOUT, run_process
from gpu_tui.nodes.ssh_errors import error_summary
from gpu_tui.nodes.transport import NO_CONNECTION, Reply

# Not --archive: as root it would give the files to whoever has our uid there. Nor
# --perms: a home folder that took on a source folder's mode 777 would refuse every SSH key.
RSYNC = ("rsync", "--executability", "--times", "--protect-args")
_FOLDER = ("--recursive", "--keep-dirlinks")  # writes through a link to a folder at the receiver
# A link is copied as a link only if its target is inside the folder.
FOLDER_CONTENT = (*_FOLDER, "--links", "--copy-unsafe-links", "--safe-links")
WITHOUT_LINKS = (*_FOLDER, "--copy-links")
NAMED_FILES = ("--copy-links",)
CONNECTION_ENDED = (12, NO_CONNECTION)  # rsync may see the pipe close before it sees ssh end
PARTLY_DONE = (23, 24)  # some files failed, or vanished

_WILDCARD = re.compile(r"[*?[]")
_LISTED = re.compile(rb"(\S)\S{9} +\S+ [0-9/]{10} [0-9:]{8} (.*)")
_SUMMARY = re.compile(r"(?m)^rsync( error:|: connection unexpectedly closed| warning: some).*")
_HINTS = {
    r"command not found|rsync.?: (not found|No such file)": "Install rsync on the node.",
    r"symlink has no referent": "Fix that link, or leave it out with --exclude.",
    r"Too many levels of symbolic links": (
        "A link leads back into itself, or rsync refuses to follow one at the destination. "
        "Leave it out with --exclude, and copy that folder by itself."
    ),
    r"No space left on device|Disk quota exceeded": "Free some space where the files go.",
}


class Entry(Struct, frozen=True):
    """A line of a listing. `target` is empty unless it is a link."""

    path: str
    is_folder: bool
    target: str = ""


async def listing(
    arguments: Sequence[str], wanted: Callable[[Entry], object] = bool
) -> tuple[Reply, list[Entry]]:
    """Run `rsync --list-only`. Return its reply, and the entries that are `wanted`."""
    entries: list[Entry] = []
    unfinished = b""

    def read(fd: int, data: bytes) -> None:
        nonlocal unfinished
        if fd == STDOUT:
            *lines, unfinished = (unfinished + data).split(b"\n")
            entries.extend(filter(wanted, map(_entry, filter(None, map(_LISTED.match, lines)))))

    return await run_process([*RSYNC, "--list-only", *arguments], listener=read), entries


def folders_left_by_links(copied: Iterable[Entry], own_links: Iterable[Entry]) -> list[str]:
    """Return the followed links to folders in which another link leads out of that folder.

    rsync judges such a link by the depth at which it is copied, and may leave it dangling.
    """
    followed = {link.path for link in own_links}
    return sorted(
        {
            str(folder)
            for link in copied
            for folder in PurePosixPath(link.path).parents
            if str(folder) in followed and not _destination(link).is_relative_to(folder)
        }
    )


def without_folders(folders: Iterable[str]) -> list[str]:
    """Return the filters that leave out these paths of a transfer."""
    return [f"--filter=- /{_escaped(folder)}/***" for folder in folders]


def only_folders(folders: Sequence[str]) -> list[str]:
    """Return the filters that leave out all but these paths of a transfer."""
    above = {str(parent) for folder in folders for parent in PurePosixPath(folder).parents[:-1]}
    rules = [f"+ /{literal(parent)}/" for parent in sorted(above)]
    rules += [f"+ /{_escaped(folder)}/***" for folder in folders]
    return [f"--filter={rule}" for rule in (*rules, "- *")]


def has_wildcard(path: str) -> bool:
    return bool(_WILDCARD.search(path))


def literal(name: str) -> str:
    """Return a pattern that matches only this name. rsync unescapes only wildcard patterns."""
    return _escaped(name) if has_wildcard(name) else name


def remote_shell(argv: Sequence[str]) -> str:
    """Return the --rsh option, quoted as rsync expects: a doubled quote stands for one."""
    return "--rsh=" + " ".join("'" + word.replace("'", "''") + "'" for word in argv)


def without_summary(stderr: str) -> str:
    """Drop rsync's closing lines, which say that it failed but not why."""
    return _SUMMARY.sub("", stderr)


def explain(stderr: str) -> str:
    """Return why rsync failed, and the next step."""
    if "is your shell clean" in stderr:
        return (
            "The node's login prints text, which breaks rsync. Guard that in the shell's start-up "
            "file there, so that only interactive logins print; in ~/.bashrc, put this before it: "
            "[[ $- == *i* ]] || return"
        )
    cause = (
        error_summary(without_summary(stderr)) or error_summary(stderr) or "rsync gave no reason"
    )
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, stderr))
    return f"The copy failed: {cause}. {next(hints, 'Check both paths and their permissions.')}"


def _escaped(name: str) -> str:
    return re.sub(r"[*?[\\]", r"\\\g<0>", name)


def _entry(line: re.Match[bytes]) -> Entry:
    text = os.fsdecode(re.sub(rb"\\#([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), line[2]))
    path, _, target = text.partition(" -> ") if line[1] == b"l" else (text, "", "")
    return Entry(path, line[1] == b"d", target)


def _destination(link: Entry) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(PurePosixPath(link.path).parent / link.target))
