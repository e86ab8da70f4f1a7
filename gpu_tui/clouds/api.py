"""What we ask a cloud directly, beside Pulumi. The sandbox answers the same questions."""

from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

from gpu_tui.model.inventory import CloudResource, Inventory
from gpu_tui.model.spec import Spec


class Check(Struct, frozen=True):
    title: str
    result: Literal["ok", "failed", "unknown"]
    detail: str = ""
    hint: str = ""


class RentedServer(Struct, frozen=True):
    """A server that the user already rents. `host` is empty if it has no IPv4 address."""

    host: str
    name: str
    product: str
    location: str


class CloudApi(Protocol):
    """Read-only. A question that cannot be answered raises `GpuTuiError`: empty means none."""

    def list_resources(self, spec: Spec) -> list[CloudResource]:
        """Everything that carries the fleet's id, in any location."""

    def list_nodes(self, spec: Spec) -> Inventory: ...

    def kubeconfig(self, spec: Spec) -> str: ...

    def preflight(self, spec: Spec | None) -> list[Check]:
        """Never raises: what cannot be checked is `unknown`. With no spec, credentials only."""


@runtime_checkable
class StopsLocalSsd(Protocol):
    """The one change that we make beside Pulumi, on a cloud whose VMs can have local SSD."""

    def stop_discarding_local_ssd(self, spec: Spec, resource_id: str) -> None: ...
