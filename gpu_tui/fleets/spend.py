"""What a fleet has cost so far: a ledger of what was seen running, when, and at what price."""

import math
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct, field

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.formats import Format
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_time, money
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets import exposure
from gpu_tui.fleets.pricing import add, billed_items, current_hourly, usage_item
from gpu_tui.fleets.record import FleetFolder, Record, fleet_folders
from gpu_tui.model.exposure import Enforcement, WorstCase

LEDGER_FORMAT = Format()
UNOBSERVED_AFTER_S = 15 * 60  # a cloud-sized fleet unseen for longer may have changed unnoticed


class Usage(Struct):
    """One billed thing. A price of None is unknown; an end of None is still running."""

    item: str
    hourly: float | None
    currency: str
    whole_hours: bool
    start: float
    end: float | None = None
    run_end: float | None = None  # when the cloud itself ends it, seen or not

    def accrued(self, now: float, since: float = 0, until: float = math.inf) -> float:
        hours = max(0, min(self.end or now, self.run_end or math.inf) - self.start) / 3600
        billed_end = self.start + 3600 * (math.ceil(hours) if self.whole_hours else hours)
        overlap = min(billed_end, until) - max(self.start, since)
        return max(0, overlap) / 3600 * (self.hourly or 0)


class Ledger(Struct):
    version: int = LEDGER_FORMAT.version
    usage: list[Usage] = []
    unobserved: list[tuple[float, float]] = field(default_factory=list, name="blind")


class Spend(Struct, frozen=True):
    """An estimate. `accrued` is None if any price was unknown; `blind` is when the size was."""

    name: str
    currency: str
    hourly: float | None
    accrued: float | None
    months: dict[str, float | None]
    blind: list[tuple[float, float]]
    price_date: str
    limits: tuple[Enforcement, ...] = ()
    worst_case: WorstCase | None = None  # None if nothing of the fleet exists


def ledger_file(folder: FleetFolder) -> Path:
    return folder.path / "spend.json"


def load_ledger(folder: FleetFolder) -> Ledger:
    way_out = "Move it away to start this fleet's cost history again; no machine depends on it."
    return LEDGER_FORMAT.read(ledger_file(folder), Ledger, way_out) or Ledger()


def _unobserved_period(record: Record, now: float) -> list[tuple[float, float]]:
    spec = record.live_spec
    if spec and record.state == "interrupted" and record.operation:
        return [(record.operation.since, now)]
    may_change = spec and (not cloud_of(spec).declares_nodes(spec.kind) or spec.profile.node.spot)
    unseen = record.inventory.seen or (record.clock.started if record.clock else now)
    if spec and (ended := record.backstop.at) and not may_change and unseen < ended < now:
        return [(ended, now)]  # its cloud may have ended it then
    return [(unseen, now)] if may_change and now - unseen > UNOBSERVED_AFTER_S else []


def record_usage(ledger: Ledger, before: Record, after: Record, since: float, now: float) -> None:
    """Enter a change. What is new counts from `since`, the earliest that it can have begun."""
    billed = billed_items(after)
    _settle_returns(ledger, after, billed)
    ended = []
    for usage in ledger.usage:
        if usage.end is None:
            if usage.item in billed and billed[usage.item] == usage.hourly:
                del billed[usage.item]
            else:
                usage.end = now
                ended.append(usage)
    periods = _unobserved_period(before, now)
    if before.state == "interrupted":  # perhaps since before a recovery that failed
        since = min([since, *(start for start, end in ledger.unobserved if start <= since <= end)])
    elif since >= now and (ended or billed):  # noticed, and not done by us
        started = after.clock.started if after.clock else 0
        last_seen = before.inventory.seen if before.live_spec else started
        if not periods and last_seen and now - last_seen > UNOBSERVED_AFTER_S:
            periods = [(last_seen, now)]
    if after.spec:
        cost = cloud_of(after.spec).cost(after.spec)
        for item, hourly in billed.items():
            start = now if _take_predecessor(ended, item, hourly) else since
            ledger.usage.append(Usage(item, hourly, cost.currency, cost.whole_hours, start))
    run_ends = {usage_item(node): node.ends for node in after.nodes if node.ends}
    for usage in ledger.usage:
        if usage.end is None and (ends := run_ends.get(usage.item)):
            usage.run_end = ends if ends > after.inventory.seen else None
    for start, end in periods:
        others = (period for period in ledger.unobserved if period[0] != start)
        ledger.unobserved = [*others, (start, end)]


def _settle_returns(ledger: Ledger, after: Record, billed: dict[str, float | None]) -> None:
    """Deal with nodes whose usage had ended, and that are listed again.

    If the cloud lists one, it was there all along. If only Pulumi's state does, that is stale.
    """
    if not after.spec or after.spec.kind == "servers":
        return
    latest = {usage.item: usage for usage in ledger.usage}
    for item in map(usage_item, after.nodes):
        if item in billed and (usage := latest.get(item)) and usage.end is not None:
            if after.inventory.source == "cloud":
                usage.end = None
            else:
                del billed[item]


