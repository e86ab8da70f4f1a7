"""Which questions a draft leads to, and what each one offers."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from gpu_tui.base.text import money, pluralize
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.registry import clouds
from gpu_tui.fleets.saved import samples
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.ssh_keys import default_key_files
from gpu_tui.ui.screens.wizard.draft import SAMPLE, Draft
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


class Question(Struct, frozen=True):
    """With rows it is a choice; with `fields`, each an answer's name, label and profile key."""

    name: str
    text: str
    columns: Sequence[Column] = ()
    rows: Sequence[Row] = ()
    chosen: Any = None
    fields: Sequence[tuple[str, str, str]] = ()


def names(draft: Draft) -> Iterator[str]:
    cloud, real = draft.cloud, not draft.fleets.home.sandbox
    yield "provider"
    if draft.answers.get("provider") == SAMPLE:
        yield SAMPLE
    if draft.kind == "servers":
        yield from ("rented", "servers", "driver", "name")
        return
    yield from ("kind", "gpu", "location", "machine", "count")
    if len(draft.scalings) > 1:
        yield "scaling"
    if draft.scaling != "fixed":
        yield "bounds"
    if real and cloud.project_variables and not cloud.project(Profile()):
        yield "project"
    if real and draft.kind != "kubernetes" and ("key" in draft.answers or not default_key_files()):
        yield "key"
    yield from ("expiry", "name")


def question(draft: Draft, name: str) -> Question:
    cloud = draft.cloud
    project = f"{cloud.name}.project"
    typed = {
        "count": ("How many nodes?", [("count", "Nodes", "scale.count")]),
        "bounds": (
            "Between which sizes?",
            [("min", "Fewest nodes", "scale.min"), ("max", "Most nodes", "scale.max")],
        ),
        "project": (f"Which {cloud.title} project?", [(project, "The project's id", project)]),
        "servers": (
            "Which servers? Type user@host:port, with commas between several. Any machine with "
            "SSH will do. ^r lists those in your Robot account.",
            [("servers", "Servers", "servers")],
        ),
        "name": (
            "What is the fleet called? Enter saves it and opens the review.",
            [("name", "Name", "name")],
        ),
    }
    if name in typed:
        return Question(name, typed[name][0], fields=typed[name][1])
    return _CHOICES[name](draft)


def _plain(name: str, text: str, options: dict[Any, str], chosen: Any) -> Question:
    return Question(name, text, [Column("")], [Row(k, [v]) for k, v in options.items()], chosen)


def _from(offers: Sequence[Offer]) -> str:
    """The lowest on-demand price per GPU."""
    known = [offer.hourly / offer.gpus for offer in offers if offer.hourly is not None]
    if not known and all(clouds()[offer.provider].spot_only(offer) for offer in offers):
        return "Spot only"
    return money(min(known, default=None), offers[0].currency)


def _grouped(offers: Sequence[Offer], attribute: str) -> dict[str, list[Offer]]:
    groups: dict[str, list[Offer]] = {}
    for offer in offers:
        groups.setdefault(getattr(offer, attribute), []).append(offer)
    return groups


def _provider(draft: Draft) -> Question:
    rows = []
    for cloud in clouds().values():
        gpus = ", ".join(
            _grouped([o for o in draft.fleets.catalog.offers(cloud.name) if o.location], "gpu")
        )
        sells = "Adopt servers that you rent, or any machine with SSH" if cloud.order_url else gpus
        rows.append(Row(cloud.name, (cloud.title, sells)))
    rows.append(Row(SAMPLE, ("From a sample", "Ready-made fleets to adjust")))
    columns = [Column("Provider"), Column("GPUs", least=20)]
    return Question(
        "provider", "Where should it run?", columns, rows, draft.answers.get("provider")
    )


def _sample(draft: Draft) -> Question:
    rows = [Row(p, (p.stem, p.read_text().partition("\n")[0].lstrip("# "))) for p in samples()]
    columns = [Column("Sample"), Column("What it is", least=20)]
    return Question(SAMPLE, "Which sample?", columns, rows, draft.answers.get(SAMPLE))


def _kind(draft: Draft) -> Question:
    rows = [Row(kind, (kind, _KINDS[kind])) for kind in draft.cloud.kinds]
    return Question("kind", "What kind of fleet?", [Column("Kind"), Column("")], rows, draft.kind)


