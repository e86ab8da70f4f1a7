"""Carrying out a reviewed operation, and leaving a true record however it ends."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from gpu_tui.base.errors import Damaged, Failed, Failure, GpuTuiError, explained
from gpu_tui.base.files import locked
from gpu_tui.base.text import money, pluralize
from gpu_tui.fleets import reserve
from gpu_tui.fleets.history import next_steps_hint
from gpu_tui.fleets.holdovers import describe, under
from gpu_tui.fleets.journal import Entry, Finished, JournalWriter, Planned, Started
from gpu_tui.fleets.record import (
    LOCKED,
    FleetFolder,
    Operation,
    Record,
    State,
    interruption,
    this_host,
)
from gpu_tui.fleets.spend import current_hourly, record_usage
from gpu_tui.nodes.names import in_rank_order
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.operations.messages import Apply
from gpu_tui.operations.worker import caps, power
from gpu_tui.operations.worker.current_state import CurrentState, reload_state
from gpu_tui.operations.worker.engine.runner import EngineKilled
from gpu_tui.operations.worker.engine.stack import prune_backups
from gpu_tui.operations.worker.job import Job
from gpu_tui.operations.worker.preparation import pool_has_changed_size
from gpu_tui.operations.worker.review import Proposal


def apply(proposal: Proposal, consent: Apply, on_begun: Callable[[str], None]) -> None:
    """Raises only before anything has begun. After that, the journal tells."""
    review, stack = proposal.review, proposal.current.stack
    review.check_consent(consent)
    with stack.folder.locked(), ExitStack() as claim:
        current = _still_as_reviewed(proposal)
        capped = review.spec if review.action in ("up", "scale", "start") else None
        current, unseen = current.with_former_nodes(capped) if capped else (current, [])
        stack.runner.listen_for_cancel()
        with locked(stack.runner.home.state / "caps.lock"):  # or two fleets could both slip under
            if capped:
                claim.enter_context(caps.claimed(current, capped))
            job = _begin(proposal, current)
        on_begun(job.operation.id)
        for warning in unseen:
            job.journal.note(warning, "warning")
        failure, killed = None, False
        try:
            job.run(consent)
        except Exception as error:  # noqa: BLE001 - it goes in the journal and the record
            failure, killed = stack.runner.failure_of(error), isinstance(error, EngineKilled)
        try:
            claim.close()
            if not failure and review.action in ("recover", "destroy"):
                caps.drop_abandoned_claim(stack)
        except GpuTuiError as error:
            job.remarks.append(f"A claim on the shared cap may stay for an hour. {error.message}")
        _finish(job, failure, killed)


def _still_as_reviewed(proposal: Proposal) -> CurrentState:
    review, then = proposal.review, proposal.current
    folder = then.stack.folder
    try:
        record = folder.stored()
    except Damaged:
        if review.action != "recover":
            raise
        folder.set_record_aside()
        record = then.record
    if record.state == "busy":  # and we hold the lock, so its worker is dead
        record = replace(record, state="interrupted")
    now = reload_state(then.stack, record)
    is_stale = now.snapshot.revision != then.snapshot.revision or (
        record.state == "interrupted" and review.action != "recover"
    )
    if review.spec:
        added = proposal.request.seconds
        clock = now.clock(review.spec)
        is_stale |= (clock and replace(clock, extra=clock.extra + added)) != review.clock
    if is_stale or (review.changes and pool_has_changed_size(now)):
        raise Failed(
            Failure(
                f"The review is stale: {review.name} has changed since. Nothing was done.",
                "Review it again.",
                kind="stale",
            )
        )
    return now


def _begin(proposal: Proposal, current: CurrentState) -> Job:
    review, runner, folder = proposal.review, current.stack.runner, current.stack.folder
    provider = review.spec.profile.provider if review.spec else ""
    journal = JournalWriter(
        folder, Started(review.action, review.name, provider, proposal.request.reason)
    )
    if review.action != "refresh":
        journal.write(Entry(planned=tuple(Planned(c.urn, c.op) for c in review.changes)))
    # From a thread, since a signal can arrive in the middle of a write.
    runner.on_cancel = lambda: threading.Thread(
        target=journal.write, args=(Entry(cancelling=True),)
    ).start()
    operation = Operation(
        journal.id, review.action, time.time(), os.getpid(), this_host(), runner.marker
    )
    record = (
        current.recorded()
        if current.spec
        else Record(name=review.name, backend=current.stack.backend)
    )
    record = under(record, review.spec or current.record.spec)
    record = replace(record, state="busy", operation=operation, failure=None)
    if proposal.request.text is not None:
        record = replace(record, changed_elsewhere=False)
    job = Job(review, current, journal, operation, replace(record, clock=review.clock))
    job.save()
    return job


def _finish(job: Job, failure: Failure | None, killed: bool) -> None:
    before, stack = job.current.record, job.current.stack
    cancelled = bool(failure and stack.runner.cancellations)
    if cancelled:
        failure = Failure("Cancelled. What was already done stays, and bills.", kind="cancelled")
    if failure and failure.kind == LOCKED:  # the engine never began
        record = before
    else:
        now = reload_state(stack, job.record)
        state = _state_after(job, now, failure, killed)
        if state == "interrupted" and failure and job.review.action != "recover":
            failure = replace(failure, hint=interruption(stack.runner.home, before.name).hint)
        record = replace(now.recorded(), state=state, failure=failure or job.standing_failure)
        if job.nodes_seen is not None:
            record = replace(record, nodes=tuple(in_rank_order(job.nodes_seen)))
        elif failure and job.current.spec:
            record = replace(record, nodes=power.with_known_starts(job.current, record.nodes))
        if state == "failed" and failure and record.resources:
            job.remarks.append(_what_is_left(stack.folder, record))
        if job.review.action == "extend":  # it asked the cloud nothing
            record = replace(record, operation=None, nodes=job.record.nodes)
        elif state != "interrupted":
            has_news = not failure or job.nodes_seen is not None or record.nodes != before.nodes
            record = replace(record, operation=None, seen=time.time() if has_news else record.seen)
        if record.spec and (state == "destroyed" or record.spec.slots) and state != "interrupted":
            Ssh.of(stack.runner.home, record.spec).forget_others(record.nodes)
        prune_backups(stack.folder)
    stack.folder.save(record)
    try:
        since = (before.operation or job.operation).started
        record_usage(stack.folder, before, record, since, time.time())
        reserve.take_back(stack.folder, record)
    except (GpuTuiError, OSError) as error:
        job.journal.note(str(explained(error)), "warning")
    outcome = "cancelled" if cancelled else "failed" if failure else "succeeded"
    job.journal.write(Entry(finished=Finished(outcome, failure, record.nodes, tuple(job.remarks))))  # type: ignore[arg-type]
    job.journal.close()


def _what_is_left(folder: FleetFolder, record: Record) -> str:
    assert record.spec
    left = (
        f"{record.name} now has {pluralize(len(record.nodes), 'node')} and "
        f"{pluralize(len(record.resources), 'resource')} in all, at "
        f"{money(current_hourly(record), record.spec.offer.currency)} per hour."
    )
    ways = next_steps_hint(folder, record.spec, record.failure)
    return " ".join(filter(None, (left, describe(record), ways)))


def _state_after(job: Job, now: CurrentState, failure: Failure | None, killed: bool) -> State:
    action, was = job.review.action, job.current.record.state
    is_unsure = killed or now.snapshot.pending_creates or job.orphaned_creates
    if is_unsure or (failure and action == "recover"):
        return "interrupted"
    if not failure and action in ("destroy", "recover") and now.snapshot.is_empty:
        return "destroyed" if now.spec or job.record.spec else "saved"
    if action in ("refresh", "extend") and was not in ("saved", "destroyed"):
        return was
    if failure or action == "recover":
        return "failed"
    return "stopped" if now.spec and now.spec.stopped else "deployed"
