"""Trying a new fleet's candidates until one has all its nodes.

At every moment the record and the stack name the one cloud that can hold anything of the fleet.
The next cloud is named only once the last has said that nothing is left, so `recover` always
knows where to look.
"""

import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.clouds.failures import FINAL_KINDS, NETWORK, NOT_OFFERED, STOCKOUT
from gpu_tui.clouds.program import Existing
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.journal import Attempt, Entry, Pause
from gpu_tui.fleets.record import LOCKED
from gpu_tui.model.candidate import Candidate
from gpu_tui.model.spec import Spec
from gpu_tui.operations.screening import Obstacles, ask_clouds
from gpu_tui.operations.worker import updates
from gpu_tui.operations.worker.engine.diagnosis import PASSPHRASE
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.search_review import Candidates
from gpu_tui.planning.candidates import is_a_search
from gpu_tui.planning.search import Rounds, pause_after

_GRACE_S = 60  # for the round that begins at the deadline
_QUOTA_TIMEOUT_S = 30
_LACKS_CAPACITY = (STOCKOUT, NOT_OFFERED, "quota")
_CANCELLED = Failure("The search was cancelled. Nothing of the fleet exists.", kind="cancelled")


class Search:
    def __init__(
        self, execution: Execution, candidates: Candidates, prepare: Callable[[Spec], None]
    ) -> None:
        """`prepare` readies the engine for a spec's cloud."""
        review = execution.review
        assert review.spec and review.shortlist
        self._execution, self._candidates, self._prepare = execution, candidates, prepare
        self._home, self._runner = execution.home, execution.stack.runner
        self._reviewed, self._shortlist = review.spec, review.shortlist
        self._profile = profile = review.spec.written
        self._deadline = self._home.now() + (profile.search.wait or math.inf)
        self._rounds = Rounds(review.shortlist.candidates)
        self._failures: list[Failure] = []
        self._spec = review.spec  # whose cloud may hold something
        self._has_plan = True  # whether the reviewed plan still fits the stack
        # The stack as we last left it. None while we are changing it.
        self._revision: str | None = execution.before.snapshot.revision

    def run(self) -> Spec:
        """Return the spec that has landed, or raise why none has."""
        try:
            while not self._round():
                self._clear(keep_shared=False)
                if not self._wait():
                    raise Failed(self._why_none())
        except GpuTuiError:
            if self._runner.cancellations == 1 and is_a_search(self._profile):
                self._clear_after_cancel()
            raise
        if self._failures:
            after = pluralize(len(self._failures), "failed attempt")
            self._execution.remarks.append(f"Landed on {self._spec.summary}, after {after}.")
        return self._spec

    def _round(self) -> bool:
        """Try each candidate that can still work, and return whether one has landed."""
        self._rounds = self._rounds.next_round(self._home.now())
        if self._rounds.number == 1:
            self._rounds = self._rounds.without(set(self._shortlist.sold_out))
        else:
            self._skip(ask_clouds(self._home, self._candidates.outlines(self._rounds.left))[0])
        while self._rounds.left and self._home.now() <= self._deadline + _GRACE_S:
            self._runner.check_cancelled()
            candidate = self._rounds.left[0]
            attempt = Attempt(
                self._rounds.number, candidate.provider, str(candidate), candidate.price
            )
            self._execution.journal.write(Entry(attempt=attempt))
            if not (failure := self._attempt(candidate)):
                return True
            self._failures.append(failure)
            keeps_order = self._profile.search.keeps_order or self._profile.fallback_locations
            cloud = cloud_of(self._spec)
            suggested = () if keeps_order else cloud.suggested_locations(failure.detail)
            if (
                failure.kind == NETWORK
            ):  # which rules nothing out, unless it happens again and again
                failure = replace(failure, kind="")
            self._rounds = self._rounds.after(candidate, failure, suggested)
        return False

    def _skip(self, obstacles: Obstacles) -> None:
        self._rounds = self._rounds.without(obstacles)
        for reason, count in Counter(each.message for each in obstacles.values()).items():
            self._execution.journal.note(f"Skipping {pluralize(count, 'candidate')}: {reason}")

    def _attempt(self, candidate: Candidate) -> Failure | None:
        """Return why a candidate failed, once all that it made but the network is gone."""
        execution = self._execution
        is_reviewed = self._has_plan and candidate == self._shortlist.candidates[0]
        spec = self._reviewed if is_reviewed else self._candidates.spec(candidate, self._reviewed)
        if failure := self._lacks_quota(candidate, spec) or (
            None if is_reviewed else self._move_to(spec)
        ):
            execution.journal.write(Entry(attempt_failed=failure))
            return failure
        self._has_plan, self._revision = False, None
        try:
            updates.deploy(execution, spec, self._queue_timeout())
        except Failed as error:
            failure = error.failure
        else:
            return None
        if not self._runner.cancellations:
            execution.journal.write(Entry(attempt_failed=failure))
        if not self._may_go_on(failure):
            raise Failed(failure)
        if execution.enter_usage() and cloud_of(spec).cost(spec).whole_hours:
            self._rounds = self._rounds.barring([candidate], self._home.now() + 3600)
        self._clear(keep_shared=True, cause=failure)
        return failure

    def _lacks_quota(self, candidate: Candidate, spec: Spec) -> Failure | None:
        """Ask just before a request is queued, since one without quota would wait for ever."""
        if candidate.pricing != "flex-start":
            return None
        return ask_clouds(self._home, {candidate: spec}, _QUOTA_TIMEOUT_S)[0].get(candidate)

    def _queue_timeout(self) -> float:
        """Return how long a request may stay queued: briefly, if other candidates are waiting."""
        rounds, left = self._rounds, self._deadline - self._home.now()
        longest = updates.queue_timeout(self._profile) if left == math.inf else left
        later = rounds.consented if self._profile.search.wait else rounds.left
        is_last = sum(rounds.barred.get(each, 0) < math.inf for each in later) == 1
        return longest if is_last else min(longest, updates.SHARED_QUEUE_S)

    def _may_go_on(self, failure: Failure) -> bool:
        is_ours = self._runner.cancellations or failure.kind in (LOCKED, PASSPHRASE)
        if is_ours or self._execution.record.inventory.is_uncertain:
            return False
        return is_a_search(self._profile) or failure.kind in _LACKS_CAPACITY

    def _move_to(self, spec: Spec) -> Failure | None:
        """Make a spec the one that is applied next, or return why it may not be."""
        execution, was = self._execution, self._spec
        is_same_account = (was.profile.provider, was.project) == (
            spec.profile.provider,
            spec.project,
        )
        if self._has_plan or not is_same_account:
            self._clear(keep_shared=False)
        self._has_plan = False
        self._refuse_if_changed()
        try:
            execution.begin_attempt(spec)
            self._spec = spec
            self._prepare(spec)
        except GpuTuiError as error:  # a cap, or a plugin that cannot be installed
            failure = Failure.of(error)
            return failure if failure.kind == "cap" else replace(failure, scope="cloud")
        execution.stack.existing = Existing()
        execution.stack.skip_preview(spec)
        return None

    def _refuse_if_changed(self) -> None:
        """Raise if a teammate has used the stack. Nothing locks it between two attempts."""
        if self._revision and self._execution.stack.snapshot().revision != self._revision:
            message = f"{self._spec.name} was changed from elsewhere, so the search has ended."
            raise Failed(Failure(message, "See `status`, and review it again.", kind="stale"))

    def _clear(self, *, keep_shared: bool, cause: Failure | None = None) -> None:
        """Delete what the last attempt made, or raise. `cause` is why it has just failed."""
        execution = self._execution
        self._refuse_if_changed()
        if self._revision and execution.stack.snapshot().is_empty:
            return
        self._has_plan, self._revision = False, None
        # A cloud that refused our very first call has nothing, and may not let us ask.
        is_refusal = (
            cause and cause.kind in FINAL_KINDS and not execution.record.inventory.resources
        )
        try:
            updates.delete_attempt(
                execution, self._spec, keep_shared=keep_shared and not is_refusal
            )
            if not is_refusal:
                updates.confirm_gone(execution, self._spec)
        except GpuTuiError as error:
            why, failure = f"{cause.message} " if cause else "", Failure.of(error)
            message = f"{why}The search has ended, since its last attempt may have left something."
            raise Failed(replace(failure, message=f"{message} {failure.message}")) from error
        self._revision = execution.end_attempt().snapshot.revision

    def _clear_after_cancel(self) -> None:
        """Delete all, and raise that nothing is left. Return if it takes `recover` to know."""
        execution = self._execution
        self._refuse_if_changed()
        execution.read_state()
        if not execution.record.inventory.is_uncertain:
            self._runner.cancellations = 0  # or the engine would not start
            execution.enter_usage()
            self._clear(keep_shared=False)
            execution.save(clock=None)
            raise Failed(_CANCELLED)

    def _wait(self) -> bool:
        """Pause until the next round, and return whether there is one."""
        now = self._home.now()
        if not (self._profile.search.wait and self._rounds.has_hope and now < self._deadline):
            return False
        until = min(now + pause_after(self._rounds.number), self._deadline)
        self._execution.pause_search(until)
        self._execution.journal.write(Entry(pause=Pause(until - now, until, self._deadline)))
        self._execution.sleep_until(until)
        return self._home.now() <= self._deadline + _GRACE_S  # else this computer was asleep

    def _why_none(self) -> Failure:
        sold_out = Failure("The clouds say that all are out of stock.", kind=STOCKOUT)
        lacking = [each for each in self._failures if each.kind == STOCKOUT]
        if self._failures and self._shortlist.sold_out and not lacking:
            lacking = [replace(sold_out, message="The clouds say that some are out of stock.")]
        last = (lacking or self._failures or [sold_out])[-1]
        tried = f"in {pluralize(len(self._failures), 'attempt')}"
        hint = (
            "Run `up` to try again. search.wait keeps trying, and more GPUs or locations may help."
        )
        if wait := self._profile.search.wait:
            tried += f" within {format_duration(wait)}" if self._rounds.has_hope else ""
            hint = "Run `up` to search again. Allow more GPUs or locations."
        others = Counter(each.message for each in self._failures if each.kind != STOCKOUT)
        del others[last.message]
        lines = [
            f"No candidate was available {tried}, and nothing is left running. {last.message}",
            *(f"  {count} failed otherwise: {reason}" for reason, count in others.most_common(5)),
        ]
        return replace(
            last, message="\n".join(lines), hint=hint if last.kind == STOCKOUT else last.hint
        )
