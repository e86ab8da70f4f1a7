"""What every action does, in the order in which a worker asks for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.pricing import cost_once_applied
from gpu_tui.fleets.record import (
    FleetFolder,
    Record,
    State,
    author,
    interruption,
    settled_state,
)
from gpu_tui.jobs.store import JobStore
from gpu_tui.model.actions import TRAITS
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import CloudResource, Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.engine import Report
from gpu_tui.operations.environment import Scrubber
from gpu_tui.operations.messages import Changes, Op, Request, Review
from gpu_tui.operations.preflight import plugin_version
from gpu_tui.operations.worker import gpu_use, recovery
from gpu_tui.operations.worker.current_state import CurrentState, load_state, reload_state
from gpu_tui.operations.worker.engine.locks import in_use
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.limit_review import with_exposure

Wait = Callable[[], None]
ALL_GONE = (
    "Everything seems gone. Credentials for another account would look the same, "
    "and Pulumi would then forget machines that are still billing."
)


class Action(ABC):
    drops_claims = False  # its success shows that any claim on the shared cap is abandoned

    def __init__(self, runner: Runner, request: Request, report: Report, wait_for_sdk: Wait):
        self.request, self.home = request, runner.home
        self.report = report
        runner.prepare(report)
        self._readings: dict[str, Reading] = {}
        report("Reading the fleet's state")
        self.current = self.load(runner, FleetFolder(runner.home, request.name))
        self.stack = self.current.stack
        self.stack.wait_for_sdk = wait_for_sdk

    def propose(self) -> Review:
        """Return the review: what all actions have in common, and then this one's own part."""
        current, spec, request = self.current, self.target(), self.request
        review = Review(action=request.action, name=request.name, spec=spec, deployed=current.spec)
        if spec:
            self.prepare_engine(spec)
            before, after = current.cost(), self.cost_after(spec)
            review = replace(
                review, cost_before=before, cost_after=after, clock=current.clock(spec)
            )
        return with_exposure(self._with_gpu_use(self.review(review)), current)

    def _with_gpu_use(self, review: Review) -> Review:
        """Return the review with what the nodes that it would end or restart are doing."""
        spec, is_read = self.current.spec, not (self.request.reason or review.refusal)
        if not (spec and is_read and TRAITS[review.action].changes_cloud):
            return review
        nodes, declared = self.current.recorded().nodes, self.nodes_by_urn()
        harmful = [change for change in review.changes if change.harm]
        ended = {declared[c.urn].name if c.urn in declared else c.name for c in harmful}
        if not cloud_of(spec).declares_nodes(spec.kind) and ended - {n.name for n in nodes}:
            ended = {node.name for node in nodes}  # the cloud chooses among them
        readings = list(self.readings([node for node in nodes if node.name in ended]).values())
        jobs = gpu_use.job_warnings(JobStore(self.home, review.name), ended)
        return replace(
            review,
            warnings=(*jobs, *gpu_use.use_warnings(readings), *review.warnings),
            notes=(*review.notes, *gpu_use.use_notes(readings)),
        )

    def nodes_by_urn(self) -> dict[str, Node]:
        """Return the nodes that the program has declared and that exist, as last seen."""
        seen = {node.name: node for node in self.current.recorded().nodes}
        stated = self.current.snapshot.nodes_by_urn(self.deployed())
        return {urn: seen[node.name] for urn, node in stated.items() if node.name in seen}

    def readings(self, nodes: Sequence[Node]) -> dict[str, Reading]:
        """Return how these nodes are, by name. Each is asked once for a review."""
        if unread := [node for node in nodes if node.name not in self._readings]:
            self.report("Checking what the nodes are running")
            self._readings |= gpu_use.read_quickly(self.home, self.deployed(), unread)
        return {node.name: self._readings[node.name] for node in nodes}

    def load(self, runner: Runner, folder: FleetFolder) -> CurrentState:
        """Return the fleet as it is, or raise if it is in no state for this action."""
        current = load_state(runner, folder)
        current.record.refuse_unless_idle(runner.home)
        if current.snapshot.pending_creates:
            raise Failed(in_use(current.stack) or interruption(runner.home, folder.name))
        return current

    def target(self) -> Spec | None:
        """Return the spec as it will be."""
        return self.current.spec

    def prepare_engine(self, spec: Spec) -> None:
        self.stack.runner.scrub = Scrubber(cloud_of(spec).secret_variables(spec.profile))
        self.stack.use_cloud(spec)
        self.stack.existing = self.current.existing()
        if (plugin := cloud_of(spec).plugin) and not self.home.sandbox:
            named = self.current.snapshot.plugin_versions(plugin.name)
            for version in sorted({plugin_version(plugin), *named}):
                self.stack.runner.install_plugin(plugin, self.report, version)

    def cost_after(self, spec: Spec) -> Cost | None:
        return cost_once_applied(spec, self.current.recorded().inventory)

    @abstractmethod
    def review(self, review: Review) -> Review:
        """Return the review with all that is particular to this action."""

    def reload(self) -> CurrentState:
        """Return the fleet as it is once the user has consented, and the lock is ours."""
        return reload_state(self.stack, self.stored_record())

    def stored_record(self) -> Record:
        record = self.stack.folder.stored()
        # We hold the lock, so the worker of a busy fleet is dead.
        return replace(record, state="interrupted") if record.state == "busy" else record

    def is_stale(self, now: CurrentState, review: Review) -> bool:
        """Return whether the fleet has changed since the review."""
        clock = now.clock(review.spec) if review.spec else None
        return (
            now.snapshot.revision != self.current.snapshot.revision
            or (now.record.state == "interrupted" and not TRAITS[review.action].recovers)
            or (clock and replace(clock, extra=clock.extra + self.request.seconds)) != review.clock
        )

    @abstractmethod
    def run(self, execution: Execution) -> None: ...

    def observe_result(self, execution: Execution, *, succeeded: bool) -> CurrentState:
        """Take in what exists at the end, and return the stack.

        After a success Pulumi's changes have the last word, since a cloud goes on listing what it
        is still deleting. After a failure the cloud has, since the state may be wrong.
        """
        spec = execution.record.spec
        if succeeded:
            if spec and not self.stack.snapshot().is_empty:
                execution.list_nodes(spec)
            return execution.read_state(seen=execution.home.now())
        now = execution.read_state()
        if now.spec:
            execution.list_nodes(now.spec)
        return now

    def resulting_state(self, record: Record, is_empty: bool, *, succeeded: bool) -> State:
        """Return the fleet's state, given that Pulumi knows of all that was created."""
        return settled_state(record.spec, is_empty=is_empty, succeeded=succeeded)

    def deployed(self) -> Spec:
        if not self.current.spec:
            raise GpuTuiError(f"{self.request.name} is not deployed.")
        return self.current.spec

    def find_orphans(self) -> tuple[list[CloudResource], list[str]]:
        """Return what the fleet has in the cloud and not in its state, and warnings of that."""
        try:
            found = recovery.find_orphans(self.current)
        except GpuTuiError as error:
            unchecked = "Whether Pulumi knows of all that exists cannot be checked."
            return [], [f"{unchecked} {error.message}"]
        return found, recovery.orphan_warnings(self.current, found)

    def author_warnings(self) -> list[str]:
        spec = self.current.spec
        if not spec or spec.author in ("", author()):
            return []
        return [f"This fleet was last deployed or scaled by {spec.author}."]


class Bookkeeping(Action):
    """An action that changes no resource, and so neither mends nor fails a fleet."""

    def resulting_state(self, record: Record, is_empty: bool, *, succeeded: bool) -> State:
        if self.current.record.live_spec:
            return self.current.record.state
        return super().resulting_state(record, is_empty, succeeded=succeeded)


def covers_all(current: CurrentState, found: Changes, op: Op) -> bool:
    """Return whether the fleet has resources, and each of them has a change of this kind."""
    existing = {resource["urn"] for resource in current.snapshot.resources}
    return bool(existing) and existing <= {change.urn for change in found if change.op == op}
