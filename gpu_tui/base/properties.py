"""Pulumi's property values as JSON holds them: secrets, unknowns, and paths into them."""

from collections.abc import Iterator
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
_SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_SIGNATURE_KEY) == _SECRET_SIGNATURE


def reveal(value: Any) -> Any:
    """Unwrap secrets whose value is there to see."""
    if isinstance(value, dict):
        if is_secret(value) and "value" in value:
            return reveal(value["value"])
        return {key: reveal(item) for key, item in value.items()}
    return [reveal(item) for item in value] if isinstance(value, list) else value


def whole_numbers(value: Any) -> Any:
    """The wire format has only floats."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The deepest paths at which two values differ, each with both sides; None is absent."""
    if old == new:
        return
    sides = [side for side in (old, new) if side is not None]
    if all(isinstance(side, dict) and not is_secret(side) for side in sides) and any(sides):
        old, new = old or {}, new or {}
        for key in dict.fromkeys([*new, *old]):
            if not key.startswith("__"):
                yield from differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif all(isinstance(s, list) for s in sides) and any(
        isinstance(i, dict) for s in sides for i in s
    ):
        old, new = dict(enumerate(old or ())), dict(enumerate(new or ()))
        for index in range(max(len(old), len(new))):
            yield from differences(old.get(index), new.get(index), f"{path}[{index}]")
    else:
        yield path, old, new
