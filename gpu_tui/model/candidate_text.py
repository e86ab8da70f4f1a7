"""A list of candidates in words, the same in commands and in the app."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from gpu_tui.base.text import pluralize
from gpu_tui.catalog.exchange import RATE_NOTE
from gpu_tui.model.candidate import Candidate, Shortlist, Skipped
from gpu_tui.profiles.model import PRICING_WORDS

HEADINGS = ("#", "Cloud", "Location", "Nodes", "Machine", "Pricing", "Per hour")


def _alike(candidate: Candidate) -> tuple[object, ...]:
    offer = candidate.offer
    what = offer.machine, offer.gpu, offer.gpus, candidate.pricing, candidate.hourly
    return offer.provider, candidate.place.region, *what


def _locations(alike: Sequence[Candidate]) -> str:
    """Return zones of one region as `us-central1-a,b,c`."""
    first, *others = (each.offer.location for each in alike)
    return ",".join([first, *(zone.rpartition("-")[2] for zone in others)])


def rows(candidates: Iterable[Candidate]) -> Iterator[tuple[str, ...]]:
    """Yield the cells under `HEADINGS`. Neighbours that differ only in their zone share a row."""
    number = 1
    for _, group in groupby(candidates, _alike):
        alike = list(group)
        first, offer = alike[0], alike[0].offer
        nodes = f"{first.nodes} of {offer.gpus}×{offer.gpu}"
        paid = PRICING_WORDS[first.pricing], first.price
        yield str(number), offer.provider, _locations(alike), nodes, offer.machine, *paid
        number += len(alike)


def price_range(candidates: Sequence[Candidate]) -> str:
    by_price = sorted(candidates, key=lambda each: each.rank)
    return " to ".join(dict.fromkeys((by_price[0].price, by_price[-1].price)))


def dearest(candidates: Sequence[Candidate]) -> str:
    """Return a sentence on the most that the fleet can come to cost."""
    priced = [each for each in candidates if each.hourly is not None]
    if not priced:
        return "No candidate's price is known, which does not mean free."
    top, unknown = max(priced, key=lambda each: each.rank), len(candidates) - len(priced)
    if not unknown:
        return f"Highest price: {top.price} per hour, for {top}."
    return (
        f"Highest price: unknown, since {unknown} of them "
        f"{'has' if unknown == 1 else 'have'} no known price; limits.max_hourly would skip those. "
        f"The highest known is {top.price} per hour, for {top}."
    )


def skipped_lines(skipped: Iterable[Skipped]) -> Iterator[str]:
    """Yield a line for each reason, with the candidates that it holds for."""
    by_reason: dict[tuple[str, str], list[Candidate]] = {}
    for each in skipped:
        by_reason.setdefault((each.reason, each.hint), []).append(each.candidate)
    for (reason, hint), candidates in by_reason.items():
        which = str(candidates[0])
        if candidates[1:]:
            providers = " and ".join(dict.fromkeys(each.provider for each in candidates))
            which = f"{pluralize(len(candidates), 'candidate')} on {providers}"
        yield f"Skipped {which}: {reason} {hint}".rstrip()


def remarks(shortlist: Shortlist) -> Iterator[str]:
    """Yield what is said under the list: the exchange rate, and what is skipped or sold out."""
    if len({each.offer.currency for each in shortlist.candidates}) > 1:
        yield RATE_NOTE
    yield from skipped_lines(shortlist.skipped)
    if sold_out := shortlist.sold_out:
        which = pluralize(len(sold_out), "candidate") if sold_out[1:] else str(sold_out[0])
        yield f"Out of stock now, and checked again in each round: {which}."
