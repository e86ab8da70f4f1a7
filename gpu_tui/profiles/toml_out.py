"""Changes to a TOML file's text that keep its comments and order."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gpu_tui.base.errors import UsageError
from gpu_tui.profiles.toml_in import mend


def edited(text: str, changes: Mapping[str, Any]) -> str:
    """Set each dotted key to its value, or remove it if that is None."""
    try:
        document = tomlkit.parse(mend(text, "the file")[0])
        for path, value in changes.items():
            _change(document, path.split("."), value)
    except TOMLKitError as error:
        raise UsageError(f"The file cannot be rewritten: {error}", "Edit it by hand.") from error
    return tomlkit.dumps(document)


def _change(table: Any, path: list[str], value: Any) -> None:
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
    elif isinstance(value, dict) and isinstance(table.get(name), Mapping):
        for key in {*table[name]} - {*value}:
            del table[name][key]
        for key, item in value.items():
            _change(table[name], [key], item)
    elif name not in table or table[name] != value:
        multiline = isinstance(value, str) and "\n" in value and "\r" not in value
        table[name] = tomlkit.string(value, multiline=True) if multiline else value
        if multiline and value.startswith("\n"):  # TOML drops a newline that follows the quotes
            table[name] = value
