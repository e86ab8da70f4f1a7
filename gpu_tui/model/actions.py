"""The actions, and what the parts that do not run them need to know of each."""

from typing import Literal

from msgspec import Struct

ActionName = Literal["up", "scale", "stop", "start", "refresh", "destroy", "recover", "extend"]


class Traits(Struct, frozen=True, kw_only=True):
    changes_cloud: bool = False
    runs_program: bool = False  # so the cloud's SDK is needed
    adds_nodes: bool = False  # so the caps apply
    needs_deployed: bool = True
    is_way_out: bool = False  # it must work on a full disk


TRAITS: dict[str, Traits] = {
    "up": Traits(changes_cloud=True, runs_program=True, adds_nodes=True, needs_deployed=False),
    "scale": Traits(changes_cloud=True, runs_program=True, adds_nodes=True),
    "start": Traits(changes_cloud=True, runs_program=True, adds_nodes=True),
    "stop": Traits(changes_cloud=True, runs_program=True, is_way_out=True),
    "destroy": Traits(changes_cloud=True, needs_deployed=False, is_way_out=True),
    "refresh": Traits(),
    "recover": Traits(needs_deployed=False, is_way_out=True),
    "extend": Traits(is_way_out=True),
}


def traits_of(action: str) -> Traits:
    """Return an action's traits. One from a damaged or later journal counts as a change."""
    return TRAITS.get(action, Traits(changes_cloud=True))
