"""The command that deploys a profile."""

from typing import Any

import click
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.cli import common
from gpu_tui.cli.common import command, wait_for
from gpu_tui.cli.lifecycle import (
    allow_replace_option,
    changes_a_fleet,
    recovered_fleet,
    rolling_option,
)
from gpu_tui.cli.operation import Answers, operate
from gpu_tui.cli.output import confirm, has_terminal, print_out
from gpu_tui.fleets import saved
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.actions import ActionName
from gpu_tui.operations.requests import request_for


@command("gpu-tui up trainers.toml --yes --wait", "gpu-tui up serve --rolling")
@changes_a_fleet
@click.option("--wait", is_flag=True, help="Return only when the minimum of nodes is ready.")
@rolling_option
@click.option(
    "--timeout",
    default="20m",
    show_default=True,
    help="How long --wait waits, and --rolling for each node.",
)
@click.option("--overwrite", is_flag=True, help="Replace a different profile, or a teammate's.")
@allow_replace_option
def up(home: Home, fleet: str, action: ActionName, wait: bool, timeout: str, **flags: Any) -> None:
    """Deploy a profile, or apply its changes."""
    answers, timeout_s = Answers(**flags), common.seconds(timeout)
    if wait and answers.detach:
        raise click.UsageError("Give --wait or --detach, not both.")
    found = recovered_fleet(home, fleet, answers)
    request = replace(request_for(home, found, action), ready_timeout=timeout_s)
    _confirm_overwrite(home, found, answers)
    operate(home, found, request, answers)
    if wait:
        from gpu_tui.operations.observe import wait_until_ready

        wait_for(wait_until_ready(home, FleetFolder(home, found.name).load(), timeout_s, print_out))


def _confirm_overwrite(home: Home, fleet: Fleet, answers: Answers) -> None:
    if not answers.overwrite and (clash := saved.would_overwrite(Fleets(home), fleet)):
        if answers.yes or not has_terminal() or not confirm(f"{clash} Replace it?"):
            raise GpuTuiError(clash, "Give yours another name, or add --overwrite to `up`.")


def bring_up(home: Home, fleet: Fleet, yes: bool, on_leaving: str) -> None:
    """Start a stopped fleet or deploy any other, after the usual review."""
    answers = Answers(yes=yes)
    request = request_for(home, fleet, "start" if fleet.state == "stopped" else "up")
    if request.action == "up":
        _confirm_overwrite(home, fleet, answers)
    operate(home, fleet, request, answers, on_leaving)
