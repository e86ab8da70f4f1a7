"""What enforces each of a fleet's limits, and the most that it can cost if nobody comes back."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpu_tui.base.text import HOURS_PER_MONTH, format_duration, format_time, money
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.scheduler import EndsMachines
from gpu_tui.fleets.pricing import cost_once_applied, current_hourly
from gpu_tui.fleets.record import Record
from gpu_tui.model.backstop import FURTHEST_S, GRACE_S, Backstop
from gpu_tui.model.cost import Cost
from gpu_tui.model.exposure import Enforcement, WorstCase
from gpu_tui.model.spec import Spec

Exposure = tuple[tuple[Enforcement, ...], WorstCase]

TOO_FAR = f"A deadline more than {format_duration(FURTHEST_S)} away cannot be scheduled."
_WATCHER = "the background watcher enforces it, and only while this computer is on."
_ENDING_S = 600  # from the time of the cloud's jobs until the machines are off
_LEAD = "If this computer stays off"


def of_record(record: Record, now: float) -> Exposure:
    """Return the exposure of a live fleet, by what its cloud has confirmed."""
    assert record.spec
    spec, hourly = record.spec, current_hourly(record)
    if not record.is_off and hourly is not None:  # its autoscaler may take it to its maximum
        most = cost_once_applied(spec, record.inventory).max_hourly
        hourly = None if most is None else max(hourly, most)
    said = describe_backstop(spec, record.backstop, now)
    return tuple(_limits(record, said)), _worst_case(record, hourly, now, is_plan=False)


def of_plan(record: Record, cost: Cost | None, now: float) -> Exposure:
    """Return the exposure of a record as a change will leave it, if its cloud confirms all."""
    assert record.spec
    spec, cloud = record.spec, cloud_of(record.spec)
    said = describe_backstop(spec, record.backstop, now)
    if record.backstop.confirmed and isinstance(cloud, EndsMachines):
        said = (
            f"Expiry: the background watcher enforces it. With this computer off, {cloud.title} "
            f"{cloud.expiry_effect(spec)} {format_duration(GRACE_S)} later; the outcome says "
            "whether it has confirmed that."
        )
    hourly = cost.max_hourly if cost else None
    return tuple(_limits(record, said)), _worst_case(record, hourly, now, is_plan=True)


def describe_backstop(spec: Spec, backstop: Backstop, now: float) -> str:
    """Return what enforces a fleet's expiry."""
    cloud = cloud_of(spec)
    if not isinstance(cloud, EndsMachines):
        return f"Expiry: only {_WATCHER} {cloud.title} bills for a powered-off machine."
    if not spec.has_backstop:
        return f"Expiry: only {_WATCHER} {cloud.title} is given no deadline for a cluster."
    if not (at := backstop.confirmed):
        why = backstop.problem or "`up` asks it to."
        if backstop.at and backstop.at > now:
            why += f" It may still end the machines at {format_time(backstop.at)}."
        return f"Expiry: only {_WATCHER} {cloud.title} has not confirmed the deadline. {why}"
    if at <= now:
        return (
            f"Expiry: {cloud.title} was due to end the machines at {format_time(at)}. "
            "The background watcher cleans up the rest."
        )
    return (
        f"Expiry: {cloud.title} {cloud.expiry_effect(spec)} at {format_time(at)}, even with this "
        "computer off. The background watcher acts first, if running."
    )


def _limits(record: Record, of_expiry: str) -> Iterator[Enforcement]:
    assert record.spec
    spec, cloud, limits = record.spec, cloud_of(record.spec), record.spec.profile.limits
    if record.is_off:
        return
    if limits.expires_after:
        is_held = record.backstop.confirmed
        yield Enforcement("limits.expires_after", "cloud" if is_held else "watcher", of_expiry)
    if limits.idle_after:
        yield Enforcement("limits.idle_after", "watcher", f"Idle limit: only {_WATCHER}")
    if limits.max_hourly:
        cap = money(limits.max_hourly, spec.offer.currency)
        text = (
            f"Cap of {cap} per hour: gpu-tui checks it before each change. It never stops a fleet."
        )
        yield Enforcement("limits.max_hourly", "review", text)
    if isinstance(cloud, EndsMachines) and (seconds := cloud.run_limit(spec)):
        when = f"{format_duration(seconds)} after it starts, even with this computer off."
        if spec.pricing == "flex-start":
            again = " The cluster then asks for more." if spec.kind == "kubernetes" else ""
            text = f"Flex-start: {cloud.title} deletes each node {when}{again}"
            yield Enforcement("flex-start", "cloud", text)
        else:
            text = f"Run limit: {cloud.title} stops each VM {when}"
            yield Enforcement(f"{cloud.name}.run_limit", "cloud", text)


