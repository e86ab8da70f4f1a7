"""Reading nvidia-smi. Whatever is not a number is unknown, never zero."""

import re

from msgspec import Struct

from gpu_tui.base.text import printable
from gpu_tui.catalog.gpu_names import GpuName
from gpu_tui.nodes.transport import NodeFault, State, last_line

_FIELDS = (
    "index", "uuid", "name", "driver_version", "utilization.gpu", "memory.used", "memory.total",
    "temperature.gpu", "power.draw", "power.limit", "mig.mode.current",
)  # fmt: skip
QUERY = f"nvidia-smi --query-gpu={','.join(_FIELDS)} --format=csv,noheader,nounits"
TIMED_OUT, _KILLED = 124, 137  # the statuses that timeout(1) gives

_INSTALL = "Read the boot log. On an adopted server, set install_driver = true under [hetzner]."
# Texts that nvidia-smi prints, the statuses that mean the same, and our reading of them.
_FAULTS: tuple[tuple[str, tuple[int, ...], State, str, str], ...] = (
    ("(command|nvidia-smi:) not found", (127,), "GPU missing",
     "No NVIDIA driver is installed.", _INSTALL),
    ("couldn't communicate with the NVIDIA driver", (9,), "GPU missing",
     "The NVIDIA driver is not loaded.", "Reboot the node. Secure Boot can also block the driver."),
    ("Driver/library version mismatch", (18,), "driver mismatch",
     "The NVIDIA libraries were upgraded under the loaded driver.", "Reboot the node."),
    ("No devices were found", (6,), "GPU missing",
     "The driver finds no GPU.", "Check that its kernel module, open or closed, suits the GPU."),
    ("Unable to determine the device handle", (15,), "GPU missing",
     "The driver has lost a GPU.", "Reboot the node, and replace it if that does not help."),
    ("GPU requires reset", (), "GPU missing", "A GPU needs a reset.", "Reboot the node."),
    ("is not a valid field to query", (), "driver mismatch",
     "The NVIDIA driver is too old to report its GPUs.", "Upgrade the driver."),
    ("Failed to initialize NVML: Unknown Error", (), "GPU missing",
     "Access to the GPUs was lost.", "Restart the container, or reboot the node."),
)  # fmt: skip


class Gpu(Struct, frozen=True):
    """Use in percent, memory in MiB, temperature in °C and power in W."""

    index: int
    name: str
    uuid: str = ""
    driver: str = ""
    utilization: float | None = None
    memory_used: float | None = None
    memory_total: float | None = None
    temperature: float | None = None
    power: float | None = None
    power_limit: float | None = None
    mig: bool | None = None

    @property
    def use(self) -> str:
        return "?" if self.utilization is None else f"{self.utilization:.0f}%"

    def is_a(self, model: str) -> bool:
        return GpuName.parse(model).describes(GpuName.parse(self.name))


def parse_gpus(output: str, status: int = 0) -> tuple[Gpu, ...]:
    """At least one GPU, from both streams of `QUERY`; otherwise a `NodeFault`."""
    for pattern, _, state, cause, hint in _FAULTS:
        if re.search(pattern, output):
            raise NodeFault(state, cause, hint)
    for _, statuses, state, cause, hint in _FAULTS:
        if status in statuses:
            raise NodeFault(state, cause, hint)
    if status in (TIMED_OUT, _KILLED):
        raise NodeFault("unknown", "nvidia-smi does not answer.", "Reboot the node if this lasts.")
    gpus = {gpu.index: gpu for gpu in map(_gpu, output.splitlines()) if gpu}
    if status or not gpus:
        raise NodeFault(
            "unknown",
            f"nvidia-smi's answer is not understood (status {status}): "
            f"{last_line(output) or 'it is empty'}.",
            "Run nvidia-smi on the node.",
        )
    return tuple(gpus.values())


def number(text: str, most: float = float("inf")) -> float | None:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", text) and float(text) <= most:
        return float(text)
    return None


def _gpu(line: str) -> Gpu | None:
    """None for a line that is no row, such as a warning."""
    cells = [cell.strip() for cell in printable(line[:1000]).split(",")]
    if len(cells) < len(_FIELDS) or not re.fullmatch(r"[0-9]{1,4}", cells[0]):
        return None
    index, uuid, *name, driver, use, used, total, temperature, power, limit, mig = cells
    return Gpu(
        int(index),
        ", ".join(name),
        uuid,
        driver,
        number(use, 100),
        number(used),
        number(total),
        number(temperature),
        number(power),
        number(limit),
        {"Enabled": True, "Disabled": False}.get(mig),
    )
