"""What a review says of a fleet's files: which one will be written, and what that undoes."""

from collections.abc import Iterator

from gpu_tui.base.files import is_same_file
from gpu_tui.fleets import copies, links, saved
from gpu_tui.fleets.clashes import is_copy_of
from gpu_tui.fleets.overview import Fleet, Fleets, ProfileFile
from gpu_tui.profiles.scale import Scale

Remarks = tuple[tuple[str, ...], tuple[str, ...]]  # warnings, and notes


def on_deploying(fleets: Fleets, fleet: Fleet) -> Remarks:
    """Return the remarks for an action that reads the profile, and saves one given by path."""
    here = fleets.named(fleet.name)
    if fleet.wants_link:
        return tuple(_on_linking(fleets, fleet)), (
            f"{fleet.path} becomes the profile of {fleet.name}: edits and sizes are written to it.",
        )
    if not (fleet.path and here and here.path):
        return (), ()
    if is_same_file(here.path, fleet.path):
        return (f"This is the saved copy. {here.source_note}",) if here.source_note else (), ()
    if here.linked_to:
        relink = f"To link {fleet.path} instead, add --link."
        if here.profile and here.profile == fleet.profile:
            return (), (f"{fleet.name} stays linked to {here.linked_to}. {relink}",)
        return (f"A saved copy replaces the link to {here.linked_to}. {relink}",), ()
    if here.profile and here.profile == fleet.profile:
        return (), ()
    file = fleets.files_of(fleet.name)[0]
    if not (changes := _changes(file, fleet)):
        return (), ()
    if _is_unedited_copy(file, fleet):
        return (), (f"The saved copy is behind this file, and is updated: {changes}.",)
    return (_undoing(file, fleet, changes),), ()


def _on_linking(fleets: Fleets, fleet: Fleet) -> Iterator[str]:
    assert fleet.path
    for file in fleets.files_of(fleet.name):
        if is_same_file(file.path, fleet.path):
            continue
        if file.linked_as:
            yield f"The link moves from {file.path}, which is left as it is."
            continue
        if (changes := _changes(file, fleet)) and not _is_unedited_copy(file, fleet):
            yield _undoing(file, fleet, changes)
        yield f"The saved profile is no longer used, and is kept as {saved.backup_path(file.path)}."


def _changes(file: ProfileFile, fleet: Fleet) -> str:
    assert fleet.path
    if not isinstance(file.table, dict):
        return ""
    ours = copies.keys_of(saved.table_of(fleet), fleet.path)
    return copies.describe_changes(copies.keys_of(file.table, file.path), ours)


def _is_unedited_copy(file: ProfileFile, fleet: Fleet) -> bool:
    assert fleet.path
    if not (file.origin and is_copy_of(file, fleet.path) and isinstance(file.table, dict)):
        return False
    return copies.checksum(copies.keys_of(file.table, file.path)) == file.origin.checksum


def _undoing(file: ProfileFile, fleet: Fleet, changes: str) -> str:
    assert fleet.path
    if file.origin and file.origin.checksum and is_copy_of(file, fleet.path):
        return f"The saved copy was edited or scaled, and this file undoes that: {changes}."
    return f"This file replaces the saved profile {file.path}, which differs: {changes}."


def on_resizing(fleets: Fleets, fleet: Fleet, wanted: Scale | None) -> Remarks:
    here, live = fleets.named(fleet.name), fleet.record.live_spec
    if not (here and here.path):
        return (), ()
    if here.linked_to and here.profile_problem:
        return (f"The size cannot be written to {here.linked_to}, which is not usable now.",), ()
    written = here.profile.scale if here.profile else None
    if written and live and written not in (live.written.scale, wanted):
        sizes = {key: getattr(written, key) for key in ("count", "min", "max", "gpus")}
        size = ", ".join(f"{key} = {value}" for key, value in sizes.items() if value is not None)
        return (f"This overwrites a size in {here.path} that was never applied: {size}.",), ()
    return (), (f"The size is written to {here.linked_to}.",) if here.linked_to else ()


def on_former_names(fleets: Fleets, fleet: Fleet) -> Iterator[str]:
    """Yield a warning for each deployed fleet whose linked file this may have been."""
    for name, target in links.linked_files(fleets.home).items():
        if not fleet.path or name == fleet.name:
            continue
        is_same = is_same_file(target, fleet.path)
        may_have_moved = not (fleet.record.live_spec or target.exists())
        if (is_same or may_have_moved) and (other := fleets.named(name)) and other.record.live_spec:
            stays = f"stays deployed until `{fleets.home.command(f'destroy {name}')}`"
            if is_same:
                yield f"This file now names {fleet.name}. It was linked as {name}, which {stays}."
            else:
                yield (
                    f"This is a new fleet beside {name}, whose linked file is gone, and which "
                    f'{stays}. If this is that file, renamed, add name = "{name}" to it.'
                )
