"""The command that finds fleets which bill and have no owner here."""

import click

from gpu_tui.base.paths import Home
from gpu_tui.catalog.offers import Catalog
from gpu_tui.cli.common import command, json_option, wait_for
from gpu_tui.cli.output import print_err, print_json, print_out

_COLOURS = {"warning": "yellow", "error": "red"}


@command("gpu-tui scan", "gpu-tui scan --provider gcp --project my-project --json")
@click.option("--provider", help="Scan only this cloud.")
@click.option(
    "--project",
    "projects",
    multiple=True,
    help="With --provider, scan this project in place of the known ones. Repeatable.",
)
@json_option
def scan(home: Home, provider: str | None, projects: tuple[str, ...], as_json: bool) -> int:
    """Find gpu-tui machines and disks that this computer does not track.

    It deletes nothing. The exit status is 1 if the result may be incomplete.
    """
    from gpu_tui.operations import scan_report
    from gpu_tui.operations.scan import scan as scan_clouds

    result, catalog = wait_for(scan_clouds(home, provider, projects)), Catalog(home.cache)
    if as_json:
        print_json([row for fleet in result.lost for row in scan_report.rows(home, catalog, fleet)])
    else:
        for text, tone in scan_report.findings(home, catalog, result):
            print_out(text, _COLOURS.get(tone))
    for text, tone in scan_report.coverage(result):
        print_err(text, _COLOURS.get(tone))
    return int(not result.is_complete)
