"""Charts of a fleet's GPUs since the app began to ask them."""

from bisect import bisect_right
from collections.abc import Sequence

from gpu_tui.base.text import format_duration
from gpu_tui.ui.live.gauges import columns
from gpu_tui.ui.monitor import Sample
from gpu_tui.ui.widgets.lines import Line, Tone

_SPANS_S = (30, 60, 120, 300, 600, 1800)
_SAMPLE_HOLDS_S = 75  # a fleet that is not on the screen is asked once a minute
_LEAST_HEIGHT, _GOOD_HEIGHT, _MOST_HEIGHT = 5, 7, 12
_CHARTS: tuple[tuple[str, str, str, str, Tone], ...] = (
    ("use", "GPU use", "mean", "%", "success"),
    ("memory", "GPU memory", "in use", "%", "primary"),
    ("temperature", "Temperature", "hottest GPU", "°", "warning"),
)


def history_charts(samples: Sequence[Sample], width: int, height: int) -> list[Line]:
    """Return as many charts as fit, each after an empty line. The latest sample is on the right."""
    if not samples or height <= _LEAST_HEIGHT:
        return []
    last, count = samples[-1].time, width - 5
    span = next((each for each in _SPANS_S if each >= last - samples[0].time), _SPANS_S[-1])
    times = (last - span * (count - 1 - column) / count for column in range(count))
    shown = [_sample_at(samples, time) for time in times]
    charts = _CHARTS[: max(1, height // _GOOD_HEIGHT)]
    rows = min(_MOST_HEIGHT, height // len(charts)) - 2
    lines: list[Line] = []
    for field, title, about, unit, tone in charts:
        values = [min(100, v) if (v := getattr(each, field, None)) else v for each in shown]
        labels = {0: f"100{unit}", rows - 1: f"0{unit}"}
        lines += ((), [(title, "bold"), (f"  {about}, last {format_duration(span)}", "muted")])
        for y, row in enumerate(columns(values, 100, rows)):
            lines.append([(f"{labels.get(y, ''):>4}│", "muted"), (row, tone)])
    return lines


def _sample_at(samples: Sequence[Sample], time: float) -> Sample | None:
    index = bisect_right(samples, time, key=lambda sample: sample.time) - 1
    return samples[index] if index >= 0 and time - samples[index].time <= _SAMPLE_HOLDS_S else None
