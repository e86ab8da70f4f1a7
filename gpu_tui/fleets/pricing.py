"""What a fleet costs per hour, by the machines that its nodes were seen to be."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from gpu_tui.base.text import money
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import Record
from gpu_tui.model.actions import traits_of
from gpu_tui.model.cost import Charge, Cost
from gpu_tui.model.inventory import Inventory, Node
from gpu_tui.model.machine import Machine
from gpu_tui.model.spec import Spec


def add(amounts: Iterable[float | None]) -> float | None:
    """Return the sum, which is unknown if any amount is."""
    known = list(amounts)
    return None if None in known else round(sum(amount or 0 for amount in known), 6)


def keeps_outdated_nodes(spec: Spec) -> bool:
    """Return whether only new nodes get a change, as in a group that the cloud manages."""
    return spec.kind == "group" and cloud_of(spec).scales_groups


def usage_item(node: Node) -> str:
    return f"{node.name} {node.id}"


def _offer_for(spec: Spec, machine: Machine) -> Offer:
    """Return the offer that the machine was ordered under, else the bundled one."""
    ordered = [template.offer for template in reversed(spec.templates)]
    if offer := next(filter(machine.is_sold_as, ordered), None):
        return offer
    listed = machine.listed_offers(spec.offer.provider)
    if len(listed) == 1:
        return listed[0]
    return replace(
        spec.offer, machine=machine.type, hourly=None, spot_hourly=None, flex_hourly=None
    )


def _node_prices(spec: Spec, nodes: Iterable[Node]) -> dict[Node, float | None]:
    @cache
    def hourly(machine: Machine | None, is_running: bool) -> float | None:
        priced = unparked = replace(spec, parked=False)  # a park may not have got to this node
        if machine:
            disk_gb = machine.disk_gb or spec.profile.node.disk_gb
            node = replace(spec.profile.node.paid_as(machine.pricing), disk_gb=disk_gb)
            offer = _offer_for(spec, machine)
            priced = unparked.using(replace(spec.template, offer=offer, node=node))
        return (
            cloud_of(spec)
            .cost(priced)
            .total({"node": 1, "running" if is_running else "stopped": 1})
        )

    def price(node: Node) -> float | None:
        # Only the profile knows a server's price, and a failed create was what the spec asked for.
        is_known = node.machine or node.never_started or spec.kind == "servers"
        return hourly(node.machine, not node.is_released) if is_known else None

    return {node: price(node) for node in nodes}


def _is_unlisted(spec: Spec, inventory: Inventory) -> bool:
    """Return whether a group or pool exists whose nodes the cloud has never listed for us."""
    kinds = (cloud_of(spec).resource_type(each.type) for each in inventory.resources)
    return inventory.wanted is None and any(kind.role == "pool" or kind.removal for kind in kinds)


def billed_items(record: Record) -> dict[str, float | None]:
    """Return each thing that bills now, with its price per hour."""
    if not (spec := record.live_spec):
        return {}
    cloud, inventory = cloud_of(spec), record.inventory
    cost = cloud.cost(spec)
    if record.state == "deployed" and _is_unlisted(spec, inventory):
        return {f"{spec.prefix} at its minimum": cost.min_hourly}
    prices = {usage_item(n): hourly for n, hourly in _node_prices(spec, inventory.nodes).items()}
    for resource in inventory.resources:
        kind = cloud.resource_type(resource.type)
        if kind.role == "data":
            size = resource.size_gb or spec.profile.node.data_disk_gb
            sized = replace(spec.template, node=replace(spec.profile.node, data_disk_gb=size))
            prices[resource.name] = cloud.cost(spec.using(sized)).total({"disk": 1})
        elif kind.role == "pool" or kind.removal:
            prices[f"{spec.prefix} fees"] = cost.total({"fleet": 1})
    return {item: hourly for item, hourly in prices.items() if hourly != 0}


def last_seen_hourly(record: Record) -> float | None:
    """Return the price of what was last seen to exist."""
    spec = record.live_spec
    may_differ = spec and (keeps_outdated_nodes(spec) or spec.ever_autoscaled)
    is_unknown = spec and may_differ and _is_unlisted(spec, record.inventory)
    return None if is_unknown else add(billed_items(record).values())


def current_hourly(record: Record) -> float | None:
    """Return the price of what exists or is being made. After an interruption it is unknown."""
    spec, running = record.spec, record.operation
    if record.next_round or (running and record.state == "busy" and record.inventory.queue):
        return last_seen_hourly(record)
    if record.state == "busy" and spec and running and traits_of(running.action).adds_nodes:
        cost = cost_once_applied(spec, record.inventory)
        size = len(spec.slots) or min(max(len(record.nodes), cost.fewest), cost.most)
        return cost.hourly(0, size) if cost.stopped else cost.hourly(size)
    return None if record.state == "interrupted" else last_seen_hourly(record)


def cost_once_applied(spec: Spec, inventory: Inventory) -> Cost:
    """Return the cost of a spec, with the surcharge for the dearer nodes that would outlast it."""
    cloud = cloud_of(spec)
    cost = cloud.cost(spec)
    staying: list[float | None] = []
    by_name = {node.name: replace(node, state="running") for node in inventory.nodes}
    for slot in spec.slots:
        name, declared = spec.node_name(slot), spec.for_slot(slot)
        if name in inventory.resized and declared.template.makes(inventory.resized[name]):
            staying += _node_prices(spec, [by_name[name]]).values()  # Pulumi sees nothing to change
        elif slot in spec.held_back:
            staying.append(cloud.cost(declared).hourly(1))
    if keeps_outdated_nodes(spec):
        old = [n for n in by_name.values() if not n.machine or spec.is_outdated(n.machine)]
        here = [n for n in old if not n.machine or n.machine.is_in(spec.offer)]
        staying += [None] if _is_unlisted(spec, inventory) else _node_prices(spec, here).values()
    if not staying:
        return cost
    new, extra = cost.hourly(1), None
    if new is not None and None not in staying:
        extra = sum(sorted(max(0, (old or 0) - new) for old in staying)[-cost.most :])
    return replace(cost, charges=(*cost.charges, Charge("outdated nodes", extra, "fleet")))


def cost_now(record: Record) -> Cost:
    """Return the cost of its spec, or that of what exists if the spec does not cover it."""
    assert record.spec
    cost, hourly = cost_once_applied(record.spec, record.inventory), current_hourly(record)
    low, high = cost.min_hourly, cost.max_hourly
    fits = hourly is None or low is None or high is None or low - 1e-4 <= hourly <= high + 1e-4
    if fits and record.state not in ("failed", "interrupted"):
        return cost
    return replace(cost, charges=(Charge("what exists", hourly, "fleet"),))


def format_total_hourly(records: Iterable[Record]) -> str:
    """Return the price per hour in each currency, and how many fleets' price is unknown."""
    known: dict[str, float] = defaultdict(float)
    unknown = 0
    for record in records:
        if record.state not in ("saved", "destroyed"):
            hourly = current_hourly(record)
            if hourly is None or not record.spec:
                unknown += 1
            elif hourly:
                known[record.spec.offer.currency] += hourly
    parts = [f"{money(amount, currency)}/h" for currency, amount in sorted(known.items())]
    parts += [f"{unknown} of unknown price"] if unknown else []
    return " + ".join(parts) or "nothing billing"
