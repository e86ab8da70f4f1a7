"""A stack's state at one moment."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from gpu_tui.base.properties import UNKNOWN, differences
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.holdovers import MAKER
from gpu_tui.fleets.progress import is_cloud_resource, urn_name
from gpu_tui.model.inventory import CloudResource, Node
from gpu_tui.model.spec import FLEET_COMPONENT, SPEC_FORMAT, Spec

Resource = dict[str, Any]
_GOAL_KEYS = (
    "type", "custom", "parent", "provider", "dependencies", "propertyDependencies",
    "additionalSecretOutputs",
)  # fmt: skip


class Snapshot(Struct, frozen=True):
    """`deployment` is Pulumi's own form, with its secrets still encrypted."""

    exists: bool
    version: int = 3
    deployment: dict[str, Any] = {}

    @property
    def revision(self) -> str:
        """A saved plan is no check for staleness, so this is compared before it is applied."""
        content = [self._all, self.deployment.get("pending_operations") or []]
        return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()

    @property
    def _all(self) -> list[Resource]:
        return self.deployment.get("resources") or []

    @property
    def types(self) -> dict[str, str]:
        """By URN, with the `deleted` ones."""
        return {r["urn"]: r["type"] for r in self._all if is_cloud_resource(r["urn"])}

    @property
    def resources(self) -> list[Resource]:
        """Those that exist in the cloud, as far as Pulumi knows."""
        return [
            r for r in self._all if is_cloud_resource(r["urn"]) and not r.get("pendingReplacement")
        ]

    @property
    def deleted(self) -> set[str]:
        """The URNs that a failed replacement deleted and did not make again."""
        return self.types.keys() - {resource["urn"] for resource in self.resources}

    @property
    def pending_creates(self) -> list[Resource]:
        operations = self.deployment.get("pending_operations") or []
        creates = (op["resource"] for op in operations if op["type"] == "creating")
        return [resource for resource in creates if is_cloud_resource(resource["urn"])]

    def planned_creates(self, plan: dict[str, Any]) -> Iterator[Resource]:
        """The creates of a saved plan that could begin now, in the form of pending ones."""
        old_inputs = {resource["urn"]: resource.get("inputs", {}) for resource in self._all}
        for urn, planned in (plan.get("resourcePlans") or {}).items():
            if not {"create", "create-replacement"} & set(planned.get("steps") or ()):
                continue
            goal = planned["goal"]
            diff = goal.get("inputDiff") or {}
            inputs = old_inputs.get(urn, {}) | diff.get("adds", {}) | diff.get("updates", {})
            resource = {key: goal[key] for key in _GOAL_KEYS if key in goal} | {
                "urn": urn,
                "inputs": {k: v for k, v in inputs.items() if k not in diff.get("deletes", ())},
            }
            if is_cloud_resource(urn) and UNKNOWN not in str(resource):
                yield resource

    @property
    def is_empty(self) -> bool:
        return not self._all and not self.pending_creates

    def _of_type(self, token: str) -> Resource:
        return next((resource for resource in self._all if resource["type"] == token), {})

    @property
    def spec(self) -> Spec | None:
        stored = self._of_type(FLEET_COMPONENT).get("inputs", {}).get("spec")
        way_out = "Restore the stack from the backend's backups."
        return SPEC_FORMAT.decode(stored, Spec, "The stack's spec", way_out) if stored else None

    def plugin_versions(self, package: str) -> set[str]:
        """Return the versions of a provider that the state names. The engine needs just those."""
        providers = (r for r in self._all if r["type"] == f"pulumi:providers:{package}")
        return {r["inputs"]["version"] for r in providers if "version" in r.get("inputs", {})}

    @property
    def salt(self) -> str:
        provider = self.deployment.get("secrets_providers") or {}
        return str((provider.get("state") or {}).get("salt", ""))

    @property
    def created(self) -> float | None:
        created = self._of_type(FLEET_COMPONENT).get("created")
        return datetime.fromisoformat(created).timestamp() if created else None

    @property
    def outputs(self) -> dict[str, Any]:
        return dict(self._of_type("pulumi:pulumi:Stack").get("outputs") or {})

    def found(self, spec: Spec) -> tuple[CloudResource, ...]:
        return tuple(
            CloudResource(r["type"], cloud_name(spec, r), r.get("id", "")) for r in self.resources
        )

    def nodes(self, spec: Spec) -> tuple[Node, ...]:
        nodes = (cloud_of(spec).node(spec, known) for known, _ in self._in_role(spec, "node"))
        return tuple(sorted(nodes, key=lambda node: (len(node.name), node.name)))

    def marks(self, spec: Spec) -> dict[str, str]:
        """What the state says of each node's identity and price, or of their pool's."""
        marks = {}
        for known, prices in self._in_role(spec, "node"):
            node = cloud_of(spec).node(spec, known)
            marks[node.name] = _mark(node.id, known, prices)
        pools = [_mark(known["id"], known, prices) for known, prices in self._in_role(spec, "pool")]
        return marks | ({MAKER: " ".join(sorted(pools))} if pools else {})

    def _in_role(self, spec: Spec, role: str) -> Iterator[tuple[Resource, tuple[str, ...]]]:
        """Each one's properties, and the paths of those that decide its price."""
        for resource in self.resources:
            if (kind := cloud_of(spec).resource_type(resource["type"])).role == role:
                known = {**resource["inputs"], **resource.get("outputs", {}), "id": resource["id"]}
                yield known, kind.priced_by


def _mark(identity: str, known: Resource, paths: tuple[str, ...]) -> str:
    relevant = {k: value for k, value in known.items() if any(p.startswith(k) for p in paths)}
    leaves = {path: value for path, _, value in differences(None, relevant)}
    return " ".join([identity, *(str(leaves.get(path)) for path in paths)])


def cloud_name(spec: Spec, resource: Resource) -> str:
    key = cloud_of(spec).resource_type(resource["type"]).name_input
    return str(resource.get("inputs", {}).get(key) or urn_name(resource["urn"]))
