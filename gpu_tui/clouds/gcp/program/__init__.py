"""Google Cloud's three shapes."""

from typing import Any

from gpu_tui.clouds.gcp.program import group, instances, kubernetes
from gpu_tui.clouds.gcp.program.shared import declare_shared
from gpu_tui.clouds.program import FleetComponent


def declare(fleet: FleetComponent) -> dict[str, Any]:
    shapes = {
        "instances": instances.declare,
        "group": group.declare,
        "kubernetes": kubernetes.declare,
    }
    return shapes[fleet.spec.kind](fleet, declare_shared(fleet))
