"""Keeping a cloud's own jobs in step with a fleet's deadline, before and after each operation.

A stack tag says where the jobs may be before any is made. So the next operation finds them, after
a crash and on a teammate's computer alike.
"""

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError, error_text, explained, reported_to
from gpu_tui.base.text import format_time
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.scheduler import EndsMachines, Job
from gpu_tui.fleets.exposure import TOO_FAR, describe_backstop
from gpu_tui.fleets.record import Record
from gpu_tui.model.actions import TRAITS
from gpu_tui.model.backstop import FURTHEST_S, Backstop, run_time
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations import backends
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.updates import queue_timeout

DEPLOY_ALLOWANCE_S = 3600  # the clock starts only once the fleet is up, and a crash may come first


def before_operation(execution: Execution) -> None:
    """Cover the machines that are about to run, and raise if an earlier job might end them."""
    review, before = execution.review, execution.before
    if not (spec := review.spec):
        return
    execution.record = replace(execution.record, backstop=before.backstop())
    if not _deploys(review.action) or spec.stopped:
        return
    if before.spec and (review.shortlist or before.has_made_nothing):  # it may go elsewhere
        if execution.record.backstop.location:
            move(execution, before.spec, None)
            _Keeper(execution, before.spec).release()
        execution.save(backstop=Backstop())
    if review.shortlist:  # a search is covered once it has landed
        return
    deadline = execution.record.deadline_by(review.clock, spec)
    if (lifetime := spec.profile.limits.expires_after) and before.restarts_clock(
        spec, review.clock
    ):
        queued = queue_timeout(spec.written) if spec.pricing == "flex-start" else 0
        deadline = execution.home.now() + queued + DEPLOY_ALLOWANCE_S + lifetime
    move(execution, spec, deadline)


def cover(execution: Execution, spec: Spec) -> None:
    """Give the nodes of an operation's next update their jobs, if the fleet has any."""
    if execution.record.backstop.at:
        move(execution, spec, execution.record.deadline)


def move(execution: Execution, spec: Spec, deadline: float | None) -> None:
    """Give the cloud another deadline, or none. Raise if it may still act on an earlier one."""
    if not (spec.has_backstop or execution.record.backstop.location):
        return
    keeper, now = _Keeper(execution, spec), execution.home.now()
    failure = keeper.follow(deadline if spec.has_backstop else None, execution.record)
    if failure and (held := keeper.held).at and held.may_run_before(deadline, now):
        raise GpuTuiError(
            f"{keeper.cloud.title}'s deadline could not be moved, so nothing was changed. It "
            f"{keeper.cloud.expiry_effect(spec)} at {format_time(held.at)}. {failure.message}",
            failure.hint or "Try again.",
            failure.detail,
            kind=failure.kind,
        )


def after_operation(execution: Execution, record: Record, *, is_attended: bool) -> Backstop:
    """Make the cloud's jobs fit a record, and return what holds. Trouble becomes a remark."""
    spec, held = record.spec, record.backstop
    if not (spec and (spec.has_backstop or held.location)):
        return Backstop()
    keeper, action = _Keeper(execution, spec), execution.review.action
    deadline, now = record.deadline, execution.home.now()
    has_machines = _machines(record) or record.state == "interrupted"
    # An earlier release would move the deadline and not the jobs, so it must refuse the stack.
    if not (spec.has_backstop and has_machines and execution.stack.snapshot().spec_version > 1):
        keeper.release()
        return keeper.held
    is_asked = _deploys(action) or action == "extend"
    # A watcher that fails again and again must not put the jobs off each time.
    is_due = deadline and deadline <= now and held.at and held.is_complete
    if not is_asked and (is_due or not held.location):
        return held
    failure = keeper.follow(deadline, record)
    may_wait = is_attended and not execution.stack.runner.cancellations
    if keeper.held.is_complete and may_wait and (is_asked or TRAITS[action].recovers):
        failure = keeper.test(record)
    if deadline and (is_asked or failure):
        said = describe_backstop(spec, keeper.held, now)
        (execution.remarks.append if keeper.held.confirmed else execution.remark)(said)
    elif failure:
        execution.remark(f"{keeper.cloud.title} still has a deadline for it. {keeper.held.problem}")
    return keeper.held


def _deploys(action: str) -> bool:
    return TRAITS[action].adds_nodes


