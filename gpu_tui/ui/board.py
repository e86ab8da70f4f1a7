"""All fleets as the app shows them, read again only when a file has changed."""

from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.fleets.daemon import is_alive
from gpu_tui.fleets.overview import Fleet, Fleets
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import format_total_hourly
from gpu_tui.watch.alarms import Alarm, alarms, awake_alarms, damage_alarm, needs_watching


class Board(Struct, frozen=True):
    fleets: dict[str, Fleet] = {}
    hourly: str = ""  # the total, as it is shown
    alarms: tuple[Alarm, ...] = ()
    watcher_alive: bool | None = None  # None when no fleet needs one
    stamps: object = None


def read_board(fleets: Fleets, last: Board) -> Board:
    home = fleets.home
    files = [*home.profiles.glob("*.toml"), *home.fleets.glob("*/record.json")]
    stamps = {path: _stamp(path) for path in files}
    busy = (FleetFolder(home, name) for name, fleet in last.fleets.items() if fleet.state == "busy")
    current, hourly = last.fleets, last.hourly
    if stamps != last.stamps or not all(map(_still_busy, busy)):
        current = {fleet.name: fleet for fleet in fleets.all()}
        hourly = format_total_hourly(fleet.record for fleet in current.values())
    watched = [fleet.record for fleet in current.values() if needs_watching(fleet.record)]
    damaged = (damage_alarm(home, name) for name, fleet in current.items() if fleet.record_problem)
    awake = awake_alarms(home, (fleet.record for fleet in current.values()))
    active = (*damaged, *awake, *alarms(home, watched, home.now()))
    return Board(current, hourly, active, is_alive(home) if watched else None, stamps)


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
