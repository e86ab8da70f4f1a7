"""Finding the one offer that a profile names, or the nearest thing that exists."""

from collections.abc import Sequence

from msgspec.structs import replace

from gpu_tui.base.errors import Mistake, choices, nearest
from gpu_tui.catalog.gpu_names import GpuName, gpu_choices
from gpu_tui.catalog.offers import Offer, cheapest_first, gpus_named
from gpu_tui.catalog.places import AREAS
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.profiles.model import ANY, NodeSettings
from gpu_tui.profiles.values import shown


class NoOffer(Exception):
    def __init__(self, key: str, problem: str) -> None:
        self.mistake = Mistake(key, problem)
        self.mistakes = [self.mistake]

    @classmethod
    def of(cls, mistakes: list[Mistake]) -> "NoOffer":
        refusal = cls(mistakes[0].key, mistakes[0].problem)
        refusal.mistakes = mistakes
        return refusal


def find_gpu(cloud: Cloud, offers: Sequence[Offer], written: str) -> str:
    found = gpus_named(written, offers)
    if len(found) == 1:
        return found[0]
    if found:
        raise NoOffer("node.gpu", f"{shown(written)} could be {' or '.join(found)}. Write one.")
    for gpu, advice in cloud.retired_gpus.items():
        if GpuName.parse(gpu).model == GpuName.parse(written).model:
            raise NoOffer("node.gpu", f"{gpu} is retired on {cloud.title}. {advice}")
    advice = gpu_choices(written, {offer.gpu for offer in offers})
    raise NoOffer("node.gpu", f"{shown(written)} is not sold by {cloud.title}. {advice}")


def find_location(
    cloud: Cloud, offers: Sequence[Offer], gpu: str | None, written: str, key: str
) -> str:
    """With no `gpu`, any location that sells one will do."""
    places = sorted({offer.location for offer in offers if gpu in (None, offer.gpu)})
    for place in places:
        if place.casefold() == written.casefold():
            return place
    advice = choices(written, places)
    if area := nearest(written, (*AREAS, ANY), cutoff=0.75):
        advice = f"Nearest area: {area}. {advice}"
    raise NoOffer(key, f"{cloud.title} sells no {gpu or 'GPU'} in {shown(written)}. {advice}")


def pick_offer(cloud: Cloud, offers: Sequence[Offer], node: NodeSettings, location: str) -> Offer:
    """Return the named machine or else the cheapest, where `location` sells the GPU."""
    here = [offer for offer in offers if offer.location == location and offer.gpu == node.gpu]
    fitting = [offer for offer in here if offer.gpus == node.gpu_count]
    if node.machine:
        fitting = [_named_machine(here, fitting, node, location)]
    if not fitting:
        counts = sorted({offer.gpus for offer in here})
        closest = min(counts, key=lambda count: abs(count - node.gpu_count))
        raise NoOffer(
            "node.gpus",
            f"no machine in {location} carries {node.gpu_count} × {node.gpu}. "
            f"Nearest: {closest}. Allowed: {', '.join(map(str, counts))}.",
        )
    sold = [offer for offer in fitting if node.spot or not cloud.spot_only(offer)]
    if not sold:
        others = [f"{o.machine} ({o.gpus} GPUs)" for o in here if not cloud.spot_only(o)]
        raise NoOffer(
            "node.spot",
            f"{fitting[0].machine} is sold only as Spot. Set spot = true"
            + (f", or take {others[0]} on demand." if others else "."),
        )
    return cheapest_first(sold, node.pricings[0])[0]


def check_sold_anywhere(cloud: Cloud, offers: Sequence[Offer], node: NodeSettings) -> None:
    """For a node whose location is mistaken, so that its own mistakes are told as well."""
    anywhere = f"any {cloud.location_word}"
    pick_offer(cloud, [replace(offer, location=anywhere) for offer in offers], node, anywhere)


def _named_machine(
    here: list[Offer], fitting: list[Offer], node: NodeSettings, location: str
) -> Offer:
    wanted = (node.machine or "").casefold()
    for offer in fitting:
        if offer.machine.casefold() == wanted:
            return offer
    machines = [offer.machine for offer in fitting or here]
    if counts := sorted({offer.gpus for offer in here if offer.machine.casefold() == wanted}):
        carried = " or ".join(map(str, counts))
        problem = f"carries {carried} × {node.gpu}, but node.gpus is {node.gpu_count}"
    else:
        problem = f"does not carry {node.gpu} in {location}"
    raise NoOffer(
        "node.machine",
        f"{shown(node.machine)} {problem}. {choices(wanted, dict.fromkeys(machines))}",
    )
