"""`extend`: move a fleet's deadline, without an update."""

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker import notes
from gpu_tui.operations.worker.actions.base import Bookkeeping
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.execution import Execution


class Extend(Bookkeeping):
    def prepare_engine(self, spec: Spec) -> None:
        """Do nothing: a stack's tags need no provider."""

    def review(self, review: Review) -> Review:
        spec = self.deployed()
        if not spec.profile.limits.expires_after or not review.clock or review.clock.paused:
            raise GpuTuiError(f"{spec.name} has no deadline to extend.")
        clock = replace(review.clock, extra=review.clock.extra + self.request.seconds)
        running = replace(spec, stopped=False)  # a stop may have been asked for, and have failed
        deadline = self.current.record.deadline_by(clock, spec)
        return replace(
            review, clock=clock, notes=tuple(notes.limit_notes(running, deadline, self.home.now()))
        )

    def run(self, execution: Execution) -> None:
        assert execution.review.clock
        execution.standing_failure = execution.before.record.failure
        self.stack.store_clock(self.deployed(), execution.review.clock)
        execution.remarks.append(execution.review.notes[0])

    def observe_result(self, execution: Execution, *, succeeded: bool) -> CurrentState:
        return execution.read_state()
