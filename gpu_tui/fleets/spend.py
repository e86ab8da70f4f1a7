"""What a fleet has cost so far: a ledger of what was seen running, when, and at what price."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import write_json
from gpu_tui.base.formats import Format
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_time, money
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.holdovers import cost_with_holdovers, holdovers
from gpu_tui.fleets.record import FleetFolder, Record, fleet_folders
from gpu_tui.model.cost import Charge, Cost, Per
from gpu_tui.model.inventory import Node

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

    def accrued(self, now: float, since: float = 0, until: float = math.inf) -> float:
        hours = max(0, (self.end or now) - self.start) / 3600
        billed_end = self.start + 3600 * (math.ceil(hours) if self.whole_hours else hours)
        overlap = min(billed_end, until) - max(self.start, since)
        return max(0, overlap) / 3600 * (self.hourly or 0)


class Ledger(Struct):
    version: int = LEDGER_FORMAT.version
    usage: list[Usage] = []
    blind: list[tuple[float, float]] = []


class Spend(Struct, frozen=True):
    """An estimate. `accrued` is None if any price was unknown; `blind` is when size was."""

    name: str
    currency: str
    hourly: float | None
    accrued: float | None
    months: dict[str, float | None]
    blind: list[tuple[float, float]]
    price_date: str


def _item(node: Node) -> str:
    return f"{node.name} {node.id}"


def _billed(record: Record) -> dict[str, float | None]:
    """Each thing that bills now, with its price per hour."""
    spec = record.live_spec
    if not spec:
        return {}
    cloud = cloud_of(spec)
    cost = cloud.cost(spec)
    items: dict[str, dict[Per, int]] = {
        _item(node): {"node": 1, "running": int(node.state != "stopped")} for node in record.nodes
    }
    for found in record.resources:
        kind = cloud.resource_type(found.type)
        if kind.role == "data":
            items[found.name] = {"disk": 1}
        elif kind.role == "pool" or kind.removal:
            items[f"{spec.prefix} fees"] = {"fleet": 1}
    if record.wanted is None and not record.nodes and record.state == "deployed":
        return {f"{spec.prefix} at its minimum": cost.min_hourly}  # its members cannot be seen
    builds = holdovers(record)
    former = {
        _item(node): cloud.cost(spec.built_as(builds[node.name]))
        for node in record.nodes
        if node.name in builds
    }
    prices = {item: former.get(item, cost).total(counts) for item, counts in items.items()}
    return {item: hourly for item, hourly in prices.items() if hourly != 0}


def current_hourly(record: Record) -> float | None:
    """Per hour, for what was last seen to exist. Unknown while that is not known."""
    if record.state == "busy" and record.spec and record.operation:
        if record.operation.action in ("up", "start", "scale"):  # its nodes are on their way
            cost = cost_with_holdovers(record, record.spec)
            size = len(record.spec.slots) or min(max(len(record.nodes), cost.fewest), cost.most)
            return cost.hourly(0, size) if cost.stopped else cost.hourly(size)
    return None if record.state == "interrupted" else last_seen_hourly(record)


def last_seen_hourly(record: Record) -> float | None:
    return _add(_billed(record).values())


def cost_now(record: Record) -> Cost:
    """That of its spec, unless what exists is not what was wanted."""
    assert record.spec
    cost, hourly = cost_with_holdovers(record, record.spec), current_hourly(record)
    low, high = cost.min_hourly, cost.max_hourly
    fits = hourly is None or low is None or high is None or low - 1e-4 <= hourly <= high + 1e-4
    if fits and record.state not in ("failed", "interrupted"):
        return cost
    return replace(cost, charges=(Charge("what exists", hourly, "fleet"),))


def load_ledger(folder: FleetFolder) -> Ledger:
    way_out = "Move it away to start this fleet's cost history anew; no machine depends on it."
    return LEDGER_FORMAT.read(folder.path / "spend.json", Ledger, way_out) or Ledger()


def _unobserved_period(record: Record, now: float) -> list[tuple[float, float]]:
    spec = record.live_spec
    if spec and record.state == "interrupted" and record.operation:
        return [(record.operation.started, now)]
    may_change = spec and (not cloud_of(spec).declares_nodes(spec.kind) or spec.profile.node.spot)
    unseen = record.seen or (record.clock.started if record.clock else now)
    return [(unseen, now)] if may_change and now - unseen > UNOBSERVED_AFTER_S else []


def record_usage(
    folder: FleetFolder,
    before: Record,
    after: Record,
    since: float,
    now: float,
    *,
    from_cloud: bool = False,
) -> None:
    """Enter a change. What is new counts from `since`, the earliest that it can have begun."""
    ledger, billed = load_ledger(folder), _billed(after)
    _settle_returns(ledger, after, billed, from_cloud)
    ended = []
    for usage in ledger.usage:
        if usage.end is None:
            if usage.item in billed and billed[usage.item] == usage.hourly:
                del billed[usage.item]
            else:
                usage.end = now
                ended.append(usage)
    spells = _unobserved_period(before, now)
    if before.state == "interrupted":  # perhaps since before a recovery that failed
        since = min([since, *(start for start, end in ledger.blind if start <= since <= end)])
    elif since >= now and (ended or billed):  # noticed, and not done by us
        last_seen = before.seen if before.live_spec else after.clock.started if after.clock else 0
        spells = spells or [(last_seen, now)] * bool(
            last_seen and now - last_seen > UNOBSERVED_AFTER_S
        )
    if after.spec:
        cost = cloud_of(after.spec).cost(after.spec)
        for item, hourly in billed.items():
            start = now if _take_predecessor(ended, item, hourly) else since
            ledger.usage.append(Usage(item, hourly, cost.currency, cost.whole_hours, start))
    for start, end in spells:
        ledger.blind = [*(spell for spell in ledger.blind if spell[0] != start), (start, end)]
    write_json(folder.path / "spend.json", ledger)


def _settle_returns(
    ledger: Ledger, after: Record, billed: dict[str, float | None], from_cloud: bool
) -> None:
    """A deleted machine never returns. If Pulumi's state lists it, that is out of date; if the
    cloud does, it was there all along."""
    if not after.spec or after.spec.kind == "servers":
        return
    latest = {usage.item: usage for usage in ledger.usage}
    for item in map(_item, after.nodes):
        if item in billed and (usage := latest.get(item)) and usage.end is not None:
            if from_cloud:
                usage.end = None
            else:
                del billed[item]


def _take_predecessor(ended: list[Usage], item: str, hourly: float | None) -> bool:
    """A replacement takes over where the old one ends, so that no time is billed twice."""
    same_name = [usage for usage in ended if usage.item.split()[0] == item.split()[0]]
    for usage in same_name or [usage for usage in ended if usage.hourly == hourly]:
        ended.remove(usage)
        return True
    return False


def spend(folder: FleetFolder, record: Record, now: float) -> list[Spend]:
    """One for each currency that the fleet's name has been billed in."""
    if not record.spec:
        return []
    ledger = load_ledger(folder)
    by_currency: dict[str, list[Usage]] = defaultdict(list, {record.spec.offer.currency: []})
    for usage in ledger.usage:
        by_currency[usage.currency].append(usage)
    return [
        Spend(
            record.name,
            currency,
            current_hourly(record) if currency == record.spec.offer.currency else 0,
            _sum(usages, now, 0, math.inf),
            {month: _sum(usages, now, start, end) for month, start, end in _months(usages, now)},
            [*ledger.blind, *_unobserved_period(record, now)],
            record.spec.price_date,
        )
        for currency, usages in by_currency.items()
    ]


