"""The list that a search may try, and what its review says of that."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration
from gpu_tui.clouds.failures import STOCKOUT
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.candidate import Candidate, Shortlist, Skipped
from gpu_tui.model.candidate_text import skipped_lines
from gpu_tui.model.spec import Spec
from gpu_tui.operations.caps import briefly
from gpu_tui.operations.messages import Review
from gpu_tui.operations.screening import ask_clouds, local_obstacles
from gpu_tui.operations.worker import caps
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.updates import SHARED_QUEUE_S, queue_timeout
from gpu_tui.planning.candidates import is_a_search, leaves_choices
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import candidates_of, outline, resolve, with_project
from gpu_tui.planning.shapes import warnings
from gpu_tui.profiles.config import load_config
from gpu_tui.profiles.model import Profile


class Candidates:
    """The specs of a new fleet's candidates, all with one id."""

    def __init__(self, profile: Profile, context: Context, fleet_id: str) -> None:
        self._profile, self._fleet_id = profile, fleet_id
        self._context = replace(context, deployed=None)  # each attempt starts from nothing

    def outlines(self, candidates: tuple[Candidate, ...]) -> dict[Candidate, Spec]:
        profile, context = self._profile, self._context
        return {
            each: with_project(outline(profile, context, self._fleet_id, each), context)
            for each in candidates
        }

    def spec(self, candidate: Candidate, reviewed: Spec) -> Spec:
        """Return a whole spec, with the keys that were reviewed: their files may change."""
        spec = resolve(self._profile, self._context, self._fleet_id, candidate, reviewed.keys)
        return replace(spec, author=reviewed.author)


def shortlist_to_try(
    current: CurrentState, candidates: Candidates, profile: Profile, context: Context
) -> tuple[Shortlist, list[str]]:
    """Return the candidates that can work, in the order of trying, and who gave no answer."""
    listed = candidates_of(profile, context)
    if not context.deployed:
        return _screened(current, profile, listed, candidates.outlines(listed.candidates))
    # What an interrupted attempt left is finished first, or cleared if that fails.
    last_tried, *others = listed.candidates
    listed, unanswered = _screened(current, profile, listed, candidates.outlines(tuple(others)))
    if current.is_unplaced:  # then only its cloud must come first, which holds the network
        ranked = candidates_of(profile, replace(context, deployed=None)).candidates
        usable = list(filter(set(listed.candidates).__contains__, ranked))
        first = next((c for c in usable if c.provider == last_tried.provider), last_tried)
        listed = replace(listed, candidates=(first, *(c for c in usable if c != first)))
    return listed, unanswered


def _screened(
    current: CurrentState, profile: Profile, listed: Shortlist, specs: dict[Candidate, Spec]
) -> tuple[Shortlist, list[str]]:
    """Return the list without those of `specs` that cannot work, and who gave no answer."""
    home = current.stack.folder.home
    found = local_obstacles(home, specs, caps.judge(current))
    said, unanswered = ask_clouds(home, {c: spec for c, spec in specs.items() if c not in found})
    found |= said
    sold_out = [
        c for c in specs if c in found and found[c].kind == STOCKOUT and profile.search.wait
    ]
    failures = {c: briefly(found[c], c) for c in specs if c in found and c not in set(sold_out)}
    skipped = (*listed.skipped, *(Skipped(c, f.message, f.hint) for c, f in failures.items()))
    if usable := tuple(each for each in listed.candidates if each not in failures):
        return Shortlist(usable, skipped, tuple(sold_out)), unanswered
    if not leaves_choices(profile):
        return listed, unanswered  # as for any named machine, a failed check bars nothing
    first = found[listed.candidates[0]]
    lines = (f"  {line}" for line in skipped_lines(skipped))
    message = "\n".join([f"No candidate for {profile.name} can work. Nothing was tried.", *lines])
    hint = "Set search.wait to keep trying." if first.kind == STOCKOUT else ""
    if first.kind == "cap":
        hint = f"Even the first is too expensive. {first.message}"
    # As at the end of a search: if any is only out of stock, another try may succeed.
    kind = STOCKOUT if any(each.kind == STOCKOUT for each in found.values()) else first.kind
    raise Failed(Failure(message, hint, kind=kind, exit_status=first.exit_status))


def search_notes(spec: Spec, shortlist: Shortlist, others: list[Spec]) -> Iterator[str]:
    """Yield what the search will do without asking again."""
    profile = spec.written
    when = "fails, or is cancelled," if is_a_search(profile) else "meets a stock-out"
    yield f"All nodes land in one place. An attempt that {when} is deleted with all that it made."
    if wait := profile.search.wait:
        yield (
            f"It keeps trying for {format_duration(wait)} while this computer is on, "
            "and nothing bills between rounds."
        )
    specs = (spec, *others)
    if any(each.pricing == "flex-start" and each.kind != "instances" for each in specs):
        longest = format_duration(queue_timeout(profile))
        shared = f"{format_duration(SHARED_QUEUE_S)} each, or " if shortlist.candidates[1:] else ""
        last = " for the last that can work" if shared else ""
        yield f"A flex-start request waits in Google's queue for {shared}up to {longest}{last}."
    by_the_hour = {cloud_of(each).title for each in specs if cloud_of(each).cost(each).whole_hours}
    for title in sorted(by_the_hour) if profile.scale.most != 1 else ():
        yield f"{title} bills a whole hour for any node that a failed attempt did get."


def uncapped_warnings(home: Home, shortlist: Shortlist, spec: Spec) -> Iterator[str]:
    """Yield a warning for a currency that the shared cap leaves out: a search may choose it."""
    config = load_config(home)
    if config.max_hourly and spec.profile.limits.max_hourly is None:
        for currency in sorted({each.offer.currency for each in shortlist.candidates}):
            if config.cap(currency) is None:
                yield f"config.toml caps no {currency}, so those candidates have no cap."


def other_kinds(candidates: Candidates, shortlist: Shortlist, reviewed: Spec) -> list[Spec]:
    """Return a spec for each other cloud, GPU and pricing that the fleet may land on."""
    kinds = {(c.provider, c.offer.gpu, c.pricing): c for c in reversed(shortlist.candidates)}
    others = (each for each in reversed(kinds.values()) if each != shortlist.candidates[0])
    return [candidates.spec(each, reviewed) for each in others]


def other_warnings(reviewed: Spec, others: list[Spec]) -> list[str]:
    said = set(warnings(reviewed))
    more = dict.fromkeys(text for spec in others for text in warnings(spec) if text not in said)
    return [f"If it lands on a later candidate: {text}" for text in more]


def unless_it_would_queue_for_ever(review: Review, spec: Spec) -> Review:
    """Return the review, refused if it asks for flex-start nodes with no quota for them."""
    asks_for_nodes = any(change.op in ("create", "replace") for change in review.changes)
    if review.refusal or not (spec.pricing == "flex-start" and asks_for_nodes):
        return review
    for check in review.checks:
        if check.result == "failed" and check.title.startswith("Quota"):
            why = f"Without quota, a flex-start request waits forever. {check.title}."
            return replace(
                review, refusal=Failure(f"{why} {check.detail}", check.hint, kind="quota")
            )
    return review
