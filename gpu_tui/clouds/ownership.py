"""Which of an account's resources are a fleet's, and which of its machines are members."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.inventory import Members, Node
from gpu_tui.model.spec import Spec

NodeState = Literal["running", "starting", "stopped", "failed"]


def named_for(spec: Spec, name: str) -> bool:
    return name == spec.prefix or name.startswith(f"{spec.prefix}-")


def is_declared_node(spec: Spec, name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(spec.prefix)}-[0-9]+", name))


def members_of(nodes: Iterable[Node], wanted: int, reason: Callable[[], str] = str) -> Members:
    """`reason` is asked only during a shortfall: clouds keep errors that no longer matter."""
    ordered = tuple(sorted(nodes, key=lambda node: (len(node.name), node.name)))
    return Members(ordered, wanted, reason() if is_short(ordered, wanted) else "")


def is_short(nodes: Iterable[Node], wanted: int) -> bool:
    return sum(node.state in ("running", "starting") for node in nodes) < wanted


def require_kubernetes(spec: Spec) -> None:
    if spec.kind != "kubernetes":
        raise not_a_cluster(spec)


def not_a_cluster(spec: Spec) -> GpuTuiError:
    return GpuTuiError(
        f'{spec.name} has no kubeconfig: its kind is "{spec.kind}".',
        'Only a fleet of kind "kubernetes" has one.',
    )


def cluster_gone(spec: Spec) -> GpuTuiError:
    return GpuTuiError(
        f"The cloud has no cluster {spec.prefix} in {spec.location}.",
        "Refresh the fleet, then deploy it again.",
    )
