"""The result of probing a node."""

from msgspec import Struct

from gpu_tui.model.inventory import Node
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.transport import State


class Reading(Struct, frozen=True):
    """A node's state and use. None is unknown; `cpu` is in percent; `detail` is for the user."""

    node: Node
    state: State
    detail: str = ""
    gpus: tuple[Gpu, ...] = ()
    cpu: float | None = None
    logged_in: bool | None = None
    installing: bool = False  # our set-up is running, so the load is not the user's
    work: int = 0  # processes seen that gpu-tui started for a user, from any computer

    @property
    def is_in_service(self) -> bool:
        return self.state == "ready" and not self.installing
