"""Samples as one line of text."""

import math
from collections.abc import Iterable

BARS = "▁▂▃▄▅▆▇█"
UNKNOWN = "·"


def sparkline(samples: Iterable[float | None], most: float = 100) -> str:
    """A character per sample, on a fixed scale. Only zero gets the lowest bar."""

    def bar(sample: float | None) -> str:
        if sample is None or math.isnan(sample):
            return UNKNOWN
        return BARS[math.ceil(max(0, min(1, sample / most)) * (len(BARS) - 1))]

    return "".join(map(bar, samples))
