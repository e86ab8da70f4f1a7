"""Servers that the user already rents. We never order one: the set-up fee is up to €3,599."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Struct

from gpu_tui.base.errors import Mistake
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.cloud import AdoptsServers, CloudApi, Program, RentedServer
from gpu_tui.clouds.hetzner import errors, resources
from gpu_tui.model.cost import Charge, Cost
from gpu_tui.model.spec import Spec
from gpu_tui.profiles import values as v
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import Key

_currency = v.matching(r"[A-Z]{3}", "a currency code such as EUR", str.upper)


class Settings(Struct, frozen=True, omit_defaults=True):
    hourly: Annotated[
        float | None, Key("What you pay per server and hour. Default: unknown.", v.amount)
    ] = None
    currency: Annotated[str, Key("That price's currency. Default EUR.", _currency)] = "EUR"
    install_driver: Annotated[
        bool,
        Key(
            "Install NVIDIA's driver and container toolkit, and Docker. Ubuntu only; may reboot.",
            v.boolean,
        ),
    ] = False


def settings_of(profile: Profile) -> Settings:
    return msgspec.convert(profile.settings, Settings)


class Hetzner(AdoptsServers):
    name = "hetzner"
    title = "Hetzner"
    kinds = ("servers",)
    settings = Settings
    resource_types = resources.TYPES
    known_errors = errors.KNOWN
    node = staticmethod(resources.node)
    credential_prefixes = ("HETZNER_",)
    stop_refusal = "a rented server bills until you cancel it"
    removal_word = "release"
    order_url = "https://www.hetzner.com/dedicated-rootserver/matrix-gpu/"

    def connect(self) -> CloudApi:
        from gpu_tui.clouds.hetzner.api import AdoptedServers

        return AdoptedServers()

    def load_program(self) -> Program:
        from gpu_tui.clouds.hetzner.program import declare

        return declare

    def rented_servers(self) -> list[RentedServer]:
        from gpu_tui.clouds.hetzner.api import rented_servers

        return rented_servers()

    def cost(self, spec: Spec) -> Cost:
        """Return the bill, at whatever price the profile gives."""
        charge = Charge("server, at the price in the profile", spec.offer.hourly, "node")
        return spec.costing([charge], "the set-up fee", "VAT")

    def check(self, profile: Profile, offer: Offer | None) -> Iterator[Mistake]:
        names = [resources.server_name(server) for server in profile.servers]
        if len(set(names)) < len(names):
            yield Mistake(
                "servers",
                "two entries are one server, or differ only in punctuation. "
                "Remove one, or give it by address.",
            )

    def warnings(self, spec: Spec) -> Iterator[str]:
        if settings_of(spec.profile).install_driver:
            yield "Installs the NVIDIA driver stack on each server, restarts Docker, may reboot."
        if spec.profile.node.startup_script:
            yield "Runs startup_script on each server, as root if it can, and after each edit."


CLOUD = Hetzner()
