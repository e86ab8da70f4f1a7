"""Carrying out `node.auto_repair` for one fleet, at one check."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError, error_text, explained
from gpu_tui.fleets.history import PastOperation, finishing_action, past_operations
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.model.actions import traits_of
from gpu_tui.model.spec import Spec, slot_of
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations import webhook
from gpu_tui.operations.client import Report
from gpu_tui.operations.messages import Apply, Request, Review
from gpu_tui.operations.observe import observe
from gpu_tui.watch import repair
from gpu_tui.watch.state import Attempt, Repair, WatchState, save_watch_state
from gpu_tui.watch.unattended import act, recover

LAST_CALL_S = 10 * 60  # before a deadline: a repair would only delay the expiry
_DONE = {"start": "started", "reboot": "rebooted", "replace": "replaced", "remake": "recreated"}


class Repairer:
    def __init__(self, folder: FleetFolder, record: Record, state: WatchState, report: Report):
        assert record.spec
        self._folder, self._home, self._report = folder, folder.home, report
        self._record, self._state = record, state
        self._spec: Spec = record.spec
        self._digest = hashlib.sha256(record.spec.encode().encode()).hexdigest()
        self._is_unfinished = record.state != "deployed"

    def due(self, readings: Sequence[Reading] | None) -> Callable[[], Awaitable[None]] | None:
        """Return the work that is due. `readings` is None if the cloud could not be asked."""
        state, name = self._state, self._spec.name
        if not self._is_unfinished:
            state.repairs = replace(state.repairs, begun_on="")
        if self._spec.is_rolling or (self._is_unfinished and not self._broke_off_itself()):
            finish = self._home.command(f"{finishing_action(self._folder, self._spec)} {name}")
            paused = f"{name} is not repaired until its last change is finished, by `{finish}`."
            state.repairs = replace(state.repairs, seen={}, alarms={"paused repairs": paused})
            return None
        if self._record.state == "interrupted":
            request = Request("recover", name, reason="a repair was interrupted")
            return partial(recover, self._home, self._record, request, self._report)
        if readings is None or self._is_near_deadline(self._record.deadline):
            return None
        due = self._plan(readings)
        return partial(self._repair, due) if due else None

    def _plan(self, readings: Sequence[Reading]) -> Repair | None:
        spec, state, now = self._spec, self._state, self._home.now()
        plan = repair.plan(spec, state.repairs, readings, now, self._is_unfinished)
        state.repairs = plan.repairs
        if self._is_unfinished and not (plan.repairs.seen or plan.repairs.awaited):
            up = self._home.command(f"up {spec.name}")
            text = f"A repair of {spec.name} was interrupted. Review `{up}` for what is left to do."
            state.repairs = replace(plan.repairs, alarms={"paused unfinished": text})
        return plan.next

    def _broke_off_itself(self) -> bool:
        """Return whether a repair left the fleet failed or interrupted, and nobody acted since."""
        if self._state.repairs.begun_on != self._digest or self._record.foreign_lock:
            return False
        last = next(filter(_bears_on_state, past_operations(self._folder)), None)
        is_repair = last and last.reason and last.action in ("reboot", "replace")
        return bool(last and is_repair and last.outcome != "cancelled")

    def _is_near_deadline(self, deadline: float | None) -> bool:
        return deadline is not None and deadline - self._home.now() < LAST_CALL_S

    async def _repair(self, due: Repair) -> None:
        state, before = self._state, self._state.repairs
        attempt = Attempt(due.node, due.machine, due.need, self._home.now())
        # Saved first, so that it counts even if this process dies.
        state.repairs = replace(before, attempts=(*before.attempts, attempt), begun_on=self._digest)
        save_watch_state(self._folder, state)  # the check reports a failure to save
        reason = f"{due.node} needs repair. {due.why}".rstrip(".")
        request = Request(attempt.action, self._spec.name, nodes=(due.node,), reason=reason)
        is_safe = partial(self._is_safe, due)
        try:
            has_run = await act(self._home, self._record, request, is_safe, self._report)
        except (GpuTuiError, OSError) as error:
            if Failure.of(error).kind in ("stale", "busy"):  # somebody was first
                state.repairs = before
                return
            cause = error_text(explained(error))
            self._conclude(outcome="failed", error=cause)
            text = f"The watcher could not {attempt.action} {due.node}: {cause}"
            alarms = before.alarms | {f"failed {due.node}": text}
            state.repairs = replace(state.repairs, alarms=alarms)
            return
        seen = {name: each for name, each in before.seen.items() if name != due.node}
        state.repairs = replace(state.repairs if has_run else before, seen=seen)
        if has_run:
            self._conclude(outcome="done")
            text = f"{due.node} was {_DONE[due.need]}. {due.why}"
            await webhook.tell(self._home, request.name, "repaired", text, self._report)

    def _conclude(self, **facts: Any) -> None:
        self._state.repairs = self._state.repairs.with_last(time=self._home.now(), **facts)

    async def _is_safe(self, due: Repair, review: Review) -> bool:
        """Return whether the very machine still needs it, or raise if others would be harmed."""
        review.check_consent(Apply())
        own = {due.node}
        if self._spec.slots and self._spec.kind != "servers":
            own.add(f"node-{slot_of(due.node)}")
        if harmed := [c.name for c in review.changes if c.harm and c.name not in own]:
            raise GpuTuiError(f"That would also disrupt {', '.join(harmed)}.", "Review `up`.")
        inventory, readings = await observe(self._home, self._record)
        deadline = self._record.deadline_by(review.clock, self._spec)
        if inventory.source != "cloud" or self._is_near_deadline(deadline):
            return False
        repairs = self._state.repairs
        earlier = replace(repairs, attempts=repairs.attempts[:-1])
        again = repair.plan(self._spec, earlier, readings, self._home.now(), self._is_unfinished)
        return bool(again.next and replace(again.next, why=due.why) == due)


def _bears_on_state(past: PastOperation) -> bool:
    """Return whether an operation can have left the fleet as it is. A reboot that ended cannot."""
    is_passing = past.action == "reboot" and past.outcome != "interrupted"
    return traits_of(past.action).changes_cloud and not is_passing
