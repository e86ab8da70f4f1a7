"""What Google Cloud allows, and its table in a profile."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import msgspec
from msgspec import Struct

from gpu_tui.base.errors import Mistake
from gpu_tui.catalog.offers import Offer, PriceList
from gpu_tui.clouds.boot.cloud_config import takes_open_module
from gpu_tui.clouds.cloud import CloudApi, HasLivePrices, NodeControl, Plugin, Program
from gpu_tui.clouds.gcp import capacity, errors, expiry, machines, resources, sources
from gpu_tui.clouds.scan import Scanner
from gpu_tui.clouds.scheduler import EndsMachines, Job, Scheduler
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec, by_ip_version
from gpu_tui.profiles import values as v
from gpu_tui.profiles.model import Pricing, Profile
from gpu_tui.profiles.schema import Key

_FAMILY = "projects/{}/global/images/family/{}"
_WITH_DRIVER = _FAMILY.format(
    "ubuntu-os-accelerator-images", "ubuntu-accelerator-2404-amd64-with-nvidia-580"
)
_PLAIN = _FAMILY.format("ubuntu-os-cloud", "ubuntu-2404-lts-amd64")
_PYTORCH = _FAMILY.format(
    "deeplearning-platform-release", "pytorch-2-9-cu129-ubuntu-2404-nvidia-580"
)
_IMAGE_PATH = r"projects/[a-z0-9:.-]+/global/images/(family/)?[a-z0-9-]+"
_RETIRED_IMAGES = r"/(debian-(9|10)|centos-7|ubuntu-(minimal-)?(16|18|20)04)\b"
_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
_name = v.matching(_NAME, "a-z, 0-9 and -, starting with a letter", str.lower)
_network = v.matching(rf"(projects/[a-z0-9:./-]+/)?{_NAME}", "a name, or a path from projects/")
_project = v.matching(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]*", "a project's id", str.lower)
_role = v.matching(
    r"((projects|organizations)/[\w-]+/)?roles/[\w.]+",
    "a role such as roles/storage.objectViewer",
    lambda written: f"roles/{written}",
)


class Settings(Struct, frozen=True, omit_defaults=True):
    project: Annotated[str | None, Key("The project's id. Default: $GOOGLE_PROJECT.", _project)] = (
        None
    )
    network: Annotated[
        str | None, Key("An existing network. Default: one of the fleet's own.", _network)
    ] = None
    subnetwork: Annotated[str | None, Key("A subnetwork of that network.", _network)] = None
    tags: Annotated[tuple[str, ...], Key("More network tags.", v.list_of(_name, 60))] = ()
    roles: Annotated[
        tuple[str, ...],
        Key("More project roles for the fleet's own service account.", v.list_of(_role, 50)),
    ] = ()
    service_account: Annotated[
        str | None,
        Key(
            "Your own service account's email. Default: one of the fleet's own.",
            v.matching(r"[\w.-]+@[\w.-]+", "a service account's email"),
        ),
    ] = None
    scopes: Annotated[
        tuple[str, ...],
        Key(
            "OAuth scopes for your own service account. Default: cloud-platform.",
            v.list_of(v.matching(r"[\w:/.-]+", "a scope's URL or short name"), 50),
        ),
    ] = ()
    run_limit: Annotated[
        int | None,
        Key(
            "Google stops each VM this long after it started, even if your computer is off. "
            "Changing it replaces the VM. With flex-start, when it deletes each node: default 7d.",
            v.duration,
        ),
    ] = None
    reservation: Annotated[
        str | None, Key("The name of your reservation that the nodes are taken from.", _name)
    ] = None


def settings_of(profile: Profile) -> Settings:
    return msgspec.convert(profile.settings, Settings)


def needed_roles(profile: Profile) -> list[str]:
    """The project roles of the fleet's own service account."""
    roles = list(settings_of(profile).roles)
    if profile.kind == "kubernetes":
        roles.append("roles/container.defaultNodeServiceAccount")
    if profile.scale.metric == "gpu":
        roles += ["roles/monitoring.metricWriter", "roles/logging.logWriter"]
    return sorted(set(roles))


