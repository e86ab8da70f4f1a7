"""The questions that choose a provider, a GPU, a machine and a size by hand."""

from collections.abc import Iterator

from gpu_tui.base.text import money, pluralize
from gpu_tui.catalog.places import place_of
from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.model import PRICING_WORDS
from gpu_tui.ui.screens.wizard.hand_draft import SAMPLE, HandDraft
from gpu_tui.ui.screens.wizard.question import (
    Question,
    figures,
    first_few,
    grouped,
    lowest_price,
    plain,
)
from gpu_tui.ui.widgets.table import Column, Row

_KINDS = {
    "instances": "A fixed number of machines to log in to",
    "group": "Identical machines, fixed or autoscaled",
    "kubernetes": "A managed cluster with a GPU pool, fixed or autoscaled",
}
_SCALINGS = {
    "fixed": "No: keep the number of nodes fixed",
    "cpu": "Yes, on CPU use",
    "gpu": "Yes, on GPU use",
    "pods": "Yes, as pods ask for GPUs",
}


def names(draft: HandDraft) -> Iterator[str]:
    yield "provider"
    if draft.answers.get("provider") == SAMPLE:
        yield SAMPLE
    if draft.kind == "servers":
        yield from ("rented", "servers", "driver")
        return
    yield from ("kind", "gpu", "location", "machine", "count")
    if len(draft.scalings) > 1:
        yield "scaling"
    if draft.scaling != "fixed":
        yield "bounds"


def _provider(draft: HandDraft) -> Question:
    rows, adopts = [], "Adopt servers that you rent, or any machine with SSH"
    for cloud in clouds().values():
        gpus = dict.fromkeys(o.gpu for o in draft.fleets.catalog.offers(cloud.name) if o.location)
        rows.append(Row(cloud.name, (cloud.title, adopts if cloud.order_url else ", ".join(gpus))))
    rows.append(Row(SAMPLE, ("From a sample", "Ready-made fleets to adjust")))
    columns, chosen = [Column("Provider"), Column("GPUs", least=20)], draft.answers.get("provider")
    return Question("provider", "Where should it run?", columns, rows, chosen)


def _sample(draft: HandDraft) -> Question:
    paths = draft.samples()
    rows = [Row(p, (p.stem, p.read_text().partition("\n")[0].lstrip("# "))) for p in paths]
    columns = [Column("Sample"), Column("What it is", least=20)]
    return Question(SAMPLE, "Which sample?", columns, rows, draft.answers.get(SAMPLE))


def _kind(draft: HandDraft) -> Question:
    rows = [Row(kind, (kind, _KINDS[kind])) for kind in draft.cloud.kinds]
    return Question("kind", "What kind of fleet?", [Column("Kind"), Column("")], rows, draft.kind)


def _gpu(draft: HandDraft) -> Question:
    rows = []
    for gpu, offers in grouped(draft.offers, lambda offer: offer.gpu).items():
        where = first_few(offer.location for offer in offers)
        memory = f"{offers[0].gpu_memory_gb or '?'} GB"
        rows.append(Row(gpu, (gpu, memory, lowest_price(offers), where)))
    columns = [Column("GPU"), *figures("Memory", "Per GPU/h, from"), Column("Sold in", least=10)]
    return Question("gpu", "Which GPU?", columns, rows, draft.gpu)


def _location(draft: HandDraft) -> Question:
    gpu, word, rows = draft.gpu, draft.cloud.location_word, []
    by_place = grouped((o for o in draft.offers if o.gpu == gpu), lambda offer: offer.location)
    for place, offers in sorted(by_place.items()):
        counts = ", ".join(map(str, sorted({offer.gpus for offer in offers})))
        city = place_of(draft.cloud.name, place).city
        rows.append(Row(place, (place, city, lowest_price(offers), counts)))
    columns = [Column(word.capitalize(), least=25), Column("City", least=10)]
    columns += [*figures("Per GPU/h, from"), Column("GPUs per node")]
    text = f"Which {word}? {pluralize(len(rows), word)} with {gpu}."
    return Question("location", text, columns, rows, draft.location)


def _machine(draft: HandDraft) -> Question:
    rows = []
    for key, offer in draft.machines.items():
        _, gpus, pricing = key
        sizes = (str(offer.vcpus or "?"), f"{offer.memory_gb or '?'} GB")
        price = money(offer.price(pricing), offer.currency)
        terms = f"{'' if pricing == 'on-demand' else PRICING_WORDS[pricing]} {offer.note}".strip()
        rows.append(Row(key, (str(gpus), offer.machine, *sizes, price, terms)))
    columns = [Column("GPUs", True), Column("Machine"), *figures("vCPUs", "RAM", "Per hour")]
    text = "How many GPUs per node, on which machine?"
    return Question("machine", text, [*columns, Column("")], rows, draft.machine, answer_cells=2)


def _scaling(draft: HandDraft) -> Question:
    options = {scaling: _SCALINGS[scaling] for scaling in draft.scalings}
    return plain("scaling", "Should it autoscale?", options, draft.scaling)


def _count(draft: HandDraft) -> Question:
    note = "A node is one machine. You can scale the fleet later."
    fields = [("count", "Nodes", "scale.count")]
    return Question("count", "How many nodes?", fields=fields, note=note)


def _bounds(draft: HandDraft) -> Question:
    fields = [("min", "Fewest nodes", "scale.min"), ("max", "Most nodes", "scale.max")]
    return Question("bounds", "Between which sizes?", fields=fields)


def _rented(draft: HandDraft) -> Question:
    rows = [Row("other", ("Another machine", "", "unknown", ""))]
    for machine, (offer, *_) in grouped(draft.offers, lambda offer: offer.machine).items():
        prices = (money(amount, offer.currency) for amount in (offer.hourly, offer.setup_fee))
        rows.append(Row(machine, (machine, f"{offer.gpus}×{offer.gpu}", *prices)))
    columns = [Column("Server"), Column("GPUs"), *figures("Per hour", "Set-up fee")]
    text = (
        f"{draft.cloud.title}'s GPUs are dedicated servers with a set-up fee, so gpu-tui never "
        f"orders one. Order at {draft.cloud.order_url} and adopt it here. Which do you have?"
    )
    return Question("rented", text, columns, rows, draft.answers.get("rented"))


def _servers(draft: HandDraft) -> Question:
    text = (
        "Which servers? Type user@host:port, with commas between several. Any machine with SSH "
        "will do. ^r lists those in your Robot account."
    )
    return Question("servers", text, fields=[("servers", "Servers", "servers")])


def _driver(draft: HandDraft) -> Question:
    text = "Install NVIDIA's driver on the servers?"
    no, yes = "No: change nothing on them", "Yes: driver, Docker and toolkit; may reboot"
    return plain("driver", text, {False: no, True: yes}, draft.answers.get("driver"))


QUESTIONS = {
    "provider": _provider, SAMPLE: _sample, "kind": _kind, "gpu": _gpu, "location": _location,
    "machine": _machine, "count": _count, "scaling": _scaling, "bounds": _bounds,
    "rented": _rented, "servers": _servers, "driver": _driver,
}  # fmt: skip
