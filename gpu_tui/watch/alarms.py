"""Alarms about fleets' limits, which every command and screen repeats while they apply."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time
from gpu_tui.fleets.health import running_though_stopped
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.watch.state import WatchState, load_watch_state

WARN_BEFORE_S = 15 * 60
UNOBSERVED_TOO_LONG_S = 15 * 60
STUCK_AFTER_S = 30 * 60  # deleting a cluster takes ten minutes
CLOCK_SKEW_S = 120  # a teammate's clock may be ahead by this much without an alarm


class Alarm(Struct, frozen=True):
    fleet: str
    kind: str
    text: str
    urgent: bool = True


def needs_watching(record: Record) -> bool:
    spec = record.live_spec
    # Whether a group is ours to scale depends on the cloud that it lands on.
    may_be = spec and record.is_searching and spec.kind == "group" and spec.profile.scale.autoscaled
    return bool(spec and (spec.is_watched or may_be) and not record.is_off)


def extension(record: Record, seconds: int, now: float) -> int:
    """Return the seconds to add to a deadline. For an overdue fleet they count from now."""
    return seconds + int(max(0, now - (record.deadline or now)))


def damage_alarm(home: Home, name: str) -> Alarm:
    text = f"The record of {name} cannot be read, so no limit of it is enforced."
    return Alarm(name, "blind", f"{text} See `{home.command(f'status {name}')}`.")


def unguarded_alarm(name: str, cause: str) -> Alarm:
    text = f"No limit of {name} is enforced until this is fixed: {cause}"
    return Alarm(name, "blind", " ".join(text.splitlines()))


def unsaved_alarm(name: str, cause: str) -> Alarm:
    text = f"The watcher cannot write the files of {name}, so its limits may not hold. {cause}"
    return Alarm(name, "blind unsaved", text)


def stuck_alarm(home: Home, record: Record, now: float) -> Alarm | None:
    """Return an alarm if an expiry has long been waiting for an operation to end."""
    running, deadline = record.operation, record.deadline
    if not (record.state == "busy" and running and deadline):
        return None
    if now - max(deadline, running.started) < STUCK_AFTER_S:
        return None
    waiting = f"its `{running.action}` of {format_time(running.started)} has not ended"
    text = f"{record.name} is overdue and still billing, since {waiting}."
    return Alarm(record.name, "overdue", f"{text} See `{home.command(f'logs {record.name}')}`.")


def awake_alarms(home: Home, records: Iterable[Record]) -> Iterator[Alarm]:
    for record in records:
        if text := running_though_stopped(home, record):
            yield Alarm(record.name, "awake", text)


def alarms_of(home: Home, record: Record, state: WatchState, now: float) -> Iterator[Alarm]:
    if not record.spec or not needs_watching(record):
        return
    name, limits, deadline = record.name, record.spec.profile.limits, record.deadline
    if state.error:
        verb = state.failed_action if state.failed_action in ("resize", "repair") else limits.ending
        wait = state.retry_at - now
        retry = f" It tries again in {format_duration(wait)}." if wait > 0 else ""
        yield Alarm(name, "failed", f"The watcher could not {verb} {name}: {state.error}{retry}")
    elif record.spec.watcher_scales and record.state in ("failed", "interrupted"):
        text = f"{name} is not autoscaled until its last change is finished with `up`."
        yield Alarm(name, "paused", text, urgent=False)
    if record.spec.profile.node.auto_repair:
        for kind, text in state.repairs.alarms.items():
            yield Alarm(name, kind, text, urgent=not kind.startswith("paused"))
    if stuck := stuck_alarm(home, record, now):
        yield stuck
    if deadline and record.state != "busy":
        if now > deadline:
            fate = "still billing" if current_hourly(record) != 0 else "not yet cleaned up"
            text = f"{name} is overdue by {format_duration(now - deadline)}, and {fate}."
            yield Alarm(name, "overdue", text)
        elif deadline - now <= WARN_BEFORE_S:
            more = home.command(f"extend {name} 1h")
            left = format_duration(deadline - now)
            text = f"{name} will be {limits.fate} in {left}. For more time: {more}"
            yield Alarm(name, f"expiring {deadline:.0f}", text, urgent=False)
    ahead = record.started_at(record.clock) - now if deadline and record.clock else 0
    if ahead > CLOCK_SKEW_S:
        yield Alarm(
            name,
            "blind clock",
            f"By this computer's clock {name} starts only in {format_duration(ahead)}, so it "
            "would expire at least that much too late. Set the clock, or end the fleet yourself.",
        )
    if state.unobserved_since and now - state.unobserved_since >= UNOBSERVED_TOO_LONG_S:
        length = format_duration(now - state.unobserved_since)
        has_limits = limits.expires_after or limits.idle_after or record.spec.watcher_scales
        risk = "its limits may not hold" if has_limits else "a fault may go unrepaired"
        text = f"The watcher has not seen all of {name} for {length}, so {risk}."
        yield Alarm(
            name, f"blind {state.unobserved_since:.0f}", f"{text} {state.unobserved_reason}"
        )
    if limits.idle_after and state.idle and state.idle.length >= limits.idle_after * 0.75:
        idle, limit = map(format_duration, (state.idle.length, limits.idle_after))
        text = f"{name} has been idle for {idle} of {limit}."
        yield Alarm(name, f"idle {state.idle.since:.0f}", text, urgent=False)


def alarms(home: Home, records: list[Record], now: float) -> Iterator[Alarm]:
    for record in filter(needs_watching, records):
        state = load_watch_state(FleetFolder(home, record.name), record)
        yield from alarms_of(home, record, state, now)
