"""The changes in a preview's events, and what each does to data."""

import json
import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from gpu_tui.base.masking import HIDDEN
from gpu_tui.base.properties import UNKNOWN, differences, is_secret, overlap, plain_path, value_at
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.effects import IN_PLACE, Effect, Harm, ResourceType
from gpu_tui.fleets.progress import is_cloud_resource, urn_name
from gpu_tui.model.spec import Spec
from gpu_tui.operations.messages import Change, Changes, Op, Property, Value
from gpu_tui.operations.worker.engine.sdk import Event

Metadata = dict[str, Any]
Difference = tuple[str, Any, Any]
# Beside a `replace` step, these two are its halves. Alone, they finish an earlier replacement.
_OPS: dict[str, Op] = {
    "create": "create",
    "update": "update",
    "replace": "replace",
    "delete": "delete",
    "create-replacement": "create",
    "delete-replaced": "delete",
}
_UNKNOWN_PATH = "__meta"  # the path that Pulumi's bridge gives when it cannot name the cause
_GONE = Effect(Harm.WIPE, "is gone from the cloud; the next `up` creates it again")
_ALREADY_DELETED = Effect(Harm.NONE, "the old one is already deleted")
_NEVER_STARTED = Effect(Harm.NONE, "nothing of it runs, and it holds nothing")
_DRIFTED = Effect(Harm.NONE, "was changed outside gpu-tui; the next `up` changes it back")


def _steps(events: Iterable[Event], kind: str) -> list[Metadata]:
    steps = (event[kind]["metadata"] for event in events if kind in event)
    return [step for step in steps if is_cloud_resource(step["urn"])]


def steps_by_urn(events: list[Event]) -> dict[str, Metadata]:
    """Return each resource's update or replacement."""
    steps = _steps(events, "resourcePreEvent")
    return {step["urn"]: step for step in steps if step["op"] in ("update", "replace")}


def planned_changes(
    events: list[Event], cloud: Cloud, deleted: Container[str] = (), empty: Container[str] = ()
) -> Changes:
    """Return a preview's changes.

    `deleted` are the URNs that a failed replacement deleted; `empty` are those that never ran.
    """
    steps = _steps(events, "resourcePreEvent")
    replaced = {step["urn"] for step in steps if step["op"] == "replace"}
    keeps_pool = any(
        cloud.resource_type(step["type"]).role == "pool" and step["op"] in ("same", "update")
        for step in steps
    )
    changes = []
    for step in steps:
        if step["op"] in _OPS and (step["op"] == "replace" or step["urn"] not in replaced):
            kind, known = cloud.resource_type(step["type"]), None
            if step["op"] == "create" and keeps_pool:
                known = kind.addition
            elif step["urn"] in deleted and _OPS[step["op"]] != "create":
                known = _ALREADY_DELETED
            elif step["urn"] in empty and kind.role in ("node", "pool"):
                known = _NEVER_STARTED
            changes.append(_change(step, kind, known))
    return _sorted(changes)


def impossible_updates(events: list[Event], cloud: Cloud, spec: Spec) -> list[str]:
    """Return why the cloud would refuse planned updates, which its provider would still try."""
    updates = (step for step in steps_by_urn(events).values() if step["op"] == "update")
    reasons = (cloud.resource_type(s["type"]).refusal(_outputs(s), spec) for s in updates)
    return list(dict.fromkeys(filter(None, reasons)))


def unchanged_count(events: list[Event]) -> int:
    return sum(step["op"] == "same" for step in _steps(events, "resourcePreEvent"))


def drift(events: list[Event], cloud: Cloud, gone: Iterable[Metadata] = ()) -> Changes:
    """Return the changes that a refresh found. It skipped `gone`, known to be deleted."""
    changes = []
    for step in [*_steps(events, "resOutputsEvent"), *(each | {"op": "delete"} for each in gone)]:
        urn, title = step["urn"], cloud.resource_type(step["type"]).title
        if step["op"] == "delete":
            changes.append(Change(urn, urn_name(urn), title, "delete", _GONE, ()))
        elif step["op"] == "update":
            old, new = _outputs(step), _outputs(step, "new")
            found = _with_lists_whole(differences(old, new), old, new)
            properties = tuple(_property(*each) for each in found)
            changes.append(Change(urn, urn_name(urn), title, "update", _DRIFTED, properties))
    return _sorted(changes)


def _sorted(changes: list[Change]) -> Changes:
    """Sort the most harmful first, then by name, with node-2 before node-10."""
    return tuple(
        sorted(changes, key=lambda c: (-c.harm, c.name.split("-")[0], len(c.name), c.name))
    )


