"""Writing to the saved profiles, and to linked ones."""

import itertools
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.files import is_same_file, location, write_atomically
from gpu_tui.base.paths import Home, bundled
from gpu_tui.base.properties import value_at
from gpu_tui.clouds.registry import clouds
from gpu_tui.fleets import copies, links
from gpu_tui.fleets.clashes import is_copy_of
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.model.spec import Spec
from gpu_tui.planning.resolve import STAND_IN_ID, missing_parts, resolve
from gpu_tui.profiles import toml_in
from gpu_tui.profiles.access import Server
from gpu_tui.profiles.model import Profile, fleet_name
from gpu_tui.profiles.references import absolute_paths, declared_name
from gpu_tui.profiles.toml_out import as_toml, edited, rewrite
from gpu_tui.profiles.values import BadValue


def samples() -> list[Path]:
    return sorted(bundled("sample_fleets").glob("*.toml"))


def text_of(fleet: Fleet) -> str:
    """Return the profile's text. For a fleet that has none here, make it from what is deployed."""
    if isinstance(fleet.profile_problem, links.BrokenLink):
        raise fleet.profile_problem
    if fleet.path:
        return toml_in.read_text(fleet.path)
    if not fleet.record.spec:
        raise fleet.record_problem or UsageError(f"{fleet.name} has no profile.")
    return as_toml(fleet.record.spec.written, {name: c.settings for name, c in clouds().items()})


def table_of(fleet: Fleet) -> dict[str, Any]:
    return toml_in.parse(text_of(fleet), fleet.path or fleet.name)


def free_path(fleets: Fleets, name: str) -> Path:
    """Return where a new profile of this name goes, or raise if the name is taken."""
    try:
        path = fleets.home.profiles / f"{fleet_name(name)}.toml"
    except BadValue as problem:
        raise UsageError(f"The name {problem}") from None
    taken = fleets.named(name)
    if path.exists() or (taken and (taken.path or taken.record.live_spec)):
        raise UsageError(f"There already is a fleet named {name}.", "Choose another name.")
    return path


def saved_path(fleets: Fleets, name: str) -> Path:
    saved = fleets.named(name)
    return saved.path if saved and saved.path else fleets.home.profiles / f"{name}.toml"


def save_copy(fleets: Fleets, fleet: Fleet, text: str) -> None:
    """Save a profile from elsewhere, with its relative paths made to work from the new place.

    It takes the place of a link to a different profile. The linked file is never written.
    """
    home, path, saved = fleets.home, fleet.path, fleets.named(fleet.name)
    if not (path and fleet.profile) or fleet.linked_to or _is_among_saved(home, path):
        return
    if saved and saved.path and is_same_file(saved.path, path):
        return
    unlinked = [file for file in fleets.files_of(fleet.name) if not file.linked_as]
    target = unlinked[0].path if unlinked else home.profiles / f"{fleet.name}.toml"
    table = toml_in.parse(text, path)
    keys, changes = copies.keys_of(table, path), absolute_paths(table, path.parent)
    if saved and saved.profile == fleet.profile:
        origin = None if saved.linked_to else unlinked[0].origin
        if not origin or (os.path.lexists(origin.path) and not is_copy_of(unlinked[0], path)):
            return
        # It keeps its own comments, and takes only the spellings and paths.
        text, had = text_of(saved), copies.keys_of(table_of(saved), target)
        changes = {key: keys.get(key) for key in copies.differing(had, keys)}
    if target.stem != fleet.name:
        changes["name"] = fleet.name
    write_atomically(target, copies.with_origin(edited(text, changes), path, keys))
    links.link_path(home, fleet.name).unlink(missing_ok=True)


def _is_among_saved(home: Home, path: Path) -> bool:
    return path.match("[!.]*.toml") and is_same_file(path.parent, home.profiles)


def to_be_linked(fleets: Fleets, fleet: Fleet) -> Fleet:
    """Return the fleet with its file marked for linking, or raise if it has none to link."""
    if fleet.linked_to and not fleets.files_of(fleet.name)[1:]:
        return fleet
    paths = (fleet.path, fleet.path.resolve()) if fleet.path else ()
    if not fleet.path or any(_is_among_saved(fleets.home, path) for path in paths):
        raise UsageError(
            "--link needs the path of a profile outside the saved ones.",
            f"For example: `{fleets.home.command(f'up fleets/{fleet.name}.toml --link')}`.",
        )
    if toml_in.is_stream(fleet.path):
        raise UsageError("--link needs a file, which a pipe is not.", "Save the profile first.")
    return replace(fleets.find(str(location(fleet.path))), wants_link=True)


