"""Commands that ask the nodes."""

from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, money, pluralize
from gpu_tui.cli.common import command, find_fleet, fleet_argument, json_option, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.fleets.health import (
    degradation,
    describe_outdated,
    describe_run_end,
    format_counts,
    run_end,
    running_though_stopped,
)
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.rows import fleet_json
from gpu_tui.jobs.store import JobStore
from gpu_tui.model.spec import Spec

if TYPE_CHECKING:
    from gpu_tui.nodes.probe import Reading


@command("gpu-tui status trainers")
@fleet_argument()
@click.option("--check", is_flag=True, help="Exit with 1 unless every wanted node is ready.")
@json_option
def status(home: Home, fleet: str, check: bool, as_json: bool) -> None:
    """Show the health and GPU utilization of a fleet's nodes."""
    from gpu_tui.nodes.advice import detail_with_command
    from gpu_tui.operations.observe import count_nodes, observe, why_unhealthy

    found = find_fleet(home, fleet)
    if problem := found.record_problem or (found.state == "saved" and found.profile_problem):
        raise problem
    inventory, readings = wait_for(observe(home, found.record))
    record = FleetFolder(home, found.name).load()
    if JobStore(home, found.name).running():  # so that `list` does not go on showing it
        from gpu_tui.operations.jobs.fleet_jobs import refresh_all

        wait_for(refresh_all(home, [record]))
    spec = found.spec or record.spec  # a destroyed fleet's profile may have mistakes by now
    assert spec
    trouble, counts = found.trouble(home), count_nodes(inventory, readings)
    if as_json:
        wrong = (trouble and trouble.message) or inventory.problem or degradation(home, record)
        now = {**counts, "hourly": current_hourly(record), "problem": wrong or None}
        now |= {"queue": inventory.queue or None, "run_ends": run_end(inventory)}
        nodes = [_node_json(home, spec, reading) for reading in readings]
        about = fleet_json(replace(found, record=record, spec=spec))
        print_json(about | now | {"location": spec.location or None, "nodes": nodes})
    else:
        print_out(f"{found.name}: {found.state}. {spec.summary}")
        if outdated := describe_outdated(record):
            print_out(outdated)
        if record.live_spec:
            price = money(current_hourly(record), spec.offer.currency)
            print_out(f"{format_counts(**counts)}. Per hour: {price}.")
        if record.deadline:
            left = record.deadline - home.now()
            duration = format_duration(abs(left))
            print_out(f"Expires in {duration}." if left > 0 else f"Overdue by {duration}.")
        for line in filter(None, (inventory.queue, describe_run_end(inventory, home.now()))):
            print_out(line)
        if readings:
            rows = (_node_cells(spec, reading) for reading in readings)
            print_table(("NODE", "ADDRESS", "STATE", "GPU USE", "MACHINE"), rows)
        for reading in readings:
            if reading.detail:
                print_out(f"{reading.node.name}: {detail_with_command(home, spec, reading)}")
            if reading.work:
                print_out(f"{reading.node.name}: in use by `exec` or `cp`, so it is not idle.")
        if unread := [each.node.name for each in readings if "kernel log" in each.unread]:
            where = unread[0] if len(unread) == 1 else pluralize(len(unread), "node")
            print_out(
                f"Xid errors on {where} are unknown: `dmesg` fails there, also with `sudo -n`."
            )
    if found.source_note:
        print_err(found.source_note, "yellow")
    if trouble:
        print_err(f"{trouble.message} {trouble.hint}".strip(), "red")
    alarm = running_though_stopped(home, found.record)  # every command has printed it already
    if inventory.problem not in ("", alarm):
        print_err(inventory.problem, "yellow")
    if check and (reason := why_unhealthy(record, inventory, readings)):
        raise GpuTuiError(f"{found.name} fails the check: {reason}.")


def _node_json(home: Home, spec: Spec, reading: "Reading") -> dict[str, object]:
    from gpu_tui.nodes.advice import mending_command

    node, machine = reading.node, reading.node.machine
    return {
        "name": node.name,
        "address": node.address,
        "private_address": node.private_address,
        "machine": machine and machine.type,
        "location": machine and machine.location,
        "pricing": machine and machine.pricing,
        "run_ends": node.ends,
        "outdated": machine and spec.is_outdated(machine),
        "state": reading.state,
        "detail": reading.detail,
        "gpus": reading.gpus,
        "processes": reading.processes,
        "cpu": reading.cpu,
        "ram": reading.ram,
        "disks": reading.disks,
        "findings": reading.findings,
        "command": mending_command(home, spec, reading) or None,
        "unread": reading.unread,
    }


def _node_cells(spec: Spec, reading: "Reading") -> tuple[str, ...]:
    node, use = reading.node, " ".join(gpu.use for gpu in reading.gpus)
    machine = "-" if spec.kind == "servers" else "unknown"
    if node.machine:
        machine = node.machine.type + (" (outdated)" if spec.is_outdated(node.machine) else "")
    return node.name, node.address or "-", reading.state, use or "-", machine


@command("gpu-tui boot-log trainers 0", name="boot-log")
@fleet_argument()
@click.argument("node", default="")
def boot_log(home: Home, fleet: str, node: str) -> None:
    """Show the end of a node's first-boot logs."""
    from gpu_tui.cli.access import deployed_nodes
    from gpu_tui.nodes import probe
    from gpu_tui.nodes.names import pick_node
    from gpu_tui.operations.backends import transport

    spec, nodes = deployed_nodes(home, fleet)
    print_out(wait_for(probe.boot_log(transport(home, spec), pick_node(nodes, node))).rstrip())
