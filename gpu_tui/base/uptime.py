"""Detection of wall-clock changes, by comparison with the time since boot."""

import time
from pathlib import Path

from msgspec import Struct

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_NOISE_S = 5


class SystemBoot(Struct, frozen=True):
    """A computer's boot. Its `time`, now minus uptime, changes only when the clock is set."""

    id: str
    time: float

    @classmethod
    def current(cls) -> "SystemBoot | None":
        """Return this boot, or None on a system that does not name its boots."""
        if not _BOOT_ID.exists():
            return None
        uptime = time.clock_gettime(time.CLOCK_BOOTTIME)  # counts time spent suspended
        return cls(_BOOT_ID.read_text().strip(), time.time() - uptime)

    def clock_setback(self) -> int:
        """Return the seconds by which the clock has been set back, or 0 after a reboot."""
        now = SystemBoot.current()
        seconds = round(self.time - now.time) if now and now.id == self.id else 0
        return seconds if seconds > _NOISE_S else 0
