"""Prices, as the screens show them."""

from gpu_tui.base.text import HOURS_PER_MONTH, money, pluralize
from gpu_tui.model.cost import Charge, Cost
from gpu_tui.ui.widgets.lines import Line


def per(price: str, unit: str) -> str:
    return price if price.endswith("unknown") else f"{price}/{unit}"


def charge_label(charge: Charge) -> str:
    return charge.label if charge.per == "fleet" else f"{charge.label}, each"


def price_lines(cost: Cost, before: Cost | None = None) -> list[Line]:
    """Return a line for the fleet's size, or for each of its bounds, with any change in price."""

    def line(size: str, hourly: float | None, was: float | None) -> Line:
        prices, change = f"{'unknown':>11}", ""
        if hourly is not None:
            monthly = money(hourly * HOURS_PER_MONTH, cost.currency)
            prices = f"{money(hourly, cost.currency):>9}/h {monthly:>10}/month"
            if was is not None and was != hourly:
                change = f"   {'+' if hourly > was else ''}{money(hourly - was, cost.currency)}/h"
        return [(f"{size:20}", ""), (prices, "bold"), (change, "warning")]

    old = before if before and before.currency == cost.currency else cost
    fewest, most = pluralize(cost.fewest, "node"), pluralize(cost.most, "node")
    left_out: Line = [(f"Not included: {'; '.join(cost.left_out)}.", "muted")]
    if fewest == most:
        return [line(most, cost.max_hourly, old.max_hourly), left_out]
    low = line(f"Minimum, {fewest}", cost.min_hourly, old.min_hourly)
    return [low, line(f"Maximum, {most}", cost.max_hourly, old.max_hourly), left_out]
