"""What the form says about an outcome: its price, what it changes, and the file to be saved."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from gpu_tui.base.errors import UsageError
from gpu_tui.base.text import money, pluralize
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.cost import Cost
from gpu_tui.model.spec import Spec
from gpu_tui.planning.shapes import warnings
from gpu_tui.profiles.model import PRICING_WORDS
from gpu_tui.profiles.toml_out import edited
from gpu_tui.ui.screens.profile_form.draft import Draft, Outcome, Texts
from gpu_tui.ui.screens.wizard.price_pane import Quote, candidate_line, fleet_quote, range_lines
from gpu_tui.ui.widgets.lines import Line, Tone
from gpu_tui.ui.widgets.price import charge_label, per, price_lines
from gpu_tui.ui.widgets.text_pane import paragraphs

_MOST_LISTED = 8


def short_value(value: str) -> str:
    """Return a value without the project's path that starts a Google image's name."""
    is_image = value.startswith("projects/") and "/images/" in value
    return f"…/{value.rpartition('/')[2]}" if is_image else value


def price_range(outcome: Outcome) -> str:
    """Return the fleet's hourly price, or those of a search's cheapest and dearest candidates."""
    if outcome.cost and len(outcome.candidates) == 1:
        return outcome.cost.per_hour()
    known = [each for each in outcome.candidates if each.hourly is not None]
    known.sort(key=lambda candidate: candidate.rank)
    if not known:
        return "unknown"
    prices = "–".join(dict.fromkeys((known[0].price, known[-1].price)))
    return prices if len(known) == len(outcome.candidates) else f"{prices} or unknown"


def quote(outcome: Outcome, before: Cost | None, deployed: Spec | None, in_full: bool) -> Quote:
    """Return the price of an outcome that has no mistakes. `in_full` adds what it is made of."""
    spec, cost, candidates = outcome.spec, outcome.cost, outcome.candidates
    assert spec
    assert cost
    if len(candidates) > 1:
        lines = range_lines(candidates)
        if in_full:
            lines += [[], [("Tried in this order:", "muted")]]
            numbered = enumerate(candidates[:_MOST_LISTED], 1)
            lines += (candidate_line(f"{number}.", each) for number, each in numbered)
        size = " at their maximum size" if spec.profile.scale.autoscaled else ""
        return f"Price range of {pluralize(len(candidates), 'candidate')}{size}", lines
    *lines, left_out = price_lines(cost, before)
    if deployed:
        lines += _changes(deployed, spec)
    if in_full:
        for charge in cost.charges:
            if charge.per != "stopped":
                price = per(money(charge.hourly, cost.currency), "h")
                lines.append([(f"{price:>11}  {charge_label(charge)}", "muted")])
    lines.append(left_out)
    if in_full:
        lines += ([(f"! {warning}", "warning")] for warning in warnings(spec))
    return fleet_quote(spec)[0], lines


def _changes(deployed: Spec, spec: Spec) -> Iterator[Line]:
    """Yield how the nodes would differ from those that run. Only a preview knows all of it."""
    pairs = {
        "nodes": (deployed.size, spec.size),
        "location": (deployed.location, spec.location),
        "GPUs": (deployed.gpus, spec.gpus),
        "machine": (deployed.offer.machine, spec.offer.machine),
        "pricing": (PRICING_WORDS[deployed.pricing], PRICING_WORDS[spec.pricing]),
        "image": (short_value(deployed.image), short_value(spec.image)),
    }
    if said := [f"{name} {old} → {new}" for name, (old, new) in pairs.items() if old != new]:
        has_disks = cloud_of(spec).declares_nodes(spec.kind) and not deployed.parked
        wipes = has_disks and deployed.image != spec.image
        effect = "That wipes each boot disk." if wipes else "^r shows what that does to it."
        yield [(f"! Changes the deployed fleet: {', '.join(said)}. {effect}", "warning")]


def file_lines(draft: Draft, texts: Texts) -> list[Line]:
    """Return the file as it would be saved, with its removed and added lines marked."""
    changes, _ = draft.changes(texts)
    try:
        text = edited(draft.text, changes) if changes else draft.text
    except UsageError as error:
        return paragraphs(str(error), "error")
    old, new = draft.text.splitlines(), text.splitlines()
    lines: list[Line] = []
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        parts: list[tuple[str, list[str], Tone]] = [(" ", old[start:end], "")]
        if tag != "equal":
            parts = [("-", old[start:end], "error"), ("+", new[first:last], "success")]
        lines += ([(f"{sign} {line}", tone)] for sign, part, tone in parts for line in part)
    return lines
