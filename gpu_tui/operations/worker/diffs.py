"""A review as people read it: each changed script or list as one diff, and no secret."""

from functools import cached_property
from typing import Any

from msgspec.structs import replace

from gpu_tui.base.masking import HIDDEN, masked
from gpu_tui.base.properties import value_at
from gpu_tui.model.spec import slot_of
from gpu_tui.operations.messages import Change, Diff, Property, Review, Value
from gpu_tui.operations.worker import user_data
from gpu_tui.operations.worker.engine.stack import FleetStack
from gpu_tui.operations.worker.line_diff import MOST_LINES, list_diff, text_diff

MOST_LINES_IN_ALL = 1000


def with_diffs(review: Review, stack: FleetStack) -> Review:
    """Return the review with diffs in place of its properties' whole values."""
    differ = _Differ(review, stack)
    changes = tuple(
        replace(change, properties=tuple(differ.shown(change, each) for each in change.properties))
        for change in review.changes
    )
    diffs = (replace(diff, steps=tuple(names)) for diff, names in differ.diffs.values())
    return replace(review, changes=changes, diffs=tuple(diffs))


class _Differ:
    def __init__(self, review: Review, stack: FleetStack) -> None:
        self._review, self._stack, self._scrub = review, stack, stack.runner.scrub
        specs = filter(None, (review.spec, review.deployed))
        self._scripts = {t.boot.startup_script for s in specs for t in s.templates if t.boot}
        self._room = MOST_LINES_IN_ALL
        self.diffs: dict[tuple[str, Value, Value], tuple[Diff, list[str]]] = {}

    def shown(self, change: Change, changed: Property) -> Property:
        old, new = (text and masked([text], self._scrub)[0] for text in (changed.old, changed.new))
        diffs = []
        for key in self._differing(change, changed) if change.op != "create" else ():
            if key not in self.diffs:
                self.diffs[key] = self._diff(*key), []
            self.diffs[key][1].append(change.name)
            diffs.append(self.diffs[key][0])
        added, removed = sum(each.added for each in diffs), sum(each.removed for each in diffs)
        summary = f"{added} added, {removed} removed" if diffs else ""
        return replace(changed, old=old, new=new, values=None, summary=summary)

    def _differing(self, change: Change, changed: Property) -> list[tuple[str, Value, Value]]:
        """Return the title and both sides of each text or list that differs in a property."""
        is_user_data, values = user_data.is_user_data(changed.path), changed.values
        if is_user_data and changed.new == HIDDEN:
            values = self._hidden_user_data(change, changed.path)
        if not values:
            return []
        old, new = values
        if not (is_user_data and isinstance(old, str) and isinstance(new, str)):
            is_script = changed.path.endswith(".startup_script")  # an adopted server's
            return [(user_data.SCRIPT if is_script else changed.path, old, new)]
        before, after = (
            user_data.parts(each, self._scripts) if each else {} for each in (old, new)
        )
        found = ((title, before.get(title, ""), after.get(title, "")) for title in after | before)
        return [each for each in found if each[1] != each[2]]

    def _hidden_user_data(self, change: Change, path: str) -> tuple[str, str] | None:
        """Return both sides where the provider calls all user data secret, as OVHcloud's does."""
        spec = self._review.spec
        if not spec or self._review.action == "refresh":  # whose new side is the cloud's
            return None
        old = value_at(self._stored_inputs.get(change.urn), path)
        new = spec.for_slot(slot_of(change.name)).user_data
        return (old, new) if isinstance(old, str) else None

    @cached_property
    def _stored_inputs(self) -> dict[str, Any]:
        return self._stack.decrypted_inputs()

    def _diff(self, title: str, old: Value, new: Value) -> Diff:
        room = min(self._room, MOST_LINES)
        if isinstance(old, str) and isinstance(new, str):
            diff = text_diff(title, old, new, self._scrub, room)
        else:
            diff = list_diff(title, old, new, self._scrub, room)
        self._room -= len(diff.lines)
        return diff
