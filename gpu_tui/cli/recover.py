"""Commands that cancel an operation, or recover from an interrupted one."""

import click

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.cli.common import command, find_fleet, fleet_argument, refuse_if_read_only, yes_option
from gpu_tui.cli.operation import Answers, operate
from gpu_tui.cli.output import confirm, has_terminal, print_err
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations import cancel as cancelling
from gpu_tui.operations.requests import request_for


@command("gpu-tui cancel trainers")
@fleet_argument()
@yes_option
def cancel(home: Home, fleet: str, yes: bool) -> None:
    """Stop an operation once its running steps finish.

    A second `cancel`, confirmed, stops it at once.
    """
    refuse_if_read_only()
    folder = FleetFolder(home, Fleets(home).find(fleet).name)
    if not cancelling.is_cancelling(folder):
        cancelling.cancel(folder)
        print_err("Cancelling: running steps will finish. Run this again to stop at once.")
        return
    if not yes:
        if not has_terminal():
            raise UsageError(cancelling.STOPPING_AT_ONCE, "Add --yes to do that.")
        if not confirm(f"{cancelling.STOPPING_AT_ONCE} Stop at once?"):
            raise GpuTuiError("Declined. The running steps will finish.")
    cancelling.cancel(folder, at_once=True)
    print_err(f"Stopping at once. Next: {home.command(f'recover {folder.name}')}")


@command("gpu-tui recover trainers")
@fleet_argument()
@yes_option
@click.option("--break-lock", is_flag=True, help="Remove a lock that is held from another host.")
def recover(home: Home, fleet: str, yes: bool, break_lock: bool) -> None:
    """After a crash, clear the lock and adopt what was created."""
    found = find_fleet(home, fleet)
    operate(home, found, request_for(home, found, "recover"), Answers(yes, break_lock=break_lock))
