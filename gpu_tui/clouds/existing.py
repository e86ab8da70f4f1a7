"""What a fleet already has, for a program that must declare something different because of it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from gpu_tui.base.properties import value_at
from gpu_tui.clouds.resources import Outputs
from gpu_tui.model.inventory import Inventory
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.model import Scale


class Existing(Struct, frozen=True):
    """Providers keep the old value of many an argument that is left out, and send it again.

    To undo such an argument a program has to state its opposite, so it needs to know of it.
    """

    spec: Spec | None = None
    outputs: Mapping[str, Outputs] = {}  # from Pulumi's state, by resource's name
    inventory: Inventory | None = None  # None if the cloud was not asked, or did not answer

    def output(self, name: str, path: str) -> Any:
        return value_at(self.outputs.get(name), path)

    def pool_size(self, scale: Scale) -> int | None:
        """Return the size to declare. An autoscaled pool gets one only if it is out of bounds."""
        if not (scale.autoscaled and self.inventory):
            return scale.count
        within = min(max(self.inventory.wanted or 0, scale.fewest), scale.most)
        return None if within == self.inventory.wanted else within
