"""Pulumi's property values as JSON holds them: secrets, unknowns, and paths into them."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
_SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_SIGNATURE_KEY) == _SECRET_SIGNATURE


def reveal(value: Any) -> Any:
    """Replace each secret that is not encrypted by its value, from the wire or from an export."""
    if isinstance(value, dict):
        if is_secret(value) and "value" in value:
            return reveal(value["value"])
        if is_secret(value) and "plaintext" in value:
            return reveal(json.loads(value["plaintext"]))
        return {key: reveal(item) for key, item in value.items()}
    return [reveal(item) for item in value] if isinstance(value, list) else value


def whole_numbers(value: Any) -> Any:
    """Turn floats such as 2.0 back into integers, since Pulumi's wire format has only floats."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the deepest paths at which two values differ, with both sides. None means absent."""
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


def _steps(path: str) -> list[str | int]:
    """Return a path's keys and indexes: `a.b[0]` and `a["b"][0]` are the same."""
    found = re.findall(r'\[(\d+)\]|\["([^"]*)"\]|([^.\[]+)', path)
    return [int(index) if index else quoted or key for index, quoted, key in found]


def plain_path(path: str) -> str:
    """Return a path from the engine in the form that `differences` uses."""
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in _steps(path)).lstrip(".")


def overlap(path: str, other: str) -> bool:
    """Return whether two paths are the same, or one leads into the other."""
    return all(ours == theirs for ours, theirs in zip(_steps(path), _steps(other), strict=False))


def value_at(value: Any, path: str) -> Any:
    """Return what is at a path, or None if any part of it is absent."""
    for step in _steps(path):
        if isinstance(value, list):
            value = dict(enumerate(value))
        value = value.get(step) if isinstance(value, dict) else None
    return value


def with_value(properties: dict[str, Any], path: str, new: Any) -> dict[str, Any]:
    """Return a copy with `new` at a path; None removes the key. No missing parent is created."""
    *parents, last = _steps(path)
    changed = parent = copy.deepcopy(properties)
    for step in parents:
        parent = value_at(parent, f"[{step}]" if isinstance(step, int) else f'["{step}"]')
    if isinstance(parent, dict):
        parent.pop(str(last), None)
        parent.update({} if new is None else {str(last): new})
    return changed
