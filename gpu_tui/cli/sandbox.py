"""The simulated cloud's console."""

import click

from gpu_tui.base.paths import Home
from gpu_tui.cli.common import command, fleet_argument, json_option, refuse_if_read_only
from gpu_tui.cli.output import print_json, print_table
from gpu_tui.fleets.overview import Fleets
from gpu_tui.sandbox import console


@click.group()
@click.pass_context
def sandbox(context: click.Context) -> None:
    """Look into the simulated cloud, and make trouble there.

    \b
    Example:
      gpu-tui sandbox fault stockout --location us-central1-a
    """
    if context.invoked_subcommand != "ls":
        refuse_if_read_only()


@sandbox.add_command
@command("gpu-tui sandbox ls --json")
@json_option
def ls(home: Home, as_json: bool) -> None:
    """List what exists."""
    resources = console.everything(home.sandbox_cloud)
    rows = [
        {"fleet": r.fleet, "name": r.name, "location": r.place, "type": r.type, "id": r.id}
        for r in resources
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table([key.upper() for key in rows[0]], (list(row.values()) for row in rows))


@sandbox.add_command
@command("gpu-tui sandbox fault quota --allow 2")
@click.argument("kind", type=click.Choice(("quota", "stockout", "auth", "gpu", "none")))
@click.option("--location", default="", help="Only there.")
@click.option(
    "--allow", type=click.IntRange(0), default=0, help="Let this many machines exist first."
)
@click.option("--node", default="", help="For `gpu`: the name of the node that loses one.")
def fault(home: Home, kind: str, location: str, allow: int, node: str) -> None:
    """Make the cloud refuse, or a node lose a GPU, until `none`."""
    if (kind == "gpu") != bool(node) or (node and (location or allow)):
        raise click.UsageError("`gpu` takes --node and no other option, and only `gpu` takes it.")
    if node:
        console.lose_gpu(home.sandbox_cloud, node)
    else:
        console.set_fault(home.sandbox_cloud, kind, location, allow)


@sandbox.add_command
@command("gpu-tui sandbox rm 1002")
@click.argument("resource", metavar="ID")
def rm(home: Home, resource: str) -> None:
    """Delete a resource, as if in the cloud's console."""
    console.remove(home.sandbox_cloud, resource)


@sandbox.add_command
@command(
    "gpu-tui sandbox preempt projects/sandbox-project/zones/us-central1-a/instances/lab-abc234-0"
)
@click.argument("resource", metavar="ID")
def preempt(home: Home, resource: str) -> None:
    """Take a Spot VM back, which stops it."""
    console.preempt(home.sandbox_cloud, resource)


@sandbox.add_command
@command("gpu-tui sandbox load trainers 90")
@fleet_argument()
@click.argument("percent", type=click.IntRange(0, 100))
def load(home: Home, fleet: str, percent: int) -> None:
    """Set the CPU and GPU use of a fleet's nodes."""
    console.set_load(home.sandbox_cloud, Fleets(home).find(fleet).name, percent)
