"""From a preview's events to what changes, and what each change does to data."""

import json
from collections.abc import Container, Iterable, Iterator
from typing import Any

from gpu_tui.base.properties import UNKNOWN, differences, is_secret
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.resources import IN_PLACE, Effect, Harm, ResourceType
from gpu_tui.fleets.progress import is_cloud_resource, urn_name
from gpu_tui.operations.messages import Change, Op, Property

Metadata = dict[str, Any]
# Beside a `replace` step, these two are its halves. Alone, they finish an earlier replacement.
_OPS: dict[str, Op] = {
    "create": "create",
    "update": "update",
    "replace": "replace",
    "delete": "delete",
    "create-replacement": "create",
    "delete-replaced": "delete",
}
_GONE = Effect(Harm.WIPE, "is gone from the cloud; the next `up` makes it anew")
_ALREADY_DELETED = Effect(Harm.NONE, "the old one is already deleted")
_DRIFTED = Effect(Harm.NONE, "was changed outside gpu-tui; the next `up` changes it back")


def _steps(events: Iterable[dict[str, Any]], kind: str) -> list[Metadata]:
    steps = (event[kind]["metadata"] for event in events if kind in event)
    return [step for step in steps if is_cloud_resource(step["urn"])]


def planned_changes(
    events: list[dict[str, Any]], cloud: Cloud, deleted: Container[str] = ()
) -> tuple[Change, ...]:
    steps = _steps(events, "resourcePreEvent")
    replaced = {step["urn"] for step in steps if step["op"] == "replace"}
    changes = [
        _change(step, cloud.resource_type(step["type"]), step["urn"] in deleted)
        for step in steps
        if step["op"] in _OPS and (step["op"] == "replace" or step["urn"] not in replaced)
    ]
    return _ordered(changes)


def unchanged_count(events: list[dict[str, Any]]) -> int:
    return sum(step["op"] == "same" for step in _steps(events, "resourcePreEvent"))


def drift(events: list[dict[str, Any]], cloud: Cloud) -> tuple[Change, ...]:
    changes = []
    for step in _steps(events, "resOutputsEvent"):
        old, new = ((step.get(side) or {}).get("outputs") for side in ("old", "new"))
        title = cloud.resource_type(step["type"]).title
        if step["op"] == "delete":
            changes.append(Change(step["urn"], urn_name(step["urn"]), title, "delete", _GONE, ()))
        elif step["op"] == "update":
            found = tuple(Property(p, _shown(a), _shown(b)) for p, a, b in differences(old, new))
            changes.append(
                Change(step["urn"], urn_name(step["urn"]), title, "update", _DRIFTED, found)
            )
    return _ordered(changes)


def _ordered(changes: list[Change]) -> tuple[Change, ...]:
    """The most harmful first; then by name, with node-2 before node-10."""
    return tuple(
        sorted(changes, key=lambda c: (-c.harm, c.name.split("-")[0], len(c.name), c.name))
    )


def _change(step: Metadata, kind: ResourceType, is_deleted: bool) -> Change:
    op = _OPS[step["op"]]
    found = [] if op == "delete" else list(_differences(step))
    effect = None
    if op in ("delete", "replace"):
        effect = _ALREADY_DELETED if is_deleted else kind.on_removal()
    elif op == "update":
        effects = [kind.on_update(*difference) for difference in found]
        effect = max(effects, key=lambda e: (e.harm, e != IN_PLACE), default=IN_PLACE)
    forcing = {_top(key) for key in step.get("keys") or ()}
    properties = (Property(p, _shown(a), _shown(b), _top(p) in forcing) for p, a, b in found)
    return Change(step["urn"], urn_name(step["urn"]), kind.title, op, effect, tuple(properties))


def _differences(step: Metadata) -> Iterator[tuple[str, Any, Any]]:
    old, new = step.get("old") or {}, step["new"].get("inputs") or {}
    found = list(differences(old.get("inputs") or {}, new))
    yield from found
    # What the provider reports and the inputs do not show is drift, or a secret.
    for key in sorted(set(step.get("diffs") or ()) - {_top(path) for path, _, _ in found}):
        yield key, (old.get("outputs") or {}).get(key), new.get(key)


def _top(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]


def _shown(value: Any) -> str | None:
    if value is None:
        return None
    if is_secret(value):
        return "[secret]"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.replace(UNKNOWN, "(known after deploy)")
    return text if len(text) <= 160 and "\n" not in text else f"({len(text)} characters)"
