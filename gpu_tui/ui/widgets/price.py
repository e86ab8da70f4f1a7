"""A fleet's price, as the wizard and the editor show it."""

from gpu_tui.base.text import HOURS_PER_MONTH, money
from gpu_tui.model.cost import Cost
from gpu_tui.ui.widgets.lines import Line


def price_lines(cost: Cost, before: Cost | None = None) -> list[Line]:
    def line(label: str, nodes: int, hourly: float | None, was: float | None) -> Line:
        monthly = None if hourly is None else hourly * HOURS_PER_MONTH
        size = f"{label}{nodes} node{'s' * (nodes != 1)}"
        prices = f"{money(hourly, cost.currency):>9}/h {money(monthly, cost.currency):>10}/month"
        change = ""
        if (
            before
            and before.currency == cost.currency
            and None not in (was, hourly)
            and was != hourly
        ):
            difference = (hourly or 0) - (was or 0)
            change = f"   {'+' * (difference > 0)}{money(difference, cost.currency)}/h"
        return [(f"{size:20}", ""), (prices, "bold"), (change, "warning")]

    low = line(
        "Minimum, " * (cost.fewest != cost.most),
        cost.fewest,
        cost.min_hourly,
        before.min_hourly if before else None,
    )
    high = line(
        "Maximum, " * (cost.fewest != cost.most),
        cost.most,
        cost.max_hourly,
        before.max_hourly if before else None,
    )
    sizes = [high] if cost.fewest == cost.most else [low, high]
    return [*sizes, [(f"Without {', '.join(cost.left_out)}.", "muted")]]