def _worst_case(record: Record, hourly: float | None, now: float, *, is_plan: bool) -> WorstCase:
    assert record.spec
    spec, at = record.spec, record.backstop.confirmed
    currency, run = spec.offer.currency, _rest_of_run(record, now, is_plan=is_plan)
    monthly = None if hourly is None else round(hourly * HOURS_PER_MONTH, 6)
    is_awake = not is_plan and any(node.state != "stopped" for node in record.nodes)
    if record.is_off and not is_awake:
        return WorstCase(True, 0, monthly, f"{_LEAD}: {_disks(monthly, currency)}")
    if at and is_awake and record.inventory.seen > at + _ENDING_S:
        at = None  # the cloud's jobs have run, and machines run all the same
    # A group's own job runs a minute after its autoscaler's.
    ends = [each for each in (at and max(0, at + 60 - now), run) if each is not None]
    if not ends:
        rate = f"up to {money(hourly, currency)} per hour, {money(monthly, currency)} per month"
        rate = "an unknown price" if hourly is None else rate
        return WorstCase(False, None, monthly, f"{_LEAD}: no limit. It keeps billing at {rate}.")
    seconds, after = min(ends), _monthly_afterwards(record)
    amount = None if hourly is None else round(hourly * seconds / 3600, 6)
    spent = "an unknown amount" if amount is None else f"at most {money(amount, currency)}"
    unsure = f", and {cloud_of(spec).title} confirms the deadline"
    lead = _LEAD + (unsure if is_plan and seconds != run else "")
    text = f"{lead}: {spent} in {format_duration(seconds)}, then {_disks(after, currency)}"
    if reservation := spec.profile.settings.get("reservation"):
        text += f" Reservation {reservation} also bills, with no limit."
    return WorstCase(True, amount, after, text)


def _disks(monthly: float | None, currency: str) -> str:
    if monthly == 0:
        return "nothing."
    amount = "an unknown amount" if monthly is None else money(monthly, currency)
    return f"{amount} per month for what is left, such as disks, until it is destroyed."


def _rest_of_run(record: Record, now: float, *, is_plan: bool) -> float | None:
    """Return the most seconds that any node has left before its cloud ends it, if all have."""
    assert record.spec
    spec, cloud, nodes = record.spec, cloud_of(record.spec), record.nodes
    if not isinstance(cloud, EndsMachines) or spec.kind == "kubernetes":
        return None
    known = [node.ends - now for node in nodes if node.ends]
    if not is_plan and nodes and len(known) == len(nodes):
        return max(0, *known)
    # After a change that did not finish, some nodes may be from before the limit.
    is_settled = record.state == "deployed" and not spec.held_back
    seconds = cloud.run_limit(spec)
    return max([seconds, *known]) if seconds and is_settled else None


def _monthly_afterwards(record: Record) -> float | None:
    """Return the price of what outlasts the machines: their disks, and the jobs that ended them."""
    assert record.spec
    spec, cloud = record.spec, cloud_of(record.spec)
    assert isinstance(cloud, EndsMachines)
    count = max(len(spec.slots), len(record.nodes)) if spec.slots else 0
    stopped = 0 if spec.pricing == "flex-start" else count
    cost = cloud.cost(replace(spec, parked=False))  # or it would not have machines to end
    hourly = cost.total({"node": stopped, "stopped": stopped, "disk": count})
    jobs = cloud.expiry_monthly(spec) if record.backstop.at else 0
    return None if hourly is None else round(hourly * HOURS_PER_MONTH + jobs, 6)
