"""`recover`: after a crash, clear Pulumi's lock and adopt what was created."""

from msgspec.structs import replace

from gpu_tui.base.errors import Damaged, Failure, GpuTuiError
from gpu_tui.base.text import pluralize
from gpu_tui.fleets.history import finishing_action, next_steps_hint
from gpu_tui.fleets.progress import urn_name
from gpu_tui.fleets.record import LOCKED, Busy, FleetFolder, Record, State
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker import recovery
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.current_state import CurrentState, load_state
from gpu_tui.operations.worker.engine.locks import lock_holders
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.execution import Execution

ADOPTION_ROUNDS = 5  # a resource can be adopted only after those that it depends on


class Recover(Action):
    drops_claims = True

    def load(self, runner: Runner, folder: FleetFolder) -> CurrentState:
        current = load_state(runner, folder, is_recovery=True)
        if current.record.state == "busy":
            raise Busy(runner.home, current.record)
        return current

    def review(self, review: Review) -> Review:
        self.report("Looking for locks, and for pending creates in the cloud")
        self.stack.wait_for_sdk()
        review = self._with_pending_creates(replace(review, holders=lock_holders(self.stack)))
        locks, creates = len(review.holders), len(review.pending)
        findings = f"{pluralize(locks, 'lock')}, {pluralize(creates, 'pending create')}."
        return replace(review, findings=findings)

    def _with_pending_creates(self, review: Review) -> Review:
        current, spec = self.current, self.current.spec
        if any(holder.alive for holder in review.holders):
            refusal = Failure("A live process holds the lock.", "Wait for it to end.", kind=LOCKED)
            return replace(review, refusal=refusal)
        try:
            unknown = recovery.find_orphans(current)
            pending = tuple(found for _, found in recovery.look_up(current, unknown))
        except GpuTuiError as error:
            names = ", ".join(urn_name(each["urn"]) for each in current.snapshot.pending_creates)
            message = (
                f"What exists cannot be checked{f' (pending: {names})' if names else ''}, "
                f"and gpu-tui will not guess. {error.message}"
            )
            return replace(review, refusal=Failure(message, error.hint, error.detail, error.kind))
        if spec and unknown and not pending:  # else a later round may adopt them
            review = replace(review, warnings=(str(recovery.unmanaged(spec, unknown)),))
        is_known = not spec or (current.is_remembered and current.record.live_spec is not None)
        is_sound = not (review.holders or pending or current.record.state == "interrupted")
        return replace(review, pending=pending, needless=is_known and is_sound)

    def stored_record(self) -> Record:
        try:
            return super().stored_record()
        except Damaged:
            self.stack.folder.set_record_aside()
            return self.current.record

    def run(self, execution: Execution) -> None:
        self._remove_locks(execution)
        recovery.adopt(execution.before, execution.journal)
        if not (spec := execution.before.spec):
            return
        for rounds_left in reversed(range(ADOPTION_ROUNDS)):
            if not execution.reload().snapshot.resources:
                break
            execution.refresh(spec)
            if not (rounds_left and recovery.adopt(execution.reload(), execution.journal)):
                break
        now = execution.reload()
        if finishing_action(self.stack.folder, spec) in ("stop", "start"):
            execution.pause_clock_if_nothing_runs(spec)
        unknown = recovery.find_orphans(now)
        if now.snapshot.is_empty:
            if unknown:
                left = recovery.unmanaged(spec, unknown).message
                raise GpuTuiError(left, f"They may be billing. {recovery.adoption_hint(now, spec)}")
            return
        if unknown:  # not a failure, which would keep `destroy` from the machines that are known
            execution.remark(str(recovery.unmanaged(spec, unknown)))
        message = "Recovered, but the last change may be unfinished."
        hint = next_steps_hint(self.stack.folder, spec)
        execution.standing_failure = Failure(message, hint)
        execution.remarks.append(f"{message} {hint}")

    def _remove_locks(self, execution: Execution) -> None:
        holders = lock_holders(self.stack)
        for holder in holders:
            execution.journal.note(str(holder))
            if holder.alive or (holder.alive is None and not execution.consent.break_lock):
                raise GpuTuiError(f"The lock was left alone. {holder}")
        if holders:
            self.stack.remove_locks()
            execution.journal.note("Removed the lock.")

    def resulting_state(self, record: Record, is_empty: bool, *, succeeded: bool) -> State:
        """Return `failed` for anything that exists, since the interrupted change is unfinished."""
        if not succeeded:
            return "interrupted"
        return super().resulting_state(record, is_empty, succeeded=is_empty)
