"""Changes to a TOML file's text that keep its comments and order.

tomlkit is imported where it is used, because the quick commands load this module and never write.
"""

import codecs
import json
import tomllib
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from msgspec import Struct

from gpu_tui.base.errors import UsageError
from gpu_tui.base.files import write_atomically
from gpu_tui.base.text import format_duration
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.quoting import quoted, triple_quoted
from gpu_tui.profiles.schema import as_data, keys
from gpu_tui.profiles.toml_in import MAX_BYTES, clean_and_parse, read_file
from gpu_tui.profiles.values import duration


def changed(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with each dotted key set to its value, or removed if that is None."""
    result = dict(table)
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        if rest and isinstance(result.get(name), dict):
            result[name] = changed(result[name], {rest: value})
        elif value is not None:
            result[name] = changed({}, {rest: value}) if rest else value
        elif not rest:
            result.pop(name, None)
    return result


def edited(text: str, changes: Mapping[str, Any]) -> str:
    """Return the text with `changed`'s changes. Raise rather than alter anything else."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    text, table = clean_and_parse(text, "the file")
    try:
        # Without a last line break, tomlkit may write a new heading onto the last line.
        document = tomlkit.parse(text and text.removesuffix("\n") + "\n")
        for path, value in changes.items():
            _change(document, path.split("."), value)
        text = tomlkit.dumps(document)
        if _canonical(tomllib.loads(text)) == _canonical(changed(table, changes)):
            return text
        problem = "its layout does not allow this change."
    except (TOMLKitError, ValueError) as error:
        problem = str(error)
    raise UsageError(f"The file cannot be rewritten: {problem}", "Edit it by hand.")


def rewrite(path: Path, text: str) -> None:
    """Save a profile as UTF-8, keeping its CRLF and byte-order mark so that a diff stays small."""
    old = read_file(path, MAX_BYTES) if path.exists() else b""
    text = text.replace("\n", "\r\n") if old.partition(b"\n")[0].endswith(b"\r") else text
    if (new := text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")) != old:
        write_atomically(path, new)


def _canonical(table: dict[str, Any]) -> str:
    filled = {name: value for name, value in table.items() if value != {}}
    return json.dumps(filled, sort_keys=True, default=repr)


def _change(table: Any, path: list[str], value: Any) -> None:
    import tomlkit

    name, *rest = path
    if rest:
        if not isinstance(table.get(name), Mapping):
            if value is None:
                return
            table[name] = tomlkit.table()
        _change(table[name], rest, value)
        if value is None and not table[name] and "#" not in tomlkit.dumps({name: table[name]}):
            del table[name]
    elif value is None:
        table.pop(name, None)
    elif name in table:
        _update(table, name, value)
    else:
        table[_key(name)] = _item(value, inline=_is_inline(table))


def _update(parent: Any, place: str | int, value: Any) -> None:
    """Replace only the parts that differ, so that the others keep their spelling and comments."""
    old = parent[place]
    if isinstance(value, dict) and isinstance(old, Mapping):
        gone = dict.fromkeys(name for name in old if name not in value)
        for name, item in (value | gone).items():
            _change(parent[place], [name], item)  # `old` goes stale if its keys lie apart
    elif value and isinstance(value, list) and isinstance(old, list) and _can_hold(old, value):
        matcher = SequenceMatcher(None, [*map(_exact, old)], [*map(_exact, value)], autojunk=False)
        for _, start, end, first, last in reversed(matcher.get_opcodes()):
            kept = min(end - start, last - first)
            for offset in range(kept):
                _update(old, start + offset, value[first + offset])
            for offset in range(kept, last - first):
                old.insert(start + offset, _item(value[first + offset], _is_inline(old)))
            for index in reversed(range(start + kept, end)):
                del old[index]
    elif _exact(old) != _exact(value):
        parent[place] = _item(value, inline=_is_inline(parent))


def _can_hold(array: Any, entries: list[Any]) -> bool:
    """Return whether these can be the array's entries: [[headings]] hold only tables."""
    return _is_inline(array) or all(isinstance(entry, dict) for entry in entries)


def _is_inline(container: Any) -> bool:
    from tomlkit.items import Array, InlineTable

    return isinstance(container, Array | InlineTable)


def _exact(value: Any) -> str:
    """Return text to compare values by. To Python, true equals 1."""
    return repr(value.unwrap() if hasattr(value, "unwrap") else value)


def _key(name: str) -> Any:
    import tomlkit
    from tomlkit.items import KeyType, SingleKey

    if name.isprintable():
        return tomlkit.key(name)
    return SingleKey(name, KeyType.Basic, original=quoted(name))


def _item(value: Any, inline: bool) -> Any:
    """Return a value as a tomlkit item.

    We quote strings, as tomlkit leaves some control characters raw or uses TOML 1.1's escapes.
    """
    import tomlkit

    if isinstance(value, str):
        return tomlkit.value(triple_quoted(value) if "\n" in value else quoted(value))
    if isinstance(value, dict):
        table = tomlkit.inline_table() if inline else tomlkit.table()
        for name, item in value.items():
            table[_key(name)] = _item(item, inline)
        return table
    if isinstance(value, list):
        are_tables = bool(value) and not inline and all(isinstance(e, dict) for e in value)
        array = tomlkit.aot() if are_tables else tomlkit.array()
        for entry in value:
            array.append(_item(entry, inline=not are_tables))
        return array
    return value


def as_toml(profile: Profile, settings: Mapping[str, type[Struct]]) -> str:
    """Return a profile as TOML, for a fleet whose own file is not on this computer.

    `settings` holds the model of each cloud's own table.
    """
    data = as_data(profile)
    if cloud_table := data.pop("settings", None):
        data[profile.provider] = cloud_table
    data |= data.pop("tables", {})
    own = (pair for name, model in settings.items() for pair in keys(model, f"{name}."))
    for path, key in [*keys(Profile), *own]:
        table, _, name = path.partition(".")
        if key.read is duration and (seconds := data.get(table, {}).get(name)):
            short = format_duration(seconds)
            data[table][name] = short if duration(short) == seconds else f"{seconds}s"
    return edited("", data)
