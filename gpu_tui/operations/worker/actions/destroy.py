"""`destroy`: delete a fleet's resources, or release adopted servers."""

from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.cost import Cost
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker import notes
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.engine import changes
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.updates import tear_down


class Destroy(Action):
    drops_claims = True

    def cost_after(self, spec: Spec) -> Cost | None:
        return super().cost_after(spec) if spec.kind == "servers" else None  # they go on billing

    def review(self, review: Review) -> Review:
        if not (spec := review.spec):
            return replace(review, ends_fleet=True, needless=True)
        self.report("Asking Pulumi what would change")
        events = [] if self.current.snapshot.is_empty else self.stack.preview_destroy()
        return replace(
            review,
            changes=changes.planned_changes(events, cloud_of(spec)),
            warnings=(*self.find_orphans()[1], *self.author_warnings(), *notes.removal_notes(spec)),
            ends_fleet=True,
        )

    def run(self, execution: Execution) -> None:
        tear_down(execution, self.deployed())
        execution.remarks += notes.removal_notes(self.deployed())
