"""`offers`: what the clouds sell."""

import click
from msgspec.structs import asdict

from gpu_tui.base.errors import UsageError, choices
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.catalog.exchange import RATE_NOTE, price_rank
from gpu_tui.catalog.gpu_names import gpu_choices
from gpu_tui.catalog.offers import Catalog, Offer, gpus_named
from gpu_tui.catalog.places import AREAS, area_named, place_of
from gpu_tui.cli.common import command, json_option
from gpu_tui.cli.output import print_err, print_json, print_table
from gpu_tui.clouds.registry import cloud_named, clouds
from gpu_tui.planning.conditions import Condition, matching, why_none_match
from gpu_tui.profiles.model import ANY, PRICING_WORDS, Pricing, read_pricing
from gpu_tui.profiles.values import BadValue, folded

_Values = tuple[str, ...]


@command(
    "gpu-tui offers --provider gcp --gpu L4 --location us-central1",
    "gpu-tui offers --min-gpu-memory 40 --gpus 8 --location europe --pricing spot",
)
@click.option("--provider", multiple=True, help="Only this cloud.")
@click.option("--gpu", multiple=True, help="Only this GPU.")
@click.option(
    "--min-gpu-memory",
    type=click.IntRange(1),
    metavar="GB",
    help="At least this much memory per GPU.",
)
@click.option("--gpus", type=click.IntRange(1), metavar="N", help="Only machines with N GPUs.")
@click.option("--location", multiple=True, help="Only this zone, region or area, such as europe.")
@click.option("--pricing", multiple=True, help="Price it as on-demand, spot or flex-start.")
@click.option("--refresh", is_flag=True, help="First fetch today's prices and stock.")
@json_option
def offers(
    home: Home,
    provider: _Values,
    gpu: _Values,
    min_gpu_memory: int | None,
    gpus: int | None,
    location: _Values,
    pricing: _Values,
    refresh: bool,
    as_json: bool,
) -> int:
    """List GPU machines and their prices, cheapest first.

    --provider, --gpu, --location and --pricing take several values, with commas between.
    """
    catalog, pricings, places = Catalog(home.cache), _pricings(pricing), _split(location)
    named = [folded(each) for each in _split(provider)]
    providers = (
        list(clouds()) if not named or ANY in named else [cloud_named(n).name for n in named]
    )
    failed = refresh and _refresh(catalog, home.sandbox)
    sold = [offer for name in clouds() for offer in catalog.offers(name)]
    models = _gpus_meant(_split(gpu), sold, providers)
    least = min_gpu_memory or 0
    conditions = [
        Condition("--provider", lambda offer: offer.provider in providers),
        Condition("--gpu", lambda offer: not models or offer.gpu in models, is_of_gpu=True),
        Condition("--min-gpu-memory", lambda o: (o.gpu_memory_gb or 0) >= least, is_of_gpu=True),
        Condition("--gpus", lambda offer: gpus in (None, offer.gpus)),
        Condition("--pricing", lambda offer: not pricings or _sold_as(offer, pricings)),
        Condition("--location", lambda o: not places or any(_is_in(o, each) for each in places)),
    ]
    if not (found := matching(sold, conditions)):
        _say_why_none(sold, conditions, pricings, places)
    rows = [(o, each) for o in found for each in _sold_as(o, pricings) or [None]]
    rows.sort(key=lambda row: price_rank(row[0].price(row[1] or "on-demand"), row[0].currency))
    for problem in catalog.problems:
        print_err(str(problem), "yellow")
    if as_json:
        print_json([_as_json(catalog, *row) for row in rows])
    else:
        headings = ("PROVIDER", "LOCATION", "MACHINE", "GPUS", "PER HOUR")
        last = "PRICING" if pricings else "SPOT"
        print_table((*headings, last, "NOTE"), (_cells(*row) for row in rows))
    dates = ", ".join(f"{name} {catalog.date(name)}" for name in dict.fromkeys(providers))
    print_err(f"Machines only, before tax. Prices as of: {dates}.")
    if copied := ", ".join(filter(catalog.source, dict.fromkeys(providers))):
        print_err(f"Third-party prices, from public sources and not the cloud itself: {copied}.")
    if len({offer.currency for offer in found}) > 1:
        print_err(RATE_NOTE)
    return int(failed)


def _split(values: _Values) -> list[str]:
    return [each.strip() for value in values for each in value.split(",") if each.strip()]


def _pricings(values: _Values) -> list[Pricing]:
    try:
        return list(dict.fromkeys(map(read_pricing, _split(values))))
    except BadValue as problem:
        raise UsageError(f"--pricing: {problem}") from None


def _gpus_meant(written: list[str], sold: list[Offer], providers: list[str]) -> set[str]:
    models: set[str] = set()
    theirs = [offer for offer in sold if offer.provider in providers]
    for name in written:
        if not (meant := gpus_named(name, theirs) or gpus_named(name, sold)):
            raise UsageError(f"No offer has {name!r}. {gpu_choices(name, {o.gpu for o in theirs})}")
        models.update(meant)
    return models


def _sold_as(offer: Offer, pricings: list[Pricing]) -> list[Pricing | None]:
    return [each for each in pricings if clouds()[offer.provider].sells(offer, each)]


def _is_in(offer: Offer, written: str) -> bool:
    """Return whether it is in an area, or its location starts with these words, such as `us`."""
    if f"{offer.location.casefold()}-".startswith(f"{written.casefold()}-"):
        return True
    return bool(area := area_named(written)) and place_of(offer.provider, offer.location).is_in(
        area
    )


def _say_why_none(
    sold: list[Offer], conditions: list[Condition], pricings: list[Pricing], places: list[str]
) -> None:
    print_err(f"No offer matches. {why_none_match(sold, conditions, pricings)[1]}", "yellow")
    known = sorted({offer.location for offer in sold if offer.location})
    for place in places:
        if not (area_named(place) or any(_is_in(offer, place) for offer in sold)):
            print_err(f"No offer is in {place!r}. {choices(place, (*AREAS, *known))}", "yellow")


def _as_json(catalog: Catalog, offer: Offer, pricing: Pricing | None) -> dict[str, object]:
    """Return an offer's keys. `hourly` is the price on demand, unless a pricing was asked for."""
    place = place_of(offer.provider, offer.location)
    usual: Pricing = "spot" if clouds()[offer.provider].spot_only(offer) else "on-demand"
    return asdict(offer) | {
        "location": offer.location or None,
        "hourly": offer.price(pricing or "on-demand"),
        "date": catalog.date(offer.provider),
        "second_hand": catalog.is_second_hand(offer, pricing or usual),
        "pricing": pricing or usual,
        "city": place.city or None,
        "area": place.area or None,
    }


def _cells(offer: Offer, pricing: Pricing | None) -> tuple[str, ...]:
    prices = clouds()[offer.provider].prices(offer)
    if pricing:
        prices = money(offer.price(pricing), offer.currency), PRICING_WORDS[pricing]
    what = (offer.location or "unknown", offer.machine, f"{offer.gpus} × {offer.gpu}")
    return offer.provider, *what, *prices, offer.note


def _refresh(catalog: Catalog, sandbox: bool) -> bool:
    from gpu_tui.clouds.refresh import refresh_prices

    results = refresh_prices(catalog, sandbox)
    for result in results:
        print_err(str(result), "yellow" if result.problem else None)
    return any(result.problem for result in results)
