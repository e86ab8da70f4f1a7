"""The fleet and the files that a profile names. Relative paths start from its folder."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import InvalidFile
from gpu_tui.base.files import location
from gpu_tui.profiles import ssh_keys, toml_in
from gpu_tui.profiles.access import Access
from gpu_tui.profiles.model import NodeSettings, fleet_name, read_startup_script
from gpu_tui.profiles.schema import read_table
from gpu_tui.profiles.values import BadValue

SCRIPT_KEY = "node.startup_script"
SCRIPT_FILE_KEY = "node.startup_script_file"
SHEBANG = "#!/bin/bash\n"  # which a script that has none is given


def with_absolute_keys(access: Access, folder: Path) -> Access:
    """Return the table with the paths of its SSH keys made absolute."""

    def anchored(entry: str) -> str:
        if ssh_keys.is_key_text(entry) or entry.startswith(("~", "SHA256:")):
            return entry
        return os.path.normpath(folder.absolute() / entry)

    return replace(
        access,
        ssh_keys=tuple(map(anchored, access.ssh_keys)),
        identity_file=access.identity_file and anchored(access.identity_file),
    )


def script_path(written: str, folder: Path) -> Path:
    return location(folder / os.path.expanduser(written))  # noqa: PTH111 (Path's can raise)


def script_file_in(table: dict[str, Any]) -> str | None:
    """Return `startup_script_file` as written, however broken the rest of the profile is."""
    node = table.get("node")
    if not (isinstance(node, dict) and "startup_script_file" in node):
        return None
    return read_table(NodeSettings, node, []).startup_script_file


def absolute_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the changes, by dotted key, with which a profile works from any other folder."""
    access = with_absolute_keys(read_table(Access, table.get("access", {}), []), folder)
    script = script_file_in(table)
    if script and not script.startswith("~"):
        script = str(script_path(script, folder))
    paths = {
        "access.ssh_keys": list(access.ssh_keys),
        "access.identity_file": access.identity_file,
        SCRIPT_FILE_KEY: script,
    }
    return {key: value for key, value in paths.items() if value}


def read_script(path: Path) -> str:
    """Return a start-up script with Unix line ends, or raise `BadValue`."""
    if toml_in.is_stream(path):  # the worker would read its own
        raise BadValue(f"{path} is a stream, not a file. Save the script first.")
    try:
        text = toml_in.read_text(path)
    except InvalidFile as error:
        raise BadValue(f"{path} {error.mistakes[0].problem}") from None
    if "\0" in text:
        raise BadValue(f"{path} is a binary file. Name a script, which may download that.")
    if not text.strip():
        raise BadValue(f"{path} is empty. Write the script, or remove the key.")
    if re.match(r"\s*-----BEGIN [A-Z ]*PRIVATE KEY", text):
        raise BadValue(f"{path} is a private key, which must stay secret. Name a script.")
    try:
        return read_startup_script(text)
    except BadValue as problem:
        raise BadValue(f"{path} {problem}") from None


def is_same_script(one: str, other: str) -> bool:
    """Return whether two scripts differ at most in the default #! line and in space at the end.

    Editors and linters add both when a script moves into a file of its own.
    """
    return one.removeprefix(SHEBANG).rstrip() == other.removeprefix(SHEBANG).rstrip()


def declared_name(table: dict[str, Any], path: Path) -> str:
    """Return the fleet that a file is about, however broken the rest of it is."""
    try:
        return str(fleet_name(table.get("name", path.stem)))
    except BadValue:
        return path.stem
