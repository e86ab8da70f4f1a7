"""The parser of nvidia-smi's output. Whatever is not a number is unknown, never zero."""

import re
from functools import lru_cache

from msgspec import Struct

from gpu_tui.base.text import printable
from gpu_tui.catalog.gpu_names import GpuName
from gpu_tui.nodes.findings import REPLACE_HINT, Cause, Finding, Remedy
from gpu_tui.nodes.transport import NodeFault, State, last_line

FIELDS = (
    "index", "uuid", "name", "driver_version", "utilization.gpu", "memory.used", "memory.total",
    "temperature.gpu", "power.draw", "power.limit", "mig.mode.current",
)  # fmt: skip
TIMED_OUT, _KILLED = 124, 137  # the statuses that timeout(1) gives
ANSWERED = (0, 14)  # 14 warns of a corrupted infoROM: the GPUs are listed, and work

PERSISTENCE_HINT = "Turn persistence mode on: run `nvidia-smi -pm 1` there as root."
_NUMBER = re.compile(r"[0-9]{1,12}(?:\.[0-9]{1,12})?")
# Drivers name the GPU by index, by bus address or by both.
_LOST = re.compile(
    r"Unable to determine the device handle for GPU ?(?:([0-9]{1,3})(?:: |:?$))?"
    r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])?:? *(.*)",
    re.IGNORECASE,
)
_INSTALL_HINT = (
    "Read the boot log. On an adopted server, set install_driver = true under [hetzner]."
)
# Texts that nvidia-smi prints, the statuses that mean the same, the state, cause and remedy, then
# the message and hint.
_FAULTS: tuple[tuple[str, tuple[int, ...], State, Cause, Remedy, str, str], ...] = (
    ("(command|nvidia-smi:) not found", (127,), "GPU missing", "driver", "none",
     "No NVIDIA driver is installed.", _INSTALL_HINT),
    ("couldn't communicate with the NVIDIA driver", (9,), "GPU missing", "driver", "reboot",
     "The NVIDIA driver is not loaded.", "Reboot the node. Secure Boot can also block the driver."),
    ("Driver/library version mismatch", (18,), "driver mismatch", "driver", "reboot",
     "The NVIDIA libraries were upgraded under the loaded driver.", "Reboot the node."),
    ("No devices were found", (6,), "GPU missing", "gpu", "reboot",
     "The driver finds no GPU.", "Check that its kernel module, open or closed, suits the GPU."),
    ("Unable to determine the device handle|GPU is lost", (15,), "GPU missing", "gpu", "reboot",
     "The driver has lost a GPU.", REPLACE_HINT),
    ("GPU requires reset", (), "GPU missing", "gpu", "reboot",
     "A GPU needs a reset.", "Reboot the node."),
    ("is not a valid field to query", (), "driver mismatch", "driver", "none",
     "The NVIDIA driver is too old to report its GPUs.", "Upgrade the driver."),
    ("Failed to initialize NVML: Unknown Error", (), "GPU missing", "driver", "reboot",
     "Access to the GPUs was lost.", "Restart the container, or reboot the node."),
)  # fmt: skip


class Gpu(Struct, frozen=True):
    """One GPU: utilization in percent, memory in MiB, temperature in °C and power in W."""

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
        return _describes(model, self.name)


@lru_cache
def _describes(model: str, name: str) -> bool:
    return GpuName.parse(model).describes(GpuName.parse(name))


class GpuFault(NodeFault):
    """A fault in nvidia-smi's output, with the GPUs that it still lists."""

    def __init__(
        self, state: State, message: str, hint: str, gpus: tuple[Gpu, ...], *findings: Finding
    ) -> None:
        super().__init__(state, message, hint)
        self.gpus = gpus
        self.findings = findings


def parse_gpus(output: str, status: int = 0) -> tuple[Gpu, ...]:
    """Return at least one GPU from both streams of a query for `FIELDS`, or raise `GpuFault`."""
    lines = [printable(line[:1000]).strip() for line in output.splitlines()]
    rows = list(map(_parse_row, lines))
    by_index = {gpu.index: gpu for gpu in rows if gpu}
    gpus = tuple(by_index[index] for index in sorted(by_index))
    if faulty := dict.fromkeys(filter(None, map(_fault_of_one_gpu, lines, rows))):
        message = " ".join(finding.text for finding in faulty)
        raise GpuFault("GPU missing", message, REPLACE_HINT, gpus, *faulty)
    by_text = (fault for fault in _FAULTS if re.search(fault[0], output))
    by_status = (fault for fault in _FAULTS if status in fault[1])
    if known := next(by_text, None) or next(by_status, None):
        _, _, state, cause, remedy, message, hint = known
        raise GpuFault(state, message, hint, gpus, Finding(cause, remedy, message))
    if status in (TIMED_OUT, _KILLED):
        hint = f"{PERSISTENCE_HINT} If that hangs too, reboot the node."
        raise GpuFault("unknown", "nvidia-smi does not answer.", hint, gpus)
    if status not in ANSWERED or not gpus:
        reason = last_line("\n".join(line for line in lines if not _parse_row(line)))
        raise GpuFault(
            "unknown",
            f"nvidia-smi's answer is not understood (status {status}): "
            f"{reason or ('it gives no reason' if gpus else 'it is empty')}.",
            "Run nvidia-smi on the node.",
            gpus,
        )
    return gpus


def warnings(output: str) -> list[str]:
    """Return nvidia-smi's warnings, as sentences."""
    found = dict.fromkeys(re.findall(r"(?m)^WARNING: (.+)", output))
    return [f"nvidia-smi warns: {last_line(text)}." for text in found]


def _fault_of_one_gpu(line: str, gpu: Gpu | None) -> Finding | None:
    """Return a finding that names the GPU if this line reports a faulty one."""
    if lost := _LOST.search(line):
        index, address, reason = lost.groups()
        which = " ".join(filter(None, (index, address and f"at {address}")))
        # The reason's first sentence, since advice to reboot may follow.
        facts = (which and f"GPU {which}", reason.partition(". ")[0].rstrip("."))
        text = f"{': '.join(filter(None, ('The driver has lost a GPU', *facts)))}."
        return Finding("gpu", "reboot", text, int(index) if index else None)
    if not gpu:
        return None
    name = f"GPU {gpu.index} ({gpu.uuid})" if gpu.uuid.startswith("GPU-") else f"GPU {gpu.index}"
    if "GPU requires reset" in line:
        return Finding("gpu", "reboot", f"{name} needs a reset.", gpu.index)
    if "GPU is lost" in line:
        return Finding("gpu", "reboot", f"The driver has lost a GPU: {name}.", gpu.index)
    # An error in the power readings alone also occurs on GPUs that work.
    if None in (gpu.utilization, gpu.temperature) and (
        error := re.search(r"ERR!|Unknown Error", line)
    ):
        return Finding("gpu", "reboot", f"{name} answers with an error ({error[0]}).", gpu.index)
    return None


def number(text: str, most: float = float("inf")) -> float | None:
    return value if _NUMBER.fullmatch(text) and (value := float(text)) <= most else None


def _parse_row(line: str) -> Gpu | None:
    """Return the GPU in a CSV row, or None for any other line, such as a warning."""
    cells = [cell.strip() for cell in line.split(",")]
    if len(cells) < len(FIELDS) or not re.fullmatch(r"[0-9]{1,4}", cells[0]):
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
