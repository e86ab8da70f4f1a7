"""Commands that list fleets and their operations."""

from pathlib import Path

import click
from msgspec.structs import asdict, replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.cli.common import command, fleet_argument, json_option, sync_records, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.fleets.health import degradation
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.rows import HEADINGS, fleet_json, row, summarize


@command("gpu-tui list --json", name="list")
@click.option("--refresh", is_flag=True, help="Ask the clouds and the nodes first.")
@json_option
def list_fleets(home: Home, refresh: bool, as_json: bool) -> None:
    """List saved profiles and deployed fleets, as last seen.

    NODES is how many are ready, running and wanted.
    """
    sync_records(home)
    unseen: dict[str, str] = {}
    if refresh:
        from gpu_tui.operations.jobs.fleet_jobs import refresh_all
        from gpu_tui.operations.observe import observe_all

        unseen = wait_for(observe_all(home, [fleet.record for fleet in Fleets(home).all()]))
        wait_for(refresh_all(home, [fleet.record for fleet in Fleets(home).all()]))
    fleets = Fleets(home).all()
    summaries = {fleet.name: summarize(home, fleet) for fleet in fleets}
    for name, why in unseen.items():
        print_err(f"{name}: {why}", "yellow")
        summaries[name] = replace(summaries[name], problem=summaries[name].problem or why)
    if as_json:
        print_json([fleet_json(fleet) | asdict(summaries[fleet.name]) for fleet in fleets])
    elif fleets:
        rows = [row(home, fleet, summaries[fleet.name], home.now()) for fleet in fleets]
        headings = [heading.upper() for heading in HEADINGS]
        if any(jobs := [summaries[fleet.name].job or "" for fleet in fleets]):
            headings.append("JOB")
            rows = [(*cells, job) for cells, job in zip(rows, jobs, strict=True)]
        print_table(headings, rows)
    else:
        print_err("No fleets yet. Run gpu-tui with no command and press n, or `up` a profile.")
    for fleet in fleets:
        for problem in filter(None, (fleet.profile_problem, fleet.record_problem)):
            print_err(str(problem), "yellow")
        if fleet.source_note and not fleet.linked_to:  # a broken link is its profile's problem
            print_err(f"{fleet.name}: {fleet.source_note}", "yellow")
        if fleet.state == "deployed" and (problem_seen := degradation(home, fleet.record)):
            print_err(f"{fleet.name}: {problem_seen}", "yellow")


@command("gpu-tui logs trainers --follow")
@fleet_argument()
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the operation ends.")
@click.option("--debug", is_flag=True, help="Include Pulumi's debug messages.")
@click.option("--history", is_flag=True, help="List past operations and their log files instead.")
def logs(home: Home, fleet: str, follow: bool, debug: bool, history: bool) -> None:
    """Show the log of a fleet's latest operation."""
    from gpu_tui.cli import operation
    from gpu_tui.fleets.history import past_operations

    name = Fleets(home).find(fleet).name
    if not (past := past_operations(FleetFolder(home, name))):
        raise GpuTuiError(f"No operation on {name} has run from this computer.")
    if history:
        rows = ((*each.cells, each.path) for each in past)
        print_table(("WHEN", "ACTION", "OUTCOME", "TOOK", "WHY", "JOURNAL"), rows)
    else:
        operation.print_log(home, past[0].path, debug=debug, to_the_end=follow)


@command("gpu-tui replay events.jsonl --json")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def replay(_home: Home, file: Path, as_json: bool) -> None:
    """List the steps in an operation's log or a Pulumi --event-log."""
    from gpu_tui.fleets import history
    from gpu_tui.fleets.progress import urn_name, urn_type

    progress = history.replay(file)
    if as_json:
        print_json({"steps": progress.steps})
    else:
        rows = ((urn_name(s.urn), urn_type(s.urn), s.op, s.state) for s in progress.steps)
        print_table(("RESOURCE", "TYPE", "OP", "STATE"), rows)
    for line in progress.log:
        if line.severity in ("warning", "error"):
            (print_err if as_json else print_out)(str(line))
