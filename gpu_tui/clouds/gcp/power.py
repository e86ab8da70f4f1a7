"""Stopping a VM that has local SSD. Google wants a flag for that which the provider never sends."""

import time

from msgspec import field

from gpu_tui.base.errors import Failed
from gpu_tui.clouds.gcp.client import COMPUTE, Client
from gpu_tui.clouds.gcp.replies import Notice, Reply, relative

STOP_TIMEOUT_S = 15 * 60.0
_POLL_S = 2


class _Errors(Reply):
    errors: list[Notice] = []


class _Operation(Reply):
    self_link: str
    status: str
    error: _Errors = field(default_factory=_Errors)


def stop_discarding_local_ssd(client: Client, vm_id: str) -> None:
    """Return once the VM has stopped. Asking twice does no harm, so the call may be retried."""
    flag = {"discardLocalSsd": "true"}
    operation = client.call(f"{COMPUTE}/{vm_id}/stop", _Operation, "POST", params=flag)
    while operation.status != "DONE":
        time.sleep(_POLL_S)
        operation = client.call(f"{COMPUTE}/{relative(operation.self_link)}", _Operation)
    if operation.error.errors:
        raise Failed(client.http.explained("\n".join(map(str, operation.error.errors))))
