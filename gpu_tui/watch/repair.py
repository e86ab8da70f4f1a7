"""Which node to repair next, and how. Only a node's own evidence or the cloud's word counts."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.text import format_duration, format_time, pluralize
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import Reading
from gpu_tui.watch.state import Attempt, Need, Repair, Repairs, Sighting

CONFIRM_S = 60  # a preempted VM takes 30 s to stop, and a rebooting one may still show its fault
SETTLE_S = 20 * 60  # for a repaired node to become ready, before the next one's turn
DAY_S = 24 * 3600
MEMORY_S = 3 * DAY_S
MOST_REBOOTS = 2  # of one machine in that time, after which it is replaced
MOST_REPLACEMENTS = 2  # of one node in that time
MOST_ATTEMPTS = 20  # on one node in a day, failed ones included
FIRST_RETRY_S, LONGEST_RETRY_S = 5 * 60, 3600

_NOT_UP_YET = ("booting", "driver installing", "unreachable")


class Plan(Struct, frozen=True):
    repairs: Repairs
    next: Repair | None


class _Held(Struct, frozen=True):
    """Why a node that needs a repair gets none now, and the kind of alarm that says so."""

    kind: str
    text: str


def need_of(spec: Spec, reading: Reading) -> Need | None:
    """Return what a reading proves that its node needs."""
    if reading.state == "preempted":
        return "start" if spec.slots else None  # a managed group brings back its own
    remedies = {finding.remedy for finding in reading.findings if finding.is_sick_gpu}
    if not remedies or reading.installing or reading.node.state != "running":
        return None
    return "replace" if "replace" in remedies else "reboot"


def needs(
    spec: Spec, repairs: Repairs, readings: Sequence[Reading], is_unfinished: bool
) -> dict[str, Repair]:
    """Return each node's need by its name. `is_unfinished`: a repair of ours has broken off."""
    found = {}
    for reading in readings:
        if need := need_of(spec, reading):
            sick = (finding.text for finding in reading.findings if finding.is_sick_gpu)
            why = "It was preempted." if need == "start" else next(sick)
            found[reading.node.name] = Repair(reading.node.name, reading.node.id, need, why)
    # A node that anybody else deleted stays gone.
    existing = {r.node.name for r in readings if not r.node.never_started}
    for name in map(spec.node_name, spec.slots if is_unfinished else ()):
        last = next(reversed(repairs.on(name)), None)
        if name not in existing and last and last.action == "replace" and last.outcome != "done":
            found[name] = Repair(name, "", "remake", "Its replacement was interrupted.")
    return found


def plan(
    spec: Spec, repairs: Repairs, readings: Sequence[Reading], now: float, is_unfinished: bool
) -> Plan:
    """Return what to remember after a check, with its alarms, and the repair that is due."""
    needed = needs(spec, repairs, readings, is_unfinished)
    repairs = _remembering(repairs, needed, now)
    confirmed = {name for name, seen in repairs.seen.items() if now - seen.since >= CONFIRM_S}
    repairs, alarms = _settling(repairs, readings, confirmed), {}
    is_waiting = False
    if awaited := repairs.awaited:
        is_waiting = now - awaited.time < SETTLE_S
        if not is_waiting:
            alarms[f"unrepaired {awaited.node}"] = (
                f"{awaited.node} is not ready {format_duration(SETTLE_S)} after its "
                f"{awaited.action}, and is left as it is."
            )
    is_short = _is_short(spec, readings, is_unfinished)
    due = []
    for name in sorted(confirmed, key=lambda name: (repairs.seen[name].since, name)):
        step = _step(spec, repairs, needed[name], now, is_short)
        if isinstance(step, _Held):
            alarms[f"{step.kind} {name}"] = step.text
        else:
            due.append(step)
    # Nodes that are down come first: starting one ends no work.
    first = min(due, key=lambda step: step.need not in ("start", "remake"), default=None)
    return Plan(replace(repairs, alarms=alarms), None if is_waiting else first)


