"""From a profile's text to a checked `Profile`, or to every mistake in it at once."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.errors import InvalidFile, Mistake, UsageError, choices, nearest
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.cloud import AdoptsServers, Cloud
from gpu_tui.clouds.registry import cloud_named, clouds, clouds_for
from gpu_tui.model.spec import Spec
from gpu_tui.planning import select
from gpu_tui.planning.candidates import leaves_choices
from gpu_tui.planning.context import Context
from gpu_tui.planning.needs import match_need
from gpu_tui.planning.select import NoOffer
from gpu_tui.planning.shapes import check_any_shape, check_script_size, check_shape
from gpu_tui.profiles import references, ssh_keys, toml_in
from gpu_tui.profiles.model import ANY, KINDS, Profile
from gpu_tui.profiles.references import SCRIPT_FILE_KEY, SCRIPT_KEY
from gpu_tui.profiles.schema import as_data, read_table
from gpu_tui.profiles.values import BadValue, folded, one_or_all

Mistakes = list[Mistake]


def read_profile(text: str, path: Path, context: Context) -> Profile:
    """`path` gives the default name, and the folder that relative paths start from."""
    return profile_from_table(toml_in.parse(text, path), path, context)


def profile_from_table(table: dict[str, Any], path: Path, context: Context) -> Profile:
    mistakes: Mistakes = []
    spellings = {word: cloud.name for cloud in clouds().values() for word in cloud.spellings}
    common = {key: value for key, value in table.items() if key.lower() not in spellings}
    profile = read_table(Profile, {"name": path.stem, **common}, mistakes)
    if from_the_future := [m for m in mistakes if m.key == "version" and "later" in m.problem]:
        raise InvalidFile(str(path), from_the_future)  # the rest may mean anything
    if not profile.kind:
        profile = replace(profile, kind=_probably(table.get("kind"), KINDS))
    for key in sorted(table.keys() - common.keys() - clouds().keys()):
        mistakes.append(Mistake(key, f"is not a known table. Nearest: [{spellings[key.lower()]}]."))
    profile = _with_clouds(profile, table, mistakes)
    profile = replace(profile, access=references.with_absolute_keys(profile.access, path.parent))
    if profile.node.startup_script_file:
        return _checked_with_script_file(profile, path, context, mistakes)
    return checked(profile, str(path), context, mistakes)


def _checked_with_script_file(
    profile: Profile, path: Path, context: Context, mistakes: Mistakes
) -> Profile:
    """Return the checked profile as if the file's text stood in `startup_script`."""
    node, script = profile.node, None
    try:
        if node.startup_script is not None:
            raise BadValue("conflicts with node.startup_script. Remove one of them.")
        script = _script_in_file(profile, path.parent, context)
    except BadValue as problem:
        mistakes.append(Mistake(SCRIPT_FILE_KEY, str(problem)))
    node = replace(node, startup_script=script, startup_script_file=None)
    try:
        return checked(replace(profile, node=node), str(path), context, mistakes)
    except InvalidFile as error:
        as_written = (
            replace(each, key=SCRIPT_FILE_KEY) if script and each.key == SCRIPT_KEY else each
            for each in error.mistakes
        )
        raise InvalidFile(str(path), as_written) from None


def _script_in_file(profile: Profile, folder: Path, context: Context) -> str:
    """Return the file's text, or the deployed script if it is the same: any edit may wipe nodes."""
    assert profile.node.startup_script_file
    text = references.read_script(references.script_path(profile.node.startup_script_file, folder))
    deployed = context.deployed and context.deployed.profile.node.startup_script
    return deployed if deployed and references.is_same_script(deployed, text) else text


