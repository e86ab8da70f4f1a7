"""Access to a deployed fleet: SSH logins, and exports for other tools."""

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.fleets.overview import Fleet
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes import export
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.operations.backends import transport
from gpu_tui.operations.observe import fetch_kubeconfig


def deployed_spec(fleet: Fleet) -> Spec:
    if spec := fleet.record.live_spec:
        return spec
    raise fleet.record_problem or GpuTuiError(f"{fleet.name} is not deployed: it is {fleet.state}.")


def login(home: Home, spec: Spec) -> Ssh:
    ssh = Ssh.of(home, spec)
    ssh.refuse_sandbox()
    _require_logins(spec)
    return ssh


def _require_logins(spec: Spec) -> None:
    if spec.kind == "kubernetes" and not spec.keys:
        raise GpuTuiError(
            f"The nodes of {spec.name} belong to its cluster, and have no SSH login.",
            "Export its kubeconfig and use kubectl.",
        )


async def exported(home: Home, spec: Spec, nodes: tuple[Node, ...], form: str) -> str:
    if form == "kubeconfig":
        if spec.kind != "kubernetes":
            raise GpuTuiError(f"{spec.name} is not a Kubernetes cluster, so it has no kubeconfig.")
        return await fetch_kubeconfig(home, spec)
    _require_logins(spec)
    ssh = Ssh.of(home, spec)
    if form == "hostfile":
        return await export.hostfile(transport(home, spec), ssh, spec, nodes)
    if form == "ansible":
        return export.ansible_inventory(ssh, spec, nodes)
    return export.ssh_config(ssh, nodes)
