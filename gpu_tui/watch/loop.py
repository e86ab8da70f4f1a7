"""The watcher: one per home, for as long as a fleet needs it."""

import asyncio
import time
from collections.abc import Callable

from gpu_tui.base.errors import Damaged, GpuTuiError
from gpu_tui.base.files import try_lock
from gpu_tui.base.paths import Home
from gpu_tui.fleets import daemon
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.operations.client import sync
from gpu_tui.operations.environment import records_may_lag
from gpu_tui.watch import webhook
from gpu_tui.watch.alarms import damage_alarm, needs_watching
from gpu_tui.watch.keeper import Keeper
from gpu_tui.watch.presence import read_records, watched_records

Report = Callable[[str], None]
_SYNC_EVERY_S = 120
_BUSY_PATIENCE_S = 240  # so that runs from cron do not pile up behind a long operation


def _interval(record: Record) -> float:
    """Thirty seconds, or less for short limits and a near deadline."""
    assert record.spec
    profile = record.spec.profile
    periods = [
        profile.limits.idle_after,
        profile.scale.cooldown if record.spec.watcher_scales else None,
    ]
    to_deadline = record.deadline - time.time() if record.deadline else 30
    return max(0.5, min(30, to_deadline if to_deadline > 0 else 2, *(p / 10 for p in periods if p)))


async def _look(folder: FleetFolder, report: Report) -> bool:
    """One look at a time per fleet, whether from the watcher or from cron."""
    deadline = time.monotonic() + _BUSY_PATIENCE_S
    while needs_watching(folder.load()) and time.monotonic() < deadline:
        with try_lock(folder.path / "watch.lock") as ours:
            record = folder.load()
            if ours and needs_watching(record) and record.state != "busy":
                return await Keeper(folder, record, report).look()
        await asyncio.sleep(0.25)
    return True


async def _catch_up(home: Home, name: str | None, report: Report) -> None:
    """A teammate may have deployed a fleet, or shortened a limit."""
    try:
        if name or records_may_lag(home):
            for problem in await sync(home, name):
                report(problem)
    except GpuTuiError as error:
        report(str(error))


async def watch_once(home: Home, report: Report) -> bool:
    """Returns whether all is well."""
    await _catch_up(home, None, report)
    records, unguarded = read_records(home)
    looks = (_look(FleetFolder(home, record.name), report) for record in records)
    return all(await asyncio.gather(*looks)) and not unguarded


async def watch_all(home: Home, report: Report) -> bool:
    """As `watch`, with teammates' fleets that this home has not yet heard of."""
    await _catch_up(home, None, report)
    return await watch(home, report)


async def _watch_fleet(folder: FleetFolder, report: Report) -> None:
    synced = time.monotonic()
    try:
        while needs_watching(record := folder.load()):
            if record.backend and time.monotonic() - synced > _SYNC_EVERY_S:
                await _catch_up(folder.home, record.name, report)
                synced = time.monotonic()
            await _look(folder, report)
            seen = folder.load()
            due = time.monotonic() + (_interval(seen) if needs_watching(seen) else 0)
            while time.monotonic() < due and folder.load() == seen:
                await asyncio.sleep(0.5)
    except Damaged:
        alarm = damage_alarm(folder.home, folder.name)
        await webhook.tell(folder.home, alarm.fleet, alarm.kind, alarm.text, report)
        await asyncio.sleep(10)
    except Exception as error:  # noqa: BLE001 - one fleet's trouble must not end the watch of all
        report(f"{folder.name}: {error!r}")
        await asyncio.sleep(10)


async def watch(home: Home, report: Report) -> bool:
    """Returns False if another watcher has the job."""
    daemon.replace_if_older(home)
    # The second look catches a fleet whose command saw us alive just as we were leaving.
    while watched_records(home):
        with try_lock(daemon.lock_file(home), patience=2) as ours:
            if not ours:
                return False
            daemon.announce(home)
            tasks: dict[str, asyncio.Task[None]] = {}
            while True:
                tasks = {name: task for name, task in tasks.items() if not task.done()}
                for name in {record.name for record in watched_records(home)} - tasks.keys():
                    tasks[name] = asyncio.create_task(_watch_fleet(FleetFolder(home, name), report))
                if not tasks:
                    break
                await asyncio.wait(tasks.values(), timeout=1)
    return True
