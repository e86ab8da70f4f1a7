"""The rows of the list of fleets, and their order."""

from collections.abc import Mapping, Sequence

from gpu_tui.base.paths import Home
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.pricing import cost_now
from gpu_tui.fleets.rows import row, summarize
from gpu_tui.ui.base_app import Board
from gpu_tui.ui.screens.fleet_actions import STATE_TONES
from gpu_tui.ui.widgets.table import Column, Row

_COLUMNS = (
    Column("Name", least=12),
    Column("Cloud", folds=True),
    Column("GPUs"),
    Column("Nodes", right=True),
    Column("State"),
    Column("Per hour", right=True),
    Column("Use", right=True),
    Column("Time left", right=True),
    Column("Job"),
    Column("Seen", right=True, folds=True),
    *(Column(heading, optional=True) for heading in ("Location", "Kind", "Machine")),
    Column("Per month", right=True, optional=True),
)
STATE_COLUMN, _JOB_COLUMN = 4, 8
_WITHOUT_JOB = tuple(Column("", hidden=True) if c.heading == "Job" else c for c in _COLUMNS)


def columns(all_rows: Sequence[Row]) -> Sequence[Column]:
    return _COLUMNS if any(each.cells[_JOB_COLUMN] for each in all_rows) else _WITHOUT_JOB


def rows(home: Home, board: Board, uses: Mapping[str, str]) -> list[Row]:
    """Return the fleets that need attention, then the others that exist, then saved profiles."""
    urgency = {alarm.fleet: 1 for alarm in board.alarms}
    urgency |= {alarm.fleet: 0 for alarm in board.alarms if alarm.urgent}

    def rank(each: Row) -> int:
        fleet: Fleet = each.value
        exists = fleet.state not in ("saved", "destroyed")
        if each.tone == "error":
            return 0 if exists else 2  # a mistake in a saved profile costs nothing yet
        return urgency.get(fleet.name, 1 if fleet.problem else 3 if exists else 4)

    now = home.now()
    made = (_row(home, board, fleet, uses.get(name), now) for name, fleet in board.fleets.items())
    return sorted(made, key=rank)


def _row(home: Home, board: Board, fleet: Fleet, use: str | None, now: float) -> Row:
    spec, record, summary = fleet.spec, fleet.record, summarize(home, fleet)
    *first, seen, left = row(home, fleet, summary, now)
    if (job := board.jobs.running.get(summary.job or "")) and job.then and not left:
        left = "after job"
    cost = cost_now(record) if record.live_spec else fleet.cost
    more = (spec.location, spec.kind, spec.offer.machine) if spec else ("", "", "")
    # A figure's width is kept for it, so that the columns stay put as it changes.
    use = (use or ("?" if summary.running != 0 else "")).rjust(4)
    cells = (*first, use, left, summary.job or "", seen, *more, cost.per_month() if cost else "")
    tone = STATE_TONES.get(cells[STATE_COLUMN], "")
    return Row(fleet.name, cells, fleet, "warning" if fleet.problem and tone != "error" else tone)
