"""What exists of a fleet in its cloud."""

from typing import Literal

from msgspec import Struct


class Node(Struct, frozen=True):
    """A machine as its cloud sees it. `id` changes whenever the machine or its disk is new."""

    name: str
    id: str = ""
    address: str | None = None
    private_address: str | None = None
    state: Literal["running", "starting", "stopped", "failed"] = "running"
    user: str = "root"
    port: int = 22
    template: str = ""  # the name of the one that a managed group made it from

    @property
    def never_started(self) -> bool:
        """Whether its create failed after the cloud had accepted it, so that it holds nothing."""
        return self.state == "failed" and not self.address


class Members(Struct, frozen=True):
    """A fleet's GPU nodes, how many the cloud is aiming for, and its reason for any shortfall."""

    nodes: tuple[Node, ...]
    wanted: int
    problem: str = ""
    problem_logged: float | None = None  # when, if it is from a log and may be over
    failed_pool: str = ""  # the name of the GPU pool, if the cloud has given up on it
    firewalled: tuple[str, ...] = ()  # the ids of nodes behind a firewall that is not the fleet's

    @property
    def has_failed_create(self) -> bool:
        return bool(self.failed_pool) or any(node.never_started for node in self.nodes)


class CloudResource(Struct, frozen=True):
    """A resource in the cloud. `type` and `id` are as Pulumi's state would hold them."""

    type: str
    name: str
    id: str
