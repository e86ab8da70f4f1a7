"""A fleet in one line, the same in `list` and in the app."""

from gpu_tui.base.text import format_duration
from gpu_tui.fleets.holdovers import holdovers
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import Record
from gpu_tui.fleets.spend import cost_now
from gpu_tui.model.cost import Cost
from gpu_tui.model.spec import Spec

HEADINGS = ("Name", "Cloud", "GPUs", "Size", "State", "Per hour", "Ends")


def listed_cost(fleet: Fleet) -> Cost | None:
    return cost_now(fleet.record) if fleet.record.live_spec else fleet.cost


def _state(fleet: Fleet) -> str:
    if fleet.record_problem:
        return "damaged"
    return "invalid" if fleet.profile_problem and fleet.state == "saved" else fleet.state


def _size(record: Record, spec: Spec) -> str:
    """What exists, then what is wanted, where the two are known to differ."""
    is_known = record.state in ("deployed", "stopped", "failed")
    is_fixed = spec.slots and not spec.watcher_scales
    differs = is_known and is_fixed and len(record.nodes) != len(spec.slots)
    return f"{len(record.nodes)}→{spec.size}" if differs else spec.size


def _gpus(record: Record, spec: Spec) -> str:
    """Likewise."""
    former = sorted({build.gpus for build in holdovers(record).values()} - {spec.gpus})
    return f"{', '.join(former)}→{spec.gpus}" if former else spec.gpus


def row(fleet: Fleet, cost: Cost | None, now: float) -> tuple[str, ...]:
    spec, record, state = fleet.spec, fleet.record, _state(fleet)
    if not spec or not cost or fleet.record_problem:  # its profile may not be what is deployed
        return fleet.name, "?", "?", "?", state, "-" if state == "destroyed" else "unknown", ""
    size, price = _size(record, spec), "-" if state == "destroyed" else cost.per_hour()
    ends = ""
    if record.deadline:
        left = record.deadline - now
        ends = "overdue" if left < 0 else format_duration(left if left < 60 else left // 60 * 60)
    return fleet.name, spec.profile.provider, _gpus(record, spec), size, state, price, ends
