"""TOML strings, with every unprintable character escaped."""

import tomllib

from gpu_tui.profiles.values import BadValue, shown

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    number = ord(character)
    return f"\\u{number:04x}" if number <= 0xFFFF else f"\\U{number:08x}"


def quoted(text: str) -> str:
    return f'"{"".join(map(_escaped, text))}"'


def triple_quoted(text: str) -> str:
    """Return a string of several lines. Line breaks, tabs and lone quotes stay as they are."""
    body = "".join(c if c in '\n\t"' else _escaped(c) for c in text)
    body = body.replace('"""', '""\\"')
    return f'"""\n{body}"""'  # TOML drops a line break that follows the opening quotes


def unquoted(written: str) -> str:
    try:
        (text,) = tomllib.loads(f"text = {written}").values()
    except ValueError:
        raise BadValue(
            f"{shown(written)} is not one quoted text. Close the quotes; inside them, "
            'write \\" for a quote and \\\\ for a backslash.'
        ) from None
    return str(text)
