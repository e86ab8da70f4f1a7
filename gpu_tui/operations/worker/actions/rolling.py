"""`up --rolling`: an `up` that changes one node at a time."""

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.text import format_duration, hourly_price, money
from gpu_tui.clouds import effects
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.pricing import keeps_outdated_nodes
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec, slot_of
from gpu_tui.operations.backends import node_control
from gpu_tui.operations.messages import Changes, Review
from gpu_tui.operations.worker import gpu_use, node_steps, rollout
from gpu_tui.operations.worker.actions.up import Up
from gpu_tui.operations.worker.engine import changes
from gpu_tui.operations.worker.engine.runner import EngineKilled
from gpu_tui.operations.worker.engine.sdk import Event
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.rollout import Turn

READY_TIMEOUT_S = 20 * 60


class Rolling(Up):
    _turns: tuple[Turn, ...] = ()  # of the nodes that the program declares
    _members: tuple[Node, ...] = ()  # of a managed group

    @property
    def _has_running_nodes(self) -> bool:
        """Whether there is anything to spare. If not, this is a plain `up`."""
        spec = self.current.spec
        return bool(spec and not spec.stopped and self.current.recorded().inventory.running)

    @property
    def _timeout(self) -> int:
        return self.request.ready_timeout or READY_TIMEOUT_S

    def preview(self, spec: Spec) -> list[Event]:
        """Preview the whole change. A script runs only on a first boot, so it replaces its node."""
        events = super().preview(spec)
        planned = changes.planned_changes(events, cloud_of(spec)) if self._has_running_nodes else ()
        stale = [c.urn for c in planned if c.op == "update" and rollout.changes_script(c)]
        self.stack.replaces = [*self.stack.replaces, *stale]
        return super().preview(spec) if stale else events

    def own_steps(self, spec: Spec, planned: Changes) -> Changes:
        steps = super().own_steps(spec, planned)
        if not self._has_running_nodes:
            return steps
        if cloud_of(spec).declares_nodes(spec.kind):
            self._turns = self._turns_for(spec, planned)
        elif keeps_outdated_nodes(spec) and spec.pricing != "flex-start":
            self._members = self._outdated_members(spec, planned, {step.name for step in steps})
        return (*steps, *(node_steps.replacing(spec, node) for node in self._members))

    def _turns_for(self, spec: Spec, planned: Changes) -> tuple[Turn, ...]:
        nodes, turns = self.nodes_by_urn(), []
        # A data disk serves one node, and a reservation has no room for another.
        is_tied = spec.profile.node.data_disk_gb or self.deployed().profile.node.data_disk_gb
        may_surge = not (is_tied or spec.profile.settings.get("reservation"))
        for change in planned:
            if rollout.reaches_nodes(spec, change) and (node := nodes.get(change.urn)):
                slot = None if spec.kind == "servers" else slot_of(node.name)
                is_forced, wipes = change.urn in self.stack.replaces, change.op == "replace"
                turns.append(Turn(node, change, slot, is_forced, may_surge and wipes))
        order = self._in_order(spec, [turn.node for turn in turns])
        return tuple(sorted(turns, key=lambda turn: order.index(turn.node)))

    def _in_order(self, spec: Spec, nodes: list[Node]) -> tuple[Node, ...]:
        """Return the nodes with those first that are not ready, so that no second one is down."""
        readings = self.readings(nodes)

        def key(node: Node) -> tuple[bool, bool, int]:
            reading = readings[node.name]
            is_ready = gpu_use.is_proven(reading)
            return is_ready, not spec.is_outdated(node.machine), gpu_use.worth(reading)

        return tuple(sorted(nodes, key=key))

    def _outdated_members(self, spec: Spec, planned: Changes, going: set[str]) -> tuple[Node, ...]:
        if self.current.listing_error:
            raise self.current.listing_error
        nodes = [node for node in self.current.recorded().nodes if node.name not in going]
        if not any(each.path.startswith("versions") for c in planned for each in c.properties):
            outdated = node_control(self.home, cloud_of(spec)).outdated(self.deployed())
            nodes = [node for node in nodes if node.name in outdated]
        return self._in_order(spec, nodes)

    def refusal(self, spec: Spec, planned: Changes, events: list[Event]) -> Failure | None:
        whole = [c.name for c in planned if c.effect == effects.WIPES_POOL]
        is_flex_group = spec.kind == "group" and spec.pricing == "flex-start"
        if self._has_running_nodes and (whole or is_flex_group):
            why = f"the cloud would take all nodes of {', '.join(whole)} at once"
            return Failure(
                f"--rolling cannot be used: {why if whole else 'flex-start nodes run only once'}.",
                "Apply it without --rolling, or move the work to a second fleet.",
                exit_status=2,
            )
        return super().refusal(spec, planned, events)

    @property
    def rolls(self) -> bool:
        return bool(self._turns or self._members)

    def review(self, review: Review) -> Review:
        review = super().review(review)
        assert review.spec
        if review.needless or review.refusal:
            return review
        return replace(review, notes=(*self._how(review, review.spec), *review.notes))

    def _how(self, review: Review, spec: Spec) -> list[str]:
        if not (order := [*self._members, *(turn.node for turn in self._turns)]):
            if spec.kind == "kubernetes" and any(change.harm for change in review.changes):
                return [f"{cloud_of(spec).title} itself drains and replaces the nodes in turn."]
            return ["No running node changes, so there is nothing to roll."]
        said = [
            f"One node at a time, from {order[0].name}. It halts at the first that is not ready "
            f"within {format_duration(self._timeout)}, with its start-up script finished."
        ]
        if any(turn.surges for turn in self._turns):
            cost = cloud_of(spec).cost(spec)
            extra = money(cost.total({"running": 1, "node": 1}), cost.currency)
            said.append(
                f"Each new node is made first, under a new name, at {hourly_price(extra)} more. "
                "If quota or a cap has no room for it, the old one is deleted first."
            )
        elif self._members or any(turn.change.op == "replace" for turn in self._turns):
            said.append("Each old node is deleted first: a stock-out costs one node.")
        return said

    def deploy(self, execution: Execution, spec: Spec) -> None:
        deployed = self.deployed() if self.current.spec else spec
        # Also with no turn left, so that an old node outlasts a successor that is not yet ready.
        is_declared = bool(self._turns) or (deployed.is_rolling and self._has_running_nodes)
        if not is_declared:
            super().deploy(execution, spec)
        try:
            if is_declared:
                steps = rollout.Rollout(execution, spec, list(self._turns), self._timeout)
                steps.run(self.stack.replaces)
            elif self._members:
                rollout.roll_group(execution, spec, list(self._members), self._timeout)
        except EngineKilled:
            raise  # which leaves the fleet interrupted
        except GpuTuiError as error:
            raise rollout.halted(error, execution) from error
