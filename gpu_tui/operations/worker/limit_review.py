"""A review's account of what enforces each limit, and of the most that can be spent."""

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.base.text import hourly_price
from gpu_tui.clouds.registry import cloud_named, cloud_of
from gpu_tui.clouds.scheduler import EndsMachines
from gpu_tui.fleets import exposure
from gpu_tui.fleets.record import State
from gpu_tui.model.actions import TRAITS
from gpu_tui.model.backstop import FURTHEST_S, Backstop, run_time
from gpu_tui.model.candidate_text import price_range
from gpu_tui.model.spec import Spec
from gpu_tui.operations import backends
from gpu_tui.operations.messages import Review
from gpu_tui.operations.worker.current_state import CurrentState


def with_exposure(review: Review, current: CurrentState) -> Review:
    """Return the review of a change with its limits, as they will be once it has been applied."""
    spec, is_extension = review.spec, review.action == "extend"
    traits = TRAITS[review.action]
    is_change = traits.runs_program or traits.adds_nodes or is_extension
    if not (spec and is_change) or spec.kind == "servers":
        return review
    now, record = current.stack.folder.home.now(), current.recorded()
    if is_extension:  # a stop may have been asked for, and have failed
        spec = replace(spec, stopped=False)
    deadline = record.deadline_by(review.clock, spec)
    if not is_extension and current.restarts_clock(spec, review.clock):
        deadline = now + (spec.profile.limits.expires_after or 0)
    held = planned = Backstop()
    if spec.has_backstop and deadline and not spec.stopped:
        held = current.backstop()
        planned = _planned(current, spec, held, deadline, is_extension)
    state: State = "stopped" if spec.stopped else "deployed"
    if is_extension or traits.on_nodes:  # which finish no failed change
        state = record.state
    after = replace(record, spec=spec, state=state, backstop=planned)
    limits, worst = exposure.of_plan(after, review.cost_after, now)
    notes = [each.text for each in limits]
    cloud = cloud_of(spec)
    if planned.confirmed and not held.is_tested and isinstance(cloud, EndsMachines):
        notes.append(cloud.expiry_rights(spec))
    is_unarmed = planned.confirmed and not held.confirmed
    return replace(
        review,
        limits=limits,
        worst_case=worst,
        notes=(*review.notes, *notes, worst.text, *_of_other_candidates(review)),
        needless=review.needless and not is_unarmed,
    )


def _planned(
    current: CurrentState, spec: Spec, held: Backstop, deadline: float, is_extension: bool
) -> Backstop:
    """Return what the cloud will hold if all goes well, or why it cannot."""
    home, cloud = current.stack.folder.home, cloud_of(spec)
    assert isinstance(cloud, EndsMachines)
    if deadline - home.now() > FURTHEST_S:
        return Backstop(problem=exposure.TOO_FAR)
    if is_extension and current.snapshot.spec_version == 1:
        return Backstop()
    try:
        location = held.location or backends.scheduler(home, cloud, spec).locate()
    except GpuTuiError as error:
        return Backstop(problem=error_text(error))
    return Backstop(location, run_time(deadline, home.now()), is_complete=True, is_tested=True)


def _of_other_candidates(review: Review) -> list[str]:
    if not (review.shortlist and (candidates := review.shortlist.candidates)[1:]):
        return []
    said = f"That is for the first candidate. They cost {hourly_price(price_range(candidates))}."
    clouds = map(cloud_named, dict.fromkeys(each.provider for each in candidates[1:]))
    if unlimited := [cloud.title for cloud in clouds if not isinstance(cloud, EndsMachines)]:
        said += f" On {' and '.join(unlimited)} there is no limit while this computer is off."
    elif len({each.pricing == "flex-start" for each in candidates}) > 1:
        said += " Only those with flex-start end with their run."
    return [said]
