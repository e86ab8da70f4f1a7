"""Exporting a fleet or a profile as a stand-alone Pulumi project. This loads Pulumi's SDK."""

from collections.abc import Iterator
from pathlib import Path

from gpu_tui.base.errors import UsageError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.codegen.folder import write_files
from gpu_tui.codegen.project import project_for
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.saved import require_profile
from gpu_tui.model.spec import Spec
from gpu_tui.operations.caps import within_caps
from gpu_tui.operations.environment import Scrubber
from gpu_tui.planning.resolve import STAND_IN_ID, candidates_of, resolve


def export_project(home: Home, fleet: Fleet, folder: Path) -> tuple[Spec, list[str]]:
    """Write the project. Return the spec that it was made from, and the warnings."""
    if fleet.record_problem:
        raise fleet.record_problem
    if spec := fleet.record.binding_spec:
        warnings = list(_differences_from(fleet, spec))
    else:
        spec, warnings = _first_candidate(home, fleet)
    cloud = cloud_of(spec)
    if not cloud.plugin:
        raise UsageError(
            f"{spec.name} is adopted servers, which no Pulumi provider makes: there is no project.",
            "`--as ansible` and `--as ssh-config` hand them to other tools.",
        )
    project = project_for(spec, Scrubber(cloud.secret_variables(spec.profile)))
    write_files(folder, project.files)
    if home.sandbox:
        warnings.append("The project is not in the sandbox: it makes real machines, which bill.")
    if spec.is_watched or spec.profile.limits.max_hourly is not None:
        warnings.append("The profile's limits, repair and scaling by gpu-tui are not exported.")
    return spec, [*warnings, *project.warnings]


def _differences_from(fleet: Fleet, spec: Spec) -> Iterator[str]:
    yield f"`pulumi up` makes a second fleet with empty disks. It does not take {spec.name} over."
    if spec.stopped:
        yield f"{spec.name} is {'parked' if spec.parked else 'stopped'}, but the copy's nodes run."
    if spec.is_rolling:
        yield "A rollout is unfinished. All of the copy's nodes are as the new ones."
    if fleet.has_unapplied_edits or fleet.profile_problem:
        yield "This is the fleet as it was deployed, without the profile's later edits."


def _first_candidate(home: Home, fleet: Fleet) -> tuple[Spec, list[str]]:
    """Return the spec that `up` would try first, and a warning if it could try others."""
    profile, context = require_profile(fleet), Fleets(home).context()
    listed = candidates_of(profile, context)
    usable = within_caps(home, profile, context, listed).candidates
    first, *others = usable or listed.candidates
    warnings = [] if usable else ["It is over a spending cap, which Pulumi will not enforce."]
    if others:
        warnings.append(
            f"The profile has {pluralize(len(others), 'other candidate')}. This is the first; to "
            "export another, name its provider, location and GPU in the profile."
        )
    return resolve(profile, context, STAND_IN_ID, first), warnings
