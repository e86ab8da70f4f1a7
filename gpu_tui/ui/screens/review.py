"""Pulumi's preview beside the cost, and the one key that applies it."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from gpu_tui.base.errors import Failure, GpuTuiError, UsageError
from gpu_tui.base.text import money
from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import verb_for
from gpu_tui.fleets.overview import Fleet
from gpu_tui.model.actions import TRAITS
from gpu_tui.model.candidate import Shortlist
from gpu_tui.model.candidate_text import dearest
from gpu_tui.model.candidate_text import remarks as list_remarks
from gpu_tui.operations.client import Client
from gpu_tui.operations.messages import SIGNS, Apply, Diff, Request, Review
from gpu_tui.operations.requests import request_for
from gpu_tui.ui.dialogs import Prompt, Reader, confirmed
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.deploy import DeployPage
from gpu_tui.ui.widgets.candidates import COLUMNS, candidate_rows
from gpu_tui.ui.widgets.lines import Line, Span, Tone
from gpu_tui.ui.widgets.price import charge_label, per
from gpu_tui.ui.widgets.table import Table
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs
from gpu_tui.watch.daemon import refresh_watcher

_OP_TONES: dict[str, Tone] = {"create": "success", "update": "warning"}
_DIFF_TONES: dict[str, Tone] = {"+": "success", "-": "error"}
_MARKS: dict[str, tuple[str, Tone]] = {
    "failed": ("✗", "error"),
    "unknown": ("?", "warning"),
    "ok": ("✓", "muted"),
}


def tree(review: Review, all_properties: bool) -> Iterator[Line]:
    yield [(review.name, "bold"), (f": {review.tally}", "")]
    for finding in (*review.holders, *review.pending):
        yield [(f"• {finding}", "")]
    for change in review.changes:
        branch, trunk = ("└─ ", "   ") if change is review.changes[-1] else ("├─ ", "│  ")
        tone = _OP_TONES.get(change.op, "error")
        op = change.verb.upper() if tone == "error" else change.verb
        is_step = TRAITS[review.action].changes_cloud  # else it is drift that was found
        label = f"{SIGNS[change.op]} {op} {change.name}" if is_step else change.name
        what = "" if change.name.startswith(change.title) else f" ({change.title})"
        yield [(branch, "muted"), (label, tone), (what, "muted")]
        if change.effect:
            warning: Tone = "error" if change.harm >= Harm.WIPE else "warning"
            effect = f"! {change.effect.text}" if change.harm else change.effect.text
            yield [(f"{trunk}  ", "muted"), (effect, warning if change.harm else "muted")]
        if all_properties or change.op != "create":
            for changed in change.properties:
                yield [(f"{trunk}  ", "muted"), (f"• {changed}", "")]
        for diff in review.diffs:
            if diff.steps[0] == change.name:
                yield from ([(f"{trunk}  ", "muted"), span] for span in _diff_spans(diff))


def _diff_spans(diff: Diff) -> Iterator[Span]:
    yield diff.heading, "bold"
    for line in diff.lines:
        yield line.expandtabs(4), _DIFF_TONES.get(line[0], "muted")
    if diff.note:
        yield diff.note, "warning"


def costs(review: Review) -> Iterator[Line]:
    changes_cost = bool(review.cost_lines)
    sides = {"Now": review.cost_before} | ({"After": review.cost_after} if changes_cost else {})
    for title, cost in sides.items():
        yield [(f"{title:6}", "muted"), (per(cost.per_hour(), "h") if cost else "nothing", "bold")]
        if cost and cost.max_hourly is not None:
            yield [(f"      {cost.per_month()} a month", "")]
    if review.cost_after and changes_cost:
        yield ()
        for charge in review.cost_after.charges:
            price = money(charge.hourly, review.cost_after.currency)
            yield [(f"• {price} {charge_label(charge)}", "muted")]


def remarks(review: Review) -> Iterator[Line]:
    """Yield warnings and notes, the most pressing first: a small terminal shows only a few."""
    if review.refusal:
        yield from failure_lines(review.refusal)
    if review.lost_disks:
        yield [(f"! Deletes data disks permanently: {', '.join(review.lost_disks)}.", "error")]

    def checks(*results: str) -> Iterator[Line]:
        for check in review.checks:
            if check.result in results:
                mark, tone = _MARKS[check.result]
                unknown = "unknown. " if check.result == "unknown" else ""
                yield [(f"{mark} {check.title}: {unknown}{check.detail} {check.hint}", tone)]

    yield from checks("failed")
    if review.shortlist:
        yield from paragraphs("\n".join(f"• {each}" for each in list_remarks(review.shortlist)))
    warnings = review.warnings_beside(review.refusal)
    yield from paragraphs("\n".join(f"! {warning}" for warning in warnings), "warning")
    yield from paragraphs("\n".join(f"• {note}" for note in review.notes))
    yield from checks("unknown")
    yield from checks("ok")
    yield from paragraphs("\n".join(review.cost_lines[2:]), "muted")


def _choices(review: Review | None) -> Shortlist | None:
    """Return the list of a search that has more than one candidate."""
    return (
        review.shortlist
        if review and review.shortlist and review.shortlist.candidates[1:]
        else None
    )


class ReviewPage(Page):
    AUTO_FOCUS = "#review-top > TextPane"  # the plan, and not the hidden list before it
    BINDINGS = [
        Binding("y", "apply", "apply", tooltip="Apply exactly this plan"),
        Binding("l", "switch", "plan/list", tooltip="Show the first candidate's plan, or the list"),
        Binding("p", "properties", "properties", tooltip="Show new resources' properties too"),
        Binding("f", "full", "full", tooltip="Plan on the full screen"),
        Binding("r", "again", "review again", tooltip="Review again"),
        Binding("o", "original", "original text", tooltip="Show the error's original text"),
    ]

    def __init__(self, fleet: Fleet, request: Request, then: str = "") -> None:
        super().__init__()
        self._then = then
        self.following = fleet.name
        self._verb = verb_for(request.action, fleet.spec.profile.provider if fleet.spec else "")
        self.heading = f"Review: {self._verb} {fleet.name}"
        self.review: Review | None = None
        self._prepare(fleet, request)
        self._failure: Failure | None = None
        self._is_full = self._all_properties = self._working = self._is_applicable = False
        self._summary = TextPane(classes="plain fitted")
        self._tree = TextPane(classes="boxed", title="Plan")
        self._list = Table(id="candidates", classes="boxed", title="Candidates, in order")
        self._list.display = self._shows_plan = False
        self._cost = TextPane(id="cost", classes="boxed", title="Cost")
        self._notes = TextPane(id="review-notes", classes="boxed", title="Notes")

    def _prepare(self, fleet: Fleet, request: Request) -> None:
        self._fleet, self._request = fleet, request
        app, warn = self.app, partial(self.app.tell, severity="warning")
        self._client = Client(app.home, fleet, request, warn, refresh_watcher, app.take_worker)

    def body(self) -> ComposeResult:
        yield self._summary
        yield Horizontal(self._list, self._tree, self._cost, id="review-top")
        yield self._notes

    def on_mount(self) -> None:
        self._start()

    def on_unmount(self) -> None:
        self._client.close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        review = self.review
        available = {
            "apply": self._is_applicable and not self._working,
            "full": bool(review) and not self._list.display,
            "switch": bool(_choices(review)),
            "properties": bool(review and review.counts["create"]) and not self._list.display,
            "again": not self._working,
            "original": bool(self._failure and self._failure.detail),
        }
        return available.get(action, True)

    def action_again(self) -> None:
        """Review again, with the profile as it is now."""
        if self._request.text is not None:
            self._is_applicable = False  # even if the profile now has mistakes
            fleet = self.app.fleets.find(self._fleet.name)
            request = request_for(self.app.home, fleet, self._request.action)
            if request.text != self._request.text:
                self._client.close()
                self._prepare(fleet, replace(self._request, text=request.text, path=request.path))
        self._start()

    def _start(self) -> None:
        self.review, self._failure, self._working = None, None, True
        self._is_full = False  # a new review starts with its price and warnings in view
        self._show("Starting Pulumi…")
        self.run_worker(self._ask())  # ends with this screen

    async def _ask(self) -> None:
        try:
            review = self.review = await self._client.review(lambda step: self._show(f"{step}…"))
            self._failure = review.refusal
            self._is_applicable = not review.refusal and self._client.accept(review)
        except EXPECTED as error:
            self._fail(error)
        self._working = False
        self._show()

    def _fail(self, error: GpuTuiError | OSError) -> None:
        """Keep the error to show. The next try gets a new worker, in case this one is at fault."""
        self._client.close()
        self.review, self._failure, self._is_applicable = None, Failure.of(error), False

    def _show(self, status: str = "") -> None:
        review = self.review
        spec = review.spec if review else self._fleet.spec
        self._summary.show(paragraphs(spec.summary if spec else ""))
        if shortlist := _choices(review):
            self._summary.show(paragraphs(dearest(shortlist.candidates), "bold"))
            self._list.fill(COLUMNS, candidate_rows(shortlist))
        was_listed, is_listed = self._list.display, bool(shortlist) and not self._shows_plan
        self._list.display, self._tree.display = is_listed, not is_listed
        is_full = self._is_full and not is_listed
        self._cost.display = bool(review) and not is_listed and not is_full
        if is_listed != was_listed:
            (self._list if is_listed else self._tree).focus()
        self._notes.show(remarks(review) if review else ())
        self._notes.display = bool(self._notes.text) and not is_full
        if review:
            nothing = paragraphs("There is nothing to apply." if review.needless else "", "success")
            self._tree.show([*tree(review, self._all_properties), *nothing])
            self._cost.show(costs(review))
        else:
            self._tree.show(failure_lines(self._failure) if self._failure else paragraphs(status))
        self.update_bars()

    def action_switch(self) -> None:
        self._shows_plan = not self._shows_plan
        self._show()

    def action_full(self) -> None:
        self._is_full = not self._is_full
        self._show()

    def action_properties(self) -> None:
        self._all_properties = not self._all_properties
        self._show()

    def action_original(self) -> None:
        if self._failure:
            self.app.push_screen(Reader.of(self._failure))

    def action_back(self) -> None:
        if not (self._working and self.review):  # else it is being applied this instant
            super().action_back()

    def action_apply(self) -> None:
        self._working = True
        self._apply()

    @flow
    async def _apply(self) -> None:
        app, review = self.app, self.review
        assert review
        try:
            if not await self._consents(review):
                return
            consent = Apply(bool(review.lost_disks), review.has_foreign_lock, allow_replace=True)
            journal = await self._client.apply(review, consent)
        except EXPECTED as error:
            self._fail(error)
            return
        finally:
            self._working = False
            self._show()
        if isinstance(app.screen_stack[-2], DeployPage):  # what it says is about to be outdated
            app.pop_screen()
        await app.switch_screen(DeployPage(review.name, journal, self._then))
        await app.reload()

    async def _consents(self, review: Review) -> bool:
        def is_the_name(typed: str) -> bool:
            if typed != review.name:
                raise UsageError(f"That is not {review.name}.")
            return True

        if review.has_foreign_lock:
            question = "The lock is held from another host. Are you sure that its process is dead?"
            if not await confirmed(self.app, question):
                return False
        if review.asks_for_name:
            disks = ", ".join(review.lost_disks)
            loss = f" The data on {disks} is lost permanently." if disks else ""
            risks = filter(None, (review.unexplained, review.overrides, review.tally + loss))
            text = f"{' '.join(risks)}\nType the fleet's name to confirm."
            title = f"{self._verb.capitalize()} {review.name}"
            return bool(await self.app.push_screen_wait(Prompt(title, text, is_the_name)))
        return True