def link(fleets: Fleets, fleet: Fleet) -> None:
    """Make a file the fleet's profile. Any saved one is kept under another name."""
    assert fleet.path
    replaced = [file.path for file in fleets.files_of(fleet.name) if not file.linked_as]
    links.set_link(fleets.home, fleet.name, fleet.path)
    for path in replaced:
        if path.is_symlink() and is_same_file(path, fleet.path):
            path.unlink()
        else:
            path.rename(backup_path(path))


def backup_path(path: Path) -> Path:
    endings = (f".{number}.bak" if number > 1 else ".bak" for number in itertools.count(1))
    paths = (path.with_name(path.name + ending) for ending in endings)
    return next(each for each in paths if not os.path.lexists(each))


def is_shared_with_a_real_fleet(home: Home, name: str) -> bool:
    """Return whether this is the sandbox, and the profile is also that of a deployed real fleet."""
    real = Fleets(replace(home, sandbox=False)).named(name) if home.sandbox else None
    return bool(real and real.path and real.state not in ("saved", "destroyed"))


def write_size(path: Path, profile: Profile) -> None:
    scale, text = profile.scale, toml_in.read_text(path)
    changes = {"scale.count": scale.count, "scale.min": scale.min, "scale.max": scale.max}
    changes["scale.gpus"] = scale.gpus
    if not scale.gpus and value_at(toml_in.parse(text, path), "scale.gpus"):
        changes["node.gpus"] = profile.node.gpus  # which the search had chosen
    if not scale.autoscaled:
        changes |= dict.fromkeys(("scale.metric", "scale.target", "scale.cooldown"))
    rewrite(path, edited(text, changes))


def drop_servers(fleets: Fleets, path: Path, going: Container[Server]) -> None:
    text, listed = toml_in.read_text(path), require_profile(fleets.find(str(path))).servers
    entries = zip(toml_in.parse(text, path).get("servers", ()), listed, strict=True)
    kept = [entry for entry, server in entries if server not in going]
    rewrite(path, edited(text, {"servers": kept}))


def duplicate(fleets: Fleets, fleet: Fleet, name: str) -> Path:
    """Save a fleet's profile under another name, as one that has no origin and no link."""
    path, changes = free_path(fleets, name), {"name": name}
    if fleet.linked_to:
        changes |= absolute_paths(table_of(fleet), fleet.linked_to.parent)
    write_atomically(path, edited(copies.without_origin(text_of(fleet)), changes))
    return path


def rename(fleets: Fleets, fleet: Fleet, name: str) -> Path:
    """Rename a profile, unless a fleet of that name is deployed, in the sandbox or out of it."""
    home = fleets.home
    for side in (home, Home(home.config, home.data, home.cache, not home.sandbox)):
        there = Fleets(side).named(fleet.name)
        if there and there.state not in ("saved", "destroyed"):
            raise GpuTuiError(
                f"{fleet.name} is deployed{' in the sandbox' if side.sandbox else ''}, "
                "and its machines are found by that name.",
                "Destroy it first, or duplicate the profile.",
            )
    if fleet.linked_to:
        return _rename_linked(fleets, fleet, fleet.linked_to, name)
    path = duplicate(fleets, fleet, name)
    if fleet.path:
        fleet.path.unlink()
    return path


def _rename_linked(fleets: Fleets, fleet: Fleet, path: Path, name: str) -> Path:
    """Set `name` in the linked file, unless it already has that, and return the renamed link."""
    free_path(fleets, name)
    table = toml_in.parse(toml_in.read_text(path), path) if path.is_file() else None
    if table is None or declared_name(table, path) != name:
        rewrite(path, edited(text_of(fleet), {"name": name}))
    return links.link_path(fleets.home, fleet.name).rename(links.link_path(fleets.home, name))


def delete(home: Home, fleet: Fleet) -> None:
    """Delete a saved profile, or only the link to a linked one."""
    assert fleet.path
    (links.link_path(home, fleet.name) if fleet.linked_to else fleet.path).unlink()


def require_profile(fleet: Fleet) -> Profile:
    """Return what `up` would deploy: the profile, or without one, what was last deployed."""
    if problem := fleet.profile_problem or (None if fleet.profile else fleet.record_problem):
        raise problem
    profile = fleet.profile or (fleet.record.spec and fleet.record.spec.written)
    assert profile
    return profile


def planned_spec(fleets: Fleets, reference: str) -> tuple[Spec, list[UsageError]]:
    """Return the spec that `up` would deploy, and the parts for which it has only stand-ins."""
    fleet = fleets.find(reference)
    spec = resolve(require_profile(fleet), fleets.context(fleet.record.binding_spec), STAND_IN_ID)
    return spec, [] if fleets.home.sandbox else missing_parts(spec)
