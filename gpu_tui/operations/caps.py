"""Spending caps. Nothing that the user can pass gets round one."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.fleets.pricing import add, billed_items, cost_once_applied
from gpu_tui.fleets.record import Record, fleet_folders
from gpu_tui.model.candidate import Candidate, Shortlist, Skipped
from gpu_tui.model.spec import Spec
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import outline
from gpu_tui.profiles.config import load_config
from gpu_tui.profiles.model import Profile


def briefly(failure: Failure, candidate: Candidate) -> Failure:
    """Return a failure in words that all candidates with its cause share."""
    if failure.kind != "cap":
        return failure
    is_priced = candidate.hourly is not None
    why = "Over a spending cap." if is_priced else "An unknown price is over any cap."
    return replace(failure, message=why)


def worst_case(spec: Spec, record: Record) -> float | None:
    """Return its cost per hour at its maximum."""
    return cost_once_applied(spec, record.inventory).max_hourly


def over_cap(
    home: Home,
    spec: Spec,
    deployed: Spec | None,
    record: Record,
    shared: Iterable[Record] = (),
    claims: Mapping[str, float | None] = {},
) -> Failure | None:
    """Return why a cap bars the spec, given teammates' fleets and the costs that they claim."""
    if _is_a_stop(spec, deployed):
        return None
    currency, cost = spec.offer.currency, worst_case(spec, record)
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
    if (cap := shared_cap(home, spec, deployed, record)) is None:
        return None
    costs = _costs_of_others(home, spec, shared)
    for name, claimed in claims.items():
        costs[name] = _most(costs.get(name, 0), claimed)
    return _over_shared_cap(home, cap, currency, {spec.name: cost} | costs, claims)


def within_caps(home: Home, profile: Profile, context: Context, listed: Shortlist) -> Shortlist:
    """Return a new fleet's candidates without those over a cap, counting this home's fleets."""
    if profile.limits.max_hourly is None and not load_config(home).max_hourly:
        return listed
    context, nothing = replace(context, deployed=None), Record(name=profile.name)
    judged: dict[tuple[str, float | None], Failure | None] = {}
    usable, skipped = [], list(listed.skipped)
    for each in listed.candidates:
        if (price := (each.offer.currency, each.hourly)) not in judged:
            judged[price] = over_cap(home, outline(profile, context, "", each), None, nothing)
        if failure := judged[price]:
            skipped.append(Skipped(each, briefly(failure, each).message, failure.hint))
        else:
            usable.append(each)
    return Shortlist(tuple(usable), tuple(skipped))


def shared_cap(home: Home, spec: Spec, deployed: Spec | None, record: Record) -> float | None:
    """Return the cap on all fleets together, if this change must keep to it."""
    # It may have come after the fleets, and must not bar the way down to it.
    if deployed and (_is_a_stop(spec, deployed) or _adds_nothing(spec, deployed, record)):
        return None
    return load_config(home).cap(spec.offer.currency)


def _is_a_stop(spec: Spec, deployed: Spec | None) -> bool:
    return bool(deployed and spec.stopped and not deployed.stopped)


def _adds_nothing(spec: Spec, deployed: Spec, record: Record) -> bool:
    cost, before = worst_case(spec, record), worst_case(deployed, record)
    if cost is not None and before is not None:
        return cost <= before
    sizes = [(each.profile.scale.most, len(each.slots)) for each in (spec, deployed)]
    return spec.offer == deployed.offer and sizes[0] < sizes[1]


def _costs_of_others(home: Home, spec: Spec, shared: Iterable[Record]) -> dict[str, float | None]:
    records = list(shared)
    covered = {spec.name, *(record.name for record in records)}
    for folder in fleet_folders(home):
        try:
            records += [] if folder.name in covered else [folder.stored()]
        except GpuTuiError as error:
            raise uncountable(folder.name, error) from error
    costs: dict[str, float | None] = {}
    for other in records:
        if other.live_spec and other.live_spec.offer.currency == spec.offer.currency:
            # What is wanted can be less than exists, if a change failed.
            wanted = worst_case(other.live_spec, other) if other.binding_spec else 0
            exists = add(billed_items(other).values())
            costs[other.name] = _most(costs.get(other.name, 0), wanted, exists)
    return costs


def _most(*costs: float | None) -> float | None:
    return None if None in costs else max(cost or 0 for cost in costs)


def uncountable(name: str, error: GpuTuiError) -> GpuTuiError:
    message = f"The shared cap cannot be checked, since {name} cannot be read. {error.message}"
    return GpuTuiError(message, error.hint, error.detail, kind=error.kind)


def _over_shared_cap(
    home: Home, cap: float, currency: str, costs: dict[str, float | None], claims: Iterable[str]
) -> Failure | None:
    unknown = [name for name, cost in costs.items() if cost is None]
    total = round(sum(cost or 0 for cost in costs.values()), 6)
    if not unknown and total <= cap:
        return None
    why = f"their cost at their maximum would be {money(total, currency)}"
    if unknown:
        why = f"the price of {', '.join(unknown)} is unknown"
    if changing := ", ".join(claims):
        why += f", with the change to {changing} that is under way"
    return Failure(
        f"All fleets together would be over the cap of {money(cap, currency)}/h: {why}.",
        f"Destroy or shrink a fleet, or change max_hourly in {home.config_file}.",
        kind="cap",
    )
