"""The messages between a client and its worker. After `Begun`, the worker only writes a journal."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from gpu_tui.base.errors import Failed, Failure, GpuTuiError, UsageError
from gpu_tui.clouds.cloud import Check
from gpu_tui.clouds.effects import Effect, Harm
from gpu_tui.fleets.progress import step_name
from gpu_tui.fleets.record import LOCKED, Clock
from gpu_tui.model.actions import TRAITS, ActionName
from gpu_tui.model.candidate import Shortlist
from gpu_tui.model.cost import Cost
from gpu_tui.model.exposure import Enforcement, WorstCase
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec

Op = Literal["create", "update", "replace", "delete"]
SIGNS: dict[Op, str] = {"create": "+", "update": "~", "replace": "±", "delete": "-"}


class Warm(Struct, frozen=True, tag=True):
    """Load this cloud's SDK now: a request for it is likely."""

    provider: str


class Request(Struct, frozen=True, tag=True):
    """A request for a review. Nothing changes until `Apply`."""

    action: ActionName
    name: str
    text: str | None = None  # the profile; None means the one that is deployed
    path: str = ""
    count: int | None = None
    min: int | None = None
    max: int | None = None
    slots: tuple[int, ...] | None = None  # the nodes that the watcher wants in a group
    nodes: tuple[str, ...] = ()  # for `reboot`, `replace` and `remove`, as `pick_node` reads them
    ready_timeout: int = 0  # for `up --rolling`: the seconds that each node gets
    seconds: int = 0  # for `extend`
    reason: str = ""  # why the watcher acts
    fleet_id: str = ""  # for `adopt`

    @property
    def has_size(self) -> bool:
        """Whether a user asked for another size."""
        return self.action == "remove" or (self.count, self.min, self.max) != (None, None, None)


class Apply(Struct, frozen=True, tag=True):
    """Consent to the last review."""

    delete_data: bool = False
    break_lock: bool = False
    spare_teammates: bool = False  # nobody has read the review, so it may not override one
    allow_replace: bool = False  # also where neither the profile nor the cloud explains it


class Sync(Struct, frozen=True, tag=True):
    """Bring records up to date with a shared backend: one fleet's, or all."""

    name: str | None = None


Value = str | tuple[str, ...]  # a text, or a list's entries


class Property(Struct, frozen=True):
    path: str
    old: str | None
    new: str | None
    forces_replacement: bool = False
    values: tuple[Value, Value] | None = None  # whole, if it needs a diff. They stay in the worker.
    summary: str = ""  # of its diffs, in place of `old` and `new`

    def __str__(self) -> str:
        values = f"{self.old or '(unset)'} → {self.new or '(unset)'}" if self.old else self.new
        note = " (forces replacement)" if self.forces_replacement else ""
        return f"{self.path}: {self.summary or values}{note}"


class Diff(Struct, frozen=True):
    """A change to a text or a list, once for all the steps that make it."""

    title: str
    lines: tuple[str, ...]  # each begins with `+`, `-`, a space, or `@@` for a line number
    added: int
    removed: int
    note: str = ""  # what is left out
    steps: tuple[str, ...] = ()

    @property
    def heading(self) -> str:
        first, *others = self.steps
        return f"{self.title} ({first}{f' and {len(others)} more' if others else ''})"


class Change(Struct, frozen=True):
    urn: str
    name: str
    title: str
    op: Op
    effect: Effect | None
    properties: tuple[Property, ...]
    harmful_paths: tuple[str, ...] = ()  # the properties for which it replaces or wipes something
    unexplained: bool = False  # by the action, the profile or the cloud: see `worker/guard.py`
    wipes_local_ssd: bool = False

    @property
    def verb(self) -> str:
        return step_name(self.urn, self.op)

    @property
    def harm(self) -> Harm:
        return self.effect.harm if self.effect else Harm.NONE


Changes = tuple[Change, ...]


class LockHolder(Struct, frozen=True):
    who: str
    since: str
    alive: bool | None  # None for a process on another host

    def __str__(self) -> str:
        status = {True: "is alive", False: "is dead", None: "cannot be checked from here"}
        return f"Locked by {self.who} since {self.since}; that process {status[self.alive]}."


class Pending(Struct, frozen=True):
    """A create that never reported back, and its id if the cloud has it."""

    urn: str
    name: str
    found_id: str | None

    def __str__(self) -> str:
        if self.found_id:
            return f"{self.name} exists in the cloud, and will be adopted."
        return f"{self.name} was never made, and will be forgotten."


