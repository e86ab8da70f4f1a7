"""A question, and what the tables of several questions share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from msgspec import Struct

from gpu_tui.base.text import money
from gpu_tui.catalog.exchange import price_rank
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.registry import clouds
from gpu_tui.ui.widgets.table import Column, Row


class Question(Struct, frozen=True):
    """A choice among `rows`, or `fields` to type in: each an answer's name, label and key."""

    name: str
    text: str
    columns: Sequence[Column] = ()
    rows: Sequence[Row] = ()
    chosen: Any = None
    fields: Sequence[tuple[str, str, str]] = ()
    markable: Collection[Any] = ()  # the keys of the rows that can be taken together
    optional: bool = False  # its fields may stay empty
    answer_cells: int = 1  # how many of a row's first cells name it
    note: str = ""  # shown under its fields
    refusal: str = ""  # why there is nothing to choose from


def plain(name: str, text: str, options: dict[Any, str], chosen: Any) -> Question:
    return Question(name, text, [Column("")], [Row(k, [v]) for k, v in options.items()], chosen)


def figures(*headings: str) -> list[Column]:
    return [Column(heading, right=True) for heading in headings]


def lowest_price(offers: Sequence[Offer]) -> str:
    """Return the lowest on-demand price per GPU."""
    known = [(o.hourly / o.gpus, o.currency) for o in offers if o.hourly is not None]
    if not known and all(clouds()[offer.provider].spot_only(offer) for offer in offers):
        return "Spot only"
    return money(*min(known, key=lambda price: price_rank(*price), default=(None, "")))


def grouped(offers: Iterable[Offer], key: Callable[[Offer], str]) -> dict[str, list[Offer]]:
    groups: dict[str, list[Offer]] = {}
    for offer in offers:
        groups.setdefault(key(offer), []).append(offer)
    return groups


def first_few(names: Iterable[str], most: int = 3) -> str:
    """Return the distinct names, or the first ones and how many more there are."""
    distinct = [name for name in dict.fromkeys(names) if name]
    if len(distinct) <= most:
        return ", ".join(distinct)
    shown = max(1, most - 2)
    return f"{', '.join(distinct[:shown])} and {len(distinct) - shown} more"
