"""What each cloud's folder provides. Its `provider.py` holds one of these, as `CLOUD`."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from msgspec import Struct

from gpu_tui.base.errors import Failure, Mistake
from gpu_tui.base.text import money
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.api import Check, CloudApi
from gpu_tui.clouds.failures import PROVIDER_ERRORS, explain
from gpu_tui.clouds.resources import ResourceType
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.model import NodeSettings, Profile

NO_SPOT = {"node.spot": "this cloud sells no Spot machines"}


class Plugin(Struct, frozen=True):
    """A provider plugin. Its version is that of the installed SDK, `pulumi_<name>`."""

    name: str
    server: str = ""


class Cloud:
    name: str
    title: str
    aliases: tuple[str, ...] = ()
    kinds: tuple[str, ...]
    settings: type[Struct]  # its table in a profile
    plugin: Plugin | None = None
    cli = ""  # its own command line, where that has a default project
    project_variables: tuple[str, ...] = ()  # empty where the cloud has no projects
    credential_prefixes: tuple[str, ...] = ()  # of the variables that the sandbox must not see
    fixed_settings: tuple[str, ...] = ()  # cannot change under a deployed fleet
    location_word = "region"
    default_location = ""
    retired_gpus: Mapping[str, str] = {}
    scales_groups = False  # whether the cloud, not our watcher, sizes a `group`
    stop_refusal = ""  # why machines cannot be stopped to save money
    smallest_pool = 0
    max_user_data = 65535
    data_device = ""  # a glob for the data disk, as the node sees it
    keys_in_user_data = False
    removal_word = "destroy"
    order_url = ""  # where its machines are ordered by hand, if we never order them

    @property
    def spellings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.name, self.title.lower(), *self.aliases)))

    def unsupported(self, kind: str) -> Mapping[str, str]:
        """Keys that this cloud cannot honour for a kind, each with the reason."""
        return {}

    def check(self, profile: Profile, offer: Offer | None) -> Iterator[Mistake]:
        """Rules beyond those that all clouds share. `offer` is None if none was found."""
        return iter(())

    def check_edit(self, profile: Profile, deployed: Spec) -> Iterator[Mistake]:
        """Changes that the cloud would refuse only once the running nodes were gone."""
        return iter(())

    def warnings(self, spec: Spec) -> Iterator[str]:
        return iter(())

    def last_steps(self, spec: Spec) -> Iterator[str]:
        """What is left for the user to do once the fleet is up."""
        return iter(())

    def declares_members(self, kind: str) -> bool:
        """Whether the program names nodes that the cloud makes, so runs again once they exist."""
        return False

    def spot_only(self, offer: Offer) -> bool:
        return False

    def prices(self, offer: Offer) -> tuple[str, str]:
        """On demand and Spot, telling what is not sold from what is not known."""
        hourly = "Spot only" if self.spot_only(offer) else money(offer.hourly, offer.currency)
        sells_spot = "node.spot" not in self.unsupported(self.kinds[0])
        return hourly, money(offer.spot_hourly, offer.currency) if sells_spot else "-"

    def image(self, profile: Profile, offer: Offer) -> str:
        return ""

    def secret_variables(self, profile: Profile) -> tuple[str, ...]:
        """Variables that the program reads and that must be set."""
        return ()

    def credentials(self) -> dict[str, str]:
        """Return the login that our own calls use, as the variables that the provider reads."""
        return {}

    def watcher_checks(self) -> Iterator[Check]:
        """Yield reasons of this cloud's own why the watcher might lack that login."""
        return iter(())

    def declares_nodes(self, kind: str) -> bool:
        """Whether each node is a resource in Pulumi's state."""
        return kind != "kubernetes" and not (kind == "group" and self.scales_groups)

    def project(self, profile: Profile) -> str:
        from_environment = (os.environ.get(name, "").strip() for name in self.project_variables)
        return str(profile.settings.get("project") or next(filter(None, from_environment), ""))

    def suggested_project(self) -> str:
        """Return the default project of the cloud's own CLI, or an empty string.

        It is never used unasked: people switch it for other work, and a profile would follow.
        """
        return ""

    def project_hint(self) -> str:
        """Return how to set a project."""
        table, variable = f"[{self.name}]", self.project_variables[0]
        if re.fullmatch(r"[\w.:-]+", project := self.suggested_project()):
            return (
                f"{self.cli} uses {project}. To do so too, add "
                f'project = "{project}" under {table}, or export {variable}={project}'
            )
        return f"Add project under {table}, or set {variable}."

    def part(self, name: str) -> ModuleType:
        """One of the folder's files. Loaded on demand: programs and clients import slowly."""
        return import_module(f"{__package__}.{self.name}.{name}")

    def cost(self, spec: Spec) -> Cost:
        cost: Cost = self.part("cost").estimate(spec)
        return cost

    def explain(self, text: str) -> Failure:
        shared = PROVIDER_ERRORS if self.plugin else ()
        return explain(text, (*shared, *self.part("errors").KNOWN))

    def resource_type(self, token: str) -> ResourceType:
        types: Mapping[str, ResourceType] = self.part("resources").TYPES
        return types.get(token) or ResourceType(token.rpartition(":")[2])

    def node(self, spec: Spec, outputs: Mapping[str, Any]) -> Node:
        """A node, from the outputs of a resource whose role is `node`."""
        node: Node = self.part("resources").node(spec, outputs)
        return node

    def connect(self) -> CloudApi:
        api: CloudApi = self.part("api").connect()
        return api


def check_minor_version(node: NodeSettings) -> Iterator[Mistake]:
    """For a cloud that chooses the patch release itself."""
    minor = ".".join(map(str, node.kubernetes_release))
    if node.kubernetes_version not in (None, minor):
        yield Mistake("node.kubernetes_version", f"must be MAJOR.MINOR here. Nearest: {minor}.")
