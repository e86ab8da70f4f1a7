"""Commands that cancel an operation, or recover from a crash or a lost state."""

import re

import click
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.cli.common import (
    command,
    find_fleet,
    fleet_argument,
    refuse_if_read_only,
    sync_records,
    yes_option,
)
from gpu_tui.cli.operation import Answers, operate
from gpu_tui.cli.output import confirm, print_err
from gpu_tui.cli.result import current_result, result_option
from gpu_tui.cli.streams import has_terminal
from gpu_tui.clouds.ownership import FLEET_ID
from gpu_tui.fleets.clashes import would_overwrite
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations import cancel as cancelling
from gpu_tui.operations.requests import request_for


@command("gpu-tui cancel trainers")
@fleet_argument()
@yes_option
@result_option
def cancel(home: Home, fleet: str, yes: bool) -> None:
    """Stop an operation once its running steps finish.

    A second `cancel`, confirmed, stops it at once.
    """
    refuse_if_read_only()
    found = Fleets(home).find(fleet)  # with no sync: only this computer's worker can be cancelled
    current_result().found(found)
    folder = FleetFolder(home, found.name)
    if not cancelling.is_cancelling(folder):
        cancelling.cancel(folder)
        print_err("Cancelling: running steps will finish. Run this again to stop at once.")
        return
    if not yes:
        if not has_terminal():
            raise UsageError(cancelling.STOPPING_AT_ONCE, "Add --yes to do that.", kind="refused")
        if not confirm(f"{cancelling.STOPPING_AT_ONCE} Stop at once?"):
            raise GpuTuiError("Declined. The running steps will finish.")
    cancelling.cancel(folder, at_once=True)
    print_err(f"Stopping at once. Next: {home.command(f'recover {folder.name}')}")


@command("gpu-tui recover trainers", "gpu-tui recover trainers.toml --adopt k7m2xq")
@fleet_argument()
@yes_option
@click.option("--break-lock", is_flag=True, help="Remove a lock that is held from another host.")
@click.option(
    "--adopt", metavar="ID", help="Take over the lost fleet that `scan` lists by this id."
)
@result_option
def recover(home: Home, fleet: str, yes: bool, break_lock: bool, adopt: str | None) -> None:
    """After a crash, clear the lock and import untracked resources."""
    if adopt is None:
        found = find_fleet(home, fleet)
        request = request_for(home, found, "recover")
    else:
        found = _fleet_to_adopt(home, fleet, adopt)
        request = replace(request_for(home, found, "adopt"), fleet_id=adopt)
    operate(home, found, request, Answers(yes, break_lock=break_lock))


def _fleet_to_adopt(home: Home, reference: str, fleet_id: str) -> Fleet:
    if not re.fullmatch(FLEET_ID, fleet_id):
        raise UsageError(
            f"{fleet_id[:60]!r} is not a fleet's id, which has six letters and digits.",
            f"`{home.command('scan')}` prints the id of each lost fleet.",
        )
    sync_records(home)  # all of them: a stack of another name may own the id
    current_result().found(fleet := Fleets(home).find(reference))
    is_another = fleet.record.live_spec and fleet.record.live_spec.id != fleet_id  # refused later
    if not is_another and (clash := would_overwrite(Fleets(home), fleet)):
        raise UsageError(clash, f"Adopt with that one, by giving {fleet.name}, or move it away.")
    return fleet
