"""A fleet's nodes, in the formats that other tools read."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds.api import Node
from gpu_tui.clouds.spec import Build, Spec
from gpu_tui.nodes.names import checked_address, in_rank_order
from gpu_tui.nodes.probe import probe_all
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.transport import Transport


def ssh_config(ssh: Ssh, nodes: Iterable[Node]) -> str:
    """A `Host` per node name, which trusts the same host keys as we do."""

    def entry(node: Node, address: str) -> str:
        settings = {"HostName": address} | ssh.settings(node)
        return f"Host {node.name}\n" + "".join(f"  {k} {v}\n" for k, v in settings.items())

    return _entries(nodes, entry)


async def hostfile(
    transport: Transport, spec: Spec, nodes: Iterable[Node], builds: Mapping[str, Build] = {}
) -> str:
    """For MPI and DeepSpeed. Servers whose profile states no GPU count are asked for it."""
    nodes = list(nodes)
    slots = {node: builds.get(node.name, spec.build).offer.gpus for node in nodes}
    if not spec.offer.gpus:
        for reading in [reading async for reading in probe_all(transport, spec, nodes)]:
            if not reading.gpus:
                raise GpuTuiError(
                    f"The number of GPUs is unknown. {reading.detail}", "Or set node.gpus."
                )
            slots[reading.node] = len(reading.gpus)
    return _entries(
        nodes, lambda node, address: f"{node.private_address or address} slots={slots[node]}\n"
    )


def ansible_inventory(ssh: Ssh, spec: Spec, nodes: Iterable[Node]) -> str:
    """In the INI format, which Ansible reads under any file name. The fleet is one group."""

    def entry(node: Node, address: str) -> str:
        settings = ssh.settings(node)
        user, port = settings.pop("User"), settings.pop("Port")
        options = shlex.join(f"-o{name}={value}" for name, value in settings.items())
        return (
            f"{node.name} ansible_host={_ini_text(address)} ansible_port={port} "
            f"ansible_user={_ini_text(user)} ansible_ssh_common_args={_ini_text(options)}\n"
        )

    group = re.sub(r"\W|^(?=[0-9])", "_", spec.name)
    return f"[{group}]\n{_entries(nodes, entry)}"


def _entries(nodes: Iterable[Node], entry: Callable[[Node, str], str]) -> str:
    return "".join(
        entry(node, checked_address(node)) if node.address else f"# {node.name!a} has no address\n"
        for node in in_rank_order(nodes)
    )


def _ini_text(text: str) -> str:
    """Ansible splits a line as a shell would, reads each value as Python, then as a template."""
    if re.fullmatch(r"[a-z][a-z0-9._-]*|[0-9]+(\.[0-9]+){3}", text):
        return text
    literal = repr(re.sub(r"\{(?=[{%#])", '{{ "{" }}', text))
    return '"' + re.sub(r'["\\]', r"\\\g<0>", literal) + '"'
