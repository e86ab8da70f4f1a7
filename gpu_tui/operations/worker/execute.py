"""Carrying out a reviewed action, and leaving a true record however it ends."""

from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError, reported_to
from gpu_tui.base.text import hourly_price, money, pluralize
from gpu_tui.fleets.health import describe_outdated
from gpu_tui.fleets.history import next_steps_hint
from gpu_tui.fleets.journal import Entry, Finished
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import LOCKED, FleetFolder, Record, State, interruption
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.actions import TRAITS
from gpu_tui.operations.messages import Apply, Review
from gpu_tui.operations.worker import backstop, caps
from gpu_tui.operations.worker.actions.base import Action
from gpu_tui.operations.worker.engine.runner import EngineKilled
from gpu_tui.operations.worker.engine.stack import prune_backups
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.planning.candidates import is_a_search

_CANCELLED = Failure("Cancelled. What was already done stays, and bills.", kind="cancelled")
_STILL_QUEUED = "Its request is still queued, and bills once granted. `destroy` withdraws it."


def apply(action: Action, review: Review, consent: Apply, on_begun: Callable[[str], None]) -> None:
    """Run the action. This raises only before anything has begun; later, the journal tells."""
    stack = action.stack
    review.check_consent(consent)
    with stack.folder.locked(), ExitStack() as claim:
        current = action.reload()
        if action.is_stale(current, review):
            stale = f"The review is stale: {review.name} has changed since. Nothing was done."
            raise Failed(Failure(stale, "Review it again.", kind="stale"))
        stack.runner.listen_for_cancel()
        with caps.serialized(stack.runner.home):  # or two fleets could both slip under
            if review.spec and TRAITS[review.action].adds_nodes:
                claim.enter_context(caps.claimed(current, review.spec))
            execution = Execution(action.request, review, consent, current, claim)
        on_begun(execution.operation.id)
        for warning in current.listing_warnings:
            execution.journal.note(warning, "warning")
        failure, killed = None, False
        try:
            backstop.before_operation(execution)
            action.run(execution)
        except Exception as error:  # noqa: BLE001 - it goes in the journal and the record
            failure, killed = stack.runner.failure_of(error), isinstance(error, EngineKilled)
        try:
            claim.close()
            if action.drops_claims and not failure:
                caps.drop_abandoned_claim(stack)
        except GpuTuiError as error:
            lingers = "It may count against the shared cap for an hour."
            execution.remarks.append(f"{lingers} {error.message}")
        if failure and stack.runner.cancellations:
            failure = _CANCELLED
        _finish(action, execution, failure, killed)


def _finish(action: Action, execution: Execution, failure: Failure | None, killed: bool) -> None:
    before, folder, journal = execution.before.record, execution.stack.folder, execution.journal
    record = replace(before, backstop=execution.record.backstop)
    if not (failure and failure.kind == LOCKED):  # else the engine never began
        is_empty = action.observe_result(execution, succeeded=not failure).snapshot.is_empty
        state: State = "interrupted"
        if not (killed or execution.record.inventory.is_uncertain):
            state = action.resulting_state(execution.record, is_empty, succeeded=not failure)
        if state == "interrupted" and failure and not TRAITS[action.request.action].recovers:
            failure = replace(failure, hint=interruption(folder.home, before.name).hint)
        record = replace(
            execution.record,
            state=state,
            failure=failure or execution.standing_failure,
            operation=execution.operation if state == "interrupted" else None,
        )
        if state == "failed" and failure and record.inventory.resources:
            execution.remarks.append(_what_is_left(folder, record))
        if state == "failed" and record.inventory.queue:
            execution.remarks.append(_STILL_QUEUED)
        held = backstop.after_operation(execution, record, is_attended=not action.request.reason)
        record = replace(record, backstop=held)
        prune_backups(folder)
    since = (before.operation or execution.operation).since
    problems = FleetStore(folder).save(before, record, since)
    with reported_to(problems.append):
        FleetStore(folder).fill_reserve(record)
    with reported_to(problems.append):
        if execution.review.shortlist and record.spec and is_a_search(record.spec.written):
            _announce(folder, record, failure)
    for problem in problems:
        journal.note(problem, "warning")
    finished = Finished("failed" if failure else "succeeded", failure, record.nodes)
    if failure and failure.kind == _CANCELLED.kind:
        finished = replace(finished, outcome="cancelled")
    journal.write(Entry(finished=replace(finished, remarks=tuple(execution.remarks))))
    journal.close()


def _announce(folder: FleetFolder, record: Record, failure: Failure | None) -> None:
    """Tell the webhook how a search has ended, unless the user ended it."""
    from gpu_tui.operations.webhook import post  # only here, since `requests` loads slowly

    assert record.spec
    if not failure:
        price = money(current_hourly(record), record.spec.offer.currency)
        text = f"{record.name} is up: {record.spec.summary}, at {hourly_price(price)}."
        post(folder.home, record.name, "landed", text)
    elif failure.kind != _CANCELLED.kind:
        left = _what_is_left(folder, record) if record.inventory.resources else ""
        text = f"The search for {record.name} has failed. {failure.message} {left}".rstrip()
        post(folder.home, record.name, "search-failed", text)


def _what_is_left(folder: FleetFolder, record: Record) -> str:
    assert record.spec
    left = (
        f"{record.name} now has {pluralize(len(record.nodes), 'node')} and "
        f"{pluralize(len(record.inventory.resources), 'resource')} in all, at "
        f"{hourly_price(money(current_hourly(record), record.spec.offer.currency))}."
    )
    hint = next_steps_hint(folder, record.spec, record.failure)
    return " ".join(filter(None, (left, describe_outdated(record), hint)))
