"""One check of one fleet, and the operation that its limits then call for."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import cast

from gpu_tui.base.errors import Failure, GpuTuiError, error_text, explained, reported_to
from gpu_tui.base.text import format_duration, format_time
from gpu_tui.fleets.history import last_change
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.actions import ActionName
from gpu_tui.model.spec import Spec, resized, slot_of
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations import webhook
from gpu_tui.operations.messages import Apply, Request, Review
from gpu_tui.operations.observe import list_nodes, observe
from gpu_tui.watch import policies
from gpu_tui.watch.alarms import alarms_of, needs_watching, unsaved_alarm
from gpu_tui.watch.job_alarms import holds_fleet
from gpu_tui.watch.repairer import Repairer
from gpu_tui.watch.state import History, load_watch_state, save_watch_state
from gpu_tui.watch.unattended import StillWanted, act

DueAction = tuple[str, Callable[[], Awaitable[None]]]
_NO_ANSWER = ("unreachable", "key refused", "host key changed", "unknown")


class LimitEnforcer:
    def __init__(self, folder: FleetFolder, record: Record, report: Callable[[str], None]) -> None:
        assert record.spec
        self._folder, self._home, self._report = folder, folder.home, report
        self._record = record
        self._spec: Spec = record.spec
        self._limits = record.spec.profile.limits
        self._state = load_watch_state(folder, record)
        self._tell = partial(webhook.tell, folder.home, record.name, log=report)

    async def check(self) -> bool:
        """Do what is due, send new alarms, and return whether none is urgent."""
        state, unfinished = self._state, self._unfinished_action()
        state.note_check(self._home.now())
        if due := await self._due_action(unfinished):
            await self._attempt(*due)
        elif state.failed_action != "idle" or not (unfinished or state.unobserved_reason):
            state.forget_failures()  # a failed teardown stays until the fleet is seen in use
        record = self._folder.load()
        if not record.spec:  # the home was deleted, and must not be made again
            return True
        active = {a.kind: a for a in alarms_of(self._home, record, state, self._home.now())}
        told, state.told = state.told, list(active)
        if (problem := self._save(record)) and needs_watching(record):
            unsaved = unsaved_alarm(record.name, problem)
            active[unsaved.kind] = unsaved
            state.told.append(unsaved.kind)
        for kind, alarm in active.items():
            if kind not in told:
                await self._tell(kind.split()[0], alarm.text)
        return not any(alarm.urgent for alarm in active.values())

    def _save(self, record: Record) -> str:
        """Top up the disk reserve and save the state. Return why saving failed, if it did."""
        with reported_to(self._report):  # an earlier release, or a crash, left none
            FleetStore(self._folder).fill_reserve(record, is_own=False)
        return save_watch_state(self._folder, self._state)

    async def _attempt(self, action: str, work: Callable[[], Awaitable[None]]) -> None:
        state = self._state
        if action != state.failed_action:  # a failed resize never delays an expiry
            state.forget_failures()
        if self._home.now() < state.retry_at:
            return
        try:
            await work()
            state.forget_failures()
        except (GpuTuiError, OSError) as caught:
            error, kind = explained(caught), Failure.of(caught).kind
            if kind == "cancelled":
                state.idle = None
            if kind not in ("stale", "busy"):  # else somebody was first, and the next check decides
                state.note_failure(action, error_text(error), self._home.now(), kind == "cancelled")

    def _unfinished_action(self) -> str:
        """Return the watcher's own action that broke off, if any. A user's is theirs to finish."""
        if self._record.state == "deployed":
            return ""
        last = last_change(self._folder)
        is_ours = last and last.reason and last.outcome in ("failed", "interrupted")
        return last.action if last and is_ours else ""

    async def _due_action(self, unfinished: str) -> DueAction | None:
        record, spec, state = self._record, self._spec, self._state
        if record.deadline and self._home.now() >= record.deadline:
            reason = f"it expired at {format_time(record.deadline)}"
            return "expiry", partial(self._end, reason, self._is_still_overdue)
        repairs = spec.profile.node.auto_repair
        if not (self._limits.idle_after or spec.watcher_scales or repairs):
            # So that lost credentials show before the deadline.
            inventory = await list_nodes(self._home, record)
            state.note_unobserved("" if inventory.source == "cloud" else inventory.problem)
            return None
        try:  # a hung node takes minutes to give up on, which must not delay an expiry
            async with asyncio.timeout(record.deadline and record.deadline - self._home.now()):
                readings = await self._readings()
        except TimeoutError:
            return await self._due_action(unfinished)
        if needed := self._limits.idle_after:
            if state.idle and state.idle.length >= needed:
                reason = f"its GPUs were idle for {format_duration(state.idle.length)}"
                return "idle", partial(self._end, reason, self._is_still_idle)
            if unfinished == self._limits.ending and readings is not None and _is_unused(readings):
                reason = "it was idle, and its teardown is unfinished"
                return "idle", partial(self._end, reason, self._is_still_unused)
        if repairs and (work := Repairer(self._folder, record, state, self._report).due(readings)):
            return "repair", work
        decision, scale = None, spec.profile.scale
        if spec.watcher_scales and record.state == "deployed":
            nodes = self._by_slot(readings, spec.slots)
            state.history, decision = policies.decide(state.history, scale, nodes, self._home.now())
        elif spec.watcher_scales and unfinished == "scale":
            existing = tuple(slot_of(node.name) for node in record.nodes)
            size = min(max(len(existing), scale.fewest), scale.most)
            decision = policies.Decision(
                resized(existing, size), "a resize failed; keeping what exists"
            )
        return ("resize", partial(self._resize, decision)) if decision else None

    async def _readings(self) -> list[Reading] | None:
        """Probe the nodes. Return None if they cannot be listed, as an unknown one may be busy."""
        inventory, readings = await observe(self._home, self._record)
        state, now = self._state, self._home.now()
        is_listed = inventory.source == "cloud"
        state.note_unobserved(self._unobserved_reason(readings) if is_listed else inventory.problem)
        known, state.nodes = set(state.nodes), [f"{n.name} {n.id}" for n in inventory.nodes]
        streak = state.idle if known.issuperset(state.nodes) else None
        needed = self._limits.idle_after or 0
        is_idle = policies.fleet_is_idle(readings) and not holds_fleet(self._home, self._record)
        holds = bool(needed) and is_listed and is_idle
        state.idle = policies.extend_streak(streak, holds, now, needed)
        return readings if is_listed else None

    def _unobserved_reason(self, readings: list[Reading]) -> str:
        spec = self._spec
        metrics = ("gpu", "cpu") if spec.watcher_scales else ("gpu",)
        for reading in readings:
            is_unseen = reading.state in _NO_ANSWER
            if self._limits.idle_after or spec.watcher_scales:
                is_unseen = any(policies.use_of(reading, m) is None for m in metrics)
            if is_unseen and not reading.is_off:
                return f"{reading.node.name}: {reading.detail or 'it reports no utilization.'}"
        if spec.watcher_scales:
            for slot, found in self._by_slot(readings, spec.slots).items():
                if not found:
                    return f"{spec.node_name(slot)} is missing. Run `refresh`, then `up`."
        return ""

    def _by_slot(
        self, readings: list[Reading] | None, slots: tuple[int, ...]
    ) -> dict[int, Reading | None]:
        by_name = {reading.node.name: reading for reading in readings or ()}
        return {slot: by_name.get(self._spec.node_name(slot)) for slot in slots}

    async def _is_still_overdue(self, review: Review) -> bool:
        deadline = self._record.deadline_by(review.clock, self._spec)
        return deadline is not None and self._home.now() >= deadline

    async def _is_still_idle(self, review: Review) -> bool:
        if review.clock != self._record.clock:  # a teammate may have started it anew
            return False
        await self._readings()
        idle = self._state.idle
        return bool(idle and idle.length >= (self._limits.idle_after or 0))

    async def _is_still_unused(self, review: Review) -> bool:
        readings = await self._readings()
        return readings is not None and _is_unused(readings)

    async def _end(self, reason: str, still_wanted: StillWanted) -> None:
        request = Request(cast(ActionName, self._limits.ending), self._spec.name, reason=reason)
        home, has_said_so = self._home, self._limits.action == "destroy"
        if await act(
            home, self._record, request, still_wanted, self._report, delete_data=has_said_so
        ):
            self._state.idle = None
            await self._tell("ended", f"{request.name} was {self._limits.fate}: {reason}.")

    async def _resize(self, decision: policies.Decision) -> None:
        going = {f"node-{slot}": slot for slot in self._spec.slots if slot not in decision.slots}

        async def is_safe(review: Review) -> bool:
            review.check_consent(Apply())  # first, since it names the property that is to blame
            if harmed := [c.name for c in review.changes if c.harm and c.name not in going]:
                raise GpuTuiError(
                    f"Resizing would also disrupt {', '.join(harmed)}.", "Review `up`."
                )
            removed = tuple(going[c.name] for c in review.changes if c.name in going)
            nodes = self._by_slot(await self._readings(), removed) if removed else {}
            return all(map(policies.is_removable, nodes.values()))

        request = Request("scale", self._spec.name, slots=decision.slots, reason=decision.reason)
        if await act(self._home, self._record, request, is_safe, self._report):
            await self._tell("scaled", f"{request.name}: {decision.reason}.")
        self._state.history = History()  # a whole cooldown, even if the size is as it was


def _is_unused(readings: list[Reading]) -> bool:
    return all(reading.is_off or policies.is_idle(reading) for reading in readings)
