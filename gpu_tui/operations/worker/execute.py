"""Carrying out a reviewed action, and leaving a true record however it ends."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Literal

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError, explained
from gpu_tui.base.files import locked
from gpu_tui.base.text import money, pluralize
from gpu_tui.fleets import reserve
from gpu_tui.fleets.health import describe_outdated
from gpu_tui.fleets.history import next_steps_hint
from gpu_tui.fleets.journal import Entry, Finished, JournalWriter, Planned, Started
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import (
    LOCKED,
    FleetFolder,
    Operation,
    Record,
    State,
    interruption,
    this_host,
)
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.actions import TRAITS
from gpu_tui.operations.messages import Apply
from gpu_tui.operations.worker import caps
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.current_state import CurrentState
from gpu_tui.operations.worker.engine.runner import EngineKilled
from gpu_tui.operations.worker.engine.stack import prune_backups
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.review import Proposal

_CANCELLED = Failure("Cancelled. What was already done stays, and bills.", kind="cancelled")


def apply(proposal: Proposal, consent: Apply, on_begun: Callable[[str], None]) -> None:
    """Run the action. This raises only before anything has begun; later, the journal tells."""
    action, review, stack = proposal.action, proposal.review, proposal.current.stack
    review.check_consent(consent)
    with stack.folder.locked(), ExitStack() as claim:
        current = action.reload()
        if action.is_stale(current, review):
            stale = f"The review is stale: {review.name} has changed since. Nothing was done."
            raise Failed(Failure(stale, "Review it again.", kind="stale"))
        stack.runner.listen_for_cancel()
        with locked(stack.runner.home.state / "caps.lock"):  # or two fleets could both slip under
            if review.spec and TRAITS[review.action].adds_nodes:
                claim.enter_context(caps.claimed(current, review.spec))
            execution = _begin(proposal, consent, current)
        on_begun(execution.operation.id)
        for warning in current.listing_warnings:
            execution.journal.note(warning, "warning")
        failure, killed = None, False
        try:
            action.run(execution)
        except Exception as error:  # noqa: BLE001 - it goes in the journal and the record
            failure, killed = stack.runner.failure_of(error), isinstance(error, EngineKilled)
        try:
            claim.close()
            if action.drops_claims and not failure:
                caps.drop_abandoned_claim(stack)
        except GpuTuiError as error:
            lingers = "A claim on the shared cap may stay for an hour."
            execution.remarks.append(f"{lingers} {error.message}")
        if failure and stack.runner.cancellations:
            failure = _CANCELLED
        _finish(action, execution, failure, killed)


def _begin(proposal: Proposal, consent: Apply, current: CurrentState) -> Execution:
    review, request, stack = proposal.review, proposal.action.request, current.stack
    provider = review.spec.profile.provider if review.spec else ""
    journal = JournalWriter(
        stack.folder, Started(review.action, review.name, provider, request.reason)
    )
    if TRAITS[review.action].changes_cloud:
        journal.write(Entry(planned=tuple(Planned(c.urn, c.op) for c in review.changes)))
    # From a thread, since a signal can arrive in the middle of a write.
    stack.runner.on_cancel = lambda: threading.Thread(
        target=journal.write, args=(Entry(cancelling=True),)
    ).start()
    record = current.recorded() if current.spec else Record(name=review.name, backend=stack.backend)
    record = replace(
        record,
        state="busy",
        spec=review.spec or current.record.spec,
        operation=Operation(
            journal.id,
            review.action,
            stack.folder.home.now(),
            os.getpid(),
            this_host(),
            stack.runner.marker,
        ),
        failure=None,
        clock=review.clock,
        changed_elsewhere=record.changed_elsewhere and request.text is None,
    )
    execution = Execution(review, consent, current, journal, record)
    execution.save()
    return execution


def _finish(action: Action, execution: Execution, failure: Failure | None, killed: bool) -> None:
    before, folder, journal = execution.before.record, execution.stack.folder, execution.journal
    record = before
    if not (failure and failure.kind == LOCKED):  # else the engine never began
        is_empty = action.observe_result(execution, succeeded=not failure).snapshot.is_empty
        state: State = "interrupted"
        if not (killed or execution.record.inventory.is_uncertain):
            state = action.resulting_state(execution.record, is_empty, succeeded=not failure)
        if state == "interrupted" and failure and not action.recovers:
            failure = replace(failure, hint=interruption(folder.home, before.name).hint)
        record = replace(
            execution.record,
            state=state,
            failure=failure or execution.standing_failure,
            operation=execution.operation if state == "interrupted" else None,
        )
        if state == "failed" and failure and record.inventory.resources:
            execution.remarks.append(_what_is_left(folder, record))
        prune_backups(folder)
    since = (before.operation or execution.operation).started
    problems = FleetStore(folder).save(before, record, since)
    try:
        reserve.take_back(folder, record)
    except OSError as error:
        problems.append(str(explained(error)))
    for problem in problems:
        journal.note(problem, "warning")
    remarks = tuple(execution.remarks)
    journal.write(Entry(finished=Finished(_outcome(failure), failure, record.nodes, remarks)))
    journal.close()


def _outcome(failure: Failure | None) -> Literal["succeeded", "failed", "cancelled"]:
    if not failure:
        return "succeeded"
    return "cancelled" if failure.kind == _CANCELLED.kind else "failed"


def _what_is_left(folder: FleetFolder, record: Record) -> str:
    assert record.spec
    left = (
        f"{record.name} now has {pluralize(len(record.nodes), 'node')} and "
        f"{pluralize(len(record.inventory.resources), 'resource')} in all, at "
        f"{money(current_hourly(record), record.spec.offer.currency)} per hour."
    )
    hint = next_steps_hint(folder, record.spec, record.failure)
    return " ".join(filter(None, (left, describe_outdated(record), hint)))
