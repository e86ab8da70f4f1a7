"""Requests for a worker, built from a fleet and an action."""

from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets import saved
from gpu_tui.fleets.clashes import is_a_namesake
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.model.actions import TRAITS, ActionName
from gpu_tui.operations.messages import Request
from gpu_tui.planning.shapes import why_not_on_nodes, why_not_stoppable


def request_for(home: Home, fleet: Fleet, action: ActionName) -> Request:
    """Return the request, or raise if it can be refused without starting the engine."""
    live, traits = fleet.record.live_spec, TRAITS[action]
    text = None
    if traits.reads_profile:
        saved.require_profile(fleet)
        text = saved.text_of(fleet) if fleet.path or not live else None
    elif fleet.profile_problem and fleet.state == "saved":
        raise fleet.profile_problem
    else:
        refuse_namesake(home, fleet, action)
    if fleet.record_problem and not traits.recovers:
        raise fleet.record_problem
    if not traits.recovers or fleet.state == "busy":
        fleet.record.refuse_unless_idle(home)
    if traits.switches_power and (spec := fleet.spec):
        if reason := why_not_stoppable(cloud_of(spec), spec.kind, spec.pricing):
            raise GpuTuiError(
                f"{fleet.name} cannot be stopped and started: {reason}.",
                "To stop paying, destroy it; its profile stays.",
            )
    if traits.switches_power and fleet.state == "parked":
        raise GpuTuiError(f"{fleet.name} is parked, and has no nodes.", "`up` brings them back.")
    if traits.on_nodes and live and (why := why_not_on_nodes(action, live)):
        raise GpuTuiError(*why)
    if not live and traits.needs_deployed:
        raise GpuTuiError(f"{fleet.name} is not deployed.", "`up` deploys it as its profile says.")
    path = fleet.path.absolute() if fleet.path else Path(f"{fleet.name}.toml")
    return Request(action, fleet.name, text, str(path))


def refuse_namesake(home: Home, fleet: Fleet, command: str) -> None:
    """Raise if a profile's file shares only its name with the deployed fleet."""
    if (live := fleet.record.live_spec) and is_a_namesake(Fleets(home), fleet):
        raise GpuTuiError(
            f"{fleet.path} is not the profile of the deployed {fleet.name}: {live.summary}.",
            f"If you mean that fleet, give its name: `{home.command(f'{command} {fleet.name}')}`.",
        )


def scale_request(
    home: Home, fleet: Fleet, count: int | None, fewest: int | None, most: int | None
) -> Request:
    if (count is None) == (fewest is None and most is None):
        raise UsageError("Give either a count, or a minimum and a maximum.")
    return replace(request_for(home, fleet, "scale"), count=count, min=fewest, max=most)


def recovery_comes_first(fleet: Fleet) -> bool:
    """Return whether to offer a recovery before a change. Another host may still be working."""
    return fleet.state == "interrupted" and not fleet.record.foreign_lock
