"""A monitor's readings as the screens word them: each node's state, and which GPUs stand out."""

import statistics
from collections.abc import Iterator

from msgspec import Struct

from gpu_tui.base.text import format_duration
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.probe import Reading
from gpu_tui.ui.monitor import FleetMonitor
from gpu_tui.ui.widgets.lines import Tone

STRAGGLER = "straggler"
UNLISTED = "not listed by nvidia-smi"
_BUSY_MEDIAN, _STRAGGLES_BY = 50, 25  # percent, and percentage points
_TONES: dict[str, Tone] = {
    "ready": "success",
    **dict.fromkeys(("booting", "driver installing", "preempted"), "warning"),
    **dict.fromkeys(("stopped", "unknown", "asking"), "muted"),
}
_MARKS = {"gpu": "faulty", "program": "program error", "slowdown": "slowed", "unknown": "Xid"}
_STAGES = {
    "cloud-init": "first boot",
    "driver": "installing the driver",
    "rebooting": "rebooting for the driver",
    "containers": "installing Docker",
    "agent": "installing the agent",
    "data-disk": "mounting the data disk",
    "startup-script": "running the start-up script",
    "failed": "set-up failed",
}


class GpuView(Struct, frozen=True):
    gpu: Gpu
    mark: str = ""  # what is wrong with it

    @property
    def is_faulty(self) -> bool:
        return self.mark in (_MARKS["gpu"], UNLISTED)


class NodeView(Struct, frozen=True):
    node: Node
    state: str
    tone: Tone
    gpus: tuple[GpuView, ...]  # as many as it should have; those not heard of have no figures
    reading: Reading | None = None
    is_late: bool = False  # so its figures are old

    @property
    def needs_attention(self) -> bool:
        return self.tone in ("warning", "error")

    @property
    def has_figures(self) -> bool:
        return bool(self.reading and self.reading.gpus)

    @property
    def use(self) -> float | None:
        uses = [each.gpu.utilization for each in self.gpus if each.gpu.utilization is not None]
        return statistics.fmean(uses) if uses else None

    @property
    def short_name(self) -> str:
        return short_name(self.node.name)


def short_name(name: str) -> str:
    """Return the end of a node's name, which the commands also take."""
    return name.rpartition("-")[2]


def worst_first(views: list[NodeView]) -> list[NodeView]:
    return sorted(views, key=lambda view: (view.tone != "error", view.tone != "warning"))


def node_views(monitor: FleetMonitor) -> list[NodeView]:
    if not (spec := monitor.record.live_spec):
        return []
    gpus = (gpu for reading in monitor.readings.values() for gpu in reading.gpus)
    median = statistics.median([g.utilization for g in gpus if g.utilization is not None] or [0])
    limit = median - _STRAGGLES_BY if median >= _BUSY_MEDIAN else -1
    return [_view(monitor, spec, node, limit) for node in monitor.nodes]


def _view(monitor: FleetMonitor, spec: Spec, node: Node, straggler_limit: float) -> NodeView:
    reading, expected = monitor.readings.get(node), spec.expected_machine(node).gpus or 1
    gpus = tuple(_gpus(reading, monitor.earlier.get(node), expected, straggler_limit))
    state: str = reading.state if reading else "asking"
    tone, notes = _TONES.get(state, "error"), []
    if reading and state == "ready":
        notes = [_MARKS.get(each.cause, "") for each in reading.findings[:1]]
        notes += [STRAGGLER] if any(gpu.mark == STRAGGLER for gpu in gpus) else []
        notes += [_STAGES["failed"]] if reading.stage == "failed" else []
    if spec.is_outdated(node.machine):
        notes.append("outdated")
    silence = monitor.overdue_by(node)
    if is_late := silence is not None:
        notes.append(f"no answer for {format_duration((silence or 0) // 10 * 10)}")
    if (notes := list(filter(None, notes))) and tone == "success":
        tone = "warning"
    return NodeView(node, ", ".join([state, *notes]), tone, gpus, reading, is_late)


def _gpus(
    reading: Reading | None, earlier: Reading | None, expected: int, straggler_limit: float
) -> Iterator[GpuView]:
    listed = {gpu.index: gpu for gpu in reading.gpus} if reading else {}
    marks = {f.gpu: _MARKS.get(f.cause, "") for f in reversed(reading.findings)} if reading else {}
    # One low sample is no straggler: a GPU also waits for its data, or for a checkpoint.
    before = {gpu.index: gpu.utilization for gpu in earlier.gpus} if earlier else {}
    is_short = reading and reading.state == "GPU missing"
    for index in sorted({*range(expected), *listed}):
        if not (gpu := listed.get(index)):
            yield GpuView(Gpu(index, ""), UNLISTED if is_short else "")
        elif gpu.utilization is None or marks.get(index):
            yield GpuView(gpu, marks.get(index, ""))
        else:
            is_behind = max(gpu.utilization, before.get(index) or 0) <= straggler_limit
            yield GpuView(gpu, STRAGGLER if is_behind else "")


def boot_stage(view: NodeView) -> str:
    """Return what a node is at on its way to being ready."""
    reading = view.reading
    if not reading:
        return "starting the machine" if view.node.state == "starting" else "connecting"
    stage = _STAGES.get(reading.stage, "")
    if reading.is_in_service:
        return f"ready, {stage}" if stage else "ready"
    if reading.installing and reading.state in ("ready", "booting", "driver installing"):
        return stage
    if reading.state == "booting":
        return "starting the machine" if view.node.state == "starting" else "booting"
    return "waiting for SSH" if reading.state == "unreachable" else reading.state
