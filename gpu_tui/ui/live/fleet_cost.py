"""What a fleet costs now, what it has cost, and what the price is made of."""

from collections.abc import Iterator

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import caveats, spend
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.price import charge_label, per
from gpu_tui.ui.widgets.text_pane import failure_lines, paragraphs


def cost_lines(home: Home, fleet: Fleet) -> Iterator[Line]:
    if not (cost := fleet.cost):
        return
    now = money(current_hourly(fleet.record), cost.currency)
    yield [("Now      ", "muted"), (per(now, "h"), "bold")]
    prices = f"{per(cost.per_hour(), 'h')}, {per(cost.per_month(), 'month')}"
    yield [("Profile  ", "muted"), (prices, "")]
    try:
        spends = spend(FleetFolder(home, fleet.name), fleet.record, home.now())
    except GpuTuiError as error:
        spends = []
        yield from failure_lines(Failure.of(error))
    for each in spends:
        months = ", ".join(f"{m} {money(x, each.currency)}" for m, x in each.months.items())
        accrued = money(each.accrued, each.currency)
        yield [("So far   ", "muted"), (accrued, "bold"), (f"  {months}", "")]
    yield ()
    for charge in cost.charges:
        yield [(f"{money(charge.hourly, cost.currency):>8} {charge_label(charge)}", "")]
    yield ()
    notes = [*caveats(spends), f"Prices per hour leave out {', '.join(cost.left_out)}."]
    yield from paragraphs("\n".join(notes), "muted")