def checked(
    profile: Profile, source: str, context: Context, unreadable: Mistakes | None = None
) -> Profile:
    """The profile with names spelt as the catalog spells them, if it can be deployed."""
    unreadable = unreadable or []
    found: Mistakes = []
    chosen: Profile | None = None  # the profile as it would be deployed
    if leaves_choices(profile):
        is_readable = not (unreadable or any(check_any_shape(profile)))
        profile, first = match_need(profile, context, found, is_readable=is_readable)
        chosen = first.narrow(profile) if first else None
    else:
        chosen = profile = _match_named(profile, context, found, unreadable)
    found += check_any_shape(profile)
    # A deployed fleet's keys are in its spec, and their files may be on a teammate's computer.
    if not context.deployed or context.deployed.profile.access.ssh_keys != profile.access.ssh_keys:
        found += read_keys(profile.access.ssh_keys, context)[1]
    found += _check_identity_file(profile, context)
    if context.deployed and chosen:
        found += _check_changes(chosen, context.deployed)
    mistakes = [*unreadable, *_independent(found, unreadable)]
    if mistakes:
        raise InvalidFile(source, mistakes)
    return profile


def _independent(found: Mistakes, unreadable: Mistakes) -> Iterator[Mistake]:
    """One mistake per key, and none that only follows from a value that could not be read."""
    seen = {re.sub(r"\[.*", "", mistake.key) for mistake in unreadable}
    if seen & {"scale.count", "scale.min", "scale.max"}:
        seen.add("scale.count")  # the size is there, only unreadable
    for mistake in found:
        if not seen & {mistake.key, mistake.key.partition(".")[0]}:
            seen.add(mistake.key)
            yield mistake


def _with_clouds(profile: Profile, table: dict[str, Any], mistakes: Mistakes) -> Profile:
    """Return the profile with its providers' proper names, and with their own tables."""
    if ANY in map(folded, profile.providers):
        profile = replace(profile, written_provider=ANY)
    else:
        named = (_read_provider(written, mistakes) for written in profile.providers or ("",))
        names = tuple(dict.fromkeys(cloud.name for cloud in named if cloud))
        profile = replace(profile, written_provider=one_or_all(names))
    tables: dict[str, dict[str, Any]] = {}
    for cloud in (allowed := clouds_for(profile)):
        own = read_table(cloud.settings, table.get(cloud.name, {}), mistakes, f"{cloud.name}.")
        tables |= {cloud.name: data} if (data := as_data(own)) else {}
    for other in sorted((table.keys() & clouds().keys()) - {cloud.name for cloud in allowed}):
        if allowed:
            than = " or ".join(profile.providers)
            mistakes.append(Mistake(other, f"is for another provider than {than}. Remove it."))
    if len(allowed) == 1:
        return replace(profile, settings=tables.get(profile.provider, {}))
    if allowed and profile.kind == "servers":
        mistakes.append(Mistake("provider", "must be the one cloud that the servers are on."))
    return replace(profile, tables=tables)


def _read_provider(written: str, mistakes: Mistakes) -> Cloud | None:
    try:
        return cloud_named(written)
    except UsageError as error:
        missing = f"is missing. Allowed: {', '.join(clouds())}, a list of them, or {ANY}."
        if all(mistake.key != "provider" for mistake in mistakes):
            mistakes.append(Mistake("provider", error.message if written else missing))
        return clouds().get(_probably(written, clouds()))


def _probably(misspelt: object, allowed: Iterable[str]) -> str:
    """What to judge the rest of a profile by, once a slip of the keys has been reported."""
    return nearest(str(misspelt), allowed, cutoff=0.65) or ""


def _match_named(
    profile: Profile, context: Context, found: Mistakes, unreadable: Mistakes
) -> Profile:
    """Return a profile that names its machine as the catalog spells it, and add to `found`."""
    offer = None
    if cloud := clouds().get(profile.provider):
        if profile.kind and profile.kind not in cloud.kinds:
            problem = f"{cloud.title} has no {profile.kind}. {choices(profile.kind, cloud.kinds)}"
            found.append(Mistake("kind", problem))
        if profile.kind != "servers" and not isinstance(cloud, AdoptsServers):
            profile, offer = _match_catalog(cloud, profile, context, found, unreadable)
        if profile.kind in cloud.kinds:
            places = (profile.location, *profile.fallback_locations)
            found += check_shape(cloud, profile)
            found += cloud.check(profile, offer)
            found += cloud.check_locations(profile, places, "fallback_locations")
            found += check_script_size(cloud, profile, offer)
    return profile


