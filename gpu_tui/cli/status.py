"""Commands that ask the nodes."""

import time

import click
import msgspec

from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, money
from gpu_tui.cli.common import find_fleet, fleet_argument, json_option, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.fleets.holdovers import describe
from gpu_tui.fleets.overview import Fleets, running_though_stopped
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import current_hourly


@click.command()
@fleet_argument()
@json_option
@click.pass_obj
def status(home: Home, fleet: str, as_json: bool) -> None:
    """Ask a fleet's nodes whether their GPUs work, and how busy they are.

    \b
    Example:
      gpu-tui status trainers
    """
    from gpu_tui.operations.observe import observe

    found = find_fleet(Fleets(home), fleet)
    if problem := found.record_problem or (found.state == "saved" and found.profile_problem):
        raise problem
    roll, readings = wait_for(observe(home, found.record))
    record = FleetFolder(home, found.name).load()
    spec = found.spec or record.spec  # a destroyed fleet's profile may have mistakes by now
    assert spec
    trouble = found.trouble(home)
    if as_json:
        nodes = [
            {
                "name": reading.node.name,
                "address": reading.node.address,
                "private_address": reading.node.private_address,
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
                "location": spec.location or None,
                **roll.tally(readings),
                "hourly": current_hourly(record),
                "currency": spec.offer.currency,
                "deadline": record.deadline,
                "problem": (trouble and trouble.message) or roll.problem or None,
                "nodes": nodes,
            }
        )
    else:
        print_out(f"{found.name}: {found.state}. {spec.summary}")
        if unchanged := describe(record):
            print_out(unchanged)
        if record.live_spec:
            price = money(current_hourly(record), spec.offer.currency)
            print_out(f"{roll.describe(readings)}; {price} per hour now.")
        if record.deadline:
            left = record.deadline - time.time()
            print_out(
                f"Expires in {format_duration(left)}."
                if left > 0
                else f"Overdue by {format_duration(-left)}."
            )
        if readings:
            print_table(
                ("NODE", "ADDRESS", "STATE", "GPU USE"),
                (
                    (
                        r.node.name,
                        r.node.address or "-",
                        r.state,
                        " ".join(g.use for g in r.gpus) or "-",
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
    if roll.problem not in ("", running_though_stopped(home, found.record)):  # said as an alarm
        print_err(roll.problem, "yellow")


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