def _wants_pytorch(profile: Profile) -> bool:
    return (profile.node.image or "").lower() == "pytorch"


class GoogleCloud(HasLivePrices, EndsMachines):
    name = "gcp"
    title = "Google Cloud"
    aliases = ("google", "google-cloud", "gce")
    kinds = ("instances", "group", "kubernetes")
    settings = Settings
    resource_types = resources.TYPES
    known_errors = (*capacity.KNOWN_ERRORS, *errors.KNOWN)
    node = staticmethod(resources.node)
    suggested_locations = staticmethod(errors.suggested_zones)
    plugin = Plugin("gcp")
    cli = "gcloud"
    project_variables = (
        "GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT",
    )  # fmt: skip
    credential_prefixes = ("GOOGLE_", "GCLOUD_", "CLOUDSDK_")
    fixed_settings = ("network", "subnetwork")
    location_word = "zone"
    default_location = "us-central1-a"
    retired_gpus = {
        "K80": "It was withdrawn in May 2024. Nearest: L4.",
        "P100": "It was withdrawn on 2026-09-15. Nearest: L4, or RTX-PRO-6000.",
    }
    sells_spot = True
    scales_groups = True
    takes_patch_versions = True
    max_user_data = 256 * 1024
    data_device = "/dev/disk/by-id/google-data"

    def connect(self) -> CloudApi:
        from gpu_tui.clouds.gcp.api import GoogleApi

        return GoogleApi()

    def fetch_prices(self, known: PriceList) -> PriceList:
        from gpu_tui.clouds.gcp.prices import fetch

        return fetch()

    def node_control(self) -> NodeControl:
        from gpu_tui.clouds.gcp.control import GoogleControl

        return GoogleControl()

    def scanner(self) -> Scanner:
        from gpu_tui.clouds.gcp.scan import GoogleScanner

        return GoogleScanner(self)

    def load_program(self) -> Program:
        from gpu_tui.clouds.gcp.program import declare

        return declare

    def cost(self, spec: Spec) -> Cost:
        return machines.estimate(spec)

    def scheduler(self, spec: Spec) -> Scheduler:
        from gpu_tui.clouds.gcp.scheduler import CloudScheduler

        return CloudScheduler(spec)

    def expiry_jobs(self, spec: Spec, existing: Sequence[CloudResource], at: int) -> list[Job]:
        return expiry.jobs(spec, existing, at)

    def trial_job(self, spec: Spec, target: CloudResource, at: int) -> Job:
        return expiry.trial(spec, target, at)

    def expiry_effect(self, spec: Spec) -> str:
        return expiry.effect(spec)

    def expiry_rights(self, spec: Spec) -> str:
        return expiry.rights(spec)

    def expiry_monthly(self, spec: Spec) -> float:
        return expiry.monthly(spec)

    def run_limit(self, spec: Spec) -> int | None:
        is_flex = spec.pricing == "flex-start"
        return (
            capacity.run_seconds(spec.profile) if is_flex else settings_of(spec.profile).run_limit
        )

    def credentials(self) -> dict[str, str]:
        return sources.provider_variables()

    def suggested_project(self) -> str:
        return sources.gcloud_property("project")

    def has_zones_in(self, written: str) -> bool:
        return bool(re.fullmatch(r"[a-z]+-[a-z]+[0-9]+", written.lower()))

    def sells(self, offer: Offer, pricing: Pricing) -> bool:
        return pricing != "on-demand" or not machines.spot_only(offer)

    def image(self, profile: Profile, offer: Offer) -> str:
        if _wants_pytorch(profile):
            return _PYTORCH
        return profile.node.image or (_WITH_DRIVER if takes_open_module(offer.gpu) else _PLAIN)

    def check(self, profile: Profile, offer: Offer | None) -> Iterator[Mistake]:
        node, own = profile.node, settings_of(profile)
        if _wants_pytorch(profile):
            if not takes_open_module(node.gpu):
                yield Mistake(
                    "node.image",
                    f"the pytorch image's driver does not support {node.gpu}. "
                    "Remove the key and run PyTorch in a container, or choose another GPU.",
                )
        elif node.image and not re.fullmatch(_IMAGE_PATH, node.image):
            yield Mistake(
                "node.image",
                f"{v.shown(node.image)} is not an image. Allowed: pytorch, "
                "or projects/PROJECT/global/images/family/FAMILY.",
            )
        elif re.search(_RETIRED_IMAGES, node.image or ""):
            yield Mistake("node.image", "is past its end of life. Remove the key for Ubuntu 24.04.")
        smallest = 100 if _wants_pytorch(profile) else 40
        if node.boot_disk_gb < smallest:
            yield Mistake("node.disk_gb", f"is too small for the image. Nearest: {smallest}.")
        if own.subnetwork and not own.network:
            yield Mistake("gcp.subnetwork", "needs gcp.network too. Add that, or remove this.")
        if own.roles and own.service_account:
            yield Mistake("gcp.roles", "are granted only to the fleet's own account. Remove them.")
        if own.scopes and not own.service_account:
            yield Mistake("gcp.scopes", "are for your own service_account. Use gcp.roles instead.")
        yield from capacity.check(profile)
        if profile.kind == "kubernetes" and by_ip_version(profile.access.allow_from)[1]:
            yield Mistake("access.allow_from", "a GKE cluster is reached over IPv4. Remove IPv6.")
        version = node.kubernetes_release
        if version and version < (1, 34) and offer and offer.machine.startswith("g4-"):
            yield Mistake("node.kubernetes_version", "is too old for G4 machines. Nearest: 1.34.")

    def check_locations(
        self, profile: Profile, locations: Iterable[str], key: str
    ) -> Iterator[Mistake]:
        if settings_of(profile).subnetwork and len(set(map(machines.region, locations))) > 1:
            yield Mistake(key, "would leave the region of gcp.subnetwork. Keep to its zones.")

    def check_edit(self, profile: Profile, deployed: Spec) -> Iterator[Mistake]:
        yield from capacity.check_edit(profile, deployed)
        region = machines.region(deployed.location)
        if settings_of(profile).subnetwork and machines.region(profile.location) != region:
            yield Mistake(
                "location", f"cannot leave {region}, where gcp.subnetwork is. Choose a zone there."
            )

    def warnings(self, spec: Spec) -> Iterator[str]:
        profile, own = spec.profile, settings_of(spec.profile)
        if spec.offer.gpu in ("T4", "P4"):
            yield f"Google ends {spec.offer.gpu} on 2027-08-01. L4 is its successor."
        if spec.kind == "group" and profile.scale.autoscaled:
            yield "Google's autoscaler may remove a node in the middle of a job."
        if spec.kind == "group" and profile.scale.metric == "gpu":
            yield 'Only nodes made with metric = "gpu" have the agent that reports their GPU use.'
        if spec.kind == "kubernetes" and profile.scale.min:
            yield "GKE adds GPU nodes only when pods ask for them, even below the minimum."
        if own.network:
            yield f"Network {own.network}'s own firewall rules may let in more than this profile."
        if _wants_pytorch(profile) and spec.offer.machine.startswith("g2-"):
            yield "Google does not support its Deep Learning images on G2 machines."
        if own.service_account and (roles := needed_roles(profile)):
            yield f"{own.service_account} needs {', '.join(roles)}; nothing here grants that."
        if spec.zones and spec.ever_autoscaled and spec.pricing != "flex-start":
            yield "The nodes may be in different zones, and traffic between zones is billed."
        yield from capacity.warnings(spec)
        if profile.limits.action == "stop" and machines.has_local_ssd(spec.offer):
            yield f"A stop wipes the local SSD of {spec.offer.machine}. Its other disks are kept."

    def last_steps(self, spec: Spec) -> Iterator[str]:
        if spec.kind == "kubernetes":
            yield "kubectl needs Google's plugin: gcloud components install gke-gcloud-auth-plugin"


CLOUD = GoogleCloud()
