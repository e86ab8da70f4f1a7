"""Reading TOML files as editors save them, with a clear message for what cannot be parsed."""

import codecs
import errno
import os
import re
import stat
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from gpu_tui.base.errors import InvalidFile, Mistake

MAX_BYTES = 512 * 1024
MAX_LINE = 64 * 1024
MAX_DEPTH = 32
MAX_KEYS = 20_000
_TOO_DEEP = re.compile(rf"\.(?:[^.,=\n]*+\.){{{MAX_DEPTH - 1}}}|\[{{{MAX_DEPTH + 1}}}")
# Closing quotes are optional, so that no stretch of the text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r"""  "{3} (?: [^"\\] | \\. | "(?!"") )*+ "{0,5}
        | '{3} (?: [^'] | '(?!'') )*+ '{0,5}
        | " (?: [^"\\\n] | \\. )*+ "?
        | ' [^'\n]*+ '?
        | \# [^\n]*+
    """,
    re.VERBOSE | re.DOTALL,
)
_SHELL_PIPE = re.compile(r"/dev/stdin|/(dev|proc/self)/fd/\d+")
_ODD_SPACES = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")


class NotAFile(OSError):
    """A pipe, socket or device, which could keep a reader waiting for ever."""


def _invalid(source: object, problem: str) -> InvalidFile:
    return InvalidFile(str(source), [Mistake("", problem)])


def read_file(path: Path, limit: int) -> bytes:
    """Return a regular file's content, cut one byte past `limit`."""
    mode = path.stat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise NotAFile(errno.EINVAL, "It is a pipe, socket or device, not a file", str(path))
    with open(path, "rb", opener=_open_nonblocking) as file:
        return file.read(limit + 1) or b""


def _open_nonblocking(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


@cache
def _read_pipe(path: Path, inode: int) -> bytes:
    """Return a shell pipe's content, as from `<(...)`. Cached, since it can be read only once."""
    with open(path, "rb", opener=_open_nonblocking) as file:
        os.set_blocking(file.fileno(), True)
        return file.read(MAX_BYTES + 1)


def is_stream(path: Path) -> bool:
    """Return whether a path names one of this process's own streams, such as /dev/stdin."""
    return _SHELL_PIPE.fullmatch(str(path)) is not None


def read_text(path: Path) -> str:
    """Return the file's text with Unix line ends, from UTF-8 or UTF-16."""
    try:
        is_piped = is_stream(path) and path.is_fifo()
        content = _read_pipe(path, path.stat().st_ino) if is_piped else read_file(path, MAX_BYTES)
    except OSError as error:
        raise _invalid(path, f"cannot be read: {error.strerror}. Check the path.") from error
    if len(content) > MAX_BYTES:
        raise _invalid(path, f"is too large. Allowed: {MAX_BYTES // 1024} KiB.")
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise _invalid(path, f"line {line} is not UTF-8 text. Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def encoding_of(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in content[:2]:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def comment_starts(text: str) -> list[int]:
    """Return the offset of each comment. A # inside a string starts none."""
    return [found.start() for found in _STRING_OR_COMMENT.finditer(text) if found[0][0] == "#"]


def parse(text: str, source: object) -> dict[str, Any]:
    return clean_and_parse(text, source)[1]


def clean_and_parse(text: str, source: object) -> tuple[str, dict[str, Any]]:
    """Return the text, with pasted non-breaking spaces replaced, and its parsed table."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise _invalid(source, f"line {number} is too long. Allowed: {MAX_LINE} characters.")
    # Checked before parsing: tomllib's time and memory grow with the square of a key's parts.
    structure = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    too_deep = _invalid(source, f"is nested too deeply. Allowed: {MAX_DEPTH} levels.")
    if _TOO_DEEP.search(structure):
        raise too_deep
    if sum(map(structure.count, "=.[{")) > MAX_KEYS:
        raise _invalid(source, f"has too many keys, tables and lists. Allowed: {MAX_KEYS}.")
    for index, unquoted in enumerate(structure.split("\n")):
        if _ODD_SPACES.search(unquoted):
            lines[index] = _ODD_SPACES.sub(" ", lines[index])
    text = "\n".join(lines)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        found = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = lines[int(found[1]) - 1 if found else -1]
        raise _invalid(source, _diagnose(text, line, error)) from None
    for depth, value in _walk(table):
        if depth > MAX_DEPTH:
            raise too_deep
        if isinstance(value, int) and value.bit_length() > 63:
            raise _invalid(source, "holds a number that is too large. Allowed: 64 bits.")
    return text, table


def _walk(table: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """Yield every value with its depth, without recursion."""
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
    if unquoted := re.fullmatch(r"\s*([\w.-]+)\s*=\s*([^\s\"'\[{#][^\"'#]{0,60})(#.*)?", line):
        quoted = f'{unquoted[1]} = "{unquoted[2].strip()}"'
        if "overwrite" not in str(error):
            return f"is not valid TOML: {error}. Text needs quotes: {quoted}"
    return f"is not valid TOML: {error}. Correct that line."
