"""`replace`: make some nodes anew, as they were declared. Their data disks stay."""

from gpu_tui.base.errors import Failure
from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Changes
from gpu_tui.operations.worker import node_steps
from gpu_tui.operations.worker.actions.deployment import Deployment
from gpu_tui.operations.worker.actions.node_change import NodeChange
from gpu_tui.operations.worker.engine.sdk import Event
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.updates import update_for_new_nodes


class Replace(NodeChange, Deployment):
    def wanted(self) -> Spec:
        return self.deployed()

    def must_refresh(self, spec: Spec) -> bool:
        return super().must_refresh(spec) or not all(node.id for node in self.nodes)

    def preview(self, spec: Spec) -> list[Event]:
        if not (self.nodes and cloud_of(spec).declares_nodes(spec.kind)):
            self.stack.replaces = []
            return self.stack.preview(spec, only=[])  # the group or pool does it
        self.stack.replaces = [
            urn for urn, node in self.nodes_by_urn().items() if node in self.nodes
        ]
        return self.stack.preview(spec, only=self.own_urns(spec))

    def own_steps(self, spec: Spec, planned: Changes) -> Changes:
        if cloud_of(spec).declares_nodes(spec.kind):
            return ()
        return tuple(node_steps.replacing(spec, node) for node in self.nodes)

    def is_already_so(self, spec: Spec, orphans: list[CloudResource]) -> bool:
        return False

    def warnings(self, spec: Spec, planned: Changes) -> list[str]:
        said = ["The old node is deleted first: a stock-out or quota can leave none."]
        if spec.kind == "kubernetes":
            said.append("Its pods may be ended at once. To move them first, run `kubectl drain`.")
        return said

    def refusal(self, spec: Spec, planned: Changes, events: list[Event]) -> Failure | None:
        if lost := [change.name for change in planned if change.harm == Harm.DATA]:
            return Failure(
                f"An unfinished change would lose data disks: {', '.join(lost)}.",
                "Review `up`, which applies that change, or undoes it if the profile is put back.",
            )
        return super().refusal(spec, planned, events)

    def deploy(self, execution: Execution, spec: Spec) -> None:
        if cloud_of(spec).declares_nodes(spec.kind):
            super().deploy(execution, spec)
        else:
            for node in self.nodes:
                node_steps.replace_member(execution, spec, node)
                update_for_new_nodes(execution, spec, execution.record.inventory)
        self.keep_earlier_failure(execution, spec)