def _change(step: Metadata, kind: ResourceType, known: Effect | None) -> Change:
    """Return a step's change. `known` overrides the effect that the step would imply."""
    op, forcing = _OPS[step["op"]], _forcing_paths(step)
    found = [] if op == "delete" else list(_differences(step, forcing))
    by_path = {path: kind.on_update(path, old, new) for path, old, new in found if op != "create"}
    effects = {
        "create": [],
        "update": [IN_PLACE, *by_path.values()],
        "replace": [kind.on_replacement(), *(e for e in by_path.values() if e.harm)],
        "delete": [kind.on_removal()],
    }[op]
    effect = known or max(effects, key=lambda e: (e.harm, e != IN_PLACE), default=None)
    restarts = op == "update" and effect is not None and effect.harm == Harm.RESTART
    loses_ssd = restarts and kind.has_local_ssd(_outputs(step))
    if effect and loses_ssd:
        effect = Effect(effect.harm, f"{effect.text}, but its local SSD is wiped")
    wiping = [path for path, each in by_path.items() if each.harm >= Harm.WIPE]
    is_replaced = op == "replace" and kind.on_replacement().harm >= Harm.WIPE
    properties = (
        _property(path, old, new, any(overlap(path, key) for key in forcing))
        for path, old, new in _with_lists_whole(found, _inputs(step, "old"), _inputs(step, "new"))
    )
    return Change(
        step["urn"],
        urn_name(step["urn"]),
        kind.title,
        op,
        effect,
        tuple(properties),
        harmful_paths=tuple(forcing if is_replaced else [*forcing, *wiping]),
        wipes_local_ssd=loses_ssd,
    )


def _outputs(step: Metadata, side: str = "old") -> dict[str, Any]:
    return dict((step.get(side) or {}).get("outputs") or {})


def _inputs(step: Metadata, side: str) -> dict[str, Any]:
    return dict((step.get(side) or {}).get("inputs") or {})


def _reported(step: Metadata) -> dict[str, str]:
    """Return the paths at which the provider sees a difference, each with its kind."""
    detailed = step.get("detailedDiff") or {}
    paths = {
        plain_path(p): entry["diffKind"] for p, entry in detailed.items() if p != _UNKNOWN_PATH
    }
    return paths or dict.fromkeys(step.get("diffs") or (), "update")


def _forcing_paths(step: Metadata) -> list[str]:
    """Return the paths that force a replacement, as exactly as the provider reports them.

    Often it names only a block. Then any value in it that is set or removed may be the cause.
    """
    reported, inputs = _reported(step), (step.get("new") or {}).get("inputs")
    paths = [path for path, kind in reported.items() if kind.endswith("replace")]
    for block in () if paths else set(step.get("keys") or ()) - {"id", _UNKNOWN_PATH}:
        inside = (path for path in reported if overlap(path, block))
        real = [p for p in inside if reported[p] == "delete" or value_at(inputs, p) is not None]
        paths += real or [block]
    return sorted({re.sub(r"\[\d+\]$", "", path) for path in paths})


def _differences(step: Metadata, forcing: list[str]) -> Iterator[Difference]:
    old, new = _inputs(step, "old"), _inputs(step, "new")
    outputs, reported, edited = _outputs(step), _reported(step), []
    for path, before, after in differences(old, new):
        # An argument that the provider sees no difference in changes nothing, as when it is
        # left out and keeps its value.
        if step["op"] != "update" or not reported or any(overlap(path, p) for p in reported):
            edited.append(path)
            yield path, value_at(outputs, path) if before is None else before, after
    # What the inputs do not show is drift, or a secret. Under a replacement, all else is noise.
    for path in sorted(forcing if step["op"] == "replace" else reported):
        if not any(overlap(path, each) for each in edited):
            yield path, value_at(outputs, path), value_at(new, path)


def _with_lists_whole(found: Iterable[Difference], old: Any, new: Any) -> list[Difference]:
    """Return one difference for a list of blocks that gains or loses some, as firewall rules do.

    Compared by position, every later block would seem to have changed.
    """
    merged: dict[str, Difference] = {}
    for difference in found:
        parent = difference[0].partition("[")[0]
        before, after = value_at(old, parent), value_at(new, parent)
        if isinstance(before, list) and isinstance(after, list) and len(before) != len(after):
            merged[parent] = parent, before, after
        else:
            merged[difference[0]] = difference
    return list(merged.values())


def _property(path: str, old: Any, new: Any, forces_replacement: bool = False) -> Property:
    sides = [side for side in (old, new) if side is not None]
    values: tuple[Value, Value] | None = None
    if sides and old != new and all(isinstance(side, list) for side in sides):
        values = (
            (tuple(map(_text, old or ())), tuple(map(_text, new or ()))) if any(sides) else None
        )
    elif old != new and all(isinstance(side, str) and side != UNKNOWN for side in sides):
        values = None if all(map(_fits_a_line, sides)) else (old or "", new or "")
    return Property(path, _format(old), _format(new), forces_replacement, values)


def _format(value: Any) -> str | None:
    if value is None:
        return None
    text = _text(value)
    return text if _fits_a_line(text) else f"({len(text)} characters)"


def _fits_a_line(text: str) -> bool:
    return len(text) <= 160 and "\n" not in text


def _text(value: Any) -> str:
    value = _without_secrets(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.replace(UNKNOWN, "(known after deploy)")


def _without_secrets(value: Any) -> Any:
    """Return a value with its secrets hidden, and without the provider's own keys."""
    if is_secret(value):
        return HIDDEN
    if isinstance(value, dict):
        return {k: _without_secrets(v) for k, v in sorted(value.items()) if not k.startswith("__")}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
