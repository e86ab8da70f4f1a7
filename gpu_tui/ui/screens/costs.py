"""What all fleets have cost, by month and by day."""

import time
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.containers import Container

from gpu_tui.base.text import money
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import (
    Spend,
    all_spend,
    by_day,
    caveats,
    describe_limits,
    load_ledger,
    totals,
)
from gpu_tui.ui.live.gauges import columns
from gpu_tui.ui.page import Page
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.price import per
from gpu_tui.ui.widgets.table import Column, Row, Table
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

_DAYS = 30
_REREAD_EVERY_S = 10


def plot(days: list[float], currency: str, width: int, height: int, now: float) -> Iterator[Line]:
    top, column = max(days), max(1, (width - 10) // len(days))
    rows = columns([day or None for day in days], top, height)
    for level, row in zip(reversed(range(height)), rows, strict=True):
        bars = "".join((cell * max(1, column - 1)).ljust(column) for cell in row)
        label = {0: money(0, currency), height - 1: money(top, currency)}.get(level, "")
        yield [(f"{label:>8} │", "muted"), (bars, "primary")]
    first = time.strftime("%Y-%m-%d", time.gmtime(now - (len(days) - 1) * 86400))
    yield [(" " * 10 + first.ljust(column * len(days) - 5) + "today", "muted")]


def _most(spend: Spend) -> str:
    """Return the most that a fleet can cost from now on, with no computer to end it."""
    if not (worst := spend.worst_case):
        return ""
    if not worst.is_limited:
        return "no limit"
    after = per(money(worst.monthly_after, spend.currency), "month")
    return money(worst.amount, spend.currency) + ("" if worst.monthly_after == 0 else f" + {after}")


def _total_notes(spends: list[Spend]) -> list[Line]:
    """Return what holds for several fleets, once for them all."""
    worst = {each.name: each.worst_case for each in spends if each.worst_case}
    said = [f"{name}: {case.text}" for name, case in worst.items() if case.is_limited]
    lines = paragraphs("\n".join(said))
    if endless := ", ".join(name for name, case in worst.items() if not case.is_limited):
        lines += paragraphs(f"With this computer off, these keep billing: {endless}.")
    lines += paragraphs(caveats(spends)[0], "muted")
    if unseen := ", ".join(each.name for each in spends if each.blind):
        lines += paragraphs(f"At times the number of nodes was not seen in: {unseen}.", "muted")
    return lines


class CostsPage(Page):
    heading = "Estimated cost"
    CSS_PATH = "costs.tcss"

    def __init__(self) -> None:
        super().__init__()
        self._spends: list[Spend] = []
        self._problems: list[str] = []
        self._read_at = 0.0
        self._table = Table(id="spends", classes="boxed")
        self._table.when_empty = "Nothing has been deployed yet, so nothing has been spent."
        self._plot = TextPane(id="plot", classes="boxed", title="Per day, UTC")
        self._plot.can_focus = False
        self._notes = TextPane(id="spend-notes", classes="boxed", title="Limits and accuracy")

    def body(self) -> ComposeResult:
        yield self._table
        yield Container(self._plot, self._notes, id="spend-details")

    def update(self) -> None:
        if self.app.home.now() - self._read_at < _REREAD_EVERY_S:
            return
        self._read_at = self.app.home.now()
        self._spends, self._problems = all_spend(self.app.home, self._read_at)
        months = sorted({month for spend in self._spends for month in spend.months}, reverse=True)
        columns = [Column("Fleet", least=12), Column("Per hour", True), Column("So far", True)]
        columns += [Column("Worst case", True)]
        columns += (Column(month, True, optional=True) for month in months)
        rows = []
        for spend in (*totals(self._spends), *self._spends):
            amounts = (spend.hourly, spend.accrued, *(spend.months.get(m, 0) for m in months))
            hourly, accrued, *monthly = (money(amount, spend.currency) for amount in amounts)
            cells = (spend.name, hourly, accrued, _most(spend), *monthly)
            key, is_total = (spend.name, spend.currency), not spend.price_date
            rows.append(Row(key, cells, spend, "bold" if is_total else ""))
        self._table.fill(columns, rows)
        self.call_after_refresh(self.on_table_highlighted)

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_table_highlighted)

    def on_table_highlighted(self) -> None:
        problems = paragraphs("\n".join(self._problems), "warning")
        if not self._table.current:
            self._notes.show(problems)
            return
        chosen: Spend = self._table.current.value
        same = [spend for spend in self._spends if spend.currency == chosen.currency]
        plotted = [chosen] if chosen in same else same  # a total is the sum of its currency
        if chosen in same:
            notes = paragraphs("\n".join(describe_limits(chosen)))
            notes += paragraphs("\n".join(caveats(plotted)), "muted")
        else:
            notes = _total_notes(same)
        self._notes.show([*problems, *notes])
        ledgers = (load_ledger(FleetFolder(self.app.home, spend.name)) for spend in plotted)
        each = (by_day(ledger, chosen.currency, self._read_at, _DAYS) for ledger in ledgers)
        days = [sum(day) for day in zip(*each, strict=True)]
        partly = ", without unknown prices" if chosen.accrued is None else ""
        self._plot.border_title = f"Per day (UTC): {chosen.name}{partly}"
        height = max(2, self._plot.size.height - 1)
        self._plot.show(plot(days, chosen.currency, self._plot.width, height, self._read_at))
