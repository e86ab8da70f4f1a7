"""The offers that fit a form's fields, however unfinished those are."""

from collections.abc import Callable, Sequence

from gpu_tui.catalog.exchange import price_rank
from gpu_tui.catalog.offers import Offer, gpus_named
from gpu_tui.catalog.places import area_named, place_of
from gpu_tui.clouds.registry import clouds
from gpu_tui.planning.context import Context
from gpu_tui.profiles.model import Pricing, Profile, read_pricing
from gpu_tui.profiles.values import BadValue, folded
from gpu_tui.ui.screens.profile_form.draft import Texts, entries, possible_clouds

Test = Callable[[Offer], bool]


class Fitting:
    def __init__(self, texts: Texts, context: Context) -> None:
        self.texts, self.kind = texts, folded(texts["kind"])
        self.clouds = possible_clouds(texts)
        self.all = [offer for cloud in self.clouds for offer in context.offers(cloud)]
        self.pricings = _pricings(texts)
        models = {gpu for each in entries(texts, "node.gpu") for gpu in gpus_named(each, self.all)}
        places = {area_named(each) or folded(each) for each in entries(texts, "location")}
        memory, machine = self._number("node.gpu_memory_gb"), folded(texts["node.machine"])
        gpus, total = self._number("node.gpus"), self._number("scale.gpus")
        self.gpus = gpus or 1

        def is_there(offer: Offer) -> bool:
            place = place_of(offer.provider, offer.location)
            return offer.location.lower() in places or any(map(place.is_in, places))

        def has_gpus(offer: Offer) -> bool:
            return total % offer.gpus == 0 if total and not gpus else offer.gpus == self.gpus

        self.tests: dict[str, Test] = {
            "gpu": lambda o: o.gpu in models if models else (o.gpu_memory_gb or 0) >= memory,
            "pricing": lambda offer: bool(self._sold_as(offer)),
            "location": is_there,
            "gpus": has_gpus,
            "machine": lambda offer: machine in ("", offer.machine.lower()),
        }

    def offers(self, *tests: str) -> Sequence[Offer]:
        """Return the offers that pass these tests. One that would leave none is skipped."""
        offers = self.all
        for name in tests:
            offers = list(filter(self.tests[name], offers)) or offers
        return offers

    def suits_kind(self, offer: Offer) -> bool:
        """Return whether the offer's cloud allows its GPU in this kind of fleet."""
        mistakes = clouds()[offer.provider].check(Profile(kind=self.kind), offer)
        return all(mistake.key != "node.gpu" for mistake in mistakes)

    def rank(self, offer: Offer) -> float:
        """Return a key to sort offers by their lowest price per GPU."""
        prices = [offer.price(pricing) for pricing in self._sold_as(offer)] or [None]
        return min(price_rank(price, offer.currency) for price in prices) / offer.gpus

    def _sold_as(self, offer: Offer) -> list[Pricing]:
        return [each for each in self.pricings if clouds()[offer.provider].sells(offer, each)]

    def _number(self, path: str) -> int:
        text = self.texts[path].strip()
        return int(text) if text.isdecimal() and len(text) < 10 else 0


def _pricings(texts: Texts) -> list[Pricing]:
    try:
        written = [read_pricing(each) for each in entries(texts, "node.pricing")]
    except BadValue:
        written = []  # the mistake is shown beside its field
    return written or ["spot" if folded(texts["node.spot"]) in ("true", "yes") else "on-demand"]
