"""What many commands share."""

import inspect
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import Any, TypeVar

import click

from gpu_tui.base.errors import GpuTuiError, UsageError, explained
from gpu_tui.base.paths import Home
from gpu_tui.cli.output import print_err, print_warning
from gpu_tui.cli.result import current_result
from gpu_tui.fleets.overview import Fleet, Fleets, UnknownFleet
from gpu_tui.fleets.record import fleet_folders
from gpu_tui.operations.environment import records_may_lag
from gpu_tui.profiles import values
from gpu_tui.watch.alarms import alarms
from gpu_tui.watch.daemon import ensure_watcher, read_records, watched_records
from gpu_tui.watch.job_alarms import job_alarms

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    import asyncio  # only here, since `list` and `--help` must start quickly
    import signal

    # Python prints a traceback for a loop that Ctrl+C leaves half made.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    with closing(work), asyncio.Runner() as runner:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        return runner.run(work)


def _fleet_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    sandbox = context.find_root().params.get("sandbox") or "sandbox" in context.command_path.split()
    names = [f.name for f in Fleets(Home.locate(bool(sandbox))).all() if f.name.startswith(typed)]
    names = list(filter(str.isprintable, names))  # a broken profile is named after its file
    return names or [CompletionItem(typed, type="file")]


def command(*examples: str, **options: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Return a decorator that makes a command, gives it the home, and adds examples to its help."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        lines = [f"Example{'s' if examples[1:] else ''}:", *(f"  {e}" for e in examples)]
        text = "\n".join([inspect.getdoc(function) or "", "", "\b", *lines])  # \b: do not rewrap
        made: click.Command = click.command(help=text, **options)(click.pass_obj(function))
        return made

    return decorate


def fleet_argument(name: str = "fleet", **options: Any) -> Callable[[Function], Function]:
    return click.argument(name, shell_complete=_fleet_names, **options)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


def seconds(written: str) -> int:
    try:
        return values.duration(written)
    except values.BadValue as problem:
        raise UsageError(str(problem)) from None


def refuse_if_read_only() -> None:
    if click.get_current_context().find_root().params["read_only"]:
        raise UsageError("This command can change things, and --read-only was given.")


def check_watcher(home: Home, command: str) -> None:
    """Restart a dead watcher and print the alarms, as every command does first."""
    records, unguarded = read_records(home)
    context = click.get_current_context()
    if command != "watch" and not context.params["read_only"]:
        if command == "extend":  # afterwards, or it would end the overdue fleet first
            context.call_on_close(lambda: ensure_watcher(home, watched_records(home)))
        else:
            ensure_watcher(home, records, (alarm.fleet for alarm in unguarded))
    for alarm in (*unguarded, *alarms(home, records, home.now()), *job_alarms(home)):
        print_err(alarm.text, "red" if alarm.urgent else "yellow")


def sync_records(home: Home, name: str | None = None) -> tuple[str, ...]:
    """Update the records from a shared backend or a restored state, and return the problems."""
    try:
        if not records_may_lag(home):
            return ()
        from gpu_tui.operations.client import sync

        problems = wait_for(sync(home, name))
    except (GpuTuiError, OSError) as error:
        problems = (f"{explained(error)}\nShowing what this computer last saw.",)
    for problem in problems:
        print_warning(problem, prefix="")
    return problems


def find_fleet(home: Home, reference: str) -> Fleet:
    """Return a fleet, with its record synced first."""
    fleets = Fleets(home)
    try:
        name = fleets.find(reference).name
    except UnknownFleet:
        name = None
    problems = sync_records(home, name)
    # A problem with a fleet begins with its name. Any other may hide the one that is asked for.
    known = {folder.name for folder in fleet_folders(home)} if problems else set()
    may_be_hidden = any(problem.partition(": ")[0] not in known for problem in problems)
    try:
        fleet = fleets.find(reference)
    except UnknownFleet as error:
        error.kind = "backend" if may_be_hidden else error.kind
        raise
    result = current_result()
    if may_be_hidden and fleet.state == "saved":
        result.default_kind = "backend"
    else:
        result.found(fleet)
    return fleet
