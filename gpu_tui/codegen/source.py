"""The text of an exported project's `__main__.py`."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

from msgspec.structs import replace

from gpu_tui.codegen.parameters import INDEX
from gpu_tui.codegen.syntax import INDENT, Call, Code, assignment, expression, lines, names_in
from gpu_tui.codegen.trace import Statement, Trace

# Arguments that resources repeat, or that go with a constant, and the constant for each.
_SHARED = {"region": "REGION", "labels": "LABELS", "resource_labels": "LABELS", "tags": "TAGS"}
_FIRST = ("name", "name_prefix", "label")  # the SDK orders arguments by the alphabet
_IMPORTS = {
    "base64": "import base64",
    "Path": "from pathlib import Path",
    "pulumi": "import pulumi",
}
_HEADER = '''\
"""{title}

Most resources have fixed names, so a replacement deletes the old one first. Replacing a node wipes
its boot disk: read `pulumi preview` before you apply an edit.
"""'''


def program_source(
    title: str, trace: Trace, constants: dict[str, Any], definitions: dict[str, str]
) -> str:
    """Return the program, with only those constants and definitions that it uses."""
    constants = dict(constants)
    body = _body([_with_shared(each, constants) for each in trace.statements], trace.outputs)
    definitions = trace.functions.definitions | definitions
    settings = {"config": "config = pulumi.Config()\n"}
    settings |= {name: assignment(name, value) for name, value in constants.items()}
    used = names_in(body)
    for name, text in reversed((settings | definitions).items()):
        if name in used:
            used |= names_in(text)
    imports = _IMPORTS | trace.functions.imports
    imports[trace.package] = f"import pulumi_{trace.package} as {trace.package}"
    code = _header(title, (imports[name] for name in used & imports.keys()))
    code += "\n".join(text for name, text in settings.items() if name in used)
    blocks = [code, *(text for name, text in definitions.items() if name in used), body]
    return _joined(blocks)


def _header(title: str, imports: Iterable[str]) -> str:
    docstring = _HEADER.format(title=json.dumps(title, ensure_ascii=False)[1:-1])
    return f"{docstring}\n\n{_import_block(imports)}\n\n"


def _import_block(statements: Iterable[str]) -> str:
    """Return imports in isort's order: the standard library first, and `from` last in each part."""

    def is_foreign(statement: str) -> bool:
        return statement.split()[1].partition(".")[0] not in sys.stdlib_module_names

    merged: dict[str, list[str]] = {}
    for statement in sorted(statements, key=lambda s: (is_foreign(s), s.startswith("from"), s)):
        start, _, name = statement.rpartition(" ")
        key, names = (f"{start} ", [name]) if start.startswith("from") else (statement, [])
        merged.setdefault(key, []).extend(names)
    ordered = [start + ", ".join(names) for start, names in merged.items()]
    return "\n\n".join("\n".join(part) for _, part in groupby(ordered, is_foreign))


def _joined(blocks: list[str]) -> str:
    """Return the blocks with a blank line between them, and two around a function."""
    text = blocks[0]
    for before, block in pairwise(blocks):
        text += "\n\n\n" if before.startswith("def ") or block.startswith("def ") else "\n\n"
        text += block
    return text + "\n"


def _with_shared(statement: Statement, constants: dict[str, Any]) -> Statement:
    """Return a statement that names its shared arguments, and add those to `constants`."""

    def named(key: str, value: Any) -> Any:
        name, text = _SHARED.get(key), expression(value)
        if name and value and not text.isidentifier() and INDEX not in names_in(text):
            if expression(constants.setdefault(name, value)) == text:
                return Code(name)
        if key == "node_config":
            return {inner: named(inner, item) for inner, item in value.items()}
        return value

    ordered = sorted(statement.call.keywords.items(), key=lambda item: item[0] not in _FIRST)
    keywords = {key: named(key, value) for key, value in ordered}
    return replace(statement, call=replace(statement.call, keywords=keywords))


def _body(statements: list[Statement], outputs: dict[str, Any]) -> str:
    used = names_in(expression([[each.call for each in statements], outputs]))

    def blocks(chosen: Iterable[Statement], indent: str = "") -> Iterator[str]:
        for each in chosen:
            target = f"{each.variable} = " if each.variable in used else ""
            yield "\n".join(lines(each.call, target, indent=indent))

    per_node = [each for each in statements if INDEX in names_in(expression(each.call))]
    parts = list(blocks(each for each in statements if each not in per_node))
    if per_node:
        (node,) = outputs["nodes"]
        append = "\n".join(lines(Call("nodes.append", (node,)), indent=INDENT))
        loop = "\n\n".join([*blocks(per_node, INDENT), append])
        parts.append(f"nodes = []\nfor {INDEX} in range(NODE_COUNT):\n{loop}")
        outputs = outputs | {"nodes": Code("nodes")}
    exports = (Call("pulumi.export", output) for output in outputs.items())
    return "\n\n".join([*parts, "\n".join(line for call in exports for line in lines(call))])
