"""Turning a wish about a fleet into a worker's request, and what follows once it has begun."""

from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError, explained
from gpu_tui.base.paths import Home
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets import saved
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.model.actions import TRAITS, ActionName
from gpu_tui.operations.messages import Request, Review
from gpu_tui.planning.shapes import why_not_stoppable


def request_for(home: Home, fleet: Fleet, action: ActionName) -> Request:
    """Refuses at once whatever needs no engine to be refused."""
    live = fleet.record.live_spec
    text = None
    if action == "up":
        saved.require_profile(fleet)
        text = saved.text_of(fleet) if fleet.path or not live else None
    elif fleet.profile_problem and fleet.state == "saved":
        raise fleet.profile_problem
    elif live and saved.is_a_namesake(Fleets(home), fleet):
        raise GpuTuiError(
            f"{fleet.path} is not the profile of the deployed {fleet.name}: {live.summary}.",
            f"If you mean that fleet, give its name: `{home.command(f'{action} {fleet.name}')}`.",
        )
    if fleet.record_problem and action != "recover":
        raise fleet.record_problem
    if action != "recover" or fleet.state == "busy":
        fleet.record.refuse_unless_idle(home)
    if action in ("stop", "start") and fleet.spec:
        if reason := why_not_stoppable(cloud_of(fleet.spec), fleet.spec.kind):
            raise GpuTuiError(
                f"{fleet.name} cannot be stopped and started: {reason}.",
                "To stop paying, destroy it; its profile stays.",
            )
    if not live and TRAITS[action].needs_deployed:
        raise GpuTuiError(f"{fleet.name} is not deployed.", "`up` deploys it as its profile says.")
    path = fleet.path.absolute() if fleet.path else Path(f"{fleet.name}.toml")
    return Request(action, fleet.name, text, str(path))


def scale_request(
    home: Home, fleet: Fleet, count: int | None, fewest: int | None, most: int | None
) -> Request:
    if (count is None) == (fewest is None and most is None):
        raise UsageError("Give either a count, or a minimum and a maximum.")
    return replace(request_for(home, fleet, "scale"), count=count, min=fewest, max=most)


def keep_profile_in_step(fleets: Fleets, fleet: Fleet, request: Request, review: Review) -> None:
    """Save a profile from elsewhere, or a new size. Call it once the change has begun."""
    target = saved.saved_path(fleets, fleet.name)
    try:
        if request.text is not None:
            saved.save_copy(fleets, fleet, request.text)
        if request.action == "scale" and review.spec and target.exists():
            saved.write_size(target, review.spec.profile.scale)
    except (GpuTuiError, OSError) as error:
        now = "already has that size" if review.needless else "is being scaled all the same"
        raise GpuTuiError(
            f"The saved profile could not be updated. {explained(error).message}",
            f"{fleet.name} {now}. Edit the profile, or the next `up` goes back to its size."
            if request.action == "scale"
            else f"The `up` of {fleet.name} is not affected. Next time, give it the same path.",
        ) from error
