"""Asking a worker to stop. `stack.cancel()` only removes the lock, and the update runs on."""

import os
import signal

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.fleets.history import Follower
from gpu_tui.fleets.journal import journal_path
from gpu_tui.fleets.record import FleetFolder, Operation, this_host

GENTLY, AT_ONCE = signal.SIGUSR1, signal.SIGUSR2
STOPPING_AT_ONCE = (
    "Stopping at once abandons the steps that are running. Machines may be left that only "
    "`recover` can find."
)


def _running(folder: FleetFolder) -> Operation:
    record = folder.load()
    if record.state != "busy" or not record.operation:
        raise GpuTuiError(f"Nothing is running on {folder.name}: it is {record.state}.")
    if record.operation.host != this_host():
        raise GpuTuiError(f"The worker is on {record.operation.host}.", "Cancel it from there.")
    return record.operation


def is_cancelling(folder: FleetFolder) -> bool:
    return Follower(journal_path(folder, _running(folder).id)).catch_up().progress.cancelling


def cancel(folder: FleetFolder, *, at_once: bool = False) -> None:
    """Signal the worker. Its pid is safe to use: the fleet is busy only while it holds the lock."""
    try:
        os.kill(_running(folder).pid, AT_ONCE if at_once else GENTLY)
    except ProcessLookupError as error:
        raise GpuTuiError(f"The operation on {folder.name} has just ended.") from error
