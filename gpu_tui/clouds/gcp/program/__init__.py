"""Google Cloud's three shapes."""

from typing import Any

from gpu_tui.clouds.gcp.program import group, instances, kubernetes
from gpu_tui.clouds.gcp.program.shared import lay_groundwork
from gpu_tui.clouds.program import Fleet


def declare(fleet: Fleet) -> dict[str, Any]:
    shapes = {
        "instances": instances.declare,
        "group": group.declare,
        "kubernetes": kubernetes.declare,
    }
    return shapes[fleet.spec.kind](fleet, lay_groundwork(fleet))
