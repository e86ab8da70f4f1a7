"""One line per figure, beside its target."""

import statistics
from collections.abc import Callable

ROUNDS = 5


def figure(name: str, value: float, unit: str, most: float | None = None, note: str = "") -> None:
    verdict = "" if most is None else f"{'holds' if value <= most else 'MISSED'} (≤ {most:g})"
    print(f"{name:52}{value:9.2f} {unit:5}{verdict:17}{note}", flush=True)


def ratio(name: str, ours: list[float], baseline: list[float], most: float) -> None:
    """The median of per-round ratios, so that a slow minute hits both sides alike."""
    each = [a / b for a, b in zip(ours, baseline, strict=True)]
    note = f"{statistics.median(ours):.3f} s against {statistics.median(baseline):.3f} s"
    figure(name, statistics.median(each), "×", most, note)


def alternate(*measures: Callable[[], float], rounds: int = ROUNDS) -> list[list[float]]:
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [list(column) for column in zip(*results, strict=True)]
