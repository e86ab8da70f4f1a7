"""What the actions that run the fleet's program share."""

from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.effects import WIPES, WIPES_POOL, Harm
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.health import describe_outdated
from gpu_tui.fleets.pricing import keeps_outdated_nodes
from gpu_tui.fleets.record import FleetFolder, author
from gpu_tui.model.candidate import Shortlist
from gpu_tui.model.inventory import CloudResource, Node
from gpu_tui.model.spec import Spec, new_fleet_id
from gpu_tui.operations.messages import Changes, Review
from gpu_tui.operations.preflight import preflight
from gpu_tui.operations.screening import missing_settings
from gpu_tui.operations.worker import (
    caps,
    guard,
    node_steps,
    notes,
    recovery,
    shrinking,
    state_repair,
)
from gpu_tui.operations.worker.actions.base import ALL_GONE, Action, covers_all
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine import changes
from gpu_tui.operations.worker.engine.diagnosis import PASSPHRASE
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.engine.sdk import Event
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.search import Search
from gpu_tui.operations.worker.search_review import (
    Candidates,
    other_kinds,
    other_warnings,
    search_notes,
    shortlist_to_try,
    uncapped_warnings,
    unless_it_would_queue_for_ever,
)
from gpu_tui.operations.worker.updates import deploy, queue_timeout
from gpu_tui.planning.candidates import is_a_search
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import candidates_of, resolve
from gpu_tui.planning.shapes import warnings
from gpu_tui.planning.steps import succeeding
from gpu_tui.profiles.model import Profile


