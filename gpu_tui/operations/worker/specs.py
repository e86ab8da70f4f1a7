"""The spec that a request asks for."""

import getpass
import os
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import this_host
from gpu_tui.model.spec import Spec, new_fleet_id
from gpu_tui.operations.messages import Request
from gpu_tui.planning.resolve import missing_parts, resolve
from gpu_tui.planning.shapes import why_not_stoppable
from gpu_tui.planning.validate import Context, checked, read_profile
from gpu_tui.profiles.model import Profile, Scale


def author() -> str:
    try:
        return f"{getpass.getuser()}@{this_host()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"{os.getuid()}@{this_host()}"


def wanted_spec(
    home: Home, request: Request, deployed: Spec | None, *, has_made_nothing: bool = False
) -> Spec:
    fleet_id = deployed.id if deployed else new_fleet_id()
    if has_made_nothing and request.text is not None:
        deployed = None  # it keeps only its id, by which anything that turns up late is found
    if request.action in ("stop", "start") or request.slots is not None:
        spec = _adjusted(request, deployed)
    else:
        context = Context(Catalog(home.cache), home.sandbox, deployed)
        profile = _profile(request, context)
        spec = replace(resolve(profile, context, fleet_id), author=author())
        if request.action == "scale" and deployed:
            spec = replace(spec, stopped=deployed.stopped)
    if not home.sandbox and (missing := missing_parts(spec)):
        raise missing[0]
    for variable in cloud_of(spec).secret_variables(spec.profile):
        if not os.environ.get(variable):
            raise UsageError(f"{variable} is not set.", "The profile names it: export it first.")
    return spec


def _adjusted(request: Request, deployed: Spec | None) -> Spec:
    if not deployed:
        raise GpuTuiError(f"{request.name} is not deployed.")
    if request.slots is not None:
        if not deployed.profile.scale.fewest <= len(request.slots) <= deployed.profile.scale.most:
            raise GpuTuiError(
                f"{len(request.slots)} nodes is outside the bounds of {request.name}."
            )
        return replace(deployed, slots=request.slots)
    if reason := why_not_stoppable(cloud_of(deployed), deployed.kind):
        raise GpuTuiError(f"{request.name} cannot be stopped and started: {reason}.")
    return replace(deployed, stopped=request.action == "stop")


def _profile(request: Request, context: Context) -> Profile:
    """`scale` starts from what is deployed, so that it applies no other edit with the size."""
    if request.text is not None:
        profile = read_profile(request.text, Path(request.path), context)
    elif context.deployed:
        profile = context.deployed.profile
    else:
        raise GpuTuiError(f"{request.name} is no longer deployed.", "Review it again.")
    if request.action != "scale":
        return profile
    scale = Scale(count=request.count)
    if request.count is None:
        fewest = profile.scale.fewest if request.min is None else request.min
        scale = replace(
            profile.scale, count=None, min=fewest, max=request.max or profile.scale.most
        )
    return checked(replace(profile, scale=scale), request.name, context)
