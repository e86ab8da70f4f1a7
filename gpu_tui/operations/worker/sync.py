"""Bringing this home's records up to date with a backend that others write to."""

import time
from collections.abc import Iterator

from msgspec.structs import replace
from pulumi import automation

from gpu_tui.base.errors import Failure, GpuTuiError, explained
from gpu_tui.fleets.overview import Fleets
from gpu_tui.fleets.record import Busy, FleetFolder, State
from gpu_tui.fleets.spend import account
from gpu_tui.operations.engine import Report
from gpu_tui.operations.worker.current_state import Situation, look
from gpu_tui.operations.worker.engine.diagnosis import unreadable
from gpu_tui.operations.worker.engine.locks import in_use
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.engine.stack import workspace
from gpu_tui.profiles.config import shared_backend
from gpu_tui.profiles.model import fleet_name
from gpu_tui.profiles.values import BadValue


def sync(runner: Runner, name: str | None, report: Report) -> Iterator[str]:
    """Yields a problem for each fleet that could not be read."""
    runner.prepare(report)
    for each in [name] if name else stack_names(runner):
        try:
            sync_fleet(runner, FleetFolder(runner.home, fleet_name(each)))
        except Busy:
            continue  # our own worker is writing its record
        except BadValue as error:
            yield f"{each}: {error}"
        except (GpuTuiError, OSError) as error:
            yield f"{each}: {explained(error)}"


def stack_names(runner: Runner) -> list[str]:
    backend = shared_backend(runner.home)
    try:
        stacks = workspace(runner, runner.scratch, backend).list_stacks()
    except automation.CommandError as error:
        raise unreadable(backend, str(error)) from error
    return [stack.name for stack in stacks]


def sync_fleet(runner: Runner, folder: FleetFolder) -> None:
    seen = look(runner, folder)
    if not seen.snapshot.exists or seen.record.operation or not (seen.spec or seen.record.spec):
        return
    state, failure = _state(seen)
    clock = seen.clock(seen.spec) if seen.spec else None
    record = replace(seen.recorded(), state=state, failure=failure, clock=clock)
    here = Fleets(runner.home).named(folder.name)
    if here and seen.spec and here.profile == seen.spec.profile:
        record = replace(record, changed_elsewhere=False)
    if record != seen.record:
        with folder.held(patience=0.2):
            if folder.stored() == seen.record:  # else an operation of ours knows better
                folder.save(record)
                account(folder, seen.record, record, time.time(), time.time())


def _state(seen: Situation) -> tuple[State, Failure | None]:
    record = seen.record
    if not seen.spec:
        return "destroyed", None
    if seen.snapshot.pending_creates:
        return "interrupted", in_use(seen.stack) or Failure("Creates are pending.")
    if seen.is_as_recorded and record.state != "interrupted":
        return record.state, record.failure
    if not seen.stack.last_update_succeeded():
        return "failed", Failure("The last change did not finish.")
    if seen.snapshot.is_empty:
        return "destroyed", None
    return "stopped" if seen.spec.stopped else "deployed", None
