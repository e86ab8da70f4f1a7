"""Changes to a TOML file's text that keep its comments and order.

tomlkit is imported where it is used, because the quick commands load this module and never write.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from gpu_tui.base.errors import UsageError
from gpu_tui.base.text import span
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import as_data, keys
from gpu_tui.profiles.toml_in import mend
from gpu_tui.profiles.values import duration


def edited(text: str, changes: Mapping[str, Any]) -> str:
    """Set each dotted key to its value, or remove it if that is None."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    try:
        document = tomlkit.parse(mend(text, "the file")[0])
        for path, value in changes.items():
            _change(document, path.split("."), value)
    except TOMLKitError as error:
        raise UsageError(f"The file cannot be rewritten: {error}", "Edit it by hand.") from error
    return tomlkit.dumps(document)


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


def as_toml(profile: Profile, settings: type[Struct]) -> str:
    """A profile's text, for a fleet whose own file is not on this machine."""
    import tomlkit

    data = as_data(profile)
    if own := data.pop("settings", None):
        data[profile.provider] = own
    for path, key in [*keys(Profile), *keys(settings, f"{profile.provider}.")]:
        table, _, name = path.partition(".")
        if key.read is duration and (seconds := data.get(table, {}).get(name)):
            data[table][name] = (
                span(seconds) if duration(span(seconds)) == seconds else f"{seconds}s"
            )
    return tomlkit.dumps(data)
