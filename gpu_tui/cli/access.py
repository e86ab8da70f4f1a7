"""Commands that connect to a fleet. Their imports are local so that `--help` stays quick."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.cli.common import command, find_fleet, fleet_argument, refuse_if_read_only, wait_for
from gpu_tui.cli.output import print_bytes, print_err, print_out
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.names import EXPORT_FORMATS, PROJECT_FORMAT, names_a_node, pick_node

if TYPE_CHECKING:
    from gpu_tui.nodes.execute import Outcome
    from gpu_tui.nodes.ssh import Ssh


def deployed_nodes(home: Home, reference: str) -> tuple[Spec, tuple[Node, ...]]:
    from gpu_tui.operations.access import deployed_spec
    from gpu_tui.operations.observe import list_nodes

    fleet = find_fleet(home, reference)
    spec = deployed_spec(fleet)
    inventory = wait_for(list_nodes(home, fleet.record))
    if inventory.problem:
        print_err(inventory.problem, "yellow")
    return spec, inventory.nodes


def _logged_in(home: Home, reference: str) -> tuple["Ssh", tuple[Node, ...]]:
    from gpu_tui.operations.access import login

    refuse_if_read_only()
    spec, nodes = deployed_nodes(home, reference)
    return login(home, spec), nodes


def _report(outcomes: Sequence["Outcome"]) -> int:
    for outcome in outcomes:
        if outcome.status:
            print_err(f"{outcome.node.name}: {outcome.problem}", "red")
        elif outcome.log:
            print_out(f"{outcome.node.name}: started, logging to {outcome.log}")
    return int(any(outcome.status for outcome in outcomes))


class _OptionalNode(click.Command):
    """Keeps the first word after `FLEET --` from being taken for NODE."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        after_dashes = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args)
        if len(after_dashes) == len(ctx.params.get("command") or ()) + 1 and ctx.params["node"]:
            ctx.params.update(node="", command=tuple(after_dashes))
        return rest


@command(
    "gpu-tui ssh trainers 0 -L 8888",
    "gpu-tui ssh trainers -- 'tail -f train.log | grep loss'",
    cls=_OptionalNode,
)
@fleet_argument()
@click.argument("node", default="")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--forward",
    "-L",
    "forwards",
    multiple=True,
    metavar="PORT",
    help="Forward this port, or LOCAL:REMOTE. Repeatable.",
)
def ssh(
    home: Home, fleet: str, node: str, command: tuple[str, ...], forwards: tuple[str, ...]
) -> None:
    """Open a shell or run a command on a node, and forward ports."""
    from gpu_tui.nodes.execute import remote_command

    login, nodes = _logged_in(home, fleet)
    if not node and len(command) == 1 and names_a_node(nodes, command[0]):
        node, command = command[0], ()
    remote = remote_command(command) if command else ""
    terminal = os.isatty(0) and os.isatty(1)  # a terminal there would alter piped bytes
    argv = login.shell_command(pick_node(nodes, node), forwards, remote, terminal=terminal)
    try:
        os.execvp(argv[0], argv)
    except FileNotFoundError as error:
        raise GpuTuiError("ssh is not installed.", "Install OpenSSH's client.") from error


@command("gpu-tui exec trainers -- nvidia-smi -L", name="exec")
@fleet_argument()
@click.argument("command", nargs=-1, required=True)
@click.option("--detach", is_flag=True, help="Run in the background, logging on the node.")
@click.option("--node", "names", multiple=True, metavar="NODE", help="Only this node. Repeatable.")
def run_everywhere(
    home: Home, fleet: str, command: tuple[str, ...], detach: bool, names: tuple[str, ...]
) -> int:
    """Run a command on all nodes at once, or on some.

    A single COMMAND argument runs in a shell; several are passed unchanged.
    It gets NODE_RANK, NNODES, MASTER_ADDR, NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.
    """
    from gpu_tui.nodes.execute import execute

    def on_line(node: Node, line: str, is_stderr: bool) -> None:
        print_out(f"{node.name}: {line}", err=is_stderr)

    login, nodes = _logged_in(home, fleet)
    chosen = {pick_node(nodes, name) for name in names} or nodes
    return _report(wait_for(execute(login, chosen, command, on_line, detach=detach)))


@command("gpu-tui cp code trainers: --exclude .git")
@click.argument("source")
@click.argument("destination")
@click.option(
    "--exclude",
    "excludes",
    multiple=True,
    metavar="PATTERN",
    help="Skip files that match, as rsync does.",
)
def cp(home: Home, source: str, destination: str, excludes: tuple[str, ...]) -> int:
    """Copy files to or from nodes, with rsync.

    One side is FLEET:PATH for all nodes, or FLEET/NODE:PATH for one.
    """
    from gpu_tui.nodes.copy import Transfer, copy, upload_warning

    transfer = Transfer.parse(source, destination, excludes)
    login, nodes = _logged_in(home, transfer.fleet)
    if warning := wait_for(upload_warning(transfer)):
        print_err(warning, "yellow")
    return _report(wait_for(copy(login, nodes, transfer)))


@command(
    "gpu-tui export trainers --as ssh-config > ~/.ssh/trainers.conf",
    "gpu-tui export trainers --as pulumi --to infra",
)
@fleet_argument()
@click.option(
    "--as",
    "form",
    type=click.Choice((*EXPORT_FORMATS, PROJECT_FORMAT)),
    required=True,
    help="The format.",
)
@click.option("--to", "folder", type=click.Path(), metavar="DIR", help="For pulumi: a new folder.")
def export(home: Home, fleet: str, form: str, folder: str | None) -> None:
    """Export a fleet for ssh, MPI, Ansible, kubectl or Pulumi.

    `--as pulumi` writes a stand-alone project that deploys a copy of the fleet, or of a profile.
    The other formats are printed.
    """
    if form == PROJECT_FORMAT:
        if folder is None:
            raise UsageError("A Pulumi project needs a folder.", "Add --to DIR.")
        _write_project(home, fleet, folder)
    elif folder is not None:
        raise UsageError(f"--to is only for --as pulumi: {form} is printed.", "Use > FILE instead.")
    else:
        _print_export(home, fleet, form)


def _write_project(home: Home, reference: str, written: str) -> None:
    from gpu_tui.codegen.folder import empty_folder

    folder, fleet = empty_folder(written), find_fleet(home, reference)
    from gpu_tui.operations.export import export_project  # slow, so after the checks

    spec, warnings = export_project(home, fleet, folder)
    print_out(f"Wrote a Pulumi project to {folder}: {spec.summary}.")
    print_out("Its README.md says how to run it.")
    for warning in warnings:
        print_err(f"warning: {warning}", "yellow")


def _print_export(home: Home, reference: str, form: str) -> None:
    from gpu_tui.operations.access import exported

    text = wait_for(exported(home, *deployed_nodes(home, reference), form)).rstrip("\n")
    if os.isatty(1):
        print_out(text)
    else:  # a file needs each path's own bytes, whatever a terminal could show
        print_bytes(os.fsencode(text) if form == "ssh-config" else text.encode())


@command("gpu-tui pulumi trainers -- stack output --json")
@fleet_argument()
@click.argument("arguments", nargs=-1, required=True)
def pulumi(home: Home, fleet: str, arguments: tuple[str, ...]) -> int:
    """Run Pulumi's own CLI on a fleet's stack."""
    from gpu_tui.operations.worker.passthrough import run_pulumi

    refuse_if_read_only()
    return run_pulumi(FleetFolder(home, find_fleet(home, fleet).name), arguments, print_err)
