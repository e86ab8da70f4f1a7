"""What a cloud's resource types mean to a user: which hold data, and what a change does to it."""

import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct

from gpu_tui.base.properties import value_at
from gpu_tui.model.spec import Spec


class Harm(IntEnum):
    NONE = 0
    RESTART = 1
    WIPE = 2  # a boot disk is lost
    DATA = 3  # a data disk is lost


class Effect(Struct, frozen=True):
    harm: Harm
    text: str


IN_PLACE = Effect(Harm.NONE, "in place")
RESTARTS = Effect(Harm.RESTART, "restarts the node; its disks are kept")
WIPES = Effect(Harm.WIPE, "wipes the node's boot disk")
WIPES_POOL = Effect(Harm.WIPE, "its nodes are deleted, with their disks")
ROLLS_POOL = Effect(Harm.WIPE, "recreates the pool's nodes one by one, wiping their disks")
MAY_SHRINK = Effect(Harm.WIPE, "nodes above the new size are deleted, with their disks")
LOSES_DATA = Effect(Harm.DATA, "the data disk and all its data are lost")

Rule = Effect | Callable[[Any, Any], Effect]
Outputs = dict[str, Any]  # of a resource in Pulumi's state


class ResourceType(Struct, frozen=True):
    """`updates` maps the start of a property's path to what updating it does."""

    title: str
    role: Literal["node", "pool", "data", "other"] = "other"
    name_input: str = "name"
    updates: Mapping[str, Rule] = {}
    removal: Effect | None = None
    replacement: Effect | None = None  # if it is not that of a removal
    addition: Effect | None = None  # of making one for a group or pool that already runs
    is_global: bool = False  # it is free and in no location, so a search keeps it between attempts
    # What its provider gets wrong. Each function is given the outputs that Pulumi's state holds.
    refusal: Callable[[Outputs, Spec], str] = lambda outputs, spec: ""  # of an update, by the cloud
    must_replace: Callable[[Outputs, Spec], bool] = lambda outputs, spec: False
    correct: Callable[[Outputs], Outputs] = lambda outputs: outputs
    has_local_ssd: Callable[[Outputs], bool] = lambda outputs: False  # so it cannot stop the VM
    fails_if_gone: bool = False  # a refresh fails, where it should drop the resource

    def on_update(self, path: str, old: Any, new: Any) -> Effect:
        rule = next((r for start, r in self.updates.items() if path.startswith(start)), IN_PLACE)
        return rule if isinstance(rule, Effect) else rule(old, new)

    def on_replacement(self) -> Effect:
        return self.replacement or self.on_removal()

    def on_removal(self) -> Effect:
        by_role = {"node": WIPES, "pool": WIPES_POOL, "data": LOSES_DATA}
        return self.removal or by_role.get(self.role, Effect(Harm.NONE, "holds no data"))


def shrinks(old: Any, new: Any) -> Effect:
    """For a pool's size or maximum. With no earlier value, the pool may be of any size."""
    return MAY_SHRINK if new is not None and (old is None or new < old) else IN_PLACE


def one_minor_at_a_time(path: str, *, is_a_minimum: bool = False) -> Callable[[Outputs, Spec], str]:
    """Return the refusal for a cluster whose running Kubernetes version is at `path`."""

    def refusal(outputs: Outputs, spec: Spec) -> str:
        running = re.match(r"(\d+)\.(\d+)", value_at(outputs, path) or "")
        wanted = spec.profile.node.kubernetes_release
        if not (running and wanted):
            return ""
        major, minor = map(int, running.groups())
        if wanted > (major, minor + 1):
            return (
                f"node.kubernetes_version: the cluster runs {running[0]}, and moves one minor "
                f"version at a time. Nearest: {major}.{minor + 1}."
            )
        if wanted < (major, minor) and not is_a_minimum:
            return (
                f"node.kubernetes_version: a cluster cannot be downgraded. Nearest: {running[0]}."
            )
        return ""

    return refusal
