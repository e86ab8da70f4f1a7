"""The one JSON document that a changing command prints with `--json`, however it ends.

The entry point prints it, since a command can fail before its own code runs. Commands only add
what they learn to the `current_result()`.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import takewhile

import click

from gpu_tui.base.errors import Failure, GpuTuiError, UsageError
from gpu_tui.cli.failure_kinds import Kind, failure_json
from gpu_tui.cli.output import print_json
from gpu_tui.fleets.overview import Fleet, Fleets, UnknownFleet

ABORTED = Failure(
    "The command was stopped with Ctrl+C.",
    "An operation or job that has started keeps running.",
    kind="aborted",
)


class Result:
    def __init__(self) -> None:
        self.is_json = False
        self.context: click.Context | None = None  # the command's, once its arguments are read
        self.fleet: Fleet | None = None  # once its state is known
        self.failure: Failure | None = None  # for one that is returned as a status, not raised
        self.default_kind: Kind = "other"  # of an error that names no cause, by when it came
        self.extra: dict[str, object] = {}

    def found(self, fleet: Fleet) -> None:
        """Note the fleet. What fails from here until a worker is asked is our own refusal."""
        self.fleet, self.default_kind = fleet, "refused"

    def document(self, action: str) -> dict[str, object]:
        name, state = self.context.params.get("fleet") if self.context else None, None
        if self.fleet and self.context:
            name, state = self.fleet.name, _state_now(Fleets(self.context.obj), self.fleet)
        failure = self.failure and failure_json(self.failure, self.default_kind)
        named = name if isinstance(name, str) else None
        return {"name": named, "action": action, "state": state, "failure": failure, **self.extra}


def _state_now(fleets: Fleets, fleet: Fleet) -> str | None:
    try:
        return (fleets.named(fleet.name) or fleet).state
    except (GpuTuiError, OSError):
        return None  # which the document reports as unknown


def current_result() -> Result:
    result: Result = click.get_current_context().meta.setdefault(__name__, Result())
    return result


class _ResultOption(click.Option):
    pass


def _note_context(context: click.Context, _option: click.Parameter, _given: bool) -> None:
    if not context.resilient_parsing:
        current_result().context = context


result_option = click.option(
    "--json",
    cls=_ResultOption,
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_note_context,
    help="Print the result as JSON; other output goes to stderr.",
)


def action_to_report(group: click.Group, context: click.Context, words: Sequence[str]) -> str:
    """Return the name of the command that these words ask for a JSON result, if they do.

    They are not parsed, so that a mistake among them is reported as JSON too.
    """
    options = set(takewhile(lambda word: word != "--", words))
    if "--json" not in options or options & set(context.help_option_names):
        return ""
    command: click.Command | None = group
    names: list[str] = []
    while isinstance(command, click.Group) and len(names) < len(words):
        names.append(words[len(names)])
        command = command.get_command(context, names[-1])
    has_result = command and any(isinstance(each, _ResultOption) for each in command.params)
    return " ".join(names) if has_result else ""


@contextmanager
def reported_as_json(action: str) -> Iterator[None]:
    """Send all output to stderr, and then print the document. Errors are raised as before."""
    result = current_result()
    result.is_json = True
    try:
        with redirect_stdout(sys.stderr):
            yield
    except BaseException as error:
        result.failure = _failure_of(error)
        if not isinstance(error, GpuTuiError) or isinstance(error.__cause__, OSError):
            result.default_kind = "other"  # this computer's fault or ours, whenever it came
        raise
    finally:
        print_json(result.document(action))


def _failure_of(error: BaseException) -> Failure:
    if isinstance(error, UnknownFleet) and not error.kind:
        return Failure(error.message, error.hint, kind="unknown fleet")
    if isinstance(error, GpuTuiError | OSError):
        return Failure.of(error)
    if isinstance(error, click.ClickException):
        return Failure.of(UsageError(error.format_message(), "See the command's --help."))
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return ABORTED
    return Failure(f"gpu-tui has a bug: {error!r}", "Please report it.")
