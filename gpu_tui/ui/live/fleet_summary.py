"""The list's pane for one fleet: its nodes, spend and recent events, in whatever room there is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpu_tui.base.text import money
from gpu_tui.fleets.overview import Fleet
from gpu_tui.model.exposure import WorstCase
from gpu_tui.ui.live.activity import DAYS, Activity, Event, short_time
from gpu_tui.ui.live.gauges import bar, columns, percent_text, side_by_side
from gpu_tui.ui.live.gpu_map import Grid, gpu_map
from gpu_tui.ui.live.history import history_charts
from gpu_tui.ui.live.node_card import card, card_height
from gpu_tui.ui.live.node_view import NodeView, short_name, worst_first
from gpu_tui.ui.monitor import Change, Sample
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.price import charge_label, per

_GAP = 3
_CARD_WIDTH = 72  # the least at which a node is shown in full


class FleetSummary(Struct, frozen=True):
    fleet: Fleet
    views: list[NodeView]
    activity: Activity | None  # None while it is being read
    changes: Sequence[Change]
    samples: Sequence[Sample]
    now: float

    def draw(self, width: int, height: int) -> list[Line]:
        side = max(32, width * 3 // 10)
        main = width - side - _GAP
        left = self._nodes(main, height) if self.views else list(self._without_nodes())
        # A chart of nothing but zeros would keep an idle list sending.
        if any(sample.use for sample in self.samples):
            left += history_charts(self.samples, main, height - len(left))
        right = list(self._spend(side, height))
        right += [()] if right and height > 8 else []
        right += self._events()
        return side_by_side((left[:height], main), (right[:height], side), gap=_GAP)

    def _without_nodes(self) -> Iterator[Line]:
        fleet, cost = self.fleet, self.fleet.cost
        if fleet.record.live_spec or fleet.record_problem:
            yield [("No node is known.", "muted")]
            return
        yield [("Not deployed.", "bold")]
        if cost and cost.max_hourly is not None:
            yield [(f"It would cost {cost.per_hour()}/h, {cost.per_month()}/month.", "")]
            for charge in cost.charges:
                price = money(charge.hourly, cost.currency)
                yield [(f"{per(price, 'h'):>10} {charge_label(charge)}", "muted")]

    def _nodes(self, width: int, height: int) -> list[Line]:
        """Return the fullest picture of the nodes that fits."""
        views, ranked = self.views, worst_first(self.views)
        if width >= _CARD_WIDTH and sum(map(card_height, views)) <= height:
            cards = (card(v, width, height, has_cursor=False, is_selected=False) for v in views)
            return [line for lines in cards for line in lines]
        if len(views) <= height and (len(views) <= 8 or width < _CARD_WIDTH):
            return _brief(ranked, width)
        troubled = [view for view in ranked if view.needs_attention]
        if (grid := Grid.of(views, width)).rows <= height:
            named = troubled[: max(0, min(5, height - grid.rows - 1))]
            return [*gpu_map(views, grid), *([(), *_brief(named, width)] if named else [])]
        shown, rest = ranked[: max(0, height - 1)], ranked[max(0, height - 1) :]
        states = Counter(view.state.partition(",")[0] for view in rest)
        others = ", ".join(f"{count} {state}" for state, count in states.items())
        return [*_brief(shown, width), [(f"and {others}", "muted")]]

    def _spend(self, width: int, height: int) -> Iterator[Line]:
        activity = self.activity
        if activity and activity.problem:
            yield [("Spend unknown: ", "warning"), (activity.problem, "")]
        if not (activity and (spend := activity.spend)):
            return
        total, today = (money(each, spend.currency) for each in (spend.accrued, activity.days[-1]))
        if spend.accrued is None:
            yield [("Spend ", "bold"), ("unknown: a price is missing", "")]
        else:
            yield [("Spent ", "bold"), (f"~{total}", ""), (f", today ~{today}", "muted")]
        if height > 8 and (worst := spend.worst_case):
            yield [(self._outlook(worst, spend.currency), "muted")]
        if height >= 14 and any(activity.days):
            each = max(2, width // DAYS)
            values = [v for day in activity.days for v in (*[day] * (each - 1), None)]
            for row in columns(values, max(activity.days), height // 5):
                yield [(row, "primary")]
            yield [(f"{DAYS - 1} days ago".ljust(each * DAYS - 6) + "today", "muted")]

    def _outlook(self, worst: WorstCase, currency: str) -> str:
        if worst.is_limited:
            return f"At most {money(worst.amount, currency)} until it ends" if worst.amount else ""
        has_limit = self.fleet.record.deadline
        return "Its expiry needs this computer" if has_limit else "It has no expiry"

    def _events(self) -> list[Line]:
        if not self.activity:
            return []
        events = sorted(
            (*self.activity.events, *_grouped(self.changes)), key=lambda event: -event.time
        )
        lines: list[Line] = [[("Recent events", "bold"), ("" if events else "  none", "muted")]]
        lines += ([(f"{short_time(e.time, self.now)} ", "muted"), (e.text, e.tone)] for e in events)
        return lines


def _grouped(changes: Sequence[Change]) -> Iterator[Event]:
    """Yield an event for the nodes that came to the same state within a minute."""
    groups: dict[tuple[float, str], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.time // 60, change.state].append(change)
    for (_, state), group in groups.items():
        names = {change.node for change in group}
        who = f"{len(names)} nodes" if len(names) > 1 else f"node {short_name(group[0].node)}"
        yield Event(group[-1].time, f"{who}: {state}", "" if state == "ready" else "warning")


def _brief(views: Sequence[NodeView], width: int) -> list[Line]:
    """Return a line for each node, with its mean GPU use."""
    longest = max((len(view.node.name) for view in views), default=0)
    is_short = longest + 28 > width
    names = [f"node {view.short_name}" if is_short else view.node.name for view in views]
    column = max(map(len, names), default=0)
    return [
        [
            (f"{name:{column}} ", ""),
            *bar(None if view.is_late else view.use, 8, "success"),
            (f" {percent_text(None if view.is_late else view.use)}  ", ""),
            (view.state, view.tone),
        ]
        for name, view in zip(names, views, strict=True)
    ]
