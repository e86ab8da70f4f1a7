"""Spending caps. Nothing that the user can pass gets round one."""

from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.clouds.spec import Spec
from gpu_tui.fleets.holdovers import cost_with_holdovers
from gpu_tui.fleets.record import Record, fleet_folders
from gpu_tui.fleets.spend import last_seen_burn
from gpu_tui.profiles.config import load_config


def _worst_case(spec: Spec, record: Record) -> float | None:
    """At its maximum, in the dearest place where it may land."""
    costs = [
        cost_with_holdovers(record, replace(spec, offer=o)).max_hourly
        for o in (spec.offer, *spec.fallbacks)
    ]
    return None if None in costs else max(cost or 0 for cost in costs)


def over_cap(home: Home, spec: Spec, deployed: Spec | None, record: Record) -> Failure | None:
    if deployed and spec.stopped and not deployed.stopped:
        return None
    currency, cost = spec.offer.currency, _worst_case(spec, record)
    own_cap = spec.profile.limits.max_hourly
    if own_cap is not None and (cost is None or cost > own_cap):
        return Failure(
            f"{spec.name} is over its cap of {money(own_cap, currency)}/h: "
            f"its cost at its maximum is {money(cost, currency)}.",
            "Remove limits.max_hourly, or choose a machine whose price is known."
            if cost is None
            else "Make the fleet smaller or cheaper, or raise limits.max_hourly.",
            kind="cap",
        )
    # A shared cap may have come after the fleets, and must not bar the way down to it.
    if deployed and _adds_nothing(spec, deployed, record):
        return None
    return _over_shared_cap(home, spec, cost)


def _adds_nothing(spec: Spec, deployed: Spec, record: Record) -> bool:
    cost, before = _worst_case(spec, record), _worst_case(deployed, record)
    if cost is not None and before is not None:
        return cost <= before
    sizes = [(each.profile.scale.most, len(each.slots)) for each in (spec, deployed)]
    return spec.offer == deployed.offer and sizes[0] < sizes[1]


def _over_shared_cap(home: Home, spec: Spec, worst_case: float | None) -> Failure | None:
    currency = spec.offer.currency
    if (cap := load_config(home).cap(currency)) is None:
        return None
    costs = {spec.name: worst_case}
    for other in (folder.stored() for folder in fleet_folders(home) if folder.name != spec.name):
        if other.live_spec and other.live_spec.offer.currency == currency:
            wanted = _worst_case(other.live_spec, other)  # less than exists, if a change failed
            costs[other.name] = None if wanted is None else max(wanted, last_seen_burn(other) or 0)
    unknown = [name for name, cost in costs.items() if cost is None]
    total = round(sum(cost or 0 for cost in costs.values()), 6)
    if not unknown and total <= cap:
        return None
    why = (
        f"the price of {', '.join(unknown)} is unknown"
        if unknown
        else f"their cost at their maximum would be {money(total, currency)}"
    )
    return Failure(
        f"All fleets together would be over the cap of {money(cap, currency)}/h: {why}.",
        f"Destroy or shrink a fleet, or change max_hourly in {home.config_file}.",
        kind="cap",
    )