def _machines(record: Record) -> list[CloudResource]:
    """Return the VMs or groups in Pulumi's state, those that the cloud has listed first."""
    assert record.spec
    kind_of, listed = cloud_of(record.spec).resource_type, {node.name for node in record.nodes}
    found = [r for r in record.inventory.resources if kind_of(r.type).role in ("node", "pool")]
    return sorted(found, key=lambda each: each.name not in listed)


class _Keeper:
    def __init__(self, execution: Execution, spec: Spec) -> None:
        cloud = cloud_of(spec)
        assert isinstance(cloud, EndsMachines)
        self.cloud, self._execution, self._spec = cloud, execution, spec
        self._scheduler = backends.scheduler(execution.home, cloud, spec)

    @property
    def held(self) -> Backstop:
        return self._execution.record.backstop

    def follow(self, deadline: float | None, record: Record) -> Failure | None:
        """Set the jobs for a deadline, or for none, and return why that failed."""
        now = self._execution.home.now()
        try:
            if deadline and deadline - now <= FURTHEST_S:
                self._prepare()
                at = run_time(deadline, now)
                self._set_jobs(self.cloud.expiry_jobs(self._spec, record.inventory.resources, at))
            else:
                if self.held.at:
                    self._set_jobs([])
                self._note(problem=TOO_FAR if deadline else "")
        except (GpuTuiError, OSError) as error:
            return self._failed(error, is_complete=False)
        return None

    def test(self, record: Record) -> Failure | None:
        """Have the cloud prove that the jobs' account works, and return why it could not."""
        execution, held = self._execution, self.held
        if not (held.at and (targets := _machines(record))):
            return None
        if not held.is_tested:
            execution.journal.note(f"Waiting for {self.cloud.title} to confirm the deadline")
        try:
            self._scheduler.test(
                held.location,
                self.cloud.trial_job(self._spec, targets[0], held.at),
                lambda seconds: execution.sleep_until(execution.home.now() + seconds),
            )
            self._note(is_tested=True, problem="")
        except (GpuTuiError, OSError) as error:
            return self._failed(error, is_tested=False)
        return None

    def release(self) -> None:
        """Delete the jobs and their account, or remark on what may be left."""
        execution = self._execution
        try:
            if location := self.held.location:
                self._scheduler.delete(location, self._scheduler.jobs(location))
                execution.record = replace(execution.record, backstop=Backstop(location))
                self._scheduler.revoke()
            self._save(Backstop())
        except (GpuTuiError, OSError) as error:
            failure = self._failed(error, is_complete=False)
            execution.remark(
                f"The jobs or the account named {self._spec.prefix}-expiry may be left. Delete "
                f"them in {self.cloud.title}'s console. {failure.message}"
            )

    def _prepare(self) -> None:
        if not self.held.location:
            self._note(location=self._scheduler.locate())
        if not self.held.is_tested:
            self._scheduler.grant()

    def _set_jobs(self, wanted: list[Job]) -> None:
        """Add before deleting, so that no machine is ever without a job."""
        scheduler, location = self._scheduler, self.held.location
        existing = scheduler.jobs(location)
        if set(existing) != set(wanted):
            self._note(at=_earliest([*existing, *wanted]), is_complete=False)
            names = {job.name for job in wanted}
            surplus = [job for job in existing if job not in wanted]
            try:
                scheduler.delete(location, [job for job in surplus if job.name in names])
                scheduler.add(location, [job for job in wanted if job not in existing])
                scheduler.delete(location, [job for job in surplus if job.name not in names])
            except GpuTuiError:
                with reported_to(self._execution.journal.note):
                    self._note(at=_earliest(scheduler.jobs(location)))
                raise
        self._note(at=_earliest(wanted), is_complete=bool(wanted), problem="")

    def _failed(self, error: GpuTuiError | OSError, **changes: object) -> Failure:
        with reported_to(self._execution.remark):
            self._note(problem=error_text(explained(error)), **changes)
        return Failure.of(error)

    def _note(self, **changes: object) -> None:
        self._save(replace(self.held, **changes))

    def _save(self, backstop: Backstop) -> None:
        execution, was = self._execution, self.held
        execution.record = replace(execution.record, backstop=backstop)
        if replace(backstop, problem="") != replace(was, problem=""):
            execution.stack.store_backstop(self._spec, backstop)
            execution.save()


def _earliest(jobs: list[Job]) -> int | None:
    return min((job.at for job in jobs), default=None)
