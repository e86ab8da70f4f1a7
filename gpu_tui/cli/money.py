"""Commands about what is being spent."""

import click
from msgspec.structs import replace

from gpu_tui.base.paths import Home
from gpu_tui.base.text import money
from gpu_tui.cli import common
from gpu_tui.cli.common import command, fleet_argument, json_option, wait_for, yes_option
from gpu_tui.cli.operation import Answers, operate
from gpu_tui.cli.output import print_err, print_json, print_out, print_table
from gpu_tui.cli.result import result_option
from gpu_tui.fleets.spend import all_spend, caveats, describe_limits, totals
from gpu_tui.operations.requests import request_for
from gpu_tui.watch.alarms import extension
from gpu_tui.watch.daemon import ensure_watcher, systemd_unit, watched_records


@command("gpu-tui cost --json")
@json_option
def cost(home: Home, as_json: bool) -> None:
    """Estimate each fleet's cost so far, and its worst case."""
    common.sync_records(home)
    spends, problems = all_spend(home, home.now())
    if as_json:
        print_json(spends)
    else:
        months = sorted({month for spend in spends for month in spend.months})
        rows = []
        for each in (*spends, *totals(spends)):
            amounts = (each.hourly, each.accrued, *(each.months.get(m, 0) for m in months))
            rows.append((each.name, *(money(amount, each.currency) for amount in amounts)))
        print_table(("FLEET", "PER HOUR", "SO FAR", *months), rows)
        for each in spends:
            if lines := describe_limits(each):
                print_out("\n  ".join((f"\n{each.name}", *lines)))
    for line in (*caveats(spends), *problems):
        print_err(line)


@command("gpu-tui extend trainers 2h")
@fleet_argument()
@click.argument("duration")
@yes_option
@result_option
def extend(home: Home, fleet: str, duration: str, yes: bool) -> None:
    """Give a fleet more time before it expires.

    No machine is touched, so it never asks.
    """
    more, found = common.seconds(duration), common.find_fleet(home, fleet)
    request = request_for(home, found, "extend")
    request = replace(request, seconds=extension(found.record, more, home.now()))
    operate(home, found, request, Answers(yes=True))


@command("gpu-tui watch --once")
@click.option("--once", is_flag=True, help="Check once, act if needed, and return.")
@click.option("--systemd", is_flag=True, help="Print a systemd user unit instead.")
def watch(home: Home, once: bool, systemd: bool) -> int:
    """Run the watcher, which enforces limits and manages jobs.

    The watcher is a background process on this computer. It enforces expiry and idle limits,
    autoscales, repairs nodes and fetches jobs' results. It starts by itself when a fleet needs
    it. To have it survive a reboot, see --systemd.
    """
    if systemd:
        print_out(systemd_unit(home).rstrip())
        return 0
    from gpu_tui.watch.loop import Watcher

    common.refuse_if_read_only()
    watcher = Watcher(home, print_out)
    if once:
        return int(not wait_for(watcher.check_all()))
    try:
        wait_for(watcher.catch_up())
        ours = wait_for(watcher.run())
    except KeyboardInterrupt:
        ensure_watcher(home, watched_records(home))
        print_err("\nA background watcher takes over.")
        raise
    print_err("Nothing needs watching." if ours else "A watcher is already running.")
    return 0
