"""The simulated cloud's answers to what we ask a real cloud's API."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.clouds.api import Check
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.model.inventory import CloudResource, Inventory, Node
from gpu_tui.model.spec import Spec
from gpu_tui.sandbox.faults import fault_text
from gpu_tui.sandbox.groups import is_member, machine_of, reconcile
from gpu_tui.sandbox.kinds import address, private_address
from gpu_tui.sandbox.schema import take_inputs
from gpu_tui.sandbox.store import SimulatedResource, Store, transaction


class SandboxApi:
    def __init__(self, folder: Path, cloud: Cloud) -> None:
        self._folder = folder
        self._cloud = cloud

    @contextmanager
    def _logged_in(self) -> Iterator[Store]:
        with transaction(self._folder) as store:
            if text := fault_text(store, self._cloud.name):
                raise Failed(self._cloud.explain(text))
            yield store

    def list_resources(self, spec: Spec) -> list[CloudResource]:
        with self._logged_in() as store:
            return [
                CloudResource(thing.type, thing.name, thing.id) for thing in _marked(store, spec)
            ]

    def list_nodes(self, spec: Spec) -> Inventory:
        with self._logged_in() as store:
            for thing in _marked(store, spec):
                if not is_member(thing) and store.get(thing.id):
                    reconcile(store, thing)  # a real group keeps trying, too
            things = _marked(store, spec)
            nodes = [t for t in things if self._cloud.resource_type(t.type).role == "node"]
            listed = tuple(
                replace(self._node(spec, t), machine=machine_of(store, t)) for t in nodes
            )
        has_pool = any(self._cloud.resource_type(t.type).role == "pool" for t in things)
        if things and not has_pool and not self._cloud.declares_nodes(spec.kind):
            return Inventory((), spec.profile.scale.fewest, "The fleet's group or pool is missing.")
        return Inventory(
            listed,
            len(spec.slots) or sum(thing.wanted for thing in things),
            next((thing.problem for thing in things if thing.problem), ""),
            failed_pool=next((t.name for t in things if t.failed and t not in nodes), ""),
        )

    def stop_discarding_local_ssd(self, spec: Spec, resource_id: str) -> None:
        with self._logged_in() as store:
            if not (thing := store.get(resource_id)):
                raise GpuTuiError(f"404: the resource '{resource_id}' was not found")
            take_inputs(thing, thing.inputs | {"desiredStatus": "TERMINATED"})
            store.put(thing)

    def _node(self, spec: Spec, thing: SimulatedResource) -> Node:
        if not is_member(thing):
            return self._cloud.node(spec, thing.outputs | {"id": thing.id})
        serial = thing.serial
        addresses = address(serial), private_address(serial)
        return Node(thing.name, str(serial), *addresses, user="ubuntu")

    def kubeconfig(self, spec: Spec) -> str:
        name = spec.prefix
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": name,
                "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
                "users": [{"name": name, "user": {}}],
            },
            indent=2,
        )

    def preflight(self, spec: Spec | None) -> list[Check]:
        try:
            with self._logged_in() as store:
                place = spec.location if spec else ""
                text = fault_text(store, self._cloud.name, place, needs_machine=True)
        except GpuTuiError as error:
            return [Check("Credentials", "failed", error.message, error.hint)]
        failure = self._cloud.explain(text)
        quota = Check("Quota", "ok", "the sandbox sets no limit")
        if failure.kind == "quota":  # no cloud says beforehand that it is out of stock
            quota = Check("Quota", "failed", failure.message, failure.hint)
        return [Check("Credentials", "ok", "the sandbox needs none"), quota]


def _marked(store: Store, spec: Spec) -> list[SimulatedResource]:
    """By what the resources themselves carry, as in a real cloud."""
    marked = "instr(name, ?1) OR instr(id, ?1)"
    return store.select(f"{marked} OR owner IN (SELECT id FROM things WHERE {marked})", spec.prefix)