class Review(Struct, frozen=True, tag=True, kw_only=True):
    action: ActionName
    name: str
    spec: Spec | None  # as it will be
    deployed: Spec | None
    shortlist: Shortlist | None = None  # all that a search may try. `spec` is for the first.
    clock: Clock | None = None
    changes: Changes = ()
    diffs: tuple[Diff, ...] = ()
    unchanged: int = 0
    cost_before: Cost | None = None
    cost_after: Cost | None = None
    is_second_hand: bool = False  # the price of `spec` is not from its cloud itself
    notes: tuple[str, ...] = ()
    limits: tuple[Enforcement, ...] = ()  # these two are in the notes as well
    worst_case: WorstCase | None = None
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    holders: tuple[LockHolder, ...] = ()
    pending: tuple[Pending, ...] = ()
    untuned: tuple[Node, ...] = ()  # nodes that will be given this release's host settings
    overrides: str = ""  # the warning, if this undoes what a teammate deployed
    refusal: Failure | None = None  # why it cannot be applied
    findings: str = ""  # the tally of an action that changes nothing in the cloud
    ends_fleet: bool = False
    needless: bool = False  # applying it would change nothing at all

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(change.op for change in self.changes)
        return {op: counts[op] for op in SIGNS}

    @property
    def tally(self) -> str:
        if self.findings:
            return self.findings
        verbs: dict[str, str] = {change.op: change.verb for change in self.changes}
        parts = [f"{n} to {verbs[op]}" for op, n in self.counts.items() if n]
        same = [f"{self.unchanged} unchanged"] if self.unchanged else []
        return f"{', '.join([*parts, *same])}." if parts else "No resource changes."

    @property
    def cost_lines(self) -> list[str]:
        before, after = self.cost_before, self.cost_after
        if not self.spec or not TRAITS[self.action].changes_cloud:
            return []
        hourly = (cost.per_hour() if cost else "nothing" for cost in (before, after))
        monthly = (cost.per_month() if cost else "nothing" for cost in (before, after))
        lines = [f"Per hour: {' → '.join(hourly)}", f"Per month: {' → '.join(monthly)}"]
        if after:
            prices = "Third-party prices" if self.is_second_hand else "Prices"
            lines.append(
                f"{prices} of {self.spec.price_date}, without {', '.join(after.left_out)}."
            )
        return lines

    @property
    def asks_for_name(self) -> bool:
        return bool(self.ends_fleet or self.lost_disks or self.overrides or self.unexplained)

    @property
    def unexplained(self) -> str:
        """The warning, if the plan destroys something that nobody asked it to."""
        steps: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for change in self.changes:
            if change.unexplained:
                verb = "wipe nodes of" if change.op == "update" else change.op
                steps.setdefault((verb, change.harmful_paths), []).append(change.name)
        phrases = [
            f"{verb} {', '.join(names)}" + (f" because of {', '.join(paths)}" if paths else "")
            for (verb, paths), names in steps.items()
        ]
        if not phrases:
            return ""
        return (
            f"Pulumi would {', and '.join(phrases)}. "
            "No change to the profile or in the cloud explains that."
        )

    def warnings_beside(self, failure: Failure | None) -> list[str]:
        """Return each warning once, without any that a failure shown with them repeats."""
        said = failure.message if failure else ""
        return [warning for warning in dict.fromkeys(self.warnings) if warning not in said]

    def check_consent(self, consent: Apply) -> None:
        """Raise unless the consent covers all that applying this would do."""
        if self.refusal:
            raise Failed(self.refusal)
        if self.overrides and consent.spare_teammates:
            raise GpuTuiError(
                f"Nothing was changed. {self.overrides}",
                "If yours is another fleet, give it another name. To keep theirs, move your "
                "profile away. To apply yours anyway, add --overwrite.",
                kind="refused",
            )
        if self.unexplained and not consent.allow_replace:
            raise UsageError(
                f"Nothing was changed. {self.unexplained}",
                "If it was changed in the cloud, run `refresh` first. If not, please report this. "
                f"To go ahead anyway, run `up {self.name}` with --allow-replace.",
                kind="refused",
            )
        if self.lost_disks and not consent.delete_data:
            raise UsageError(
                f"This deletes data disks permanently: {', '.join(self.lost_disks)}.",
                "Add --delete-data if that is what you want.",
                kind="refused",
            )
        if self.has_foreign_lock and not consent.break_lock:
            raise GpuTuiError(
                "The lock is held from another host, and its holder may still be working.",
                "If you know that it has died, add --break-lock.",
                kind=LOCKED,
            )

    @property
    def lost_disks(self) -> list[str]:
        return [change.name for change in self.changes if change.harm == Harm.DATA]

    @property
    def has_foreign_lock(self) -> bool:
        return any(holder.alive is None for holder in self.holders)


class Working(Struct, frozen=True, tag=True):
    message: str


class Begun(Struct, frozen=True, tag=True):
    operation_id: str


class Synced(Struct, frozen=True, tag=True):
    problems: tuple[str, ...] = ()


class Refused(Struct, frozen=True, tag=True):
    failure: Failure


ToWorker = Warm | Request | Apply | Sync
FromWorker = Working | Review | Begun | Synced | Refused
