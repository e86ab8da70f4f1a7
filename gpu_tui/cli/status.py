"""Commands that ask the nodes."""

import click
import msgspec

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, money
from gpu_tui.cli.common import find_fleet, fleet_argument, json_option, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.fleets.health import describe_outdated, format_counts, running_though_stopped
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec


@click.command()
@fleet_argument()
@click.option("--check", is_flag=True, help="Exit with 1 unless every wanted node is ready.")
@json_option
@click.pass_obj
def status(home: Home, fleet: str, check: bool, as_json: bool) -> None:
    """Ask a fleet's nodes whether their GPUs work, and how busy they are.

    \b
    Example:
      gpu-tui status trainers
    """
    from gpu_tui.operations.observe import count_nodes, observe, why_unhealthy

    found = find_fleet(Fleets(home), fleet)
    if problem := found.record_problem or (found.state == "saved" and found.profile_problem):
        raise problem
    inventory, readings = wait_for(observe(home, found.record))
    record = FleetFolder(home, found.name).load()
    spec = found.spec or record.spec  # a destroyed fleet's profile may have mistakes by now
    assert spec
    trouble, counts = found.trouble(home), count_nodes(inventory, readings)
    if as_json:
        nodes = [
            {
                "name": reading.node.name,
                "address": reading.node.address,
                "private_address": reading.node.private_address,
                "machine": reading.node.machine and reading.node.machine.type,
                "location": reading.node.machine and reading.node.machine.location,
                "pricing": reading.node.machine and reading.node.machine.pricing,
                "outdated": spec.is_outdated(reading.node.machine),
                "state": reading.state,
                "detail": reading.detail,
                "gpus": msgspec.to_builtins(reading.gpus),
            }
            for reading in readings
        ]
        print_json(
            {
                "name": found.name,
                "state": found.state,
                "provider": spec.profile.provider,
                "location": spec.location or None,
                **counts,
                "hourly": current_hourly(record),
                "currency": spec.offer.currency,
                "deadline": record.deadline,
                "problem": (trouble and trouble.message) or inventory.problem or None,
                "nodes": nodes,
            }
        )
    else:
        print_out(f"{found.name}: {found.state}. {spec.summary}")
        if unchanged := describe_outdated(record):
            print_out(unchanged)
        if record.live_spec:
            price = money(current_hourly(record), spec.offer.currency)
            print_out(f"{format_counts(**counts)}; {price} per hour now.")
        if record.deadline:
            left = record.deadline - home.now()
            print_out(
                f"Expires in {format_duration(left)}."
                if left > 0
                else f"Overdue by {format_duration(-left)}."
            )
        if readings:
            print_table(
                ("NODE", "ADDRESS", "STATE", "GPU USE", "MACHINE"),
                (
                    (
                        r.node.name,
                        r.node.address or "-",
                        r.state,
                        " ".join(g.use for g in r.gpus) or "-",
                        _machine_cell(spec, r.node),
                    )
                    for r in readings
                ),
            )
        for reading in readings:
            if reading.detail:
                print_out(f"{reading.node.name}: {reading.detail}")
            if reading.work:
                print_out(f"{reading.node.name}: in use by `exec` or `cp`, so it is not idle.")
    if trouble:
        print_err(f"{trouble.message} {trouble.hint}".strip(), "red")
    if inventory.problem not in (
        "",
        running_though_stopped(home, found.record),
    ):  # said as an alarm
        print_err(inventory.problem, "yellow")
    if check and (reason := why_unhealthy(record, inventory, readings)):
        raise GpuTuiError(f"{found.name} fails the check: {reason}.")


def _machine_cell(spec: Spec, node: Node) -> str:
    if not node.machine:
        return "-" if spec.kind == "servers" else "unknown"
    return (
        f"{node.machine.type} (outdated)" if spec.is_outdated(node.machine) else node.machine.type
    )


@click.command("boot-log")
@fleet_argument()
@click.argument("node", default="")
@click.pass_obj
def boot_log(home: Home, fleet: str, node: str) -> None:
    """Show the end of a node's first-boot logs.

    \b
    Example:
      gpu-tui boot-log trainers 0
    """
    from gpu_tui.cli.access import members
    from gpu_tui.nodes import probe
    from gpu_tui.nodes.names import pick_node
    from gpu_tui.operations.backends import transport

    spec, nodes = members(home, fleet)
    print_out(wait_for(probe.boot_log(transport(home, spec), pick_node(nodes, node))).rstrip())
