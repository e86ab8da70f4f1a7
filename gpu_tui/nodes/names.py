"""Nodes' names and addresses: choosing one, and refusing unsafe ones."""

import re
from collections.abc import Iterable

from gpu_tui.base.errors import GpuTuiError, UsageError, choices
from gpu_tui.base.text import printable
from gpu_tui.model.inventory import Node, in_rank_order
from gpu_tui.profiles.values import shown

_WORD = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]*")
_USER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._@-]*")  # LDAP and AD logins hold a domain
_HOST = re.compile(r"[A-Za-z0-9:][A-Za-z0-9.:_-]*")
EXPORT_FORMATS = ("ssh-config", "hostfile", "ansible", "kubeconfig")  # each is one text
PROJECT_FORMAT = "pulumi"  # a folder, which needs no deployed fleet


def names_a_node(nodes: Iterable[Node], text: str) -> bool:
    """Return whether a word is a node's rank or name, rather than a command."""
    return text.isdigit() or any(f"-{node.name}".endswith(f"-{text}") for node in nodes)


def require_nodes(nodes: Iterable[Node]) -> list[Node]:
    """Return the nodes in rank order, or raise if there are none."""
    if ranked := in_rank_order(nodes):
        return ranked
    raise GpuTuiError("The fleet has no nodes.", "Deploy it, or scale it up.")


def pick_node(nodes: Iterable[Node], text: str) -> Node:
    """Return the node with this name, name suffix or rank. Empty text means rank 0."""
    ranked = require_nodes(nodes)
    # A whole last part comes before a rank: `3` is lab-3 even after lab-1 has gone.
    for matches in (
        [node for node in ranked if node.name == text],
        [node for node in ranked if node.name.endswith(f"-{text}")],
        [node for rank, node in enumerate(ranked) if str(rank) == (text or "0")],
        [node for node in ranked if node.name.endswith(text) and not text.isdigit()],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = printable(" or ".join(node.name for node in matches[:16]))
            raise UsageError(f"{shown(text)} could be {names}.", "Give the whole name.")
    raise UsageError(
        f"There is no node {shown(text)}.", printable(choices(text, [n.name for n in ranked]))
    )


def checked_address(node: Node) -> str:
    """Return a node's address, or raise if a field could inject an option or a config line."""
    for part, text, pattern in (
        ("name", node.name, _WORD),
        ("user", node.user, _USER),
        ("address", node.address, _HOST),
        ("private address", node.private_address or None, _HOST),
    ):
        if text is not None and not pattern.fullmatch(text):
            raise GpuTuiError(
                f"A node's {part}, {shown(text)}, is refused.",
                "Allowed: letters, digits, dots, underscores and dashes, but no dash first.",
            )
    if node.address is None:
        raise GpuTuiError(f"{node.name} has no address.", "Start it, or wait for it to boot.")
    return node.address
