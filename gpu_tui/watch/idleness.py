"""When a node, or a whole fleet, counts as idle. Any doubt counts as busy."""

from collections.abc import Sequence

from gpu_tui.nodes.reading import Reading
from gpu_tui.watch.state import Streak

IDLE_GPU_PERCENT = 5
LONGEST_GAP_S = 360  # lets `watch --once` run from cron every five minutes


def extend_streak(streak: Streak | None, holds: bool, now: float, needed: float) -> Streak | None:
    """Return the streak after one more check. A long gap or a clock set back restarts it.

    One check adds at most a third of the time needed, so a streak takes at least four checks.
    """
    if not holds:
        return None
    if not streak or not 0 <= now - streak.until <= LONGEST_GAP_S:
        return Streak(now, now)
    return Streak(streak.since, now, streak.length + min(now - streak.until, needed / 3))


def is_idle(reading: Reading) -> bool:
    uses = [gpu.utilization for gpu in reading.gpus]
    all_idle = bool(uses) and all(use is not None and use <= IDLE_GPU_PERCENT for use in uses)
    unattended = reading.logged_in is False and not reading.work
    return reading.is_in_service and unattended and all_idle


def fleet_is_idle(readings: Sequence[Reading]) -> bool:
    awake = [reading for reading in readings if reading.state != "stopped"]
    return bool(awake) and all(map(is_idle, awake))
