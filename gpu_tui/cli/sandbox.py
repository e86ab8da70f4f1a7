"""The simulated cloud's console."""

import click

from gpu_tui.base.errors import UsageError
from gpu_tui.base.paths import Home
from gpu_tui.catalog.gpu_names import gpu_choices
from gpu_tui.catalog.offers import gpus_named, read_bundled
from gpu_tui.catalog.places import area_named
from gpu_tui.cli.common import command, fleet_argument, json_option, refuse_if_read_only
from gpu_tui.cli.output import print_json, print_table
from gpu_tui.clouds.registry import cloud_named, clouds
from gpu_tui.fleets.overview import Fleets
from gpu_tui.profiles.model import PRICINGS
from gpu_tui.sandbox import console, node_faults


@click.group()
@click.pass_context
def sandbox(context: click.Context) -> None:
    """Inspect the simulated cloud, and inject faults.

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
    """List the simulated cloud's resources."""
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
@command(
    "gpu-tui sandbox fault quota --allow 2",
    "gpu-tui sandbox fault stockout --pricing spot",
    "gpu-tui sandbox fault gpu --node lab-abc234-0 --kind memory",
)
@click.argument("kind", type=click.Choice(("quota", "stockout", "auth", "gpu", "ssh", "none")))
@click.option("--provider", default="", help="Only on this cloud.")
@click.option("--location", default="", help="Only in this zone, region or area.")
@click.option("--gpu", default="", help="Only for this GPU.")
@click.option("--pricing", type=click.Choice(PRICINGS), help="Only for this pricing.")
@click.option(
    "--allow", type=click.IntRange(0), default=0, help="Let this many machines exist first."
)
@click.option("--node", default="", help="For `gpu` and `ssh`: the name of the node.")
@click.option(
    "--kind",
    "gpu_fault",
    type=click.Choice(("lost", *node_faults.KINDS)),
    help="For `gpu`: the kind of fault. Default: `lost`.",
)
def fault(
    home: Home,
    kind: str,
    provider: str,
    location: str,
    gpu: str,
    pricing: str | None,
    allow: int,
    node: str,
    gpu_fault: str | None,
) -> None:
    """Make the cloud refuse, a GPU fail, or SSH time out. Faults add up, until `none`."""
    is_of_nodes = kind in ("gpu", "ssh")
    foreign = (provider or location or gpu or pricing or allow) if is_of_nodes else node
    if foreign or (not node if kind == "gpu" else gpu_fault):
        raise click.UsageError(
            "`gpu` needs --node and takes --kind, and `ssh` takes --node. "
            "The other faults take the other options."
        )
    if is_of_nodes:
        _fault_of_nodes(home, kind, node, gpu_fault or "lost")
        return
    sold = [offer for name in clouds() for offer in read_bundled(name).offers]
    if not (gpus := tuple(gpus_named(gpu, sold)) if gpu else ()) and gpu:
        raise UsageError(f"No offer has {gpu!r}. {gpu_choices(gpu, {o.gpu for o in sold})}")
    filters = {"provider": provider and cloud_named(provider).name, "pricing": pricing or ""}
    place = area_named(location) or location
    console.set_fault(home.sandbox_cloud, kind, place, allow, gpus=gpus, **filters)


def _fault_of_nodes(home: Home, kind: str, node: str, gpu_fault: str) -> None:
    if kind == "ssh":
        console.set_reachable(home.sandbox_cloud, False, node)
    elif gpu_fault == "lost":
        console.lose_gpu(home.sandbox_cloud, node)
    else:
        console.break_gpu(home.sandbox_cloud, node, gpu_fault)


@sandbox.add_command
@command("gpu-tui sandbox rm 1002")
@click.argument("resource", metavar="ID")
def rm(home: Home, resource: str) -> None:
    """Delete a resource, as if in the cloud's console."""
    console.remove(home.sandbox_cloud, resource)


@sandbox.add_command
@command("gpu-tui sandbox preempt lab-abc234-0")
@click.argument("resource", metavar="ID")
def preempt(home: Home, resource: str) -> None:
    """Preempt a Spot VM, by its id or name. A group recreates it after two minutes."""
    console.preempt(home.sandbox_cloud, resource)


@sandbox.add_command
@command("gpu-tui sandbox load trainers 90", "gpu-tui sandbox load trainers 35 --node 2")
@fleet_argument()
@click.argument("percent", type=click.IntRange(0, 100))
@click.option("--node", help="Only this node, by name or rank, until the fleet's use is set again.")
def load(home: Home, fleet: str, percent: int, node: str | None) -> None:
    """Set the CPU and GPU use of a fleet's nodes."""
    if node is None:
        console.set_load(home.sandbox_cloud, Fleets(home).find(fleet).name, percent)
        return
    from gpu_tui.cli.access import deployed_nodes
    from gpu_tui.nodes.names import pick_node

    spec, nodes = deployed_nodes(home, fleet)
    console.set_node_load(home.sandbox_cloud, spec.name, pick_node(nodes, node).name, percent)
