"""A profile's keys as the texts of a form, and what any such texts would deploy."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, InvalidFile, Mistake, UsageError
from gpu_tui.base.properties import value_at
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.registry import cloud_named, cloud_of, clouds
from gpu_tui.model.candidate import Candidate
from gpu_tui.model.cost import Cost
from gpu_tui.model.spec import Spec
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import STAND_IN_ID, candidates_of, resolve
from gpu_tui.planning.shapes import unsupported_keys
from gpu_tui.planning.validate import profile_from_table
from gpu_tui.profiles import forms, toml_in
from gpu_tui.profiles.model import KINDS, Profile
from gpu_tui.profiles.schema import keys
from gpu_tui.profiles.toml_out import changed
from gpu_tui.profiles.values import BadValue, folded

Texts = Mapping[str, str]  # by dotted key

_OWN = (pair for cloud in clouds().values() for pair in keys(cloud.settings, f"{cloud.name}."))
KEYS = {path: key for path, key in (*keys(Profile), *_OWN) if path != "version"}


class Outcome(Struct, frozen=True):
    """A form's mistakes, or else its candidates, with the spec and cost of the first."""

    mistakes: tuple[Mistake, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    spec: Spec | None = None
    cost: Cost | None = None


def field_of(mistake: Mistake) -> str:
    return re.sub(r"\[.*", "", mistake.key)


def entries(texts: Texts, path: str) -> list[str]:
    """Return the values in a field that holds one or several. Unreadable text holds none."""
    try:
        value = forms.as_value(texts[path], KEYS[path])
    except BadValue:
        return []  # the mistake is shown beside its field
    values = value if isinstance(value, list) else [] if value is None else [value]
    return [str(each).lower() if isinstance(each, bool) else str(each) for each in values]


def named_clouds(texts: Texts) -> list[Cloud]:
    """Return the form's clouds: all of them for `any`, or while the provider is being typed."""
    try:
        named = [cloud_named(each) for each in entries(texts, "provider")]
    except UsageError:
        named = []
    return named or list(clouds().values())


def possible_clouds(texts: Texts) -> list[Cloud]:
    """Return those of the form's clouds that have its kind, or all of them if none has."""
    named, kind = named_clouds(texts), folded(texts["kind"])
    return [cloud for cloud in named if kind in cloud.kinds] or named


def inapplicable(texts: Texts) -> set[str]:
    """Return the keys that none of the form's clouds can honour for its kind."""
    allowed = possible_clouds(texts)
    others = clouds().keys() - {cloud.name for cloud in allowed}
    paths = {path for path in KEYS if path.partition(".")[0] in others}
    if (kind := folded(texts["kind"])) in KINDS:
        paths |= set.intersection(*(set(unsupported_keys(cloud, kind)) for cloud in allowed))
    return paths


class Draft:
    """One fleet's profile as it was when the form opened."""

    def __init__(self, name: str, path: Path, text: str, context: Context) -> None:
        self.name, self.path, self.text, self.context = name, path, text, context
        self._table = toml_in.parse(text, path)
        self._values = {key: value_at(self._table, key) for key in KEYS}
        self.initial = {key: forms.as_text(self._values[key], KEYS[key]) for key in KEYS}

    def changes(self, texts: Texts) -> tuple[dict[str, Any], list[Mistake]]:
        """Return the values of the changed fields only, so that all else stays as written."""
        changes, mistakes = {}, []
        for path, text in texts.items():
            if text != self.initial[path]:
                try:
                    changes[path] = forms.as_value(text, KEYS[path], self._values[path])
                except BadValue as problem:
                    mistakes.append(Mistake(path, str(problem)))
        return changes, mistakes

    def changed_on_both_sides(self, texts: Texts, on_disk: str) -> list[str]:
        table, ours = toml_in.parse(on_disk, self.path), self.changes(texts)[0]
        return [key for key in ours if value_at(table, key) not in (self._values[key], ours[key])]

    def evaluate(self, texts: Texts, on_disk: str | None = None) -> Outcome:
        """Return the outcome of the changed fields, put on the first text or on a newer one."""
        table = self._table if on_disk is None else toml_in.parse(on_disk, self.path)
        changes, mistakes = self.changes(texts)
        try:
            profile = profile_from_table(changed(table, changes), self.path, self.context)
            if "name" in changes and profile.name != self.name:
                problem = "cannot be changed here. Press m in the list of fleets to rename it."
                mistakes.append(Mistake("name", problem))
            if not mistakes:
                return self._outcome_of(profile)
        except InvalidFile as error:
            mistakes += error.mistakes
        except GpuTuiError as error:
            mistakes.append(Mistake("", str(error)))
        return Outcome(tuple(mistakes))

    def _outcome_of(self, profile: Profile) -> Outcome:
        candidates = candidates_of(profile, self.context).candidates
        if self.context.deployed:  # it stays as near as it can to what it has
            candidates = candidates[:1]
        spec = resolve(profile, self.context, STAND_IN_ID, candidates[0], keys=())
        return Outcome((), candidates, spec, cloud_of(spec).cost(spec))
