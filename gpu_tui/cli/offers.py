"""Commands that need no engine and no cloud."""

import click
from msgspec.structs import asdict

from gpu_tui.base.errors import GpuTuiError, UsageError, choices, error_text
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.catalog.gpu_names import gpu_choices
from gpu_tui.catalog.offers import Catalog, Offer, cheapest_first, gpus_named
from gpu_tui.cli.common import command, fleet_argument, json_option
from gpu_tui.cli.output import print_err, print_failure, print_json, print_out, print_table
from gpu_tui.clouds.registry import cloud_named, cloud_of, clouds
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.saved import planned_spec
from gpu_tui.model.spec import Spec
from gpu_tui.planning import shapes


@command("gpu-tui offers --provider gcp --gpu L4 --location us-central1")
@click.option("--provider", default="", help="Only this cloud.")
@click.option("--gpu", default="", help="Only this GPU.")
@click.option("--location", default="", help="Only this zone or region.")
@click.option("--refresh", is_flag=True, help="First fetch today's prices and stock.")
@json_option
def offers(home: Home, provider: str, gpu: str, location: str, refresh: bool, as_json: bool) -> int:
    """List GPU machines and their prices, cheapest first."""
    catalog = Catalog(home.cache)
    failed = refresh and _refresh(catalog, home.sandbox)
    providers = [cloud_named(provider).name] if provider else list(clouds())
    found = [offer for name in providers for offer in catalog.offers(name)]
    if gpu:
        sold = [offer for name in clouds() for offer in catalog.offers(name)]
        if not (meant := gpus_named(gpu, found) or gpus_named(gpu, sold)):
            raise UsageError(f"No offer has {gpu!r}. {gpu_choices(gpu, {o.gpu for o in found})}")
        found = [offer for offer in found if offer.gpu in meant]
    if location:
        place = location.strip().casefold()
        places = sorted({offer.location for offer in found if offer.location})
        found = [o for o in found if f"{o.location.casefold()}-".startswith(f"{place}-")]
        if places and not found:
            print_err(f"No such offer is in {location!r}. {choices(place, places)}", "yellow")
    found = cheapest_first(found)
    for problem in catalog.problems:
        print_err(str(problem), "yellow")
    if as_json:
        print_json([_as_json(offer, catalog.date(offer.provider)) for offer in found])
    else:
        headings = ("PROVIDER", "LOCATION", "MACHINE", "GPUS", "PER HOUR", "SPOT", "NOTE")
        print_table(headings, map(_cells, found))
    dates = ", ".join(f"{name} {catalog.date(name)}" for name in providers)
    print_err(f"Machines only, before tax. Prices as of: {dates}.")
    return int(failed)


def _as_json(offer: Offer, date: str) -> dict[str, object]:
    return {**asdict(offer), "location": offer.location or None, "date": date}


def _cells(offer: Offer) -> tuple[str, ...]:
    what = (offer.location or "unknown", offer.machine, f"{offer.gpus} × {offer.gpu}")
    return offer.provider, *what, *clouds()[offer.provider].prices(offer), offer.note


def _refresh(catalog: Catalog, sandbox: bool) -> bool:
    from gpu_tui.clouds.refresh import refresh_prices

    results = refresh_prices(catalog, sandbox)
    for result in results:
        print_err(str(result), "yellow" if result.problem else None)
    return any(result.problem for result in results)


def _spec(fleets: Fleets, reference: str) -> tuple[Spec, list[str]]:
    spec, missing = planned_spec(fleets, reference)
    return spec, [*map(error_text, missing), *shapes.warnings(spec)]


@command("gpu-tui validate sample_fleets/*.toml")
@fleet_argument("references", nargs=-1, required=True, metavar="FLEET...")
def validate(home: Home, references: tuple[str, ...]) -> int:
    """Check profiles, and report every mistake."""
    fleets, status = Fleets(home), 0
    for reference in references:
        try:
            spec, warnings = _spec(fleets, reference)
        except GpuTuiError as error:
            print_failure(error)
            status = 2
        else:
            price = cloud_of(spec).cost(spec).per_hour()
            print_out(f"{spec.name}: valid. {spec.summary}, {price} per hour.")
            for warning in warnings:
                print_err(f"{spec.name}: warning: {warning}", "yellow")
    return status


@command("gpu-tui plan trainers --json")
@fleet_argument()
@json_option
def plan(home: Home, fleet: str, as_json: bool) -> None:
    """Show a profile's cost and resources, with no engine or account."""
    spec, warnings = _spec(Fleets(home), fleet)
    from gpu_tui.operations.plan import planned_resources

    cost, resources = cloud_of(spec).cost(spec), planned_resources(spec)
    if as_json:
        totals = {"min_hourly": cost.min_hourly, "max_hourly": cost.max_hourly}
        priced = {"offer": spec.offer, "cost": asdict(cost) | totals | {"date": spec.price_date}}
        print_json({"name": spec.name, **priced, "warnings": warnings, "resources": resources})
        return
    print_out(f"{spec.name}: {spec.summary}\n")
    print_table(("RESOURCE", "TYPE"), ((r["name"], r["type"]) for r in resources))
    print_out()
    charges = (
        (c.label, money(c.hourly, cost.currency), "" if c.per == "fleet" else "each")
        for c in cost.charges
    )
    print_table(("CHARGE", "PER HOUR", ""), charges)
    prices = f"{cost.per_hour()} per hour, {cost.per_month()} per month"
    print_out(f"\n{prices} (prices of {spec.price_date}).")
    print_out(f"Left out: {', '.join(cost.left_out)}.")
    for warning in warnings:
        print_err(f"warning: {warning}", "yellow")
