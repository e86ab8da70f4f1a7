"""How many nodes a group should have: the rule of Kubernetes' horizontal autoscaler."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.text import format_duration
from gpu_tui.model.spec import resized
from gpu_tui.nodes.reading import Reading
from gpu_tui.profiles.model import Scale
from gpu_tui.watch.idleness import extend_streak, is_idle
from gpu_tui.watch.state import History

TOLERANCE = 0.1
WINDOW_COOLDOWNS = 2  # how much longer than the cooldown use must stay low before scaling in
IDLE_CPU_PERCENT = 15


class Decision(Struct, frozen=True):
    slots: tuple[int, ...]
    reason: str


def is_removable(reading: Reading | None) -> bool:
    if not reading or reading.cpu is None:
        return False
    return is_idle(reading) and reading.cpu <= IDLE_CPU_PERCENT


def use_of(reading: Reading | None, metric: str) -> float | None:
    if not reading or not reading.is_in_service:
        return None
    uses = [reading.cpu] if metric == "cpu" else [gpu.utilization for gpu in reading.gpus]
    return None if not uses or None in uses else sum(use or 0 for use in uses) / len(uses)


def decide(
    history: History, scale: Scale, nodes: Mapping[int, Reading | None], now: float
) -> tuple[History, Decision | None]:
    """Return the new history and any resize. `nodes` has every slot, with its reading or None."""
    slots, window = tuple(sorted(nodes)), scale.cooldown_s * WINDOW_COOLDOWNS
    if slots != history.slots:
        history = History(slots, changed=now)
    uses = [use for r in nodes.values() if (use := use_of(r, scale.signal)) is not None]
    target = scale.target_use * 100
    # A node without data adds nothing to the sum, so it can never be a reason to grow.
    wish = max(scale.fewest, min(scale.most, math.ceil(round(sum(uses) / target, 6))))
    ratio = sum(uses) / (target * len(slots))
    is_low = len(uses) == len(slots) and ratio < 1 - TOLERANCE and wish < len(slots)
    idle = {
        s: extend_streak(history.idle.get(s), is_removable(r), now, window)
        for s, r in nodes.items()
    }
    history = replace(
        history,
        low=extend_streak(history.low, is_low, now, window),
        wishes=(*(w for w in history.wishes if now - w[0] <= window), (now, wish)),
        idle={slot: streak for slot, streak in idle.items() if streak},
    )
    if not uses or now - history.changed < scale.cooldown_s:
        return history, None
    average = sum(uses) / len(uses)
    measured = f"{scale.signal} use is {average:.0f}% against a target of {target:.0f}%"
    if ratio > 1 + TOLERANCE and wish > len(slots):
        return history, Decision(resized(slots, wish), f"{measured}: {len(slots)} → {wish} nodes")
    if history.low and history.low.length >= window:
        surplus = len(slots) - max(count for _, count in history.wishes)
        long_idle = [slot for slot, streak in history.idle.items() if streak.length >= window]
        if going := sorted(long_idle, reverse=True)[: max(0, surplus)]:
            kept = tuple(slot for slot in slots if slot not in going)
            cause = f"{measured}, and was low for {format_duration(window)}"
            return history, Decision(kept, f"{cause}: {len(slots)} → {len(kept)} nodes")
    return history, None
