"""A fleet in one line, the same in `list` and in the app."""

from gpu_tui.base.text import span
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.spend import cost_now

HEADINGS = ("Name", "Cloud", "GPUs", "Size", "State", "Per hour", "Ends")


def row(fleet: Fleet, now: float) -> tuple[str, ...]:
    spec, cost, record = fleet.spec, fleet.cost, fleet.record
    state = "invalid" if fleet.profile_problem and fleet.state == "saved" else fleet.state
    if not spec or not cost:
        return fleet.name, "?", "?", "?", state, "unknown", ""
    price = (cost_now(record) if record.live_spec else cost).per_hour()
    ends = ""
    if record.deadline:
        left = record.deadline - now
        ends = "overdue" if left < 0 else span(left if left < 60 else left // 60 * 60)
    return fleet.name, spec.profile.provider, spec.gpus, spec.size, state, price, ends
