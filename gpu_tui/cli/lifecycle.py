"""Commands that change a fleet."""

from typing import Any

import click
from msgspec.structs import replace

from gpu_tui.base.paths import Home
from gpu_tui.cli import common
from gpu_tui.cli.common import Function, command, find_fleet, fleet_argument
from gpu_tui.cli.operation import Answers, operate
from gpu_tui.cli.output import print_err
from gpu_tui.cli.result import current_result, result_option
from gpu_tui.cli.streams import has_terminal
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.model.actions import ActionName
from gpu_tui.operations.requests import recovery_comes_first, request_for, scale_request
from gpu_tui.profiles.scale import MAX_NODES

allow_replace_option = click.option(
    "--allow-replace",
    is_flag=True,
    help="With --yes, allow replacing or deleting machines even if no profile edit explains it.",
)
rolling_option = click.option(
    "--rolling",
    "action",
    is_flag=True,
    callback=lambda context, option, given: "up --rolling" if given else "up",
    help="Change one node at a time, and halt at the first that is not ready.",
)


def changes_a_fleet(function: Function) -> Function:
    data = click.option("--delete-data", is_flag=True, help="Allow deleting data disks.")
    detach = click.option("--detach", is_flag=True, help="Start it in the background, and return.")
    return fleet_argument()(common.yes_option(detach(data(result_option(function)))))


def recovered_fleet(home: Home, reference: str, answers: Answers) -> Fleet:
    """Return the fleet, after offering to recover it if it is interrupted and a user can answer."""
    fleet = find_fleet(home, reference)
    if not (recovery_comes_first(fleet) and has_terminal()) or answers.yes:
        return fleet
    print_err(
        f"An operation on {fleet.name} was interrupted, so it must be recovered first.", "yellow"
    )
    operate(home, fleet, request_for(home, fleet, "recover"), Answers())
    current_result().found(fleet := Fleets(home).find(reference))
    return fleet


def _changes_nodes(function: Function) -> Function:
    nodes = click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
    return changes_a_fleet(nodes(function))


def _run(home: Home, action: ActionName, reference: str, flags: dict[str, Any]) -> None:
    nodes = flags.pop("nodes", ())
    answers = Answers(**flags)
    fleet = recovered_fleet(home, reference, answers)
    operate(home, fleet, replace(request_for(home, fleet, action), nodes=nodes), answers)


@command("gpu-tui scale trainers --count 5", "gpu-tui scale trainers --min 1 --max 10")
@changes_a_fleet
@click.option("--count", type=click.IntRange(1, MAX_NODES), help="A fixed number of nodes.")
@click.option(
    "--min", "fewest", type=click.IntRange(0, MAX_NODES), help="Minimum nodes, for autoscaling."
)
@click.option(
    "--max", "most", type=click.IntRange(1, MAX_NODES), help="Maximum nodes, for autoscaling."
)
@allow_replace_option
def scale(
    home: Home, fleet: str, count: int | None, fewest: int | None, most: int | None, **flags: Any
) -> None:
    """Change a fleet's size, and nothing else."""
    answers = Answers(**flags)
    found = recovered_fleet(home, fleet, answers)
    operate(home, found, scale_request(home, found, count, fewest, most), answers)


@command("gpu-tui stop workbench")
@changes_a_fleet
def stop(home: Home, fleet: str, **flags: Any) -> None:
    """Stop instances on Google Cloud or OVHcloud, keeping their disks."""
    _run(home, "stop", fleet, flags)


@command("gpu-tui start workbench")
@changes_a_fleet
def start(home: Home, fleet: str, **flags: Any) -> None:
    """Start stopped instances."""
    _run(home, "start", fleet, flags)


@command("gpu-tui park workbench")
@changes_a_fleet
def park(home: Home, fleet: str, **flags: Any) -> None:
    """Delete everything but the data disks. `up` reattaches them."""
    _run(home, "park", fleet, flags)


@command("gpu-tui reboot trainers 2")
@_changes_nodes
def reboot(home: Home, fleet: str, **flags: Any) -> None:
    """Restart nodes, or start preempted ones.

    NODE is a node's name or its suffix, such as 2.
    """
    _run(home, "reboot", fleet, flags)


@command("gpu-tui replace trainers 2", name="replace")
@_changes_nodes
def replace_nodes(home: Home, fleet: str, **flags: Any) -> None:
    """Recreate nodes, keeping their data disks.

    NODE is a node's name or its suffix, such as 2.
    """
    _run(home, "replace", fleet, flags)


@command("gpu-tui remove trainers 2 3")
@_changes_nodes
def remove(home: Home, fleet: str, **flags: Any) -> None:
    """Delete nodes, and shrink the fleet to match.

    NODE is a node's name or its suffix, such as 2.
    """
    _run(home, "remove", fleet, flags)


@command("gpu-tui refresh trainers --yes")
@changes_a_fleet
def refresh(home: Home, fleet: str, **flags: Any) -> None:
    """Find what changed in the cloud, and record it."""
    _run(home, "refresh", fleet, flags)


@command("gpu-tui destroy trainers")
@changes_a_fleet
def destroy(home: Home, fleet: str, **flags: Any) -> None:
    """Delete a fleet's resources, or release adopted servers.

    The profile stays.
    """
    _run(home, "destroy", fleet, flags)
