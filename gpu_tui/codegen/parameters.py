"""The constants at the top of an exported program, and the spec that carries their names."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.codegen.symbols import NamedNumber, NamedText
from gpu_tui.codegen.syntax import Code
from gpu_tui.model.spec import STAND_IN_PROJECT, Spec
from gpu_tui.planning.resolve import STAND_IN_KEY

INDEX = "index"  # the variable of the loop over nodes
# Takes the place of a fleet's id in names. It is shorter than any id, so `scan` sees no fleet.
_SUFFIX = "copy"


def copy_name(spec: Spec) -> str:
    """Return what starts the name of each resource that the exported project makes."""
    return replace(spec, id=_SUFFIX).prefix


def node_count(spec: Spec) -> int:
    """Return how many nodes the program declares, without a rollout's extra one."""
    return min(len(spec.slots), spec.profile.scale.most)


class _ExportedSpec(Spec, frozen=True):
    """Has neither the fleet's names nor its id label, which is how we know our own resources."""

    @property
    def prefix(self) -> str:
        return NamedText(super().prefix, "NAME")

    @property
    def labels(self) -> dict[str, str]:
        return {"managed-by": "pulumi", **self.profile.labels}


class Parameters(Struct):
    constants: dict[str, Any] = {}
    required: dict[str, str] = {}  # by configuration key, what the user has yet to give

    def text(self, name: str, value: str) -> str:
        self.constants[name] = value
        return NamedText(value, name) if value else ""

    def number(self, name: str, value: int | None) -> int | None:
        self.constants[name] = value
        return None if value is None else NamedNumber(value, name)

    def ask_for(self, name: str, meaning: str) -> None:
        self.constants[name] = Code(f'config.require("{name.lower()}")')
        self.required[name.lower()] = meaning


def parameterized(spec: Spec) -> tuple[Spec, Parameters]:
    """Return the spec of a running copy of a fleet, in which one node stands for all."""
    cloud, profile, named = cloud_of(spec), spec.profile, Parameters()
    named.constants["NAME"] = Code(f'config.get("name") or "{copy_name(spec)}"')
    project = named.text("PROJECT", spec.project)
    place = "REGION" if spec.zones else cloud.location_word.upper()
    offer = replace(
        spec.offer,
        location=named.text(place, spec.location),
        machine=named.text("MACHINE_TYPE", spec.offer.machine),
    )
    image, scale = named.text("IMAGE", spec.image), profile.scale
    if spec.slots:
        named.number("NODE_COUNT", node_count(spec))
    else:
        scale = replace(
            scale,
            count=named.number("NODE_COUNT", scale.count),
            min=named.number("MIN_NODES", scale.min),
            max=named.number("MAX_NODES", scale.max),
        )
    node = replace(
        profile.node,
        disk_gb=named.number("BOOT_DISK_GB", profile.node.boot_disk_gb),
        data_disk_gb=named.number("DATA_DISK_GB", profile.node.data_disk_gb),
    )
    keys = tuple(named.text(name, key) for name, key in key_names(spec).items())
    if spec.project == STAND_IN_PROJECT:
        named.ask_for("PROJECT", f"The id of your {cloud.title} project")
    if spec.keys == (STAND_IN_KEY,):  # a real machine must never trust it
        named.ask_for("SSH_KEY", "The text of your public SSH key")
    exported = _ExportedSpec(
        id=_SUFFIX,
        profile=replace(profile, node=node, scale=scale),
        offer=offer,
        price_date=spec.price_date,
        zones=spec.zones,
        project=project,
        image=image,
        keys=keys,
        user_data=NamedText(spec.user_data, "user_data"),
        slots=(NamedNumber(0, INDEX),) if spec.slots else (),
        ever_autoscaled=scale.autoscaled,
    )
    return exported, named


def key_names(spec: Spec) -> dict[str, str]:
    """Return the SSH keys, by the names of their constants."""
    if len(spec.keys) == 1:
        return {"SSH_KEY": spec.keys[0]}
    return {f"SSH_KEY_{number}": key for number, key in enumerate(spec.keys, 1)}
