"""The list's live pane: the fleet under the cursor or, while there is none, how to begin."""

from collections.abc import Sequence
from functools import partial

from gpu_tui.base.threads import in_background
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.rows import format_age
from gpu_tui.ui.live.activity import Activity, load_activity
from gpu_tui.ui.live.fleet_notices import notices
from gpu_tui.ui.live.fleet_summary import FleetSummary
from gpu_tui.ui.live.node_view import node_views
from gpu_tui.ui.page import Page
from gpu_tui.ui.widgets.canvas import Canvas
from gpu_tui.ui.widgets.lines import Line, fitted
from gpu_tui.ui.widgets.text_pane import paragraphs, wrapped

_REREAD_EVERY_S = 60  # spend grows all the time, and each change is sent to the terminal
_FIRST_STEPS = (
    ("n", "Say which GPUs you need. You see the price and the plan before anything is created."),
    ("N", "Start from a sample, a particular cloud, or servers of your own."),
    ("o", "Browse the GPUs of every cloud, with their prices."),
    ("D", "Check which clouds you are logged in to, and your quota."),
    ("?", "List the keys of any screen. Esc or q goes back."),
)
_EXAMPLE = """
A profile is a small file, which you can also write yourself and keep in git:

    provider = "any"
    kind = "instances"
    location = "europe"
    node.gpu_memory_gb = 20
    scale.count = 2
    limits.max_hourly = 2
    limits.expires_after = "8h"

Save that as lab.toml, and run: {up}"""


class SelectedFleet:
    def __init__(self, page: Page, pane: Canvas) -> None:
        self._page, self._pane, self._app = page, pane, page.app
        self._activity: dict[str, Activity] = {}
        self._read_for: dict[str, object] = {}

    def uses(self) -> dict[str, str]:
        """Return the mean GPU use of each fleet that has reported one."""
        fleets, monitors = self._app.board.fleets, self._app.monitors
        known = ((name, monitors.of(fleet.record).use) for name, fleet in fleets.items())
        return {name: f"{use:.0f}%" for name, use in known if use is not None}

    def show(self, fleet: Fleet | None, *, is_live: bool) -> None:
        """Draw a fleet. With `is_live`, also ask those of its nodes that are due."""
        app = self._app
        if not fleet:
            self._pane.label("" if app.board.fleets else "First steps")
            self._pane.show(
                lambda width, height: () if app.board.fleets else self._lesson(width, height)
            )
            return
        record, now = fleet.record, app.home.now()
        monitor = app.watch_nodes(record) if is_live else app.monitors.of(record)
        if self._read_for.get(fleet.name) != (
            key := (record, app.board.jobs, now // _REREAD_EVERY_S)
        ):
            self._read_for[fleet.name] = key
            app.start(partial(self._load, fleet))
        views, activity = node_views(monitor), self._activity.get(fleet.name)
        summary = FleetSummary(fleet, views, activity, monitor.changes, monitor.samples, now)
        said = list(notices(app, fleet))
        about: Line = [(fleet.spec.summary if fleet.spec else "", "muted")]

        def draw(width: int, height: int) -> Sequence[Line]:
            top = _cut([*said, about], width, max(2 if said else 1, height // 4))
            top += [()] if height > 10 else []
            return [*top, *summary.draw(width, max(0, height - len(top)))]

        seen = record.live_spec and record.inventory.seen
        age = f"seen {format_age(now - seen)} ago" if seen and now - seen >= 120 else ""
        link = f" · linked to {fleet.linked_to}" if fleet.linked_to else ""
        self._pane.label(fleet.name + link, age)
        self._pane.show(draw)

    async def _load(self, fleet: Fleet) -> None:
        home = self._app.home
        self._activity[fleet.name] = await in_background(lambda: load_activity(home, fleet.record))
        self._page.show_news()

    def _lesson(self, width: int, height: int) -> Sequence[Line]:
        lines: list[Line] = [
            [("A fleet is a set of GPU machines, described by a profile.", "")],
            (),
        ]
        for key, text in _FIRST_STEPS:
            if key not in "nN" or not self._app.read_only:
                for number, part in enumerate(wrapped([(text, "")], width - 4)):
                    lines.append([("    " if number else f" {key}  ", "primary"), *part])
        if self._app.home.sandbox:
            last = "This is the sandbox: its clouds are simulated, and nothing is billed."
        else:
            last = "To try it all with no account and no bill, run: gpu-tui --sandbox"
        lines += ((), *wrapped([(last, "muted")], width))
        example = paragraphs(_EXAMPLE.format(up=self._app.home.command("up lab.toml")), "muted")
        return lines + example if len(lines) + len(example) <= height else lines


def _cut(texts: Sequence[Line], width: int, most: int) -> list[Line]:
    """Return the first lines of wrapped paragraphs, with an ellipsis on one that is cut."""
    kept: list[Line] = []
    for paragraph in texts:
        lines = list(wrapped(paragraph, width))
        if 0 < (room := most - len(kept)) < len(lines):
            lines[room - 1] = fitted([*lines[room - 1], (" ", ""), *lines[room]], width)
        kept += lines[:room]
    return kept
