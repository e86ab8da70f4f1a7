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
from gpu_tui.cli.output import confirm, print_err, print_out
from gpu_tui.cli.streams import has_terminal
from gpu_tui.fleets import saved
from gpu_tui.fleets.clashes import would_overwrite
from gpu_tui.fleets.links import linked_files
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.actions import ActionName
from gpu_tui.operations.requests import request_for


@command(
    "gpu-tui up trainers.toml --yes --wait",
    "gpu-tui up fleets/serve.toml --link",
    "gpu-tui up serve --rolling",
)
@changes_a_fleet
@click.option("--wait", is_flag=True, help="Wait until the minimum number of nodes is ready.")
@rolling_option
@click.option(
    "--timeout",
    default="20m",
    metavar="DURATION",
    show_default=True,
    help="Time limit for --wait, and for each node of --rolling.",
)
@click.option("--link", is_flag=True, help="Use the file in place, instead of saving a copy.")
@click.option(
    "--overwrite", is_flag=True, help="Overwrite another profile of this name, or a teammate's."
)
@allow_replace_option
def up(
    home: Home, fleet: str, action: ActionName, wait: bool, link: bool, timeout: str, **flags: Any
) -> None:
    """Deploy a profile, or apply its changes."""
    answers, timeout_s = Answers(**flags), common.seconds(timeout)
    if wait and answers.detach:
        raise click.UsageError("Give --wait or --detach, not both.")
    found = recovered_fleet(home, fleet, answers)
    if link:
        found = saved.to_be_linked(Fleets(home), found)
    request = replace(request_for(home, found, action), ready_timeout=timeout_s)
    _confirm_overwrite(home, found, answers)
    operate(home, found, request, answers)
    if found.wants_link and linked_files(home).get(found.name) == found.path:
        print_err(f"{found.name} is linked to {found.path}.")
    if wait:
        from gpu_tui.operations.observe import wait_until_ready

        wait_for(wait_until_ready(home, FleetFolder(home, found.name).load(), timeout_s, print_out))


def _confirm_overwrite(home: Home, fleet: Fleet, answers: Answers) -> None:
    fleets = Fleets(home)
    if answers.overwrite or not (clash := would_overwrite(fleets, fleet)):
        return
    here = fleets.named(fleet.name)
    question, hint = "Replace it?", "Give yours another name, or add --overwrite to `up`."
    if here and here.linked_to and not fleet.wants_link:
        question = "Replace the link with a copy of yours?"
        hint = "Add --link to link yours instead, or --overwrite to replace the link with a copy."
    elif here and here.source_note == clash:
        question = "Continue?"
        hint = f"Carry over what you want to keep from {here.path}, or add --overwrite to `up`."
    if answers.yes or not has_terminal() or not confirm(f"{clash} {question}"):
        raise GpuTuiError(clash, hint)


def bring_up(home: Home, fleet: Fleet, yes: bool, on_leaving: str) -> None:
    """Start a stopped fleet or deploy any other, after the usual review."""
    answers = Answers(yes=yes)
    request = request_for(home, fleet, "start" if fleet.state == "stopped" else "up")
    if request.action == "up":
        _confirm_overwrite(home, fleet, answers)
    operate(home, fleet, request, answers, on_leaving)
