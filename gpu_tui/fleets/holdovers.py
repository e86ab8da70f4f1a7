"""Nodes that a change of machine, place or Spot has not reached, and that bill as before."""

from collections import Counter

from msgspec.structs import replace

from gpu_tui.base.text import counted
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.spec import Build, Spec
from gpu_tui.fleets.record import Record


def outlast_a_change(spec: Spec) -> bool:
    """A managed group gives a change only to new nodes, even when it succeeds."""
    return spec.kind == "group" and cloud_of(spec).scales_groups


def holdovers(record: Record) -> dict[str, Build]:
    """By name, those of the record's nodes that are not what its spec says."""
    spec = record.live_spec
    if not (spec and record.holdovers):
        return {}
    if record.state == "deployed" and not outlast_a_change(spec):
        return {}
    names = (node.name for node in record.nodes)
    return {name: record.holdovers[name] for name in names if name in record.holdovers}


def under(record: Record, spec: Spec | None, marks: dict[str, str] | None = None) -> Record:
    """The record with another spec. A node stays what it was until its mark changes."""
    was, earlier = record.live_spec, holdovers(record)
    marks = record.marks if marks is None else marks
    kept = {}
    if was and spec and was.id == spec.id and spec.kind != "servers":
        for node in record.nodes:
            build = earlier.get(node.name, was.build)
            if not build.is_like(spec.build) and marks.get(node.name) == record.marks.get(
                node.name
            ):
                kept[node.name] = build
    return replace(record, spec=spec, holdovers=kept, marks=marks)


def describe(record: Record) -> str:
    """Empty if all nodes are as the spec says."""
    counts = Counter(map(str, holdovers(record).values()))
    return " ".join(
        f"{counted(count, 'node')} {'is' if count == 1 else 'are'} still {build}."
        for build, count in counts.items()
    )
