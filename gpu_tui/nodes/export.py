"""A fleet's nodes, in the formats that other tools read."""

import os
import re
import shlex
from collections.abc import Callable, Iterable

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.inventory import Node, in_rank_order
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.names import checked_address
from gpu_tui.nodes.probe import probe_all
from gpu_tui.nodes.ssh import Ssh, config_word
from gpu_tui.nodes.transport import Transport
from gpu_tui.profiles.ssh_config import host_settings

# Settings of the user's that decide whether a host is reached. Forwards and commands stay behind.
_ROUTE = (
    *("ProxyJump", "ProxyCommand", "ProxyUseFdpass", "AddressFamily", "BindAddress"),
    *("BindInterface", "IdentityFile", "IdentitiesOnly", "IdentityAgent", "CertificateFile"),
    *("PKCS11Provider", "PubkeyAcceptedAlgorithms", "HostKeyAlgorithms", "KexAlgorithms"),
    *("Ciphers", "MACs"),
)


def ssh_config(ssh: Ssh, nodes: Iterable[Node]) -> str:
    """Return a `Host` per node name, which reaches the same machine and trusts our host keys.

    ssh applies no `Host` block to a `HostName`, so the user's settings for the address are copied.
    """
    built_in = host_settings("any", [f"-F{os.devnull}"])

    def entry(node: Node, address: str) -> str:
        configured = ssh.configured(node)
        settings = [("HostName", _value("HostName", configured["hostname"][0], address))]
        settings += ssh.settings(node).items()
        for keyword in _ROUTE:
            if (values := configured.get(keyword.lower(), [])) != built_in.get(keyword.lower()):
                settings += [(keyword, _value(keyword, value, address)) for value in values]
        return f"Host {node.name}\n" + "".join(f"  {name} {value}\n" for name, value in settings)

    return _entries(nodes, entry)


def _value(keyword: str, reported: str, address: str) -> str:
    """Return a value that `ssh -G` reported for an address, quoted for another `Host` block."""
    if keyword in ("HostName", "IdentityAgent"):  # reported with their tokens expanded
        text = reported.replace("%", "%%")
    else:  # %n is the name that ssh was given
        text = re.sub("%[%n]", lambda token: address if token[0] == "%n" else "%%", reported)
    is_bare = keyword in ("ProxyCommand", "ProxyJump") or re.fullmatch(r"[\w@:.,/~+-]+", text)
    return text if is_bare else config_word(text)


async def hostfile(transport: Transport, ssh: Ssh, spec: Spec, nodes: Iterable[Node]) -> str:
    """Return a hostfile for MPI and DeepSpeed. Servers with no stated GPU count are probed."""
    nodes = list(nodes)
    slots = {node: spec.expected_machine(node).gpus for node in nodes}
    if not spec.offer.gpus:
        for reading in [reading async for reading in probe_all(transport, spec, nodes)]:
            if not reading.gpus:
                raise GpuTuiError(
                    f"The number of GPUs is unknown. {reading.detail}", "Or set node.gpus."
                )
            slots[reading.node] = len(reading.gpus)
    return _entries(nodes, lambda node, _: f"{ssh.peer_address(node)} slots={slots[node]}\n")


def ansible_inventory(ssh: Ssh, spec: Spec, nodes: Iterable[Node]) -> str:
    """Return an inventory with the fleet as one group, in INI: Ansible reads it by any name."""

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
    """Quote a value. Ansible splits it as a shell would, then reads it as Python and as Jinja."""
    if re.fullmatch(r"[a-z][a-z0-9._-]*|[0-9]+(\.[0-9]+){3}", text):
        return text
    literal = ascii(re.sub(r"\{(?=[{%#])", '{{ "{" }}', text))
    return '"' + re.sub(r'["\\]', r"\\\g<0>", literal) + '"'
