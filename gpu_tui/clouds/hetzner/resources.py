"""The one resource type of adopted servers."""

import re
from collections.abc import Mapping
from typing import Any

from gpu_tui.clouds.api import Node
from gpu_tui.clouds.resources import Effect, Harm, ResourceType
from gpu_tui.clouds.spec import SERVER_TYPE, Spec
from gpu_tui.profiles.model import Server

TYPES = {
    SERVER_TYPE: ResourceType(
        "server",
        "node",
        updates={
            "setup": Effect(Harm.RESTART, "runs the set-up on the server, which may reboot it")
        },
        removal=Effect(
            Harm.NONE, "released untouched; Hetzner goes on billing until you cancel it"
        ),
    )
}


def server_name(server: Server) -> str:
    """From the address, so that removing one server from the list renames no other."""
    address = server.host if server.port == 22 else f"{server.host}-{server.port}"
    return re.sub(r"[^a-z0-9]+", "-", address.lower()).strip("-")


def server_node(spec: Spec, server: Server) -> Node:
    name = f"{spec.name}-{server_name(server)}"
    return Node(name, f"{spec.id}-{name}", server.host, user=server.user, port=server.port)


def node(spec: Spec, outputs: Mapping[str, Any]) -> Node:
    return server_node(spec, Server(outputs["host"], outputs["user"], int(outputs["port"])))
