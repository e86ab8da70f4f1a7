"""Whether a profile that is given by path is a fleet's own, or only has its name."""

import os
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import InvalidFile
from gpu_tui.base.files import is_same_file
from gpu_tui.fleets.overview import Fleet, Fleets, ProfileFile
from gpu_tui.model.spec import Spec
from gpu_tui.planning.validate import profile_from_table, read_keys
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.references import SCRIPT_FILE_KEY, SCRIPT_KEY, script_file_in
from gpu_tui.profiles.toml_out import changed


def would_overwrite(fleets: Fleets, fleet: Fleet) -> str:
    """Return a sentence on the different profile that this one would replace, if there is one."""
    saved, live = fleets.named(fleet.name), fleet.record.live_spec
    if saved and saved.linked_to:
        is_other = _is_another_than_linked(fleets, fleet, saved)
        return f"{fleet.name} is linked to another file, {saved.linked_to}." if is_other else ""
    target = saved.path if saved and saved.path else fleets.home.profiles / f"{fleet.name}.toml"
    if os.path.lexists(target):
        if not _is_another_than_saved(fleets, fleet, saved, target):
            return ""
        files = fleets.files_of(fleet.name)
        if fleet.path and files and is_copy_of(files[0], fleet.path) and files[0].note:
            return files[0].note
        return f"{target} is a different profile named {fleet.name}."
    # For a teammate's fleet the review decides, by what would change.
    if live and not fleet.record.changed_elsewhere and fleet.profile not in (None, live.written):
        return f"{fleet.name} is deployed from a different profile: {live.summary}."
    return ""


def _is_another_than_linked(fleets: Fleets, fleet: Fleet, saved: Fleet) -> bool:
    if fleet.linked_to or (saved.profile and saved.profile == fleet.profile):
        return False
    if not (live := fleet.record.live_spec):
        return saved.profile is not None  # a broken link holds nothing that could be lost
    return not (fleet.wants_link and _is_deployed_from_elsewhere(fleets, fleet.profile, live))


def _is_deployed_from_elsewhere(fleets: Fleets, profile: Profile | None, live: Spec) -> bool:
    """Return whether a profile is the deployed one, as another clone or a moved folder has it."""
    if not profile:
        return False
    ours, theirs = profile.access, live.written.access
    if tuple(dict.fromkeys(read_keys(ours.ssh_keys, fleets.context())[0])) == live.keys:
        ours = replace(ours, ssh_keys=theirs.ssh_keys)
    ours = replace(ours, identity_file=theirs.identity_file)
    return replace(profile, access=ours) == live.written


def _is_another_than_saved(fleets: Fleets, fleet: Fleet, saved: Fleet | None, target: Path) -> bool:
    """Return whether `target` differs from this file, other than as its earlier, applied copy."""
    if not fleet.path or is_same_file(target, fleet.path):
        return not fleet.path
    if saved and saved.profile and saved.profile == fleet.profile:
        return False
    files = fleets.files_of(fleet.name)
    if len(files) != 1 or not (spec := fleet.record.spec):
        return True
    is_related = is_copy_of(files[0], fleet.path) or fleet.profile == spec.written
    return not (is_related and _was_applied(fleets, files[0], fleet))


def is_copy_of(file: ProfileFile, path: Path) -> bool:
    return bool(file.origin and is_same_file(file.origin.path, path))


def _was_applied(fleets: Fleets, copy: ProfileFile, fleet: Fleet) -> bool:
    """Return whether a copy has no unapplied edit of its own. Its script file is its origin's."""
    table, applied = copy.table, fleet.record.spec and fleet.record.spec.written
    if not (applied and isinstance(table, dict)):
        return False
    if script_file_in(table) and (script := applied.node.startup_script):
        table = changed(table, {SCRIPT_FILE_KEY: None, SCRIPT_KEY: script})
    try:
        context = fleets.context(fleet.record.binding_spec)
        return profile_from_table(table, copy.path, context) == applied
    except InvalidFile:
        return False


def is_a_namesake(fleets: Fleets, fleet: Fleet) -> bool:
    """Return whether a profile, given by path, shares only its name with the deployed fleet."""
    live, path = fleet.record.live_spec, fleet.path
    if not live or not path:
        return False
    if any(is_same_file(f.path, path) or is_copy_of(f, path) for f in fleets.files_of(fleet.name)):
        return False
    return not fleet.profile or replace(fleet.profile, scale=live.written.scale) != live.written
