"""The price under each question: of one fleet, or of the cheapest and dearest of several."""

import asyncio
from collections.abc import Sequence
from functools import partial

from gpu_tui.base.errors import InvalidFile
from gpu_tui.base.text import pluralize
from gpu_tui.base.threads import in_background
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.candidate import Candidate
from gpu_tui.model.spec import Spec
from gpu_tui.planning.resolve import candidates_of, outline
from gpu_tui.profiles.model import PRICING_WORDS, Profile
from gpu_tui.profiles.scale import Scale
from gpu_tui.ui.screens.wizard.draft import Draft
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.price import per, price_lines
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

Quote = tuple[str, Sequence[Line]]  # a title, and what is under it
_AFTER_KEYS_S = 0.05  # so that a key is drawn first, and a held one starts no work


def fleet_quote(spec: Spec) -> Quote:
    paid = "" if spec.pricing == "on-demand" else f", {PRICING_WORDS[spec.pricing]}"
    where = f" of {spec.gpus}, {spec.offer.machine}, {spec.location}{paid}" if spec.location else ""
    return f"Price{where}", price_lines(cloud_of(spec).cost(spec))


def candidate_quote(draft: Draft, candidate: Candidate) -> Quote:
    """Return one candidate's price, without working out the list that it is from."""
    profile = Profile(kind=draft.kind, scale=Scale(count=candidate.nodes))
    return fleet_quote(
        outline(candidate.narrow(profile), draft.fleets.context(), candidate=candidate)
    )


def refusal_quote(error: InvalidFile) -> Quote:
    return "Price", paragraphs("\n".join(map(str, error.mistakes)), "muted")


def _profile_quote(draft: Draft, text: str, marked: int) -> Quote:
    try:
        candidates = candidates_of(draft.read(text), draft.fleets.context()).candidates
    except InvalidFile as error:
        return refusal_quote(error)
    if len(candidates) == 1:
        return candidate_quote(draft, candidates[0])
    lines = range_lines(candidates)
    if 0 < marked < len(candidates):
        more = f"{len(candidates) - marked} more than you marked"
        lines.append([(f"{more}: each GPU is tried in each place, at each pricing.", "warning")])
    return f"Price range of {pluralize(len(candidates), 'candidate')}", lines


def range_lines(candidates: Sequence[Candidate]) -> list[Line]:
    """Return the cheapest and the dearest candidate, and how many have no price."""
    priced = sorted((c for c in candidates if c.hourly is not None), key=lambda c: c.rank)
    ends = {"Cheapest": priced[0], "Priciest": priced[-1]} if priced else {}
    lines = [candidate_line(label, candidate) for label, candidate in ends.items()]
    if unknown := len(candidates) - len(priced):
        lines.append([(f"{unknown} with no known price, which may be higher.", "warning")])
    return lines


def candidate_line(label: str, candidate: Candidate) -> Line:
    offer, paid = candidate.offer, PRICING_WORDS[candidate.pricing]
    what = f"{candidate.nodes * offer.gpus} {offer.gpu}, {paid}, {offer.provider} {offer.location}"
    return [(f"{label:8}", ""), (f"{per(candidate.price, 'h'):>10}  ", "bold"), (what, "")]


class PricePane(TextPane):
    _wanted: tuple[Draft, str, int] | None = None
    _is_working = False

    def quote(self, quote: Quote) -> None:
        self._wanted = None
        self._draw(quote)

    def work_out(self, draft: Draft, text: str, marked: int) -> None:
        """Quote a profile's candidates, on a thread: there can be thousands."""
        if self._wanted != (draft, text, marked):
            self._wanted = draft, text, marked
            self._draw(("Calculating…", paragraphs(self.text, "muted")))
            if not self._is_working:
                self._is_working = True
                self.run_worker(self._catch_up())

    async def _catch_up(self) -> None:
        while wanted := self._wanted:
            await asyncio.sleep(_AFTER_KEYS_S)
            if wanted is self._wanted:
                quote = await in_background(partial(_profile_quote, *wanted))
                if wanted is self._wanted:
                    self._draw(quote)
                    break
        self._is_working = False

    def _draw(self, quote: Quote) -> None:
        self.border_title, lines = quote
        self.show(lines)
