"""One look at one fleet, and the operation that its limits then call for."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.text import moment, span
from gpu_tui.base.threads import in_background
from gpu_tui.clouds.spec import Spec, resized
from gpu_tui.fleets.following import Follower
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.nodes.probe import Reading, sentence
from gpu_tui.operations.client import Worker
from gpu_tui.operations.messages import Apply, Request, Review
from gpu_tui.operations.survey import survey
from gpu_tui.watch import webhook
from gpu_tui.watch.alarms import alarms_of, needs_watching
from gpu_tui.watch.idleness import fleet_is_idle, prolonged
from gpu_tui.watch.memory import keep, recall
from gpu_tui.watch.scaling import Decision, decide, is_removable

FIRST_RETRY_S, LONGEST_RETRY_S = 10, 1800
StillWanted = Callable[[Review], Awaitable[bool]]


class Keeper:
    def __init__(self, folder: FleetFolder, record: Record, report: Callable[[str], None]) -> None:
        assert record.spec
        self._folder, self._home, self._report = folder, folder.home, report
        self._record = record
        self._spec: Spec = record.spec
        self._memory = recall(folder, record)

    async def look(self) -> bool:
        """Returns whether all is well."""
        memory = self._memory
        try:
            if time.time() >= memory.retry_at or not self._is_retry():
                await self._enforce()
                memory.failures, memory.retry_at, memory.error = 0, 0, ""
        except GpuTuiError as error:
            if not _is_a_lost_race(error):
                delay = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(memory.failures, 20))
                memory.failures += 1
                memory.retry_at, memory.error = time.time() + delay, sentence(error)
        await self._sound_alarms()
        keep(self._folder, memory)
        return not memory.error

    def _is_retry(self) -> bool:
        """Whether acting now would repeat what failed. A failed resize never delays an expiry."""
        overdue = bool(self._record.deadline and time.time() >= self._record.deadline)
        if overdue and self._memory.resizing:
            self._memory.resizing = False
            return False
        return overdue or bool(self._memory.idle) or self._memory.resizing

    async def _enforce(self) -> None:
        record, spec, memory = self._record, self._spec, self._memory
        limits = spec.profile.limits
        if record.deadline and time.time() >= record.deadline:
            await self._end(f"it expired at {moment(record.deadline)}", self._is_still_overdue)
            return
        if not (limits.idle_after or spec.watcher_scales):
            return
        readings, now = await self._readings(), time.time()
        if limits.idle_after:
            memory.idle = prolonged(memory.idle, fleet_is_idle(readings), now, limits.idle_after)
            if memory.idle and memory.idle.length >= limits.idle_after:
                await self._end(
                    f"its GPUs were idle for {span(memory.idle.length)}", self._is_still_idle
                )
                return
        if not spec.watcher_scales:
            return
        nodes = self._by_slot(readings)
        decision = None
        if record.state == "deployed":
            memory.resizing = False
            memory.history, decision = decide(memory.history, spec.profile.scale, nodes, now)
        elif memory.resizing:  # only our own failed change; a user's is theirs to finish
            existing = tuple(
                s for s in spec.slots if spec.node_name(s) in {n.name for n in record.nodes}
            )
            size = max(len(existing), spec.profile.scale.fewest)
            decision = Decision(
                resized(existing, size), "the last resize failed; keeping what exists"
            )
        if decision:
            await self._resize(decision)

    async def _readings(self) -> list[Reading]:
        roll, readings = await survey(self._home, self._record)
        memory = self._memory
        unseen = [
            f"{reading.node.name}: {reading.detail or 'its GPUs do not tell their use.'}"
            for reading in readings
            if reading.state != "stopped"
            and (not reading.gpus or any(gpu.utilization is None for gpu in reading.gpus))
        ]
        memory.blind_reason = next(iter(unseen), "") if roll.is_fresh else roll.problem
        memory.blind_since = (memory.blind_since or time.time()) if memory.blind_reason else None
        return readings if roll.is_fresh else []  # a node that we do not know of may be busy

    def _by_slot(self, readings: list[Reading]) -> dict[int, Reading | None]:
        by_name = {reading.node.name: reading for reading in readings}
        return {slot: by_name.get(self._spec.node_name(slot)) for slot in self._spec.slots}

    async def _is_still_overdue(self, review: Review) -> bool:
        lifetime, clock = self._spec.profile.limits.expires_after or 0, review.clock
        return bool(clock and time.time() >= clock.started + lifetime + clock.extra)

    async def _is_still_idle(self, review: Review) -> bool:
        return fleet_is_idle(await self._readings())

    async def _end(self, reason: str, still_wanted: StillWanted) -> None:
        stops = self._spec.profile.limits.ending == "stop"
        request = Request("stop" if stops else "destroy", self._spec.name, reason=reason)
        if await self._operate(request, still_wanted):
            self._memory.idle = None
            await self._tell(
                "ended", f"{request.name} was {'stopped' if stops else 'destroyed'}: {reason}."
            )

    async def _resize(self, decision: Decision) -> None:
        going = set(self._spec.slots) - set(decision.slots)

        async def is_safe(review: Review) -> bool:
            allowed = {f"node-{slot}" for slot in going}
            if harmed := [c.name for c in review.changes if c.harm and c.name not in allowed]:
                raise GpuTuiError(f"Resizing would also harm {', '.join(harmed)}.", "Review `up`.")
            doomed = [slot for slot in going if f"node-{slot}" in {c.name for c in review.changes}]
            nodes = self._by_slot(await self._readings()) if doomed else {}
            return all(is_removable(nodes[slot]) for slot in doomed)

        self._memory.resizing = True
        keep(self._folder, self._memory)
        request = Request("scale", self._spec.name, slots=decision.slots, reason=decision.reason)
        if await self._operate(request, is_safe):
            await self._tell("scaled", f"{request.name}: {decision.reason}.")
        self._memory.resizing = False

    async def _operate(self, request: Request, still_wanted: StillWanted) -> bool:
        """The review rereads the stack. If that differs from our record, we only catch up."""
        if self._record.state == "interrupted" and request.action != "recover":
            await self._operate(Request("recover", request.name, reason=request.reason), _always)
        worker = Worker(self._home)
        try:
            review = await worker.review(request)
            if review.deployed != self._spec or not await still_wanted(review):
                await worker.sync(request.name)
                return False
            # The profile had to say `action` out loud to have both a limit and a data disk.
            journal = await worker.apply(Apply(delete_data=request.action == "destroy"))
        finally:
            worker.close()
        self._report(f"{request.name}: {request.action}, because {request.reason}")
        follower = Follower(journal)
        while not follower.catch_up().ended:
            await asyncio.sleep(0.2)
        if failure := follower.failure(self._home):
            raise Failed(failure)
        return True

    async def _sound_alarms(self) -> None:
        record = self._folder.load()
        current = (
            alarms_of(self._home, record, self._memory, time.time())
            if needs_watching(record)
            else ()
        )
        sounding = {alarm.kind: alarm for alarm in current}
        for kind in sounding.keys() - set(self._memory.told):
            await self._tell(kind.split()[0], sounding[kind].text)
        self._memory.told = list(sounding)

    async def _tell(self, event: str, text: str) -> None:
        self._report(text)
        try:
            await in_background(lambda: webhook.post(self._home, self._spec.name, event, text))
        except GpuTuiError as error:
            self._report(str(error))


async def _always(review: Review) -> bool:
    return True


def _is_a_lost_race(error: GpuTuiError) -> bool:
    """Somebody else changed the fleet first. The next look starts from what they left."""
    return isinstance(error, Failed) and error.failure.kind in ("stale", "busy")
