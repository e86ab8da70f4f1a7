"""What a screen may use of the app. `app.py` builds on this, and no screen imports that."""

import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.fleets.daemon import is_alive
from gpu_tui.fleets.overview import Fleet, Fleets, files_to_watch
from gpu_tui.fleets.pricing import format_total_hourly
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.jobs.model import Job
from gpu_tui.ui.diff_render import SendsOnlyChanges
from gpu_tui.ui.failures import EXPECTED, ShowsFailures
from gpu_tui.ui.open_jobs import OpenJobs, read_open_jobs
from gpu_tui.ui.typeahead import KeysInOrder
from gpu_tui.watch.alarms import Alarm, alarms, awake_alarms, damage_alarm, needs_watching
from gpu_tui.watch.job_alarms import job_alarms

if TYPE_CHECKING:
    from gpu_tui.operations.client import Worker
    from gpu_tui.ui.job_start import JobStart
    from gpu_tui.ui.monitor import FleetMonitor, Monitors


class Board(Struct, frozen=True):
    """All fleets as the app shows them. They are read again only when a file has changed."""

    fleets: dict[str, Fleet] = {}
    hourly: str = ""  # the total, as it is shown
    alarms: tuple[Alarm, ...] = ()
    watcher_alive: bool | None = None  # None when no fleet needs one
    stamps: object = None
    jobs: OpenJobs = OpenJobs()


def read_board(fleets: Fleets, last: Board | None = None) -> Board:
    """Return the board. The first is quick and incomplete, so its stamps match no later ones."""
    home, is_first = fleets.home, last is None
    last = last or Board()
    stamps = None if is_first else _stamps(home, last)
    busy = (FleetFolder(home, name) for name, fleet in last.fleets.items() if fleet.state == "busy")
    current, hourly = last.fleets, last.hourly
    if is_first or stamps != last.stamps or not all(map(_still_busy, busy)):
        current = {fleet.name: fleet for fleet in fleets.all(checks_deployed=not is_first)}
        hourly = format_total_hourly(fleet.record for fleet in current.values())
    watched = [fleet.record for fleet in current.values() if needs_watching(fleet.record)]
    damaged = (damage_alarm(home, name) for name, fleet in current.items() if fleet.record_problem)
    awake = awake_alarms(home, (fleet.record for fleet in current.values()))
    active = (*damaged, *awake, *alarms(home, watched, home.now()), *job_alarms(home))
    jobs = read_open_jobs(home)
    watcher_alive = is_alive(home) if watched or jobs.duties else None
    return Board(current, hourly, active, watcher_alive, stamps, jobs)


def _stamps(home: Home, last: Board) -> object:
    files = [*home.profiles.glob("*.toml"), *home.fleets.glob("*/record.json")]
    return {path: _stamp(path) for path in (*files, *files_to_watch(home, last.fleets.values()))}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None  # just removed, or a broken link, which reading it reports
    return found.st_ino, found.st_mtime_ns, found.st_size


def _still_busy(folder: FleetFolder) -> bool:
    """Return whether the worker still lives. One that dies changes no file."""
    try:
        return folder.load().state == "busy"
    except GpuTuiError:
        return False


class BaseApp(KeysInOrder, SendsOnlyChanges, ShowsFailures):
    def __init__(self, home: Home, read_only: bool) -> None:
        # Otherwise Textual turns NO_COLOR into greys, and the terminal's own colours into black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.home = home
        self.sub_title = "sandbox" if home.sandbox else ""
        self.read_only = read_only
        self.fleets = Fleets(home)
        self.board = read_board(self.fleets)
        self.failing_jobs: dict[str, str] = {}  # what a background job cannot do now, and why
        self.job_starts: dict[str, JobStart] = {}  # by fleet
        self.awaited_jobs = self.board.jobs.running  # those whose end is to be announced, by id
        self.unfinished: list[str] = []  # what a quit would cut off
        self._spare: Worker | None = None

    async def reload(self, select: str = "") -> None:
        """Read the fleets again and show them, with the list's cursor on `select` if given."""
        raise NotImplementedError

    async def run_flow(self, name: str, fleet: Fleet) -> None:
        """Run one of `flows.FLOWS`. This is how screens lead to each other without a cycle."""
        raise NotImplementedError

    async def run_job_flow(self, name: str, job: Job) -> None:
        """Run one of `job_flows.JOB_FLOWS`."""
        raise NotImplementedError

    def show_unfinished(self) -> None:
        raise NotImplementedError

    def take_news(self) -> None:
        """Have the screen show, in a moment, what a cloud or a node has answered."""
        raise NotImplementedError

    @cached_property
    def monitors(self) -> "Monitors":
        from gpu_tui.ui.monitor import Monitors

        return Monitors(self.home, self.take_news)

    def watch_nodes(self, record: Record) -> "FleetMonitor":
        """Return a fleet's monitor, and ask whoever is due. A screen calls this once a second."""
        from gpu_tui.ui.monitor import LIVE_EVERY_S

        monitor = self.monitors.of(record)
        if record.live_spec and self.is_running and monitor.is_due(LIVE_EVERY_S):
            self.start(partial(monitor.ask, LIVE_EVERY_S, self.monitors.live))
        return monitor

    @property
    def alarm_texts(self) -> dict[str, bool]:
        """The alarms that every screen shows, each once, and whether it is urgent."""
        texts = {f"{job}: {why}": True for job, why in self.failing_jobs.items()}
        for alarm in sorted(self.board.alarms, key=lambda alarm: not alarm.urgent):
            texts.setdefault(alarm.text, alarm.urgent)
        return texts

    def is_alarm(self, text: str) -> bool:
        return any(text in alarm for alarm in self.alarm_texts)

    def tell(self, text: str, severity: Any = "information", *, is_long: bool = False) -> None:
        if not self.is_alarm(text):
            super().tell(text, severity, is_long=is_long)

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Show on every screen what the app itself is at, and ask before a quit cuts it off."""
        self.unfinished.append(what)
        self.show_unfinished()
        try:
            yield
        finally:
            self.unfinished.remove(what)
            self.show_unfinished()

    async def on_unmount(self) -> None:
        if "monitors" in vars(self):
            await self.monitors.close()
        if self._spare:
            self._spare.close()

    def warm_worker(self, provider: str) -> None:
        """Start loading Pulumi and a cloud's SDK, so that a review need not wait for them."""
        if not self.read_only:
            self._spare = self.take_worker()
            self._spare.warm(provider)

    def take_worker(self) -> "Worker":
        from gpu_tui.operations.client import Worker

        worker, self._spare = self._spare or Worker(self.home), None
        return worker

    def start(self, work: Callable[[], Any]) -> None:
        """Run an async function. Its coroutine is made as it begins, since a quit may be first."""
        self.run_worker(work)

    def attempt(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work in the background. An error that the user can act on opens a dialog."""

        async def guarded() -> None:
            try:
                await work
            except EXPECTED as error:
                from gpu_tui.ui.dialogs import Reader

                self.push_screen(Reader.of(Failure.of(error)))

        if self.is_running:
            self.run_worker(guarded(), description="attempt")
        else:  # a screen's timer can fire after a quit has cancelled all work
            work.close()