def _take_predecessor(ended: list[Usage], item: str, hourly: float | None) -> bool:
    """Remove from `ended` the usage that this item replaces, and return whether there was one."""
    same_name = [usage for usage in ended if usage.item.split()[0] == item.split()[0]]
    for usage in same_name or [usage for usage in ended if usage.hourly == hourly]:
        ended.remove(usage)
        return True
    return False


def spend(folder: FleetFolder, record: Record, now: float) -> list[Spend]:
    """Return its spend in each currency that the fleet's name has been billed in."""
    if not record.spec:
        return []
    ledger = load_ledger(folder)
    by_currency: dict[str, list[Usage]] = defaultdict(list, {record.spec.offer.currency: []})
    for usage in ledger.usage:
        by_currency[usage.currency].append(usage)
    exposed = (
        {spec.offer.currency: exposure.of_record(record, now)} if (spec := record.live_spec) else {}
    )
    return [
        Spend(
            record.name,
            currency,
            current_hourly(record) if currency == record.spec.offer.currency else 0,
            _sum(usages, now, 0, math.inf),
            {month: _sum(usages, now, start, end) for month, start, end in _months(usages, now)},
            [*ledger.unobserved, *_unobserved_period(record, now)],
            record.spec.price_date,
            *exposed.get(currency, ((), None)),
        )
        for currency, usages in by_currency.items()
    ]


def cost_between(folder: FleetFolder, start: float, end: float) -> str:
    """Return what the fleet cost in a period, at list prices, as it is shown."""
    during = [u for u in load_ledger(folder).usage if u.start <= end and (u.end or end) >= start]
    if not during:
        return "unknown"
    currency = during[-1].currency
    return money(_sum([u for u in during if u.currency == currency], end, start, end), currency)


def by_day(ledger: Ledger, currency: str, now: float, days: int) -> list[float]:
    """Return what is known to have accrued on each of the last days, in UTC."""
    first = (now // 86400 - days + 1) * 86400
    usages = [usage for usage in ledger.usage if usage.currency == currency]
    starts = (first + day * 86400 for day in range(days))
    return [sum(usage.accrued(now, start, start + 86400) for usage in usages) for start in starts]


def _sum(usages: list[Usage], now: float, since: float, until: float) -> float | None:
    during = [usage for usage in usages if usage.start < until and (usage.end or now) >= since]
    if any(usage.hourly is None for usage in during):
        return None
    return round(sum(usage.accrued(now, since, until) for usage in usages), 6)


def _months(usages: list[Usage], now: float) -> list[tuple[str, float, float]]:
    if not usages:
        return []
    first = time.gmtime(min(usage.start for usage in usages))
    last = time.gmtime(max(usage.end or now for usage in usages))

    def start(index: int) -> float:
        return datetime(index // 12, index % 12 + 1, 1, tzinfo=UTC).timestamp()

    indices = range(first.tm_year * 12 + first.tm_mon - 1, last.tm_year * 12 + last.tm_mon)
    # The last has no end, since an hour that is billed in full may reach past it.
    return [
        (f"{i // 12}-{i % 12 + 1:02}", start(i), math.inf if i == indices[-1] else start(i + 1))
        for i in indices
    ]


def all_spend(home: Home, now: float) -> tuple[list[Spend], list[str]]:
    """Return every fleet's spend, and a problem for each that cannot be read."""
    spends, problems = [], []
    for folder in fleet_folders(home):
        try:
            spends += spend(folder, folder.load(), now)
        except GpuTuiError as error:
            problems.append(f"{folder.name} is left out. {error}")
    return spends, problems


def totals(spends: list[Spend]) -> list[Spend]:
    """Return the total in each currency."""
    sums = []
    for currency in sorted({each.currency for each in spends}):
        same = [each for each in spends if each.currency == currency]
        months = {m: add(s.months.get(m, 0) for s in same) for each in same for m in each.months}
        hourly, accrued = add(s.hourly for s in same), add(s.accrued for s in same)
        sums.append(Spend(f"all in {currency}", currency, hourly, accrued, months, [], ""))
    return sums


def describe_limits(spend: Spend) -> list[str]:
    """Return what enforces each of a fleet's limits, and the most that it can still cost."""
    return [each.text for each in (*spend.limits, spend.worst_case) if each]


def caveats(spends: list[Spend]) -> list[str]:
    dates = ", ".join(sorted({each.price_date for each in spends}))
    lines = [f"An estimate at list prices of {dates}, without traffic or tax."] if spends else []
    for each in spends:
        if each.blind:
            periods = "; ".join(
                f"{format_time(start)} to {format_time(end)}" for start, end in each.blind[-3:]
            )
            earlier = f", and {len(each.blind) - 3} times before" if each.blind[3:] else ""
            lines.append(f"{each.name}'s size was not seen from {periods}{earlier}.")
    return lines
