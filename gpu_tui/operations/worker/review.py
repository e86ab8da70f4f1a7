"""Answering a request with a review: what all actions' reviews have in common."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.pricing import cost_now
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.cost import Cost
from gpu_tui.operations.engine import Report
from gpu_tui.operations.environment import Scrubber
from gpu_tui.operations.messages import Request, Review
from gpu_tui.operations.worker.actions import ACTIONS
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.runner import Runner


class Proposal(Struct, frozen=True):
    action: Action
    review: Review

    @property
    def current(self) -> CurrentState:
        return self.action.current


def propose(
    runner: Runner, request: Request, report: Report, wait_for_sdk: Callable[[], None]
) -> Proposal:
    runner.prepare(report)
    report("Reading the fleet's state")
    kind = ACTIONS[request.action]
    current = kind.load(runner, FleetFolder(runner.home, request.name))
    action = kind(request, current, report, wait_for_sdk)
    spec = action.target()
    review = Review(action=request.action, name=request.name, spec=spec, deployed=current.spec)
    if spec:
        runner.scrub = Scrubber(cloud_of(spec).secret_variables(spec.profile))
        action.prepare_engine(spec)
        review = replace(
            review,
            cost_before=_cost_before(current),
            cost_after=action.cost_after(spec),
            clock=current.clock(spec),
        )
    return Proposal(action, action.review(review))


def _cost_before(current: CurrentState) -> Cost | None:
    if not current.spec:
        return None
    record = current.recorded()
    is_known = current.is_remembered and record.live_spec
    return cost_now(record if is_known else replace(record, state="deployed"))
