"""What each field's picker offers, given the other fields."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.text import pluralize
from gpu_tui.catalog.offers import Offer
from gpu_tui.catalog.places import AREAS, place_of
from gpu_tui.clouds.boot.cloud_config import takes_open_module
from gpu_tui.clouds.registry import clouds
from gpu_tui.planning.context import Context
from gpu_tui.planning.shapes import why_not_stoppable
from gpu_tui.profiles import ssh_keys
from gpu_tui.profiles.model import ANY, PRICINGS, NodeSettings, Profile
from gpu_tui.profiles.values import BadValue
from gpu_tui.ui.screens.profile_form.draft import KEYS, Texts, named_clouds
from gpu_tui.ui.screens.profile_form.evaluator import Edits
from gpu_tui.ui.screens.profile_form.fitting import Fitting
from gpu_tui.ui.screens.wizard.question import first_few, grouped


class Choice(Struct, frozen=True):
    value: str
    about: str = ""
    sets: Edits = ()  # the other fields that choosing it changes, as `about` says
    needs: Edits = ()  # without these it has no price, but they are left to the user
    area: str = ""  # by which a filter finds it too


# Each of these keys stands instead of the other, so choosing a value empties that one.
REPLACES = {
    "node.gpu": "node.gpu_memory_gb",
    "node.gpu_memory_gb": "node.gpu",
    "node.pricing": "node.spot",
    "node.spot": "node.pricing",
}
_KINDS = {
    "instances": "A fixed number of machines",
    "group": "Identical machines, fixed or autoscaled",
    "kubernetes": "A managed cluster with a GPU pool",
    "servers": "Machines that you already rent",
}
_PRICINGS = {
    "on-demand": "Runs until you end it",
    "spot": "Can be preempted at any time",
    "flex-start": "Queues, then runs for up to 7 days",
}
_FIXED = {
    "scale.metric": {"cpu": "Autoscale on CPU use", "gpu": "Autoscale on GPU use"},
    "search.order": {"cheapest": "Lowest price first", "as-written": "In your lists' order"},
}
_OLDER_IMAGES = {"linode": "linode/ubuntu22.04", "ovh": "Ubuntu 22.04"}


def _providers(fit: Fitting) -> Iterator[Choice]:
    able = [cloud for cloud in clouds().values() if fit.kind in cloud.kinds]
    yield from (Choice(cloud.name, cloud.title) for cloud in able or clouds().values())
    if fit.kind != "servers":
        yield Choice(ANY, "Search every cloud")


def _kinds(fit: Fitting) -> Iterator[Choice]:
    sold = {kind for cloud in named_clouds(fit.texts) for kind in cloud.kinds}
    return (Choice(kind, about) for kind, about in _KINDS.items() if kind in sold)


def _locations(fit: Fitting) -> Iterator[Choice]:
    """Yield the areas, then the zones and regions from the cheapest on."""
    offers = sorted(fit.offers("gpu", "pricing", "gpus", "machine"), key=fit.rank)
    places = {place_of(offer.provider, offer.location): offer.provider for offer in offers}
    yield Choice(ANY, f"Search all {pluralize(len(places), 'location')}")
    for area in AREAS:
        if count := sum(place.area == area for place in places):
            yield Choice(area, f"Search its {pluralize(count, 'location')}")
    for place, provider in places.items():
        seller = provider if len(fit.clouds) > 1 else ""
        where = ", ".join(filter(None, (place.city, seller)))
        if place.region != place.location:
            yield Choice(place.region, f"{where}, any zone", area=place.area)
        yield Choice(place.location, where, area=place.area)


def _gpus(fit: Fitting) -> list[Choice]:
    """Return the GPUs, cheapest first. Those that are sold only in other locations come last."""
    by_model = grouped(fit.offers("pricing"), lambda offer: offer.gpu)
    ranked = [_gpu(fit, same) for same in by_model.values() if any(map(fit.suits_kind, same))]
    return [choice for _, choice in sorted(ranked, key=lambda pair: pair[0])]


def _gpu(fit: Fitting, offers: list[Offer]) -> tuple[tuple[bool, float], Choice]:
    """Return a key to sort by, and the choice of the GPU that these offers share."""
    sets, about = [], [f"{offers[0].gpu_memory_gb or '?'} GB"]
    needs: Edits = ()
    if not (here := list(filter(fit.tests["location"], offers))):
        here, needs = offers, (("location", ANY), ("fallback_locations", ""))
        about.append("only in other locations")
    if not (sized := list(filter(fit.tests["gpus"], here))):
        nearest = min(sorted({offer.gpus for offer in here}), key=lambda n: abs(n - fit.gpus))
        sized = [offer for offer in here if offer.gpus == nearest]
        sets.append(("node.gpus", str(nearest)))
        about.append(f"sets gpus = {nearest}")
    if not any(map(fit.tests["machine"], sized)):
        sets.append(("node.machine", ""))
        about.append("clears machine")
    choice = Choice(offers[0].gpu, ", ".join(about), tuple(sets), needs)
    return (bool(needs), min(fit.rank(offer) * offer.gpus for offer in sized)), choice


def _memories(fit: Fitting) -> Iterator[Choice]:
    offers = fit.offers("pricing", "location", "gpus")
    for size in sorted({offer.gpu_memory_gb for offer in offers if offer.gpu_memory_gb}):
        models = first_few(offer.gpu for offer in offers if offer.gpu_memory_gb == size)
        yield Choice(str(size), f"{models}, or larger")


def _counts(fit: Fitting) -> Iterator[Choice]:
    offers = sorted(fit.offers("gpu", "pricing", "location"), key=lambda offer: offer.gpus)
    for count, same in grouped(offers, lambda offer: str(offer.gpus)).items():
        yield Choice(count, first_few((offer.machine for offer in same), 1))


def _machines(fit: Fitting) -> Iterator[Choice]:
    for offer in sorted(fit.offers("gpu", "pricing", "location", "gpus"), key=fit.rank):
        sizes = f"{offer.vcpus or '?'} vCPUs, {offer.memory_gb or '?'} GB RAM"
        yield Choice(offer.machine, f"{offer.gpus}×{offer.gpu}, {sizes}")


def _pricings(fit: Fitting) -> Iterator[Choice]:
    offers = fit.offers("gpu", "location", "gpus", "machine")
    for pricing in PRICINGS:
        if any(clouds()[offer.provider].sells(offer, pricing) for offer in offers):
            yield Choice(pricing, _PRICINGS[pricing])


def _images(fit: Fitting) -> Iterator[Choice]:
    if len(fit.clouds) != 1:
        return  # each cloud has names of its own
    (cloud,) = fit.clouds
    offers = fit.offers("gpu")
    # The images that come with a driver have the open kernel module, which old GPUs cannot use.
    is_open = all(takes_open_module(offer.gpu) for offer in offers)
    for offer in {each.gpu: each for each in (*offers, *fit.all)}.values():
        if is_open or not takes_open_module(offer.gpu):
            yield _image(cloud.image(Profile(), offer))
    if is_open and cloud.image(Profile(node=NodeSettings(image="pytorch")), offers[0]) != "pytorch":
        yield Choice("pytorch", "PyTorch, driver")
    if cloud.name in _OLDER_IMAGES:
        yield _image(_OLDER_IMAGES[cloud.name])


def _image(name: str) -> Choice:
    return Choice(name, "Driver included" if "nvidia" in name.lower() else "Driver at boot")


def _public_keys(fit: Fitting) -> Iterator[Choice]:
    for path in sorted((Path.home() / ".ssh").glob("*.pub")):
        written = f"~/.ssh/{path.name}"
        try:
            yield Choice(written, ssh_keys.public_keys(written)[0].split()[0])
        except BadValue:
            continue  # a certificate, or no key at all: typing its path tells why


def _private_keys(fit: Fitting) -> Iterator[Choice]:
    for public in _public_keys(fit):
        if ssh_keys.existing_key_file(private := public.value.removesuffix(".pub")):
            yield Choice(private, public.about)


def _endings(fit: Fitting) -> Iterator[Choice]:
    yield Choice("destroy", "Delete everything, data disks too")
    if any(not why_not_stoppable(cloud, fit.kind, fit.pricings[0]) for cloud in fit.clouds):
        yield Choice("stop", "Keep all disks, which go on billing")
    if fit.texts["node.data_disk_gb"].strip():
        yield Choice("park", "Keep only data disks, which go on billing")


Lister = Callable[[Fitting], Iterable[Choice]]
_CLOSED: dict[str, Lister] = {
    "provider": _providers, "kind": _kinds, "node.pricing": _pricings, "limits.action": _endings,
}  # fmt: skip
_OPEN: dict[str, Lister] = {
    "location": _locations, "fallback_locations": _locations, "node.gpu": _gpus,
    "node.gpu_memory_gb": _memories, "node.gpus": _counts, "node.machine": _machines,
    "node.image": _images, "access.ssh_keys": _public_keys, "access.identity_file": _private_keys,
}  # fmt: skip


def has_picker(path: str) -> bool:
    return path in _CLOSED or path in _OPEN or path in _FIXED or KEYS[path].entry == "flag"


def takes_any_text(path: str) -> bool:
    return path in _OPEN


def choices_for(path: str, texts: Texts, context: Context) -> list[Choice]:
    if lister := _CLOSED.get(path) or _OPEN.get(path):
        distinct: dict[str, Choice] = {}
        for choice in lister(Fitting(texts, context)):
            distinct.setdefault(choice.value, choice)
        return list(distinct.values())
    return [Choice(*pair) for pair in _FIXED.get(path, {"true": "", "false": ""}).items()]
