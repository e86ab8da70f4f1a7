"""Checking a profile that states a need, and spelling its places as the catalog does."""

from msgspec.structs import replace

from gpu_tui.base.errors import Mistake, choices
from gpu_tui.catalog.gpu_names import gpu_choices
from gpu_tui.catalog.offers import Offer, gpus_named
from gpu_tui.catalog.places import AREAS, area_named, place_of
from gpu_tui.clouds.registry import clouds, clouds_for
from gpu_tui.model.candidate import Candidate
from gpu_tui.planning.candidates import shortlist
from gpu_tui.planning.context import Context
from gpu_tui.planning.select import NoOffer
from gpu_tui.profiles.model import ANY, Profile
from gpu_tui.profiles.values import one_or_all, shown


def match_need(
    profile: Profile, context: Context, found: list[Mistake], *, is_readable: bool
) -> tuple[Profile, Candidate | None]:
    """Return the profile as the catalog spells it, and its first candidate. Add to `found`."""
    offers = [offer for cloud in clouds().values() for offer in context.offers(cloud)]
    mistakes = _check_gpus(profile, offers)
    if not profile.locations:
        mistakes.append(Mistake("location", 'is missing. Give a zone, a region, an area or "any".'))
    locations = _spelt(profile.locations, "location", offers, mistakes)
    fallbacks = _spelt(profile.fallback_locations, "fallback_locations", offers, mistakes)
    profile = replace(profile, written_location=one_or_all(locations), fallback_locations=fallbacks)
    found += mistakes
    if mistakes or not (is_readable and profile.kind and clouds_for(profile)):
        return profile, None
    try:
        candidates = shortlist(profile, context).candidates
    except NoOffer as refusal:
        found += refusal.mistakes
        return profile, None
    for cloud in clouds_for(profile):
        if theirs := [each for each in candidates if each.provider == cloud.name]:
            places = {each.offer.location for each in theirs}
            found += cloud.check_locations(theirs[0].narrow(profile), places, "location")
    return profile, candidates[0]


def _check_gpus(profile: Profile, offers: list[Offer]) -> list[Mistake]:
    node = profile.node
    if not (node.gpu_models or node.gpu_memory_gb):
        return [Mistake("node.gpu", "is missing. Name one or several, or give gpu_memory_gb.")]
    sold = {offer.gpu for offer in offers}
    return [
        Mistake(
            "node.gpu", f"{shown(written)} is not sold by any cloud. {gpu_choices(written, sold)}"
        )
        for written in node.gpu_models
        if not gpus_named(written, offers)
    ]


def _spelt(
    written: tuple[str, ...], key: str, offers: list[Offer], mistakes: list[Mistake]
) -> tuple[str, ...]:
    places = {place_of(*where) for where in {(offer.provider, offer.location) for offer in offers}}
    regions = sorted({place.region for place in places})
    known = {name.casefold(): name for name in (*regions, *(place.location for place in places))}
    spelt = [area_named(each) or known.get(each.casefold(), "") for each in written]
    for each, name in zip(written, spelt, strict=True):
        if not name:
            advice = choices(each, (ANY, *AREAS, *regions), most=len(AREAS) + 1)
            problem = f"{shown(each)} is not an area, or a zone or region that sells GPUs. {advice}"
            mistakes.append(Mistake(key, problem))
    return tuple(dict.fromkeys(filter(None, spelt)))
