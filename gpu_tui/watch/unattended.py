"""An ordinary operation with nobody present, and the checks that stand in for their review."""

import asyncio
from collections.abc import Awaitable, Callable

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.threads import in_background
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.follower import Follower
from gpu_tui.fleets.record import LOCKED, Record
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import cloud_api
from gpu_tui.operations.client import Report, Worker
from gpu_tui.operations.messages import Apply, Request, Review

StillWanted = Callable[[Review], Awaitable[bool]]


async def act(
    home: Home, record: Record, request: Request, still_wanted: StillWanted, report: Report
) -> bool:
    """Returns whether it was done. The review rereads the stack; if that differs from the record,
    we only catch up."""
    spec = record.spec
    assert spec

    async def approve(review: Review) -> Apply | None:
        if review.deployed != spec:
            return None
        if request.action == "destroy" and record.state == "deployed" and review.changes:
            await _refuse_another_account(home, spec)
        if not await still_wanted(review):
            return None
        written_out = spec.profile.limits.action == "destroy"
        return Apply(delete_data=request.action == "destroy" and written_out)

    recovery = Request("recover", request.name, reason=request.reason)
    if record.state == "interrupted":
        await _operate(home, recovery, _approve_recovery, report)
    try:
        return await _operate(home, request, approve, report)
    except Failed as error:
        # An engine that could not write may have left its lock behind, and nothing else.
        if error.failure.kind != LOCKED or not await _operate(home, recovery, _if_all_dead, report):
            raise
    return await _operate(home, request, approve, report)


async def _if_all_dead(review: Review) -> Apply | None:
    is_abandoned = review.holders and all(holder.alive is False for holder in review.holders)
    return Apply() if is_abandoned else None


async def _approve_recovery(review: Review) -> Apply | None:
    """It deletes nothing, and without `break_lock` it leaves another host's lock alone."""
    return None if review.needless else Apply()


async def _refuse_another_account(home: Home, spec: Spec) -> None:
    """There, a destroy would find everything gone, and forget machines that still bill."""
    try:
        found = await in_background(lambda: cloud_api(home, cloud_of(spec)).list_resources(spec))
    except GpuTuiError:
        return  # the engine has its own way in, and reports its own failure
    if not found:
        raise GpuTuiError(
            "Its credentials see nothing of the fleet, and may be another account's.",
            f"Check them, then run `{home.command(f'destroy {spec.name}')}` yourself.",
        )


async def _operate(
    home: Home,
    request: Request,
    approve: Callable[[Review], Awaitable[Apply | None]],
    report: Report,
) -> bool:
    worker = Worker(home)
    try:
        if not (consent := await approve(await worker.review(request))):
            if problems := await worker.sync(request.name):
                raise GpuTuiError(" ".join(problems))
            return False
        journal = await worker.apply(consent)
    finally:
        worker.close()
    report(f"{request.name}: {request.action}, because {request.reason}")
    follower = Follower(journal)
    while not follower.catch_up().ended:
        await asyncio.sleep(0.2)
    if failure := follower.failure(home):
        raise Failed(failure)
    return True
