"""From the bytes that editors really save to a TOML table, or one clear mistake."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpu_tui.base.errors import InvalidFile, Mistake

MAX_BYTES = 512 * 1024
MAX_LINE = 64 * 1024
MAX_DEPTH = 32
_DEEP_KEY = re.compile(rf"^[ \t\[]*+(?:[\w\"' -]++\.){{{MAX_DEPTH}}}", re.MULTILINE)
_ODD_SPACES = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")


def _refuse(source: object, problem: str) -> InvalidFile:
    return InvalidFile(str(source), [Mistake("", problem)])


def read_text(path: Path) -> str:
    """The file's text with Unix line ends, from UTF-8 or UTF-16."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _refuse(path, f"cannot be read: {error.strerror}. Check the path.") from error
    if len(content) > MAX_BYTES:
        raise _refuse(path, f"is too large. Allowed: {MAX_BYTES // 1024} KiB.")
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise _refuse(path, f"line {line} is not UTF-8 text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def encoding_of(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in content[:2]:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def parse(text: str, source: object) -> dict[str, Any]:
    return mend(text, source)[1]


def mend(text: str, source: object) -> tuple[str, dict[str, Any]]:
    """The table, and the text without the pasted non-breaking spaces that kept it from parsing."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise _refuse(source, f"line {number} is too long. Allowed: {MAX_LINE} characters.")
    too_deep = _refuse(source, f"is nested too deeply. Allowed: {MAX_DEPTH} levels.")
    if _DEEP_KEY.search(text):
        raise too_deep
    for _ in range(100):
        try:
            table = tomllib.loads(text)
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            found = re.search(r"at line (\d+)", str(error))
            index = int(found[1]) - 1 if found else len(lines) - 1
            problem = _diagnose(text, lines[index], error)
            if not _ODD_SPACES.search(lines[index]):
                break
            lines[index] = _ODD_SPACES.sub(" ", lines[index])
            text = "\n".join(lines)
        else:
            for depth, value in _walk(table):
                if depth > MAX_DEPTH:
                    raise too_deep
                if isinstance(value, int) and value.bit_length() > 63:
                    raise _refuse(source, "holds a number that is too large. Allowed: 64 bits.")
            return text, table
    raise _refuse(source, problem)


def _walk(table: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """Every value with its depth, without recursion."""
    pending: list[tuple[int, Any]] = [(0, table)]
    while pending:
        depth, value = pending.pop()
        yield depth, value
        if isinstance(value, dict | list):
            children = value.values() if isinstance(value, dict) else value
            pending += [(depth + 1, child) for child in children]


def _diagnose(text: str, line: str, error: ValueError) -> str:
    if re.search("[“”‘’„]", line):
        return f'has curly quotes, which TOML does not take: {error}. Use straight ones (").'
    if line.lstrip().startswith("```"):
        return f"has a Markdown code fence: {error}. Remove the lines that start with ```."
    if text.lstrip().startswith("{"):
        return 'looks like JSON, not TOML. Write key = "value" lines under [table] headings.'
    if re.match(r"\s*(---|[\w-]+:(\s|$))", line):
        return f'looks like YAML, not TOML: {error}. Write key = "value", not key: value.'
    if re.search(r"Unescaped|hex value", str(error)):
        return f"is not valid TOML: {error}. Put text that has a backslash in 'single quotes'."
    if bare := re.fullmatch(r"\s*([\w.-]+)\s*=\s*([^\s\"'\[{#][^\"'#]{0,60})(#.*)?", line):
        quoted = f'{bare[1]} = "{bare[2].strip()}"'
        if "overwrite" not in str(error):
            return f"is not valid TOML: {error}. Text needs quotes: {quoted}"
    return f"is not valid TOML: {error}. Correct that line."
