"""Adopted servers need no API. Robot's read-only listing only saves typing their addresses."""

import base64
import os
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.clouds.cloud import Check, RentedServer
from gpu_tui.clouds.hetzner.errors import LOGIN
from gpu_tui.clouds.hetzner.provider import CLOUD
from gpu_tui.clouds.hetzner.resources import server_node
from gpu_tui.clouds.http import Http, Refused
from gpu_tui.model.inventory import CloudResource, Inventory
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.ssh_config import server_login

_ROBOT = "https://robot-ws.your-server.de"
_TIMEOUT_S = 20


class AdoptedServers:
    def list_resources(self, spec: Spec) -> list[CloudResource]:
        return []  # the servers are the user's, and outlive the fleet

    def list_nodes(self, spec: Spec) -> Inventory:
        nodes = tuple(server_node(spec, each, server_login(each)) for each in spec.profile.servers)
        return Inventory(nodes, len(nodes))

    def kubeconfig(self, spec: Spec) -> str:
        raise GpuTuiError(f"{spec.name} is not a Kubernetes cluster, so it has no kubeconfig.")

    def preflight(self, spec: Spec | None) -> list[Check]:
        return []

    def obstacles(self, specs: Sequence[Spec]) -> Iterator[tuple[int, Failure]]:
        return iter(())  # nothing is ordered, so there is no account, quota or stock to ask about


class _Server(Struct):
    server_ip: str | None
    server_name: str | None
    product: str
    dc: str | None


class _Entry(Struct):
    server: _Server


def rented_servers() -> list[RentedServer]:
    """Every server in the Robot account, those with GPUs first."""
    http = Http(CLOUD, _TIMEOUT_S)
    user = os.environ.get("HETZNER_ROBOT_USER", "").strip()
    password = http.hide(os.environ.get("HETZNER_ROBOT_PASSWORD", ""))
    if not (user and password):
        raise http.bad_login("There are no Hetzner Robot credentials.", LOGIN)
    login = http.hide(base64.b64encode(os.fsencode(f"{user}:{password}")).decode())
    url = (os.environ.get("GPU_TUI_ROBOT_API") or _ROBOT).rstrip("/") + "/server"
    try:
        response = http.send(url, lambda _: {"Authorization": f"Basic {login}"})
    except Refused as refusal:
        if "SERVER_NOT_FOUND" in refusal.message:  # how Robot says that the list is empty
            return []
        raise
    servers = [entry.server for entry in http.read(response, list[_Entry])]
    rented = [
        RentedServer(s.server_ip or "", s.server_name or "", s.product, s.dc or "") for s in servers
    ]
    return sorted(rented, key=lambda server: not server.product.startswith("GEX"))