def _remembering(repairs: Repairs, needed: dict[str, Repair], now: float) -> Repairs:
    """Return the state with what is needed now, and without old attempts or times to come."""
    seen = {}
    for name, repair in needed.items():
        before = repairs.seen.get(name)
        since = before.since if before and before.machine == repair.machine else now
        seen[name] = Sighting(repair.machine, min(since, now))
    recent = (each for each in repairs.attempts if now - each.time < MEMORY_S)
    attempts = tuple(replace(each, time=min(each.time, now)) for each in recent)
    return replace(repairs, seen=seen, attempts=attempts)


def _settling(repairs: Repairs, readings: Sequence[Reading], confirmed: set[str]) -> Repairs:
    """Return the state with the last repair settled, if its node is ready or faulty again."""
    if not (last := repairs.awaited):
        return repairs
    if own := next((each for each in readings if each.node.name == last.node), None):
        is_known = own.is_in_service or own.state == "stopped"
    else:  # a group may give the successor another name
        is_known = not any(each.state in _NOT_UP_YET or each.installing for each in readings)
    if is_known or last.node in confirmed:
        return repairs.with_last(is_settled=True)
    return repairs


def _is_short(spec: Spec, readings: Sequence[Reading], is_unfinished: bool) -> bool:
    """Return whether the cloud may lack capacity, so that a node given up might not come back."""
    if any(reading.state == "preempted" for reading in readings):
        return True
    existing = sum(not reading.node.never_started for reading in readings)
    return is_unfinished and existing < (len(spec.slots) or spec.profile.scale.fewest)


def _step(
    spec: Spec, repairs: Repairs, repair: Repair, now: float, is_short: bool
) -> Repair | _Held:
    name, own = repair.node, repairs.on(repair.node)
    left = f"{name} is left as it is. {repair.why}"
    if sum(now - each.time < DAY_S for each in own) >= MOST_ATTEMPTS:
        spent = f"It has had {MOST_ATTEMPTS} attempts at repair in a day."
        return _Held("unrepaired", f"{left} {spent} {own[-1].error}".strip())
    if failures := list(_last_failures(own)):
        last = failures[0]
        retry_at = last.time + min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** (len(failures) - 1))
        if now < retry_at:
            failed = f"The watcher could not {last.action} {name}: {last.error}"
            return _Held("failed", f"{failed} It tries again at {format_time(retry_at)}.")
    reboots = sum((a.need, a.machine, a.outcome) == ("reboot", repair.machine, "done") for a in own)
    if repair.need == "reboot" and reboots >= MOST_REBOOTS:
        why = f"{repair.why} It is faulty again after {pluralize(reboots, 'reboot')}."
        repair = replace(repair, need="replace", why=why)
    if repair.need != "replace":
        return repair
    if reason := _why_not_replaced(spec, repairs, repair, now):
        return _Held("unrepaired", f"{name} is left as it is. {repair.why} {reason}")
    if is_short:
        waits = "It is replaced once the other nodes are back, since capacity may be short."
        return _Held("paused", f"{name} waits. {repair.why} {waits}")
    return repair


def _last_failures(attempts: Sequence[Attempt]) -> Iterator[Attempt]:
    for attempt in reversed(attempts):
        if attempt.outcome != "failed":
            return
        yield attempt


def _why_not_replaced(spec: Spec, repairs: Repairs, repair: Repair, now: float) -> str:
    if spec.kind == "servers":
        return "An adopted server cannot be replaced: ask its provider."
    if spec.pricing == "flex-start":
        return "A flex-start node is not replaced automatically, since its run would be lost."
    # By machine, since one may take several attempts, and one that failed may still have ended it.
    ended = [a for a in repairs.attempts if a.need == "replace" and a.machine != repair.machine]
    if len({each.machine for each in ended if each.node == repair.node}) >= MOST_REPLACEMENTS:
        return f"It was replaced {MOST_REPLACEMENTS} times in {format_duration(MEMORY_S)}."
    today = len({each.machine for each in ended if now - each.time < DAY_S})
    if today >= max(MOST_REPLACEMENTS, spec.profile.scale.most // 4):
        return f"{today} nodes were replaced in a day, so the cause may be the image or the driver."
    return ""
