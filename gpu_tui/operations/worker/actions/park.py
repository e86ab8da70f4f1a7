"""`park`: delete all but the data disks, which stay exactly as they are."""

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.pricing import cost_now
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Changes, Review
from gpu_tui.operations.worker.actions.deployment import Deployment
from gpu_tui.operations.worker.engine.sdk import Event
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.updates import confirm_gone


class Park(Deployment):
    def wanted(self) -> Spec:
        deployed = self.deployed()
        # The watcher goes on, since its limit must end the machines of a deploy that made no disk.
        if not (self._disks(deployed) or self.request.reason):
            raise GpuTuiError(
                f"{deployed.name} has no data disk, so parking would keep nothing.",
                "To stop paying, destroy it; its profile stays.",
            )
        return replace(deployed, stopped=True, parked=True, held_back={})

    def _disks(self, spec: Spec) -> tuple[CloudResource, ...]:
        stated, kind_of = self.current.recorded().inventory.resources, cloud_of(spec).resource_type
        return tuple(each for each in stated if kind_of(each.type).role == "data")

    def cost_after(self, spec: Spec) -> Cost:
        record = self.current.recorded()
        inventory = replace(record.inventory, nodes=(), resources=self._disks(spec))
        return cost_now(replace(record, state="parked", spec=spec, inventory=inventory))

    def must_refresh(self, spec: Spec) -> bool:
        """Return whether a node was deleted behind Pulumi's back, which could fail its deletion."""
        return len(self.current.recorded().nodes) < len(self.current.snapshot.nodes(spec))

    def preview(self, spec: Spec) -> list[Event]:
        self.stack.replaces = []
        return super().preview(spec)

    def review(self, review: Review) -> Review:
        review, name = super().review(review), review.name
        kept_disks = sorted(self._disks(self.deployed()), key=lambda d: (len(d.name), d.name))
        disks = ", ".join(f"{d.name} ({d.size_gb} GB)" for d in kept_disks)
        up, destroy = map(self.home.command, (f"up {name}", f"destroy {name} --delete-data"))
        kept = f"Kept, and billing: {disks}. `{up}` reattaches them; `{destroy}` deletes them."
        return replace(review, notes=(kept,))

    def warnings(self, spec: Spec, planned: Changes) -> list[str]:
        if not planned:
            return []
        return [f"The disks cannot leave {spec.location}, so resuming needs stock there."]

    def refusal(self, spec: Spec, planned: Changes, events: list[Event]) -> Failure | None:
        if doubtful := [c.name for c in planned if c.op == "create" or c.harm == Harm.DATA]:
            return Failure(
                f"These data disks are not as Pulumi's state says: {', '.join(doubtful)}.",
                f"Run `{self.home.command(f'refresh {spec.name}')}`, then park it again.",
            )
        return None

    def deploy(self, execution: Execution, spec: Spec) -> None:
        super().deploy(execution, spec)
        confirm_gone(execution, spec)
        execution.remarks.append(execution.review.notes[0])