def by_day(ledger: Ledger, currency: str, now: float, days: int) -> list[float]:
    """What is known to have accrued on each of the last days, in UTC."""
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
    """Every fleet's, and a problem for each that cannot be read."""
    spends, problems = [], []
    for folder in fleet_folders(home):
        try:
            spends += spend(folder, folder.load(), now)
        except GpuTuiError as error:
            problems.append(f"{folder.name} is left out. {error}")
    return spends, problems


def _add(amounts: Iterable[float | None]) -> float | None:
    known = list(amounts)
    return None if None in known else round(sum(amount or 0 for amount in known), 6)


def totals(spends: list[Spend]) -> list[Spend]:
    """One per currency."""
    sums = []
    for currency in sorted({each.currency for each in spends}):
        same = [each for each in spends if each.currency == currency]
        months = {m: _add(s.months.get(m, 0) for s in same) for each in same for m in each.months}
        hourly, accrued = _add(s.hourly for s in same), _add(s.accrued for s in same)
        sums.append(Spend(f"all in {currency}", currency, hourly, accrued, months, [], ""))
    return sums


def format_total_hourly(records: Iterable[Record]) -> str:
    """Per hour and currency. What is unknown is said, never counted as nothing."""
    known: dict[str, float] = defaultdict(float)
    unknown = 0
    for record in records:
        if record.state not in ("saved", "destroyed"):
            hourly = current_hourly(record)
            if hourly is None or not record.spec:
                unknown += 1
            elif hourly:
                known[record.spec.offer.currency] += hourly
    parts = [f"{money(amount, currency)}/h" for currency, amount in sorted(known.items())]
    return " + ".join([*parts, *([f"{unknown} unknown"] if unknown else [])]) or "nothing billing"


def caveats(spends: list[Spend]) -> list[str]:
    dates = ", ".join(sorted({each.price_date for each in spends}))
    lines = [f"An estimate at list prices of {dates}, without traffic or tax."] if spends else []
    for each in spends:
        if each.blind:
            spells = "; ".join(
                f"{format_time(start)} to {format_time(end)}" for start, end in each.blind[-3:]
            )
            earlier = f", and {len(each.blind) - 3} times before" if each.blind[3:] else ""
            lines.append(f"{each.name}'s size was not seen from {spells}{earlier}.")
    return lines
