"""What a cloud's resource types mean to a user: which hold data, and what a change does to it."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct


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
WIPES_POOL = Effect(Harm.WIPE, "its nodes go, with all that is on their disks")
MAY_SHRINK = Effect(Harm.WIPE, "nodes above the new size go, with their disks")
LOSES_DATA = Effect(Harm.DATA, "the data disk and all its data are lost")

Rule = Effect | Callable[[Any, Any], Effect]


class ResourceType(Struct, frozen=True):
    """`updates` maps the start of a property's path to what updating it does."""

    title: str
    role: Literal["node", "pool", "data", "other"] = "other"
    name_input: str = "name"
    updates: Mapping[str, Rule] = {}
    removal: Effect | None = None
    priced_by: tuple[str, ...] = ()  # paths at which a node's price changes in place

    def on_update(self, path: str, old: Any, new: Any) -> Effect:
        rule = next((r for start, r in self.updates.items() if path.startswith(start)), IN_PLACE)
        return rule if isinstance(rule, Effect) else rule(old, new)

    def on_removal(self) -> Effect:
        by_role = {"node": WIPES, "pool": WIPES_POOL, "data": LOSES_DATA}
        return self.removal or by_role.get(self.role, Effect(Harm.NONE, "holds no data"))


def shrinks(old: Any, new: Any) -> Effect:
    """For a pool's size or maximum. With no earlier value, the pool may be of any size."""
    return MAY_SHRINK if new is not None and (old is None or new < old) else IN_PLACE
