"""A profile with every open choice made: what a program deploys, and what the stack stores."""

import os
import re

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from gpu_tui.base.formats import Format
from gpu_tui.base.text import pluralize
from gpu_tui.catalog.offers import Offer
from gpu_tui.profiles.model import Profile

SPEC_FORMAT = Format()
STAND_IN_PROJECT = "sandbox-project"  # for the sandbox and `plan`, which need no real one
ID_LABEL = "gpu-tui-id"
FLEET_COMPONENT = "gpu-tui:index:Fleet"
SERVER_TYPE = "gputui:index:Server"  # served by our own provider plugin


class Boot(Struct, frozen=True):
    """What a boot script is made from. Its text is kept until one of these changes."""

    image: str
    open_module: bool
    startup_script: str = ""
    data_device: str = ""
    keys: tuple[str, ...] = ()
    gpu_metrics_agent: bool = False


class Placement(Struct, frozen=True):
    """What a node was made as, which decides its price."""

    offer: Offer
    spot: bool

    @property
    def gpus(self) -> str:
        return f"{self.offer.gpus or 1}×{self.offer.gpu}" if self.offer.gpu else "own"

    def is_like(self, other: "Placement") -> bool:
        """Whatever the day's prices."""
        return str(self) == str(other)

    def __str__(self) -> str:
        return f"{'Spot ' * self.spot}{self.offer.machine} ({self.gpus}) in {self.offer.location}"


class Spec(Struct, frozen=True, kw_only=True):
    version: int = SPEC_FORMAT.version
    id: str
    profile: Profile
    offer: Offer
    price_date: str
    fallbacks: tuple[Offer, ...] = ()
    project: str = ""
    image: str = ""
    keys: tuple[str, ...] = ()
    boot: Boot | None = None
    user_data: str = ""
    slots: tuple[int, ...] = ()  # the numbers of the nodes that the program itself declares
    stopped: bool = False
    ever_autoscaled: bool = False
    # Set if the servers' entries hold only what the profile states. Release 0.1.0 filled them in.
    servers_as_written: bool | UnsetType = UNSET
    author: str = ""  # who last deployed or scaled it; a stop, start or watcher leaves this

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def kind(self) -> str:
        return self.profile.kind

    @property
    def location(self) -> str:
        return self.offer.location

    @property
    def prefix(self) -> str:
        """Starts every resource's name. At most 23 characters, which suits the strictest cloud."""
        slug = re.sub(r"[^a-z0-9]+", "-", self.name.lower()).strip("-")
        slug = slug if slug[:1].isalpha() else f"f{slug}"
        return f"{slug[:16].rstrip('-')}-{self.id}"

    @property
    def labels(self) -> dict[str, str]:
        return {**self.profile.labels, ID_LABEL: self.id}

    @property
    def ssh_sources(self) -> tuple[str, ...]:
        return self.profile.access.allow_from or ("0.0.0.0/0",)

    @property
    def build(self) -> Placement:
        return Placement(self.offer, self.profile.node.spot)

    def built_as(self, build: Placement) -> "Spec":
        node = replace(self.profile.node, spot=build.spot)
        return replace(self, offer=build.offer, profile=replace(self.profile, node=node))

    @property
    def gpus(self) -> str:
        return self.build.gpus

    @property
    def size(self) -> str:
        return str(len(self.profile.servers) or self.profile.scale)

    @property
    def summary(self) -> str:
        if self.kind == "servers":
            return pluralize(len(self.profile.servers), "adopted server")
        nodes = (
            f"{self.size} {'Spot ' if self.profile.node.spot else ''}node{'s' * (self.size != '1')}"
        )
        where = f"{self.profile.provider} {self.kind} in {self.location}"
        return f"{where}, {nodes} of {self.offer.machine} ({self.gpus})"

    @property
    def watcher_scales(self) -> bool:
        """An autoscaled fleet whose nodes the program declares has no autoscaler in its cloud."""
        return self.profile.scale.autoscaled and bool(self.slots)

    @property
    def is_watched(self) -> bool:
        limits = self.profile.limits
        return self.watcher_scales or bool(limits.expires_after or limits.idle_after)

    def node_name(self, slot: int) -> str:
        return f"{self.prefix}-{slot}"


def slot_of(node_name: str) -> int:
    return int(node_name.rpartition("-")[2])


def new_fleet_id() -> str:
    return "".join("abcdefghijkmnpqrstuvwxyz23456789"[byte % 32] for byte in os.urandom(6))


def resized(slots: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Grow into the lowest free numbers, and shrink from the highest."""
    taken = set(slots)
    free = [slot for slot in range(size) if slot not in taken]
    return tuple(sorted([*sorted(slots), *free][:size]))


def by_ip_version(ranges: tuple[str, ...]) -> tuple[list[str], list[str]]:
    return [r for r in ranges if ":" not in r], [r for r in ranges if ":" in r]
