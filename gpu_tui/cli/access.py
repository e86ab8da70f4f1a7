"""Commands that get into a fleet. Their imports are local so that `--help` stays quick."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.cli.common import find_fleet, fleet_argument, refuse_if_read_only, wait_for
from gpu_tui.cli.output import say, show
from gpu_tui.clouds.api import Node
from gpu_tui.clouds.spec import Spec
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.nodes.names import EXPORT_FORMATS, pick_node

if TYPE_CHECKING:
    from gpu_tui.nodes.execute import Outcome
    from gpu_tui.nodes.ssh import Ssh


def members(home: Home, reference: str) -> tuple[Spec, tuple[Node, ...]]:
    from gpu_tui.operations.access import deployed_spec
    from gpu_tui.operations.survey import call_roll

    fleet = find_fleet(Fleets(home), reference)
    spec = deployed_spec(fleet)
    roll = wait_for(call_roll(home, fleet.record))
    if roll.problem:
        say(roll.problem, "yellow")
    return spec, roll.nodes


def _logged_in(home: Home, reference: str) -> tuple["Ssh", tuple[Node, ...]]:
    from gpu_tui.operations.access import login

    refuse_if_read_only()
    spec, nodes = members(home, reference)
    return login(home, spec), nodes


def _report(outcomes: Sequence["Outcome"]) -> int:
    for outcome in outcomes:
        if outcome.status:
            say(f"{outcome.node.name}: {outcome.problem}", "red")
        elif outcome.log:
            show(f"{outcome.node.name}: started, logging to {outcome.log}")
    return int(any(outcome.status for outcome in outcomes))


@click.command()
@fleet_argument()
@click.argument("node", default="")
@click.option("--forward", "-L", "forwards", multiple=True, metavar="PORT", help="Or LOCAL:REMOTE.")
@click.pass_obj
def ssh(home: Home, fleet: str, node: str, forwards: tuple[str, ...]) -> None:
    """Open a shell on a node, and forward ports.

    \b
    Example:
      gpu-tui ssh trainers 0 -L 8888
    """
    login, nodes = _logged_in(home, fleet)
    command = login.shell_command(pick_node(nodes, node), forwards)
    try:
        os.execvp(command[0], command)
    except FileNotFoundError as error:
        raise GpuTuiError("ssh is not installed.", "Install OpenSSH's client.") from error


@click.command("exec")
@fleet_argument()
@click.argument("command", nargs=-1, required=True)
@click.option("--detach", is_flag=True, help="Outlive the connection, and log on the node.")
@click.pass_obj
def run_everywhere(home: Home, fleet: str, command: tuple[str, ...], detach: bool) -> int:
    """Run a command on all nodes at once.

    It gets NODE_RANK, NNODES, MASTER_ADDR, NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.

    \b
    Example:
      gpu-tui exec trainers -- nvidia-smi -L
    """
    from gpu_tui.nodes.execute import execute

    def on_line(node: Node, line: str, is_stderr: bool) -> None:
        show(f"{node.name}: {line}", err=is_stderr)

    return _report(wait_for(execute(*_logged_in(home, fleet), command, on_line, detach=detach)))


@click.command()
@click.argument("source")
@click.argument("destination")
@click.pass_obj
def cp(home: Home, source: str, destination: str) -> int:
    """Copy files to or from nodes, with rsync.

    One side is FLEET:PATH for all nodes, or FLEET/NODE:PATH for one.

    \b
    Example:
      gpu-tui cp data/ trainers:data/
    """
    from gpu_tui.nodes.copy import Transfer, copy

    transfer = Transfer.parse(source, destination)
    return _report(wait_for(copy(*_logged_in(home, transfer.fleet), transfer)))


@click.command()
@fleet_argument()
@click.option("--as", "form", type=click.Choice(EXPORT_FORMATS), required=True)
@click.pass_obj
def export(home: Home, fleet: str, form: str) -> None:
    """Print a fleet as ssh, MPI, Ansible or kubectl take it.

    \b
    Example:
      gpu-tui export trainers --as ssh-config > ~/.ssh/trainers.conf
    """
    from gpu_tui.operations.access import exported

    show(wait_for(exported(home, *members(home, fleet), form)).rstrip("\n"))


@click.command()
@fleet_argument()
@click.argument("arguments", nargs=-1, required=True)
@click.pass_obj
def pulumi(home: Home, fleet: str, arguments: tuple[str, ...]) -> int:
    """Run Pulumi's own CLI on a fleet's stack.

    \b
    Example:
      gpu-tui pulumi trainers -- stack output --json
    """
    from gpu_tui.operations.worker.passthrough import run_pulumi

    refuse_if_read_only()
    return run_pulumi(FleetFolder(home, find_fleet(Fleets(home), fleet).name), arguments, say)
