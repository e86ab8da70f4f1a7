"""The inline Pulumi program: the spec's keeper, and under it the cloud's own resources."""

import traceback
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, TypeVar

import pulumi
from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.properties import value_at
from gpu_tui.clouds.effects import Outputs
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.inventory import Inventory
from gpu_tui.model.spec import FLEET_COMPONENT, Spec
from gpu_tui.profiles.scale import Scale

Value = TypeVar("Value")


class Existing(Struct, frozen=True):
    """Providers keep the old value of many an argument that is left out, and send it again.

    To undo such an argument a program has to state its opposite, so it needs to know of it.
    """

    spec: Spec | None = None
    outputs: Mapping[str, Outputs] = {}  # from Pulumi's state, by resource's name
    inventory: Inventory | None = None  # None if the cloud was not asked, or did not answer
    disks: Mapping[str, Outputs] = {}  # the data disks as the state holds them, by name
    remade: tuple[str, ...] = ()  # the names of what is replaced by force

    def output(self, name: str, path: str) -> Any:
        return value_at(self.outputs.get(name), path)

    def pool_size(self, scale: Scale) -> int | None:
        """Return the size to declare. An autoscaled pool gets one only if it is out of bounds."""
        if not (scale.autoscaled and self.inventory):
            return scale.count
        within = min(max(self.inventory.wanted or 0, scale.fewest), scale.most)
        return None if within == self.inventory.wanted else within


class Stop(Struct, frozen=True):
    """The nodes to stop, and by name the type of all else in the state, which stays as it is."""

    slots: tuple[int, ...]
    kept: dict[str, str]


class FleetComponent(pulumi.ComponentResource):
    """The engine stores a parent's inputs before it creates any child: the spec is safe."""

    def __init__(self, spec: Spec, existing: Existing, stop: Stop | None = None) -> None:
        self._declared: dict[str, pulumi.Resource] = {}
        noting = pulumi.ResourceOptions(
            transformations=[lambda new: self._declared.update({new.name: new.resource})]
        )
        inputs = {"spec": spec.encode()}
        super().__init__(FLEET_COMPONENT, "fleet", inputs, noting if stop else None)
        self.spec, self.existing, self.stop = spec, existing, stop

    def may_make_node(self, slot: int) -> bool:
        """Return whether the node may be created or replaced, and so needs its image."""
        deployed = self.existing.spec
        if not (deployed and slot in deployed.slots) or deployed.parked:
            return True
        if f"node-{slot}" in self.existing.remade:
            return True
        old, new = deployed.for_slot(slot), self.spec.for_slot(slot)
        return (old.user_data, old.location) != (new.user_data, new.location)

    def has(self, name: str) -> bool:
        """A stop creates nothing, so its nodes can depend only on what exists."""
        return not self.stop or name in self.stop.kept

    def keep_the_rest(self, provider_version: str) -> list[pulumi.Resource]:
        """The engine refuses a stop that leaves out what a failed change did not get to delete."""
        kept = self.stop.kept if self.stop else {}
        declared = [each for name, each in self._declared.items() if name in kept]
        plugin = cloud_of(self.spec).plugin
        server = plugin.server or None if plugin else None  # part of a provider's identity
        rest: list[pulumi.Resource] = []
        for name, token in kept.items():
            if name not in self._declared:
                # In the state's order: one that overtakes an old dependency makes that a duplicate.
                options = self.child(
                    version=provider_version,
                    plugin_download_url=server,
                    depends_on=[*declared, *rest[-1:]],
                )
                rest.append(pulumi.CustomResource(token, name, {}, options))
        return rest

    def keep_data_disks(self) -> dict[str, Any]:
        """Declare the data disks as they are, whatever a failed change had in store for them."""
        plugin = cloud_of(self.spec).plugin
        assert plugin
        for name, disk in self.existing.disks.items():
            options = self.child(
                version=version(f"pulumi-{plugin.name}"),
                plugin_download_url=plugin.server or None,
                ignore_changes=[key for key in disk["inputs"] if not key.startswith("__")],
            )
            pulumi.CustomResource(disk["type"], name, {}, options)
        return {"nodes": []}

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        """Most names are fixed, so a replacement must free its name first."""
        return pulumi.ResourceOptions(parent=self, **{"delete_before_replace": True, **options})

    # `codegen` traces a program for `export`, and overrides these two. It copies the source of each
    # function that is given to `compute` or to an output's `apply`: those are top-level, and pure.
    def compute(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Return what a function makes of the result of a look-up."""
        return function(*arguments)

    def observed(self, key: str, value: Value) -> Value:
        """Return a value that we read from the cloud. An export reads it from its configuration."""
        return value


def program_for(spec: Spec, existing: Existing, stop: Stop | None = None) -> Callable[[], None]:
    def program() -> None:
        try:
            fleet = FleetComponent(spec, existing, stop)
            declare = (
                FleetComponent.keep_data_disks if spec.parked else cloud_of(spec).load_program()
            )
            outputs = declare(fleet)
            for name, value in outputs.items():
                pulumi.export(name, _unknown() if pulumi.runtime.is_dry_run() else value)
            fleet.register_outputs({})
        except GpuTuiError as error:
            raise pulumi.RunError(str(error)) from error
        except Exception as error:
            # The SDK reports an escaping gRPC UNAVAILABLE as success, and the engine would
            # then delete everything that the program had not declared yet.
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise pulumi.RunError(
                f"gpu-tui has a bug, and deleted nothing: {error!r} in {place.name}, "
                f"line {place.lineno}. Please report it."
            ) from error

    return program


def _unknown() -> pulumi.Output[Any]:
    """Providers preview a node's old address even when it will change, and a stack output
    that differs from its preview breaks the saved plan. So previews promise no outputs."""
    return pulumi.Output.from_input(pulumi.output.UNKNOWN)


def node_output(
    name: str, address: pulumi.Input[str | None], private_address: pulumi.Input[str | None]
) -> dict[str, Any]:
    return {"name": name, "address": address, "private_address": private_address}