class Deployment(Action):
    _search: tuple[Candidates, Shortlist] | None = None  # for a new fleet that has a choice
    _unanswered: Sequence[str] = ()
    _surplus: Sequence[Node] = ()
    _beyond_updating: Sequence[str] = ()  # the URNs that are replaced to mend them

    def load(self, runner: Runner, folder: FleetFolder) -> CurrentState:
        return state_repair.with_outputs_corrected(super().load(runner, folder)).with_nodes_listed()

    @abstractmethod
    def wanted(self) -> Spec:
        """Return the spec that the request asks for."""

    def target(self) -> Spec:
        spec = self.wanted()
        if not (self.request.slots or self.request.nodes):  # else the nodes are already chosen
            spec = shrinking.with_best_slots(self.current, spec, self.readings)
        if missing := next(missing_settings(self.home, spec), None):
            raise Failed(missing)
        return spec

    def context(self, deployed: Spec | None) -> Context:
        return Context(Catalog(self.home.cache), self.home.sandbox, deployed)

    def resolve(self, profile: Profile, context: Context) -> Spec:
        """Return the spec for a profile, as the successor of any that is deployed."""
        fleet_id = self.current.spec.id if self.current.spec else new_fleet_id()
        listed = candidates_of(profile, context)
        if self.current.may_fall_back and (listed.candidates[1:] or is_a_search(profile)):
            self.report("Checking the clouds' stock and quota")
            candidates = Candidates(profile, context, fleet_id)
            listed, self._unanswered = shortlist_to_try(self.current, candidates, profile, context)
            self._search = candidates, listed
        spec = replace(resolve(profile, context, fleet_id, listed.candidates[0]), author=author())
        if not context.deployed:
            return spec
        return succeeding(context.deployed, spec, self.current.recorded().inventory)

    def refuse_if_unplaced(self) -> None:
        """Raise if a search has ended on nothing. Its last candidate is often the dearest."""
        if self.current.is_unplaced:
            name = self.request.name
            hint = f"Run `{self.home.command(f'up {name}')}` to search, at the profile's size."
            raise GpuTuiError(f"{name} has not found capacity yet.", hint)

    def must_refresh(self, spec: Spec) -> bool:
        """Return whether the update must first ask the cloud how things are.

        A VM that was preempted or ran out looks unchanged to Pulumi. And a provider sends a pool's
        size from the state, however far its autoscaler has grown it since.
        """
        if self.deployed().parked:  # its disks were last seen attached
            return True
        listed = self.current.listed
        if listed and listed.problem and not listed.nodes and spec.pricing != "flex-start":
            return True  # its group may have been deleted, as by an expiry
        may_be_gone = spec.pricing != "on-demand" or self.deployed().pricing == "flex-start"
        return spec.kind == "kubernetes" or (spec.kind == "instances" and may_be_gone)

    def preview(self, spec: Spec) -> list[Event]:
        return self.stack.preview(spec)

    def surplus_members(self, spec: Spec) -> list[Node]:
        """Return the nodes that a group or pool is told to delete before its size is lowered."""
        return shrinking.surplus_members(self.current, spec, self.readings)

    def own_steps(self, spec: Spec, planned: Changes) -> Changes:
        """Return the steps that are not Pulumi's."""
        if not any(change.effect == WIPES_POOL for change in planned):
            self._surplus = self.surplus_members(spec)
        return tuple(node_steps.removing(spec, node) for node in self._surplus)

    def review(self, review: Review) -> Review:
        current, spec = self.current, review.spec
        assert spec
        self.report("Asking Pulumi what would change")
        if current.spec and current.snapshot.is_empty:
            recovery.refuse_if_state_was_lost(current, current.spec)
        exists = bool(current.spec) and not current.snapshot.is_empty
        self.stack.refreshes = exists and self.must_refresh(spec)
        with ThreadPoolExecutor(2) as background:
            wants_checks = not (self.request.reason or spec.stopped)  # the watcher reads none
            checks = background.submit(lambda: preflight(self.home, spec) if wants_checks else [])
            search = background.submit(self.find_orphans)
            events = self._first_preview(spec)
        orphans, orphan_warnings = search.result()
        planned = changes.planned_changes(
            events, cloud_of(spec), current.snapshot.deleted, self._beyond_updating
        )
        own = self.own_steps(spec, planned)
        marked = guard.mark_unexplained(current, spec, planned, events)
        marked = shrinking.once_removed(spec, self._surplus, marked)
        review = replace(review, changes=(*own, *marked))
        twice = recovery.would_duplicate(current, spec, orphans)
        needless = not review.changes and self.is_already_so(spec, orphans)
        clock = None if current.restarts_clock(spec, review.clock) else review.clock
        refresh = self.home.command(f"refresh {spec.name}")
        drift = [f"Changes made in the cloud itself show only after `{refresh}`."]
        review = replace(
            review,
            unchanged=changes.unchanged_count(events),
            is_second_hand=Catalog(self.home.cache).is_second_hand(spec.offer, spec.pricing),
            notes=(
                *(drift if needless and not self.stack.refreshes else ()),
                *notes.limit_notes(spec, current.record.deadline_by(clock, spec), self.home.now()),
            ),
            warnings=(
                *filter(None, [review.unexplained]),
                *orphan_warnings,
                *self.author_warnings(),
                *self.warnings(spec, planned),
                *current.listing_warnings,
            ),
            checks=tuple(checks.result()),
            refusal=self.refusal(spec, planned, events) or (Failure(twice) if twice else None),
            needless=needless,
        )
        return self._with_search(unless_it_would_queue_for_ever(review, spec), spec)

    def _with_search(self, review: Review, spec: Spec) -> Review:
        if not self._search:
            return review
        candidates, shortlist = self._search
        others = other_kinds(candidates, shortlist, spec)
        return replace(
            review,
            shortlist=shortlist,
            notes=(*search_notes(spec, shortlist, others), *review.notes),
            warnings=(
                *uncapped_warnings(self.home, shortlist, spec),
                *review.warnings,
                *self._unanswered,
                *other_warnings(spec, others),
            ),
        )

    def _first_preview(self, spec: Spec) -> list[Event]:
        if not self.current.snapshot.exists:
            self.stack.create_empty()
        self.stack.existing = self.current.existing(self.current.listed)
        self._beyond_updating = state_repair.must_be_replaced(self.current, spec)
        self.stack.replaces = list(self._beyond_updating)
        try:
            return self.preview(spec)
        except Failed as error:
            if error.failure.kind != PASSPHRASE or not self.current.snapshot.is_empty:
                raise
        self.stack.recreate()  # it holds nothing but a passphrase that was once mistyped
        return self.preview(spec)

    def is_already_so(self, spec: Spec, orphans: list[CloudResource]) -> bool:
        """Return whether an update that plans no change would do nothing else either."""
        deployed, record = self.current.spec, self.current.record
        is_settled = record.state == "deployed" or record.is_off
        is_same = deployed and spec == replace(deployed, author=spec.author)
        return bool(is_settled and is_same and not self.current.snapshot.is_empty)

    @property
    def rolls(self) -> bool:
        """Whether the running nodes are changed one at a time."""
        return False

    def warnings(self, spec: Spec, planned: Changes) -> list[str]:
        said = list(warnings(spec))
        if not self.rolls and any(
            c.effect == WIPES_POOL or (c.effect, c.op) == (WIPES, "replace") for c in planned
        ):
            said.insert(0, "Old nodes are deleted first: a stock-out or quota can leave none.")
        after = replace(self.current.recorded(), spec=spec, state="deployed")
        here = [n.machine for n in after.nodes if n.machine and n.machine.is_in(spec.offer)]
        if not self.rolls and keeps_outdated_nodes(spec) and any(map(spec.is_outdated, here)):
            said.append(
                "Nodes that exist keep their machine and its price until the group removes them. "
                + describe_outdated(after)
            )
        if resized := ", ".join(after.inventory.resized):
            refresh = self.home.command(f"refresh {spec.name}")
            said.append(f"Resized outside Pulumi: {resized}. To undo it, `{refresh}`, then `up`.")
        return said

    def refusal(self, spec: Spec, planned: Changes, events: list[Event]) -> Failure | None:
        """Return why the plan must not be applied."""
        if covers_all(self.current, planned, "create"):  # its own refresh found nothing at all
            refresh = self.home.command(f"refresh {spec.name}")
            hint = f"Check the credentials. If it really is gone, run `{refresh}` first."
            return Failure(ALL_GONE, hint)
        if impossible := changes.impossible_updates(events, cloud_of(spec), spec):
            hint = "Nothing was changed. Edit the profile, then run `up`."
            return Failure("\n".join(impossible), hint, exit_status=2)
        return caps.judge(self.current)(spec)

    def reload(self) -> CurrentState:
        return super().reload().with_nodes_listed()  # it may have grown, which counts under a cap

    def is_stale(self, now: CurrentState, review: Review) -> bool:
        if super().is_stale(now, review):
            return True
        then, spec = self.current.listed, now.spec
        if not (review.changes and then and spec and spec.kind == "kubernetes"):
            return False
        if spec.ever_autoscaled and now.listing_error:
            raise now.listing_error
        # The plan may state the pool's size, which its autoscaler may have changed.
        return bool(spec.ever_autoscaled and now.listed and now.listed.wanted != then.wanted)

    def deploy(self, execution: Execution, spec: Spec) -> None:
        """Apply the reviewed plan."""
        if self._surplus:
            shrinking.remove_members(execution, spec, self._surplus)
        if execution.before.existing().disks:
            harmed = {change.urn for change in execution.planned if change.harm >= Harm.WIPE}
            going = [node for urn, node in self.nodes_by_urn().items() if urn in harmed]
            node_steps.flush_disks(execution, spec, going)
        deploy(execution, spec, queue_timeout(spec.written))

    def run(self, execution: Execution) -> None:
        spec, clock, was = execution.review.spec, execution.review.clock, execution.before.spec
        assert spec
        restarts_clock = execution.before.restarts_clock(spec, clock)
        if restarts_clock:  # before as well as after, lest a crash leave an old deadline standing
            execution.restart_clock(spec, share=was is not None)
        elif clock and spec.profile.limits.expires_after:
            gains_expiry = bool(was and not was.profile.limits.expires_after)
            execution.set_clock(spec, clock, share=gains_expiry)
        try:
            if self._search:
                spec = Search(execution, self._search[0], self.prepare_engine).run()
            else:
                self.deploy(execution, spec)
        except GpuTuiError:
            if spec.stopped or (restarts_clock and clock and clock.paused):
                execution.pause_clock_if_nothing_runs(spec)
            raise
        execution.note_that_it_may_have_run()  # even a pool of none can grow unseen
        if not self.stack.is_targeted:
            execution.save(drifted={})
        if restarts_clock:
            execution.restart_clock(spec, share=True)
        if spec.stopped and (running := execution.pause_clock_if_nothing_runs(spec)):
            raise GpuTuiError(
                f"Still running: {', '.join(running)}.",
                f"Run `{self.home.command(f'recover {spec.name}')}`, then stop it again.",
            )
        execution.remarks += cloud_of(spec).last_steps(spec)
