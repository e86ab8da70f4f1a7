"""Formatting of untrusted text, money and time."""

import codecs
import re
import time
from functools import lru_cache

HOURS_PER_MONTH = 730
_SIGNS = {"USD": "$", "EUR": "€"}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII_EQUIVALENTS = {
    "→": "->", "←": "<-", "€": "EUR ", "–": "-", "—": "-", "−": "-", "─": "-", "×": "x", "·": "-",
    "…": "...", "±": "+-", "✓": "+", "✗": "x", "°": "", "≥": ">=", "≤": "<=", "≈": "~",
    "‘": "'", "’": "'", "“": '"', "”": '"',
}  # fmt: skip
ASCII_STAND_INS = "gpu-tui-ascii"  # an error handler, for a terminal that is not UTF-8


def _to_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_ASCII_EQUIVALENTS.get(each, ascii(each)[1:-1]) for each in text), error.end


codecs.register_error(ASCII_STAND_INS, _to_ascii)


def printable(text: str) -> str:
    """Escape control characters, so that no text can drive the terminal."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


@lru_cache(maxsize=1024)  # the offers repeat a few hundred prices
def money(amount: float | None, currency: str) -> str:
    if amount is None:
        return "unknown"
    digits = 0 if abs(amount) >= 1000 else 3 if 0 < abs(amount) < 0.0995 else 2
    sign = _SIGNS.get(currency, f"{currency} ")
    return f"{'-' if amount < 0 else ''}{sign}{abs(amount):,.{digits}f}"


def money_range(low: float | None, high: float | None, currency: str) -> str:
    if low == high:
        return money(low, currency)
    return f"{money(low, currency)}–{money(high, currency)}"


def hourly_price(price: str) -> str:
    """Return a price or a range for a sentence: "$2.00 per hour", or "an unknown price"."""
    if price == "unknown":
        return "an unknown price"
    lowest = re.sub("(–| to )unknown$", "", price)
    return f"{price} per hour" if lowest == price else f"{lowest} per hour up to an unknown price"


def format_duration(seconds: float) -> str:
    """Return a duration in its two largest units: `45s`, `1h30m`, `2d`."""
    left = max(0, int(seconds))
    parts: list[str] = []
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def format_size(size: float) -> str:
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= length:
            return f"{size / length:.{1 if size < 10 * length else 0}f} {unit}"
    return f"{size:.0f} B"


def format_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def pluralize(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
