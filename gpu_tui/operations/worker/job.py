"""What each action does, once it has begun."""

import time
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.base.uptime import SystemBoot
from gpu_tui.clouds.existing import Existing
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.resources import Harm
from gpu_tui.fleets.history import finishing_action, next_steps_hint
from gpu_tui.fleets.journal import Entry, JournalWriter, Planned
from gpu_tui.fleets.record import Clock, Operation, Record
from gpu_tui.model.inventory import CloudResource, Members, Node
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.messages import Apply, Change, Review
from gpu_tui.operations.worker import notes, power, recovery, state_repair, tuning
from gpu_tui.operations.worker.current_state import CurrentState, reload_state
from gpu_tui.operations.worker.engine.changes import planned_changes
from gpu_tui.operations.worker.engine.diagnosis import NOT_FOUND, STEPS_SKIPPED
from gpu_tui.operations.worker.engine.snapshot import Resource
from gpu_tui.operations.worker.preparation import describe_existing

MEMBERS_TIMEOUT_S = 600
LEFTOVERS_TIMEOUT_S = 60  # a cloud goes on listing what it is still deleting
POLL_S = 5
ADOPTION_ROUNDS = 5  # a resource can be adopted only after those that it depends on


class Job:
    def __init__(
        self,
        review: Review,
        current: CurrentState,
        journal: JournalWriter,
        operation: Operation,
        record: Record,
    ) -> None:
        self.review = review
        self.current = current
        self.journal = journal
        self.operation = operation
        self.record = record
        self.remarks: list[str] = []
        self.standing_failure: Failure | None = None  # why it stays `failed`, though this worked
        self.orphaned_creates: list[CloudResource] = []  # by creates that were reported as failed
        self.nodes_seen: tuple[Node, ...] | None = None  # in the cloud itself, at the end
        self._failed_creates: list[Resource] = []
        self._stack = current.stack
        self._home = current.stack.runner.home

    def save(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)
        self._stack.folder.save(self.record)

    def run(self, consent: Apply) -> None:
        action, spec = self.review.action, self.review.spec
        if action == "recover":
            self._recover(consent.break_lock)
            return
        assert spec
        if action in ("extend", "refresh"):
            self.standing_failure = self.current.record.failure
        if action == "extend":
            assert self.review.clock
            self._stack.store_clock(spec, self.review.clock)
            self.remarks.append(self.review.notes[0])
        elif action == "refresh":
            self._refresh(spec)
            self._note_drift()
            self._see_members(spec)
        elif action == "destroy":
            try:
                self._destroy(spec)
            except GpuTuiError:
                self._ask_for_nodes(spec)
                raise
            self.remarks += notes.removal_notes(spec)
        else:
            self._deploy(spec)

    def _write(self, event: dict[str, Any]) -> None:
        """Without the resources' properties, which are large and are in the state anyway."""
        failed = event.get("resOpFailedEvent", {}).get("metadata", {})
        if failed.get("op") in ("create", "create-replacement"):
            self._failed_creates.append(failed["new"])
        for body in event.values():
            if isinstance(body, dict) and "metadata" in body:
                body["metadata"] |= {"old": None, "new": None}
        self.journal.write(event)

    def _remark(self, text: str) -> None:
        self.remarks.append(text)
        self.journal.note(text, "warning")

    def _refresh(self, spec: Spec) -> None:
        state_repair.refresh(self.current, spec, self._write)

    def _note_drift(self) -> None:
        """Keep what the refresh found, which may be why the next `up` replaces something."""
        drifted = dict(self.record.drifted)
        for change in self.review.changes:
            paths = {*drifted.get(change.urn, ()), *(each.path for each in change.properties)}
            drifted[change.urn] = tuple(sorted(paths))
        self.save(drifted=drifted)

    def _deploy(self, spec: Spec) -> None:
        clock = self.review.clock
        restarts_clock = self.current.restarts_clock(spec, clock)
        if restarts_clock:  # before as well as after, lest a crash leave an old deadline standing
            self._restart_clock(spec, share=self.current.spec is not None)
        elif clock and spec.profile.limits.expires_after:
            self._set_clock(spec, clock, share=self._gains_expiry())
        try:
            spec = self._up_somewhere(spec)
        except GpuTuiError:
            if self.current.spec:  # its group or pool may have been deleted, or replaced
                self._see_members(self.record.spec or spec)
            if spec.stopped or (restarts_clock and clock and clock.paused):
                self._pause_clock_if_nothing_runs(spec)
            raise
        self.save(has_run=True)  # even a pool of none: it can grow while nobody is looking
        if self.review.action != "stop":
            self.save(drifted={})
        if restarts_clock:
            self._restart_clock(spec, share=True)
        if spec.stopped and (running := self._pause_clock_if_nothing_runs(spec)):
            raise GpuTuiError(
                f"Still running: {', '.join(running)}.",
                f"Run `{self._home.command(f'recover {spec.name}')}`, then stop it again.",
            )
        if self.review.untuned:
            self._tune(spec)
        self.remarks += cloud_of(spec).last_steps(spec)

    def _tune(self, spec: Spec) -> None:
        """A node that cannot be tuned fails nothing: the next `up` tries it again."""
        reviewed = {node.id for node in self.review.untuned}
        now = reload_state(self._stack, self.record).recorded().nodes
        self.journal.note("Applying host settings")
        problems = tuning.tune_all(self._home, spec, (n for n in now if n.id in reviewed))
        for problem in filter(None, problems.values()):
            self._remark(problem)
        done = (node.id for node, problem in problems.items() if not problem)
        self.save(tuned=(*self.record.tuned, *done))

    def _up_somewhere(self, spec: Spec) -> Spec:
        """Returns the spec as it landed."""
        while True:
            try:
                self._up(spec)
                return spec
            except Failed as error:
                failure = self._check_failed_creates(spec) or error.failure
                if self.orphaned_creates or not self._may_fall_back(spec, failure):
                    raise Failed(failure) from error
                spec = self._fall_back(spec, failure)

    def _pause_clock_if_nothing_runs(self, spec: Spec) -> list[str]:
        """Returns the names of the nodes that do."""
        nodes = self._ask_for_nodes(spec)
        if nodes is None:
            nodes = self._stack.snapshot().nodes(spec)
        running = [node.name for node in nodes if node.state != "stopped"]
        if not running and self.record.clock:
            self._set_clock(spec, replace(self.record.clock, paused=True), share=True)
        return running

    def _check_failed_creates(self, spec: Spec) -> Failure | None:
        """Find what the failed creates left. Returns the cloud's own reason, if it gives one.

        A cloud can accept a create whose answer never arrives, or accept one and fail it later.
        What it reports as failed goes into the state at once, so that it can be deleted.
        """
        failed, self._failed_creates = self._failed_creates, []
        if not failed:
            return None
        cloud, reason = cloud_of(spec), None
        try:
            now = reload_state(self._stack, self.record)
            self.orphaned_creates = recovery.orphaned_creates(now, spec, failed)
            members = cloud_api(self._home, cloud).members(spec)
            if members.has_failed_create and not now.snapshot.pending_creates:
                reason = cloud.explain(members.problem)
                if self.orphaned_creates and recovery.adopt(now, self.journal):
                    self._refresh(spec)
                    now = reload_state(self._stack, self.record)
                    self.orphaned_creates = recovery.orphaned_creates(now, spec, failed)
        except GpuTuiError as error:
            self._remark(f"Whether the failed creates left anything is unknown. {error.message}")
        for found in self.orphaned_creates:
            self._remark(f"{found.name} exists in the cloud, although its create failed.")
        return reason if reason and reason.kind else None

    def _gains_expiry(self) -> bool:
        return bool(self.current.spec and not self.current.spec.profile.limits.expires_after)

    def _set_clock(self, spec: Spec, clock: Clock, *, share: bool) -> None:
        """A restart is always shared, or a clock stored earlier would win later. Teammates need
        each change, even with no expiry, to tell a failed start from a fleet that is running."""
        was_stopped = self.current.spec and self.current.spec.stopped
        if share and (spec.profile.limits.expires_after or was_stopped or self._stack.backend):
            self._stack.store_clock(spec, clock)
        self.save(clock=clock)

    def _restart_clock(self, spec: Spec, *, share: bool) -> None:
        clock, boot = Clock(int(time.time())), SystemBoot.current()
        self.record = replace(self.record, clock_origin=(clock.started, boot) if boot else None)
        self._set_clock(spec, clock, share=share)

    def _up(self, spec: Spec) -> None:
        if power.stop_nodes_with_local_ssd(self.current, spec, self.review.changes, self.journal):
            events: list[dict[str, Any]] = []
            self._stack.preview_refreshed(events.append)
            self._refuse_unreviewed_harm(planned_changes(events, cloud_of(spec)))
        self._run_plan(spec)
        if cloud_of(spec).declares_nodes(spec.kind):
            return
        members = self._await_members(spec)
        if members and cloud_of(spec).declares_members(spec.kind):
            self._stack.existing = describe_existing(
                reload_state(self._stack, self.record), members
            )
            if changes := self._preview(spec):
                if any(change.harm or change.op != "update" for change in changes):
                    raise GpuTuiError(f"{spec.name} is not as it was planned.", "Review `up`.")
                self._run_plan(spec)

    def _refuse_unreviewed_harm(self, changes: tuple[Change, ...]) -> None:
        reviewed = {change.urn: change.harm for change in self.review.changes}
        if worse := [c.name for c in changes if c.harm > reviewed.get(c.urn, Harm.NONE)]:
            raise GpuTuiError(
                f"{', '.join(worse)} changed after the review, and the VMs with local SSD have "
                "already been stopped.",
                "Review it again. `up` starts them.",
            )

    def _run_plan(self, spec: Spec) -> None:
        self._stack.replaces = []  # they are in the saved plan, and must not be in a later one
        try:
            self._stack.up(self._write)
        except Failed as error:
            # A planned replacement that proves needless fails the plan, with all work done.
            if error.failure.kind != STEPS_SKIPPED or self._preview(spec):
                raise

    def _preview(self, spec: Spec) -> tuple[Change, ...]:
        events: list[dict[str, Any]] = []
        self._stack.preview(spec, events.append)
        return planned_changes(events, cloud_of(spec))

    def _may_fall_back(self, spec: Spec, failure: Failure) -> bool:
        if failure.kind not in (STOCKOUT, NOT_OFFERED) or not spec.fallbacks or self.record.has_run:
            return False
        now = reload_state(self._stack, self.record)
        return now.may_fall_back and not now.snapshot.pending_creates

    def _fall_back(self, spec: Spec, failure: Failure) -> Spec:
        offer, *rest = spec.fallbacks
        why = "is out of stock" if failure.kind == STOCKOUT else "does not offer this machine"
        self._remark(f"{spec.location} {why}. Clearing it, then trying {offer.location}.")
        self.journal.write(Entry(planned=()))
        self._destroy(spec)
        spec = replace(spec, offer=offer, fallbacks=tuple(rest))
        self.save(spec=spec)
        self._stack.existing = Existing()
        self.journal.write(Entry(planned=tuple(Planned(c.urn, c.op) for c in self._preview(spec))))
        return spec

    def _see_members(self, spec: Spec) -> Members | None:
        if cloud_of(spec).declares_nodes(spec.kind):
            return None
        try:
            members = cloud_api(self._home, cloud_of(spec)).members(spec)
        except GpuTuiError as error:
            self._remark(f"Which machines are running is unknown. {error}")
            return None
        has_run = self.record.has_run or any(node.state == "running" for node in members.nodes)
        self.save(nodes=members.nodes, wanted=members.wanted, seen=time.time(), has_run=has_run)
        return members

    def _ask_for_nodes(self, spec: Spec) -> tuple[Node, ...] | None:
        """Pulumi's state may lack machines, or list some that are gone."""
        try:
            self.nodes_seen = cloud_api(self._home, cloud_of(spec)).members(spec).nodes
        except GpuTuiError as error:
            self.journal.note(f"Which machines are running is unknown. {error.message}", "warning")
        return self.nodes_seen

    def _await_members(self, spec: Spec) -> Members | None:
        """The cloud reports a group as created before it has tried to make a single machine."""
        deadline, told = time.monotonic() + MEMBERS_TIMEOUT_S, ""
        while members := self._see_members(spec):
            running = sum(node.state == "running" for node in members.nodes)
            fewest = spec.profile.scale.fewest
            needed = fewest if spec.kind == "group" else min(fewest, members.wanted)
            count = f"{max(members.wanted, needed)} wanted, {running} running"
            if running >= needed:
                if members.problem:
                    self._remark(f"{count}. {members.problem}")
                return members
            # An error that was logged before this operation began may be long over.
            is_news = (members.problem_logged or time.time()) >= self.operation.started
            is_trying = any(node.state == "starting" for node in members.nodes)
            if (members.problem and is_news and not is_trying) or time.monotonic() > deadline:
                failure = cloud_of(spec).explain(members.problem or "The cloud gives no reason.")
                raise Failed(replace(failure, message=f"{count}. {failure.message}"))
            if count != told:
                self.journal.note(f"Waiting for machines: {count}")
            told = count
            self._stack.runner.check_cancelled()
            time.sleep(POLL_S)
        self.save(has_run=True)  # it may have, so it must not be moved
        return None

    def _destroy(self, spec: Spec) -> None:
        if not reload_state(self._stack, self.record).snapshot.is_empty:
            try:
                self._stack.destroy(self._write)
            except Failed as error:
                if error.failure.kind != NOT_FOUND:
                    raise
                self._remark("Some resources were already gone from the account that is logged in.")
                self._refresh(spec)
                self._stack.destroy(self._write)
        self._check_nothing_is_left(spec)

    def _check_nothing_is_left(self, spec: Spec) -> None:
        deadline = time.monotonic() + (0 if self._home.sandbox else LEFTOVERS_TIMEOUT_S)
        try:
            api = cloud_api(self._home, cloud_of(spec))
            while (left := api.inventory(spec)) and time.monotonic() < deadline:
                time.sleep(POLL_S)
        except GpuTuiError as error:
            self._remark(f"Whether anything was left behind is unknown. {error}")
            return
        if left:
            raise recovery.unmanaged(spec, left)

    def _recover(self, break_lock: bool) -> None:
        recovery.recover(self.current, self.journal, break_lock)
        spec = self.current.spec
        if not spec:
            return
        for rounds_left in reversed(range(ADOPTION_ROUNDS)):
            if not reload_state(self._stack, self.record).snapshot.resources:
                break
            self._refresh(spec)
            now = reload_state(self._stack, self.record)
            if not (rounds_left and recovery.adopt(now, self.journal)):
                break
        self._see_members(spec)
        now = reload_state(self._stack, self.record)
        if finishing_action(self._stack.folder, spec) in ("stop", "start"):
            self._pause_clock_if_nothing_runs(spec)
        unknown = recovery.find_orphans(now, spec)
        if now.snapshot.is_empty:
            if unknown:
                raise recovery.unmanaged(spec, unknown)
            return
        if unknown:  # not a failure, which would keep `destroy` from the machines that are known
            self._remark(str(recovery.unmanaged(spec, unknown)))
        self.standing_failure = Failure(
            "Recovered, but the last change may be unfinished.",
            next_steps_hint(self._stack.folder, spec),
        )
        self.remarks.append(f"{self.standing_failure.message} {self.standing_failure.hint}")
