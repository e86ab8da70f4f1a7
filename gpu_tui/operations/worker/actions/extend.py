"""`extend`: move a fleet's deadline, without an update."""

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker import backstop, notes
from gpu_tui.operations.worker.actions.base import Bookkeeping
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.execution import Execution


class Extend(Bookkeeping):
    def prepare_engine(self, spec: Spec) -> None:
        """Do nothing: a stack's tags need no provider."""

    def review(self, review: Review) -> Review:
        spec = self.deployed()
        if not spec.profile.limits.expires_after or not review.clock or review.clock.paused:
            raise GpuTuiError(f"{spec.name} has no deadline to extend.", kind="refused")
        clock = replace(review.clock, extra=review.clock.extra + self.request.seconds)
        running = replace(spec, stopped=False)  # a stop may have been asked for, and have failed
        deadline = self.current.record.deadline_by(clock, spec)
        return replace(
            review, clock=clock, notes=tuple(notes.limit_notes(running, deadline, self.home.now()))
        )

    def run(self, execution: Execution) -> None:
        spec, clock, before = self.deployed(), execution.review.clock, execution.before
        assert clock
        if before.record.state == "failed":  # else it is that of an earlier `extend`
            execution.standing_failure = before.record.failure
        held, now = execution.record.backstop, self.home.now()
        try:  # the cloud's first, since it would end the machines whatever the clock says
            if held.location:
                backstop.move(execution, spec, execution.record.deadline_by(clock, spec))
            self.stack.store_clock(spec, clock)
        except GpuTuiError:
            execution.save(clock=replace(clock, extra=clock.extra - self.request.seconds))
            raise
        execution.remarks.append(execution.review.notes[0])
        if held.at and held.at <= now:
            back = (
                "`start`" if spec.slots and spec.pricing != "flex-start" else "`refresh`, then `up`"
            )
            execution.remark(
                f"The cloud was already due to end the machines. If it has, run {back}."
            )

    def observe_result(self, execution: Execution, *, succeeded: bool) -> CurrentState:
        return execution.read_state()
