"""Samples as one line of text."""

import math
from collections.abc import Iterable

BARS = "▁▂▃▄▅▆▇█"
UNKNOWN = "·"


def sparkline(percentages: Iterable[float | None]) -> str:
    """Return a character per sample. Only zero gets the lowest bar."""
    return "".join(map(_bar, percentages))


def _bar(percent: float | None) -> str:
    if percent is None or math.isnan(percent):
        return UNKNOWN
    return BARS[math.ceil(max(0, min(1, percent / 100)) * (len(BARS) - 1))]
