"""Filtering offers by a need, and saying why none is left."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from gpu_tui.base.text import hourly_price, money, pluralize
from gpu_tui.catalog.exchange import price_rank
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.model import PRICING_WORDS, PRICINGS, Pricing


class Condition(Struct, frozen=True):
    """`name` is the profile's key, or the command's option."""

    name: str
    holds: Callable[[Offer], object]
    is_of_gpu: bool = False


def matching(offers: Sequence[Offer], conditions: Sequence[Condition]) -> list[Offer]:
    left = list(offers)
    for condition in conditions:
        left = list(filter(condition.holds, left))
    return left


def why_none_match(
    offers: Sequence[Offer], conditions: Sequence[Condition], pricings: Sequence[Pricing]
) -> tuple[str, str]:
    """Return the condition that left no offer, and how many each ruled out, with the nearest."""
    left, counts, last = list(offers), [], ""
    for condition in conditions:
        before, left = len(left), matching(left, [condition])
        if ruled_out := before - len(left):
            counts.append(f"{condition.name} ruled out {ruled_out}")
            last = condition.name.split()[0]
    funnel = f"Of {pluralize(len(offers), 'offer')}, {', then '.join(counts)}."
    return last, f"{funnel} {_nearest(offers, conditions, pricings)}"


def _nearest(
    offers: Sequence[Offer], conditions: Sequence[Condition], pricings: Sequence[Pricing]
) -> str:
    """Return the cheapest offer that misses the fewest conditions, with the right GPU if any."""

    def paid_as(offer: Offer) -> Pricing:
        return next(p for p in (*pricings, *PRICINGS) if clouds()[offer.provider].sells(offer, p))

    def distance(offer: Offer) -> tuple[object, ...]:
        misses = [not condition.holds(offer) for condition in conditions]
        # Where no GPU has enough memory, the largest is the nearest.
        is_wrong = any(each.is_of_gpu and not each.holds(offer) for each in conditions)
        memory = -(offer.gpu_memory_gb or 0) if is_wrong else 0
        price = price_rank(offer.price(paid_as(offer)), offer.currency)
        return is_wrong, memory, sum(misses), misses, price

    offer = min(offers, key=distance)
    missed = " and ".join(each.name for each in conditions if not each.holds(offer))
    memory = f" of {offer.gpu_memory_gb} GB" if offer.gpu_memory_gb else ""
    price = money(offer.price(paid_as(offer)), offer.currency)
    return (
        f"Nearest: {offer.provider} {offer.machine} ({offer.gpus}×{offer.gpu}{memory}) in "
        f"{offer.location}, {PRICING_WORDS[paid_as(offer)]}, {hourly_price(price)}; "
        f"it misses {missed}."
    )
