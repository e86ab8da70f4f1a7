"""Flex-start and reservations: their rules, what review says of them, and their errors."""

from collections.abc import Iterator

from gpu_tui.base.errors import Mistake
from gpu_tui.base.text import format_duration
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT, TRY_ELSEWHERE, KnownError
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.model import PRICING_WORDS, Profile

RESERVATION_KEY = "compute.googleapis.com/reservation-name"
_SHORTEST_RUN_S, _LONGEST_RUN_S = 600, 7 * 86400
_FIRST_GKE_RELEASE = (1, 32)
_LIST_RESERVATIONS = "`gcloud compute reservations list` shows each one's zone, size and use."

KNOWN_ERRORS = (
    KnownError(
        NOT_OFFERED,
        r"Specified reservations? .* do(?:es)? not exist|Could not find the given reservation",
        "The zone has no reservation of that name.",
        f"Check gcp.reservation and `location`. {_LIST_RESERVATIONS}",
    ),
    KnownError(
        NOT_OFFERED,
        r"can ?not be targeted as specificReservationRequired is not set",
        "The reservation cannot be taken by name.",
        "Remove gcp.reservation: matching VMs in its zone use it by themselves.",
    ),
    KnownError(
        NOT_OFFERED,
        r"No available resources in specified reservations",
        "The reservation holds nothing that matches this machine.",
        f"Set node.machine and node.gpus to what it reserves. {_LIST_RESERVATIONS}",
    ),
    KnownError(
        STOCKOUT,
        r"Specified reservations? .* do(?:es)? not have available resources"
        r"|Reservation does not have enough resources",
        "The reservation has too few free machines.",
        f"Ask for fewer nodes, or free some. {_LIST_RESERVATIONS}",
    ),
    KnownError(
        STOCKOUT,
        r"requires reservation to be in READY state",
        "The reservation is not ready yet.",
        "Try again once it has begun.",
    ),
    KnownError(
        STOCKOUT,
        r"could not provision queued instances",
        "Google gave up on the flex-start request.",
        TRY_ELSEWHERE,
    ),
)


def run_seconds(profile: Profile) -> int:
    """Return how long a flex-start run lasts."""
    return int(profile.settings.get("run_limit") or _LONGEST_RUN_S)


def check(profile: Profile) -> Iterator[Mistake]:
    pricing, limit = profile.node.pricings[0], profile.settings.get("run_limit")
    if profile.settings.get("reservation") and pricing != "on-demand":
        yield Mistake(
            "gcp.reservation",
            f"holds on-demand machines, not {PRICING_WORDS[pricing]} ones. Remove one of the two.",
        )
    if pricing == "flex-start":
        yield from _check_flex_start(profile)
    elif limit and profile.kind != "instances":
        yield Mistake(
            "gcp.run_limit",
            "cannot be used: Google replaces a managed node that has run out. "
            'Remove it, or set node.pricing = ["flex-start"].',
        )
    elif limit and not 30 <= limit <= 120 * 86400:
        yield Mistake("gcp.run_limit", "is out of range. Allowed: 30s to 120d.")


def _check_flex_start(profile: Profile) -> Iterator[Mistake]:
    if not _SHORTEST_RUN_S <= run_seconds(profile) <= _LONGEST_RUN_S:
        yield Mistake("gcp.run_limit", "is out of range for flex-start. Allowed: 10m to 7d.")
    if profile.kind == "group" and profile.scale.autoscaled:
        yield Mistake(
            "scale.max",
            "a flex-start group gets all its nodes at once, and cannot autoscale. "
            'Give a count, or use kind = "kubernetes".',
        )
    if profile.kind == "kubernetes" and profile.scale.count:
        yield Mistake(
            "scale.count",
            "GKE asks for flex-start nodes only when pods need them. "
            f"Give min = 0 and max = {profile.scale.count}.",
        )
    if () < profile.node.kubernetes_release < _FIRST_GKE_RELEASE:
        yield Mistake("node.kubernetes_version", "is too old for flex-start. Nearest: 1.32.")


def check_edit(profile: Profile, deployed: Spec) -> Iterator[Mistake]:
    stays_flex = deployed.pricing == profile.node.pricings[0] == "flex-start"
    count = deployed.profile.scale.count
    if stays_flex and profile.kind == deployed.kind == "group" and profile.scale.count != count:
        yield Mistake(
            "scale.count",
            f"cannot change from {count}: a flex-start group's nodes come and end together. "
            "Destroy the fleet, then deploy it at the new size.",
        )


def warnings(spec: Spec) -> Iterator[str]:
    if reservation := spec.profile.settings.get("reservation"):
        yield (
            f"Reservation {reservation} bills by itself, used or not, and also after this fleet "
            "is gone. The price here counts its machines at the list price; they bill only once."
        )
    if spec.pricing != "flex-start":
        if spec.profile.settings.get("run_limit"):
            yield "Google stops each VM at gcp.run_limit. Changing the limit replaces the VM."
        return
    run = format_duration(run_seconds(spec.profile))
    yield f"Google DELETES each flex-start node {run} after it starts, with its boot disk."
    if spec.profile.node.data_disk_gb:
        yield "Data disks outlive the run and go on billing. `up` attaches them to new nodes."
    if spec.kind == "instances":
        yield 'A single VM cannot wait in Google\'s queue for flex-start; kind = "group" can.'
    elif spec.kind == "group":
        yield (
            "The nodes come all at once, when Google has them, and a lost one is not replaced. "
            "An edit, even of gcp.run_limit, reaches only the next run: `up` after this one ends."
        )
