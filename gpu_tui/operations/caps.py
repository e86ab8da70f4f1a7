"""Spending caps. Nothing that the user can pass gets round one."""

from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.spec import Spec
from gpu_tui.fleets.record import fleet_folders
from gpu_tui.profiles.config import load_config


def _worst_case(spec: Spec) -> float | None:
    """At its maximum, in the dearest place where it may land."""
    costs = [
        cloud_of(spec).cost(replace(spec, offer=o)).max_hourly
        for o in (spec.offer, *spec.fallbacks)
    ]
    return None if None in costs else max(cost or 0 for cost in costs)


def over_cap(home: Home, spec: Spec, deployed: Spec | None) -> Failure | None:
    currency, cost = spec.offer.currency, _worst_case(spec)
    before = _worst_case(deployed) if deployed else 0
    if cost is not None and before is not None and cost < before:
        return None  # a step down is never refused
    own_cap = spec.profile.limits.max_hourly
    if own_cap is not None and (cost is None or cost > own_cap):
        return Failure(
            f"{spec.name} is over its cap of {money(own_cap, currency)}/h: "
            f"its cost at its maximum is {money(cost, currency)}.",
            "Make the fleet smaller or cheaper, or raise limits.max_hourly.",
            kind="cap",
        )
    shared_cap = load_config(home).cap(currency)
    if shared_cap is None or (cost is not None and cost == before):
        return None
    others = (
        folder.stored().live_spec for folder in fleet_folders(home) if folder.name != spec.name
    )
    costs = [
        cost,
        *(_worst_case(other) for other in others if other and other.offer.currency == currency),
    ]
    total = None if None in costs else round(sum(each or 0 for each in costs), 6)
    if total is None or total > shared_cap:
        return Failure(
            f"All fleets together would be over the cap of {money(shared_cap, currency)}/h: "
            f"their cost at their maximum would be {money(total, currency)}.",
            f"Destroy or shrink a fleet, or raise max_hourly in {home.config_file}.",
            kind="cap",
        )
    return None
