"""Commands that judge a profile with no engine and no cloud."""

from msgspec.structs import asdict

from gpu_tui.base.errors import GpuTuiError, error_text
from gpu_tui.base.paths import Home
from gpu_tui.base.text import hourly_price, money, pluralize
from gpu_tui.cli.candidates import print_shortlist, shortlist_json
from gpu_tui.cli.common import command, fleet_argument, json_option
from gpu_tui.cli.output import print_err, print_failure, print_json, print_out, print_table
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.saved import require_profile
from gpu_tui.model.candidate import Shortlist
from gpu_tui.model.candidate_text import dearest
from gpu_tui.model.spec import Spec
from gpu_tui.operations.caps import within_caps
from gpu_tui.planning import shapes
from gpu_tui.planning.resolve import STAND_IN_ID, candidates_of, missing_parts, resolve


def _planned(fleets: Fleets, reference: str) -> tuple[Spec, Shortlist, list[str]]:
    """Return the spec that `up` would try first, all that it may try, and the warnings."""
    fleet, home = fleets.find(reference), fleets.home
    profile, context = require_profile(fleet), fleets.context(fleet.record.binding_spec)
    listed = candidates_of(profile, context)
    if context.deployed and fleet.record.inventory.has_run:
        listed = Shortlist(listed.candidates[:1])
    usable = within_caps(home, profile, context, listed) if listed.candidates[1:] else listed
    spec = resolve(profile, context, STAND_IN_ID, (usable.candidates or listed.candidates)[0])
    warnings = [] if home.sandbox else list(map(error_text, missing_parts(spec)))
    if fleet.source_note:
        warnings.append(fleet.source_note)
    if not usable.candidates:
        warnings.append("Every candidate is over a spending cap, so `up` would be refused.")
    return spec, usable, [*warnings, *shapes.warnings(spec)]


@command("gpu-tui validate sample_fleets/*.toml")
@fleet_argument("references", nargs=-1, required=True, metavar="FLEET...")
def validate(home: Home, references: tuple[str, ...]) -> int:
    """Check profiles, and report every mistake."""
    fleets, status = Fleets(home), 0
    for reference in references:
        try:
            spec, shortlist, warnings = _planned(fleets, reference)
        except GpuTuiError as error:
            print_failure(error)
            status = 2
        else:
            price = cloud_of(spec).cost(spec).per_hour()
            print_out(f"{spec.name}: valid. {spec.summary}, {hourly_price(price)}.")
            if others := shortlist.candidates[1:]:
                more = pluralize(len(others), "more candidate")
                print_out(f"  And {more}. {dearest(shortlist.candidates)}")
            for warning in warnings:
                print_err(f"{spec.name}: warning: {warning}", "yellow")
    return status


@command("gpu-tui plan trainers --json")
@fleet_argument()
@json_option
def plan(home: Home, fleet: str, as_json: bool) -> None:
    """Show a profile's machines, cost and resources, offline."""
    spec, shortlist, warnings = _planned(fleets := Fleets(home), fleet)
    second_hand = fleets.catalog.is_second_hand(spec.offer, spec.pricing)
    from gpu_tui.operations.plan import planned_resources

    cost, resources = cloud_of(spec).cost(spec), planned_resources(spec)
    if as_json:
        totals = {"min_hourly": cost.min_hourly, "max_hourly": cost.max_hourly}
        origin = {"date": spec.price_date, "second_hand": second_hand}
        priced = {"offer": spec.offer, "cost": asdict(cost) | totals | origin}
        rest = {"warnings": warnings, "resources": resources, **shortlist_json(shortlist)}
        print_json({"name": spec.name, **priced, **rest})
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
    if cost.max_hourly is None:
        prices = f"Total: {hourly_price(cost.per_hour())}"
    print_out(f"\n{prices} ({'third-party ' if second_hand else ''}prices of {spec.price_date}).")
    print_out(f"Left out: {', '.join(cost.left_out)}.")
    if shortlist.candidates[1:] or shortlist.skipped:
        print_out()
        print_shortlist(shortlist)
    for warning in warnings:
        print_err(f"warning: {warning}", "yellow")