def _gpu(draft: Draft) -> Question:
    rows = []
    for gpu, offers in _grouped(draft.offers, "gpu").items():
        places = list(_grouped(offers, "location"))
        where = ", ".join(places) if len(places) < 4 else f"{places[0]} and {len(places) - 1} more"
        rows.append(Row(gpu, (gpu, f"{offers[0].gpu_memory_gb or '?'} GB", _from(offers), where)))
    columns = [
        Column("GPU"),
        Column("Memory", True),
        Column("From, per GPU", True),
        Column("Sold in", least=10),
    ]
    return Question("gpu", "Which GPU?", columns, rows, draft.gpu)


def _location(draft: Draft) -> Question:
    gpu, word = draft.gpu, draft.cloud.location_word
    rows = [
        Row(place, (place, _from(offers), ", ".join(map(str, sorted({o.gpus for o in offers})))))
        for place, offers in sorted(
            _grouped([o for o in draft.offers if o.gpu == gpu], "location").items()
        )
    ]
    columns = [Column(word.capitalize()), Column("From, per GPU", True), Column("GPUs per node")]
    return Question(
        "location",
        f"Which {word}? {pluralize(len(rows), word)} with {gpu}.",
        columns,
        rows,
        draft.location,
    )


def _machine(draft: Draft) -> Question:
    rows = []
    for key, o in draft.machines.items():
        price = money(o.price(key[2]), o.currency)
        terms = " ".join(filter(None, ("Spot" * key[2], o.note)))
        rows.append(
            Row(
                key,
                (
                    str(o.gpus),
                    o.machine,
                    str(o.vcpus or "?"),
                    f"{o.memory_gb or '?'} GB",
                    price,
                    terms,
                ),
            )
        )
    columns = [
        Column("GPUs", True),
        Column("Machine"),
        *(Column(h, True) for h in ("vCPUs", "RAM", "Per hour")),
        Column(""),
    ]
    return Question(
        "machine", "How many GPUs per node, on which machine?", columns, rows, draft.machine
    )


def _scaling(draft: Draft) -> Question:
    return _plain(
        "scaling", "Should it autoscale?", {s: _SCALINGS[s] for s in draft.scalings}, draft.scaling
    )


def _key(draft: Draft) -> Question:
    options = {
        True: "Make ~/.ssh/id_ed25519 now, without a passphrase",
        False: "No: I will add one",
    }
    return _plain(
        "key", "You have no SSH key to log in with. Make one?", options, draft.answers.get("key")
    )


def _expiry(draft: Draft) -> Question:
    fate = {"stop": "Stop it", "destroy": "Destroy it, with its disks,"}[draft.ending]
    options = {
        lifetime: f"{fate} after {lifetime}" for lifetime in ("1h", "4h", "8h", "24h", "3d", "7d")
    }
    options["never"] = "Never: it bills until I destroy it"
    text = "When should it end by itself? You can extend that later."
    return _plain("expiry", text, options, draft.answer("expiry", default="8h"))


def _rented(draft: Draft) -> Question:
    rows = [Row("other", ("Another machine", "", "unknown", ""))]
    for machine, (o, *_) in _grouped(draft.offers, "machine").items():
        prices = (money(amount, o.currency) for amount in (o.hourly, o.setup_fee))
        rows.append(Row(machine, (machine, f"{o.gpus}×{o.gpu}", *prices)))
    columns = [
        Column("Server"),
        Column("GPUs"),
        Column("Per hour", True),
        Column("Set-up fee", True),
    ]
    text = (
        f"{draft.cloud.title}'s GPUs are dedicated servers with a set-up fee, so gpu-tui never "
        f"orders one. Order at {draft.cloud.order_url} and adopt it here. Which do you have?"
    )
    return Question("rented", text, columns, rows, draft.answers.get("rented"))


def _driver(draft: Draft) -> Question:
    options = {
        False: "No: change nothing on them",
        True: "Yes: driver, Docker and toolkit; may reboot",
    }
    return _plain(
        "driver", "Install NVIDIA's driver on the servers?", options, draft.answers.get("driver")
    )


_CHOICES = {
    "provider": _provider, SAMPLE: _sample, "kind": _kind, "gpu": _gpu, "location": _location,
    "machine": _machine, "scaling": _scaling, "key": _key, "expiry": _expiry, "rented": _rented,
    "driver": _driver,
}  # fmt: skip
