"""Python's source text for a value, laid out as ruff would format it."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from gpu_tui.codegen.symbols import NamedNumber, NamedText, split_marked

WIDTH = 100
INDENT = "    "


class Code(Struct, frozen=True):
    """An expression, printed as it is."""

    text: str


class Call(Struct, frozen=True):
    function: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}


def expression(value: Any) -> str:
    """Return a value's source on one line."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, NamedText | NamedNumber):
        return value.expression
    if isinstance(value, str):
        return _string(value)
    if value is None or isinstance(value, int | float):
        return repr(value)
    opening, items, closing = _brackets(value)
    return opening + ", ".join(label + expression(item) for label, item in items) + closing


def lines(value: Any, before: str = "", after: str = "", indent: str = "") -> Iterator[str]:
    """Yield a value's source: on one line if it fits, and else with a line for each item."""
    line = f"{indent}{before}{expression(value)}{after}"
    if len(line) <= WIDTH or not isinstance(value, Call | dict | list):
        yield line
        return
    opening, items, closing = _brackets(value)
    yield f"{indent}{before}{opening}"
    for label, item in items:
        yield from lines(item, label, ",", indent + INDENT)
    yield f"{indent}{closing}{after}"


def assignment(name: str, value: Any) -> str:
    plain = "\n".join(lines(value, f"{name} = "))
    inner = INDENT + expression(value)
    is_too_long = "\n" not in plain and len(plain) > WIDTH
    return f"{name} = (\n{inner}\n)" if is_too_long and len(inner) <= WIDTH else plain


def names_in(source: str) -> set[str]:
    """Return the variables that some source reads."""
    names = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def identifier(text: str, taken: Iterable[str]) -> str:
    """Return a snake_case name that is made from any text, and is not taken."""
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", text).lower())
    name = first = re.sub("^(?![a-z])", "n", "_".join(words))[:40].rstrip("_")
    unavailable, number = set(taken), 1
    while name in unavailable:
        number += 1
        name = f"{first}_{number}"
    return name


def _brackets(value: Any) -> tuple[str, list[tuple[str, Any]], str]:
    """Return a container's opening, its items with what precedes each, and its closing."""
    if isinstance(value, Call):
        keywords = [(f"{key}=", item) for key, item in value.keywords.items()]
        return f"{value.function}(", [*(("", item) for item in value.arguments), *keywords], ")"
    if isinstance(value, dict):
        return "{", [(f"{expression(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, list):
        return "[", [("", item) for item in value], "]"
    raise TypeError(f"a {type(value).__name__} cannot be exported")


def _string(text: str) -> str:
    parts = split_marked(text)
    if len(parts) == 3 and not parts[0] + parts[2]:
        return parts[1]
    plain = "".join(parts[::2])
    quote = "'" if plain.count('"') > plain.count("'") else '"'
    if len(parts) == 1:
        return quote + _escaped(text, quote) + quote
    parts[::2] = (re.sub("([{}])", r"\1\1", _escaped(part, quote)) for part in parts[::2])
    parts[1::2] = (f"{{{part}}}" for part in parts[1::2])
    return f"f{quote}{''.join(parts)}{quote}"


def _escaped(text: str, quote: str) -> str:
    text = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