def _match_catalog(
    cloud: Cloud, profile: Profile, context: Context, found: Mistakes, unreadable: Mistakes
) -> tuple[Profile, Offer | None]:
    offers = context.offers(cloud, profile.node.gpu)
    gpu = None
    try:
        if not profile.node.gpu:
            sold = ", ".join(sorted({offer.gpu for offer in offers}))
            raise NoOffer("node.gpu", f"is missing. Allowed: {sold}.")
        gpu = select.find_gpu(cloud, offers, profile.node.gpu)
    except NoOffer as refusal:
        found.append(refusal.mistake)
    node = replace(profile.node, written_gpu=gpu or profile.node.gpu)
    can_pick = gpu and not {"node.gpus", "node.spot"} & {mistake.key for mistake in unreadable}
    places: list[str] = []
    picked: list[Offer] = []
    fallbacks = enumerate(profile.fallback_locations)
    for key, written in [
        ("location", profile.location),
        *((f"fallback_locations[{index}]", place) for index, place in fallbacks),
    ]:
        try:
            if not written:
                raise NoOffer(
                    key, f"is missing. Give a {cloud.location_word} from `gpu-tui offers`."
                )
            written = select.find_location(cloud, offers, gpu, written, key)
            if can_pick:
                picked.append(select.pick_offer(cloud, offers, node, written))
        except NoOffer as refusal:
            found.append(Mistake(key, refusal.mistake.problem) if picked else refusal.mistake)
        places.append(written)
    if can_pick and not picked:
        try:
            select.check_sold_anywhere(cloud, offers, node)
        except NoOffer as refusal:
            found.append(refusal.mistake)
    if picked and node.machine:
        node = replace(node, machine=picked[0].machine)
    profile = replace(
        profile, node=node, written_location=places[0], fallback_locations=tuple(places[1:])
    )
    return profile, picked[0] if picked else None


def read_keys(entries: Iterable[str], context: Context) -> tuple[list[str], Mistakes]:
    """Return the public keys in `ssh_keys`, and its mistakes. The sandbox needs no key file."""
    keys, mistakes = [], []
    for index, entry in enumerate(entries):
        try:
            keys += ssh_keys.public_keys(entry)
        except BadValue as problem:
            if not (context.sandbox and isinstance(problem, ssh_keys.MissingKeyFile)):
                mistakes.append(Mistake(f"access.ssh_keys[{index}]", str(problem)))
    return keys, mistakes


def _check_identity_file(profile: Profile, context: Context) -> Iterator[Mistake]:
    named, deployed = profile.access.identity_file, context.deployed
    if named and not (deployed and deployed.profile.access.identity_file == named):
        if (path := ssh_keys.existing_key_file(named)) and not path.is_file():
            yield Mistake("access.identity_file", f"{named} is not a file. Name a private key.")


def _check_changes(profile: Profile, deployed: Spec) -> Iterator[Mistake]:
    was = deployed.profile
    pairs: dict[str, tuple[object, object]] = {
        "provider": (was.provider, profile.provider),
        "kind": (was.kind, profile.kind),
    }
    if was.provider == profile.provider:
        yield from cloud_named(was.provider).check_edit(profile, deployed)
        for key in cloud_named(was.provider).fixed_settings:
            pairs[f"{was.provider}.{key}"] = (was.settings.get(key), profile.settings.get(key))
        project = profile.settings.get("project") or deployed.project
        pairs[f"{was.provider}.project"] = (deployed.project, project)
    for key, (old, new) in pairs.items():
        if old != new:
            yield Mistake(
                key,
                f"cannot change while the fleet is deployed, as {old or 'unset'}. "
                "Destroy the fleet first, or give this profile another name.",
            )
    if () < profile.node.kubernetes_release < was.node.kubernetes_release:
        yield Mistake(
            "node.kubernetes_version",
            f"a cluster cannot be downgraded. Nearest: {was.node.kubernetes_version}.",
        )
    if 0 < (profile.node.data_disk_gb or 0) < (was.node.data_disk_gb or 0):
        yield Mistake(
            "node.data_disk_gb", f"a data disk cannot shrink. Nearest: {was.node.data_disk_gb}."
        )
