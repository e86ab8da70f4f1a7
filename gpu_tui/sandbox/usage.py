"""What a simulated node's GPUs, CPU, RAM and disks show under a load, in probe.sh's words.

The figures are made up, and drift with the clock. A node's busiest GPU is at exactly the load, so
that a rehearsal can count on it, and the others are a little below. With no load, all use is zero.
"""

import math
import zlib

from msgspec import Struct

_GPU_SPREAD, _CPU_SPREAD = 0.08, 0.04  # how far below the load a figure may be, as a share of it
_KIB_PER_GB = 1024 * 1024
_RAM_GB_PER_GPU = 64
_SYSTEM_GB = 14  # of the boot disk


class SimulatedGpu(Struct, frozen=True):
    name: str
    memory_gb: int


class Usage:
    """One node at one moment. `load` is in percent."""

    def __init__(self, name: str, gpus: list[SimulatedGpu], load: float, now: float) -> None:
        self._gpus, self._load, self._now = gpus, load, now
        self._seed = zlib.crc32(name.encode())

    def _wave(self, channel: int, period_s: float) -> float:
        """Return a value from 0 to 1. Each node and channel has its own phase and pace."""
        own = (self._seed + channel * 40503) * 2654435761 % 2**32 / 2**32
        return 0.5 + 0.5 * math.sin(math.tau * (self._now / period_s * (0.7 + 0.6 * own) + own))

    def host_facts(self) -> str:
        cpu = self._load * (1 - _CPU_SPREAD * self._wave(-1, 17))
        ram = _RAM_GB_PER_GPU * max(1, len(self._gpus)) * _KIB_PER_GB
        used = 0.03 + self._load / 100 * (0.45 + 0.1 * self._wave(-2, 90))
        return f"cpu={cpu:.1f} ram={ram} available={ram * (1 - used):.0f}"

    def disk_lines(self, boot_gb: int, data_gb: int | None) -> str:
        own = self._seed % 100 / 100
        disks = [("/dev/sda1", boot_gb, min(0.9, (_SYSTEM_GB + 6 * own) / boot_gb), "/")]
        if data_gb:
            disks.append(("/dev/sdb", data_gb, 0.3 + 0.2 * own, "/data"))
        return "".join(
            f"gpu-tui disk {device} {gb * _KIB_PER_GB} {gb * _KIB_PER_GB * used:.0f} "
            f"{gb * _KIB_PER_GB * (1 - used):.0f} {used:.0%} {mount}\n"
            for device, gb, used, mount in disks
        )

    def gpu_lines(self) -> str:
        """Return nvidia-smi's rows, and under load a process on each GPU."""
        dips = [self._wave(index, 13) for index in range(len(self._gpus))]
        least, lines = min(dips), ["gpu-tui processes=0\n"]
        for index, (gpu, dip) in enumerate(zip(self._gpus, dips, strict=True)):
            use = self._load * (1 - _GPU_SPREAD * (dip - least))
            slow, total = self._wave(100 + index, 45), gpu.memory_gb * 1024
            memory = total * self._load / 110 * (1 - 0.05 * slow)
            temperature, power = 35 + use * (0.34 + 0.08 * slow), 30 + use * (2.5 - 0.3 * dip)
            lines.append(
                f"{index}, GPU-{index:04}, NVIDIA {gpu.name}, 580.95, {use:.0f}, {memory:.0f}, "
                f"{total}, {temperature:.0f}, {power:.2f}, 300.00, [N/A]\n"
            )
            if self._load:
                pid = 2000 + self._seed % 30000 + index
                lines.append(
                    f"gpu-tui process GPU-{index:04}, {pid}, {memory * 0.99:.0f}, "
                    f"/usr/bin/python3\ngpu-tui owner {pid} root\n"
                )
        return "".join(lines)
