"""`refresh`: take what has changed in the cloud into Pulumi's state."""

from collections import Counter

from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker import state_repair
from gpu_tui.operations.worker.actions.base import ALL_GONE, Bookkeeping, covers_all
from gpu_tui.operations.worker.engine import changes
from gpu_tui.operations.worker.execution import Execution


class Refresh(Bookkeeping):
    def review(self, review: Review) -> Review:
        self.report("Asking Pulumi what would change")
        spec = self.deployed()
        gone = state_repair.unreadable_if_gone(self.current, spec)
        events = self.stack.preview_refresh(exclude=[resource["urn"] for resource in gone])
        found = changes.drift(events, cloud_of(spec), gone)
        unchanged = len(self.current.snapshot.resources) - len(found)
        ops = Counter(change.op for change in found)
        counts = {"drifted": ops["update"], "gone": ops["delete"], "unchanged": unchanged}
        tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        return replace(
            review,
            changes=found,
            unchanged=unchanged,
            findings=f"{tally}." if found else "",
            warnings=(ALL_GONE,) if covers_all(self.current, found, "delete") else (),
        )

    def run(self, execution: Execution) -> None:
        execution.standing_failure = execution.before.record.failure
        execution.refresh(self.deployed())
        drifted = dict(execution.record.drifted)  # it may explain a replacement in the next `up`
        for change in execution.review.changes:
            paths = {*drifted.get(change.urn, ()), *(each.path for each in change.properties)}
            drifted[change.urn] = tuple(sorted(paths))
        execution.save(drifted=drifted)
