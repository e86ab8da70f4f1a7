"""What there is to say about a fleet, the most pressing first."""

from collections.abc import Iterator

from gpu_tui.base.errors import Failure, InvalidFile
from gpu_tui.fleets.health import degradation, describe_outdated
from gpu_tui.fleets.overview import Fleet
from gpu_tui.jobs.duties import FATES
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.widgets.lines import Line, Tone

_LONGEST_COMMAND = 200


def notices(app: BaseApp, fleet: Fleet) -> Iterator[Line]:
    """Yield a line for each. Those that an alarm on the screen already gives are left out."""
    for mark, text, tone in _all(app, fleet):
        if (text := " ".join(text.split())) and not app.is_alarm(text):
            yield [(f"{mark}{text}", tone)]


def _all(app: BaseApp, fleet: Fleet) -> Iterator[tuple[str, str, Tone]]:
    error, trouble = fleet.problem, fleet.trouble(app.home)
    if isinstance(error, InvalidFile):
        yield "✗ ", str(error.mistakes[0]), "error"
    elif error:
        yield "✗ ", f"{(failure := Failure.of(error)).message} {failure.hint}", "error"
    yield "✗ ", trouble.message if trouble else degradation(app.home, fleet.record), "error"
    for job in app.board.jobs.running.values():
        if job.fleet == fleet.name:
            then = f"Afterwards {fleet.name} is {FATES[job.then]}. " if job.then else ""
            command = job.command_line[:_LONGEST_COMMAND]
            yield "", f"{then}Job {job.id} is running: {command}", "primary"
    yield "! ", fleet.source_warning, "warning"
    if fleet.has_unapplied_edits:
        yield "! ", "The profile has edits that are not applied: u reviews them.", "warning"
    yield "! ", describe_outdated(fleet.record), "warning"
