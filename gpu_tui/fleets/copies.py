"""A saved copy of a profile, the file that it came from, and how the two differ.

Two comments in the copy name its origin, and hold a checksum of the keys as they were copied. The
checksum tells which side has changed since.
"""

import ast
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

from msgspec import Struct

from gpu_tui.base.errors import InvalidFile
from gpu_tui.profiles import toml_in
from gpu_tui.profiles.references import absolute_paths, declared_name

Keys = dict[str, Any]  # values by dotted key

_QUOTED = r"""(?:[ -\[\]-~]|\\[\\'tnr]|\\x(?!00)[0-9a-f]{2}|\\u[0-9a-f]{4}|\\U000[0-9a-f]{5})"""
_ORIGIN = re.compile(
    rf"""(?m)^# Copied from (?P<path>(['"])/(?:(?!\2){_QUOTED})*+\2)$\n?"""
    r"(?:# Checksum when copied: (?P<checksum>[0-9a-f]{8})$\n?)?"
)
_MOST_LISTED = 4
_LONGEST_VALUE = 30


class Origin(Struct, frozen=True):
    path: Path
    checksum: str | None  # release 0.1.0 wrote none


def _find_origin(text: str) -> re.Match[str] | None:
    """Return the last comment on an origin. A line like it inside a script is not one."""
    if "# Copied from " not in text:
        return None
    starts = reversed(toml_in.comment_starts(text))
    return next(filter(None, (_ORIGIN.match(text, start) for start in starts)), None)


def origin_of(text: str) -> Origin | None:
    found = _find_origin(text)
    return Origin(Path(ast.literal_eval(found["path"])), found["checksum"]) if found else None


def without_origin(text: str) -> str:
    while found := _find_origin(text):
        text = f"{text[: found.start()]}{text[found.end() :]}".rstrip() + "\n"
    return text


def with_origin(text: str, origin: Path, keys: Keys) -> str:
    return (
        f"{without_origin(text).rstrip()}\n\n# Copied from {str(origin.absolute())!a}\n"
        f"# Checksum when copied: {checksum(keys)}\n"
    )


def keys_of(table: dict[str, Any], path: Path) -> Keys:
    """Return a profile's keys as written, without what copying changes: its name and its paths."""
    keys: Keys = {}
    for name, value in table.items():
        if isinstance(value, dict):
            keys |= {f"{name}.{inner}": each for inner, each in value.items()}
        elif name != "name":
            keys[name] = value
    return keys | absolute_paths(table, path.parent)


def checksum(keys: Keys) -> str:
    return f"{zlib.crc32(json.dumps(keys, sort_keys=True, default=repr).encode()):08x}"


def differing(old: Keys, new: Keys) -> list[str]:
    return [key for key in old | new if old.get(key) != new.get(key)]


def describe_changes(old: Keys, new: Keys) -> str:
    """Return the keys that differ, with their values where those are short."""

    def describe(key: str) -> str:
        values = [_short(keys.get(key)) for keys in (old, new)]
        return f"{key[:60]} {' → '.join(values)}" if all(values) else key[:60]

    changed = differing(old, new)
    more = f" and {len(changed) - _MOST_LISTED} more" if changed[_MOST_LISTED:] else ""
    return ", ".join(map(describe, changed[:_MOST_LISTED])) + more


def _short(value: Any) -> str:
    from gpu_tui.base.masking import lines_with_secrets  # its patterns are slow to compile

    if value is None:
        return "(unset)"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    fits = len(text) <= _LONGEST_VALUE and text.isprintable() and not lines_with_secrets(text)
    return text if fits and not isinstance(value, dict | list) else ""


def divergence(name: str, copy: Keys, origin: Origin) -> str:
    """Return a sentence on how a copy and its origin differ, if they do.

    An origin that is gone or has become another fleet's can undo nothing, and so gets none.
    """
    path = origin.path
    if toml_in.is_stream(path) or not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
        return ""
    try:
        table = toml_in.parse(toml_in.read_text(path), path)
    except InvalidFile:
        return f"The saved copy cannot be compared with {path}, which is not readable as TOML."
    theirs = keys_of(table, path)
    if declared_name(table, path) != name or not (changes := describe_changes(copy, theirs)):
        return ""
    if not origin.checksum:
        how, effect = f"The saved copy differs from {path}", "replaces it"
    elif checksum(copy) == origin.checksum:
        how, effect = f"The saved copy is behind {path}", "updates it"
    elif checksum(theirs) == origin.checksum:
        how, effect = f"The saved copy has edits that are not in {path}", "undoes them"
    else:
        how, effect = f"The saved copy and {path} have both changed", "undoes the copy's edits"
    return f"{how}, and `up` with that path {effect}: {changes}."
