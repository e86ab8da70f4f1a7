"""Nodes that a change of machine, place or Spot has not reached, and that bill as before."""

from collections import Counter

from msgspec.structs import replace

from gpu_tui.base.text import pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import Record
from gpu_tui.model.cost import Charge, Cost
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Placement, Spec

MAKER = ""  # in place of a node's name: the group or pool that makes the nodes


def outlast_a_change(spec: Spec) -> bool:
    """A managed group gives a change only to new nodes, even when it succeeds."""
    return spec.kind == "group" and cloud_of(spec).scales_groups


def build_of(record: Record, name: str) -> Placement:
    """A node that has not been seen before is what its group or pool makes."""
    assert record.spec
    if record.state == "deployed" and not outlast_a_change(record.spec):
        return record.spec.build
    return record.builds.get(name) or record.builds.get(MAKER) or record.spec.build


def holdovers(record: Record) -> dict[str, Placement]:
    """By name, those of the record's nodes that are not what its spec says."""
    if not (record.builds and (spec := record.live_spec)):
        return {}
    builds = {node.name: build_of(record, node.name) for node in record.nodes}
    return {name: build for name, build in builds.items() if not build.is_like(spec.build)}


def under(record: Record, spec: Spec | None, marks: dict[str, str] | None = None) -> Record:
    """The record with another spec. A node, or its maker, is what it was until its mark changes."""
    was, marks = record.live_spec, record.marks if marks is None else marks
    if not (was and spec and was.id == spec.id and spec.kind != "servers"):
        return replace(record, spec=spec, builds={}, marks=marks)
    names = [node.name for node in record.nodes]
    if marks.get(MAKER) != record.marks.get(MAKER):
        names = [node.name for node in record.nodes if not _came_of_the_change(record, node, marks)]
    if MAKER in marks:
        names.append(MAKER)
    builds = {n: build_of(record, n) for n in names if marks.get(n) == record.marks.get(n)}
    if builds.get(MAKER, spec.build).is_like(spec.build):
        builds = {name: build for name, build in builds.items() if not build.is_like(spec.build)}
    return replace(record, spec=spec, builds=builds, marks=marks)


def _came_of_the_change(record: Record, node: Node, marks: dict[str, str]) -> bool:
    """Its template tells best: a new node can be seen before a teammate's change is known, and
    an old one be made during ours."""
    was_used, is_used = (
        any(link.endswith(f"/{node.template}") for link in each.get(MAKER, "").split())
        for each in (record.marks, marks)
    )
    if node.template and was_used != is_used:
        return is_used
    return bool(record.operation) and node.name not in record.builds


def cost_with_holdovers(record: Record, spec: Spec) -> Cost:
    """Once `spec` is applied, with the dearer nodes that would outlast it."""
    cloud, was = cloud_of(spec), record.live_spec
    cost = cloud.cost(spec)
    if not (was and outlast_a_change(spec)):
        return cost
    staying = [
        cloud.cost(spec.built_as(build)).hourly(1)
        for build in holdovers(under(record, spec)).values()
        if build.offer.location == spec.location
    ]
    if not staying:
        return cost
    new, extra = cost.hourly(1), None
    if new is not None and None not in staying:
        extra = sum(sorted(max(0, (old or 0) - new) for old in staying)[-cost.most :])
    return replace(cost, charges=(*cost.charges, Charge("nodes of a former build", extra, "fleet")))


def describe(record: Record) -> str:
    """Empty if all nodes are as the spec says."""

    def verb(count: int) -> str:
        if record.state in ("busy", "interrupted"):
            return "may still be"
        return "is still" if count == 1 else "are still"

    counts = Counter(map(str, holdovers(record).values()))
    return " ".join(f"{pluralize(n, 'node')} {verb(n)} {build}." for build, n in counts.items())
