"""Adopted servers, as resources of our own provider plugin."""

from typing import Any

import msgspec
import pulumi

from gpu_tui.clouds.hetzner.provider import settings_of
from gpu_tui.clouds.hetzner.resources import server_name, server_node
from gpu_tui.clouds.program import FleetComponent, node_output
from gpu_tui.model.spec import SERVER_TYPE


def declare(fleet: FleetComponent) -> dict[str, Any]:
    spec = fleet.spec
    assert spec.boot
    install_driver = settings_of(spec.profile).install_driver
    setup = {"installDriver": install_driver, "boot": msgspec.to_builtins(spec.boot)}
    nodes = []
    for server in spec.profile.servers:
        node = server_node(spec, server)
        login = {"user": server.user, "port": server.port}
        inputs = {
            "name": node.name,
            "nodeId": node.id,
            "host": server.host,
            "user": node.user,
            "port": node.port,
            "sshConfigDecides": [key for key, value in login.items() if value is None] or None,
            "identityFile": spec.profile.access.identity_file,
            "setup": setup if install_driver or spec.boot.startup_script else None,
        }
        pulumi.CustomResource(SERVER_TYPE, server_name(server), inputs, fleet.child())
        nodes.append(node_output(node.name, server.host, None))
    return {"nodes": nodes}
