"""The questions about the need, and the table of what meets it."""

from gpu_tui.base.errors import InvalidFile
from gpu_tui.base.text import money
from gpu_tui.catalog.places import place_of
from gpu_tui.model.candidate import Candidate
from gpu_tui.profiles.model import ANY, PRICING_WORDS, Pricing
from gpu_tui.ui.screens.wizard.need_draft import ANY_MEMORY, NeedDraft, titled
from gpu_tui.ui.screens.wizard.question import Question, figures, first_few, lowest_price
from gpu_tui.ui.widgets.table import Column, Row

CANDIDATES = "candidates"
_PRICINGS: dict[tuple[Pricing, ...], tuple[str, str]] = {
    ("on-demand",): ("On demand", "Runs until you end it"),
    ("spot", "on-demand"): ("Spot or on demand", "The cheapest that is in stock"),
    ("spot",): ("Spot only", "Cheaper, but can be preempted at any time"),
    ("flex-start",): ("Flex-start only", "Waits in Google's queue, then runs up to 7 days"),
    ("flex-start", "on-demand"): ("Flex-start or on demand", "The cheapest that is not Spot"),
    ("spot", "flex-start", "on-demand"): ("Any of the three", "The best chance of getting it"),
}
_AS_KIND = {"instances": "instances", "group": "a group", "kubernetes": "a Kubernetes pool"}
_COLUMNS = [
    Column("Cloud"),
    Column("Location", least=13),
    Column("City", least=9),
    Column("Each node", least=11),
    Column("VRAM", right=True),
    Column("Pricing", least=9),
    *figures("Per GPU", "Fleet/h"),
    Column("Nodes", right=True, optional=True),
    Column("Machine", optional=True),
]


def _need(draft: NeedDraft) -> Question:
    rows = []
    for need, offers in draft.offers_by_need.items():
        if isinstance(need, int):
            label, memory = "Any GPU", "" if need == ANY_MEMORY else f"{need} GB or more"
        else:
            label, memory = need, f"{offers[0].gpu_memory_gb or '?'} GB"
        sellers = ", ".join(sorted({offer.provider for offer in offers}))
        rows.append(Row(need, (label, memory, lowest_price(offers), sellers)))
    columns = [Column("GPU"), Column("Memory"), *figures("Per GPU/h, from"), Column("Sold by")]
    text = "What do you need? (To start from a cloud, a sample or your servers, press N.)"
    models = {need for need in draft.offers_by_need if isinstance(need, str)}
    chosen = draft.answer("need", list(draft.offers_by_need), draft.needs[0])
    return Question("need", text, columns, rows, chosen, markable=models, answer_cells=2)


def _gpus(draft: NeedDraft) -> Question:
    text = "How many GPUs in all? They come on identical nodes, in one location."
    sizes = ", ".join(map(str, sorted({offer.gpus for offer in draft.offers})))
    note = f"Nodes are sold with this many GPUs each: {sizes}."
    return Question("gpus", text, fields=[("gpus", "GPUs", "scale.gpus")], note=note)


def _area(draft: NeedDraft) -> Question:
    rows, areas = [], draft.possible_areas
    places = [(o.provider, place_of(o.provider, o.location)) for o in draft.offers]
    for area in areas:
        here = [(provider, place) for provider, place in places if place.is_in(area)]
        sellers = ", ".join(sorted({provider for provider, _ in here}))
        cities = first_few((place.city for _, place in here), 4)
        rows.append(Row(area, ("Anywhere" if area == ANY else titled(area), sellers, cities)))
    columns, chosen = (
        [Column("Area"), Column("Sold by"), Column("Cities")],
        draft.answer("area", areas),
    )
    return Question(
        "area", "In which part of the world?", columns, rows, chosen, markable=set(areas) - {ANY}
    )


def _pricing(draft: NeedDraft) -> Question:
    rows = [Row(pricings, cells) for pricings, cells in _PRICINGS.items()]
    columns = [Column("Pricing", least=23), Column("")]
    return Question("pricing", "On demand, or Spot?", columns, rows, draft.pricings)


def _candidate_row(candidate: Candidate) -> Row:
    offer, place, hourly = candidate.offer, candidate.place, candidate.hourly
    per_gpu = None if hourly is None else hourly / (candidate.nodes * offer.gpus)
    node, pricing = f"{offer.gpus}×{offer.gpu}", PRICING_WORDS[candidate.pricing]
    cells = (
        offer.provider, offer.location, place.city, node, str(offer.gpu_memory_gb or "?"), pricing,
        money(per_gpu, offer.currency), candidate.price, str(candidate.nodes), offer.machine,
    )  # fmt: skip
    searched = " ".join((*cells[:4], pricing, offer.machine, place.area, offer.note))
    key = (offer.provider, offer.location, offer.machine, node, pricing)
    return Row(key, cells, candidate, "muted" if offer.in_stock is False else "", searched)


def _candidates(draft: NeedDraft) -> Question:
    text = f"{draft}, as {_AS_KIND[draft.kind]}."
    try:
        rows = [_candidate_row(candidate) for candidate in draft.candidates()]
    except InvalidFile as error:
        return Question(CANDIDATES, text, refusal="\n".join(map(str, error.mistakes)))
    text += " Which to try?"
    keys = {row.key for row in rows}
    chosen = draft.answers.get(CANDIDATES)
    chosen = chosen if chosen in keys else rows[0].key
    return Question(CANDIDATES, text, _COLUMNS, rows, chosen, markable=keys, answer_cells=2)


QUESTIONS = {
    "need": _need, "gpus": _gpus, "area": _area, "pricing": _pricing, CANDIDATES: _candidates,
}  # fmt: skip
