"""A fleet at a glance, the same in `list` and in the app."""

from msgspec import Struct

from gpu_tui.base.errors import Failed
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, money
from gpu_tui.fleets.health import degradation, run_end, run_is_over
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import Record
from gpu_tui.jobs.store import JobStore

HEADINGS = ("Name", "Cloud", "GPUs", "Nodes", "State", "Per hour", "Seen", "Ends")


class Summary(Struct, frozen=True):
    """A fleet as it was last seen. None is unknown. `list --json` prints these keys."""

    ready: int | None = None
    running: int | None = None
    wanted: int | None = None
    hourly: float | None = None
    seen: float | None = None
    problem: str | None = None
    job: str | None = None  # the id of the one that runs


def summarize(home: Home, fleet: Fleet) -> Summary:
    record, inventory = fleet.record, fleet.record.inventory
    trouble = fleet.trouble(home)
    error = fleet.problem or (trouble and Failed(trouble))
    problem = str(error) if error else degradation(home, record) or None
    if fleet.record_problem:
        return Summary(problem=problem)
    if not (spec := record.live_spec):
        return Summary(0, 0, 0, 0, problem=problem)
    wanted = 0 if record.is_off else len(spec.slots) or inventory.wanted
    is_known = inventory.seen and inventory.wanted is not None and record.state != "interrupted"
    ready, running = (inventory.ready, inventory.running) if is_known else (None, None)
    job = None if record.is_off else JobStore(home, fleet.name).running()
    job_id = job.id if job and job.fleet_id == spec.id else None
    seen = inventory.seen or None
    return Summary(ready, running, wanted, current_hourly(record), seen, problem, job_id)


def fleet_json(fleet: Fleet) -> dict[str, object]:
    return {
        "name": fleet.name,
        "state": fleet.state,
        "provider": fleet.spec and fleet.spec.profile.provider,
        "kind": fleet.spec and fleet.spec.kind,
        "location": fleet.spec and fleet.spec.location,
        "deadline": fleet.record.deadline,
        "run_ends": run_end(fleet.record.inventory),
        "queue": fleet.record.inventory.queue or None,
        "currency": fleet.spec and fleet.spec.offer.currency,
        "linked_to": fleet.linked_to and str(fleet.linked_to),
        "source_note": fleet.source_note or None,
    }


def shown_state(fleet: Fleet, home: Home) -> str:
    if fleet.record_problem:
        return "damaged"
    if fleet.record.is_searching:
        return "searching"
    if fleet.state == "deployed" and degradation(home, fleet.record):
        return "degraded"
    return "invalid" if fleet.profile_problem and fleet.state == "saved" else fleet.state


def short_duration(seconds: float) -> str:
    return format_duration(seconds if seconds < 60 else seconds // 60 * 60)


def format_age(seconds: float) -> str:
    """Return an age in its largest unit. It changes at most once a minute, to spare redraws."""
    unit = next((length for length in (86400, 3600, 60) if seconds >= length), 0)
    return format_duration(seconds // unit * unit) if unit else "<1m"


def row(home: Home, fleet: Fleet, summary: Summary, now: float) -> tuple[str, ...]:
    """Return the cells under `HEADINGS`. A saved profile shows what it would be."""
    spec, record, state = fleet.spec, fleet.record, shown_state(fleet, home)
    if not spec or fleet.record_problem:  # its profile may not be what is deployed
        return fleet.name, "?", "?", "?", state, "-" if state == "destroyed" else "unknown", "", ""
    provider = spec.profile.provider
    if not record.live_spec:
        price = fleet.cost.per_hour() if fleet.cost and state != "destroyed" else "-"
        return fleet.name, provider, spec.gpus, spec.size, state, price, "", ""
    others = {node.machine.gpu_label for node in record.nodes if node.machine} - {spec.gpus, "?"}
    gpus = f"{', '.join(sorted(others))}→{spec.gpus}" if others else spec.gpus
    counts = (summary.ready, summary.running, summary.wanted)
    nodes = "/".join("?" if count is None else str(count) for count in counts)
    seen = format_age(now - summary.seen) if summary.seen else "never"
    price = money(summary.hourly, spec.offer.currency)
    return fleet.name, provider, gpus, nodes, state, price, seen, _ends(record, now)


def _ends(record: Record, now: float) -> str:
    """Return the time left until the expiry or the end of the run, whichever comes first."""
    if record.deadline and record.deadline < now:
        return "overdue"
    if record.inventory.queue and not record.nodes:
        return "queued"
    if run_is_over(record):
        return "ended"
    first = min(filter(None, (record.deadline, run_end(record.inventory))), default=None)
    return short_duration(first - now) if first else ""
