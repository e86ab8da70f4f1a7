"""What one look at a node found."""

from msgspec import Struct

from gpu_tui.model.inventory import Node
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.transport import State


class Reading(Struct, frozen=True):
    """None is unknown. `cpu` is in percent; `detail` gives the cause and the next step."""

    node: Node
    state: State
    detail: str = ""
    gpus: tuple[Gpu, ...] = ()
    cpu: float | None = None
    logged_in: bool | None = None
    installing: bool = False  # our own set-up is at work, so the use is not the user's
    work: int = 0  # processes seen that gpu-tui started for a user, from any computer

    @property
    def is_in_service(self) -> bool:
        return self.state == "ready" and not self.installing
