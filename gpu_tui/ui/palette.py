"""The palette's places to go: any fleet, node or job."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from gpu_tui.base.threads import in_background
from gpu_tui.fleets.rows import shown_state
from gpu_tui.jobs.model import Job
from gpu_tui.jobs.store import JobStore
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.screens.fleet import FleetPage
from gpu_tui.ui.screens.fleets import FleetsPage
from gpu_tui.ui.screens.job import JobPage
from gpu_tui.ui.widgets.lines import one_line
from gpu_tui.ui.widgets.table import matches

_MOST_HITS = 30
Place = tuple[str, str, Callable[[], None]]  # its name, a line about it, and the way there


class Places(Provider):
    _places: list[Place]

    async def startup(self) -> None:
        app = cast(BaseApp, self.app)
        stores = [JobStore(app.home, name) for name in app.board.fleets]
        jobs = await in_background(lambda: [job for store in stores for job in store.all()])
        self._places = list(_places(app, jobs))

    async def discover(self) -> Hits:
        fleets = [place for place in self._places if place[0].startswith("Fleet ")]
        for name, about, go in fleets[:_MOST_HITS]:
            yield DiscoveryHit(Content(name), go, name, about)

    async def search(self, query: str) -> Hits:
        """Yield the places that hold every word. Fuzzy matches would bury one node among 64."""
        found = (place for place in self._places if matches(query, f"{place[0]} {place[1]}"))
        ranked = sorted(found, key=lambda place: _distance(query, place[0]))
        for rank, (name, about, go) in enumerate(ranked[:_MOST_HITS]):
            # Going somewhere is harmless, so a name that fits outranks every action.
            score = (1000 if matches(query, name.partition(" ")[2]) else 1) - rank / 100
            yield Hit(score, Content(name), go, name, about)


def _distance(query: str, name: str) -> tuple[bool, bool, int]:
    """Return a sort key by which `lab 2` finds lab-x2y-2 before lab-x2y-0 and lab-x2y-20."""
    last_part = re.split("[ -]", name.casefold())[-1]
    return not matches(query, name), last_part not in query.casefold().split(), len(name)


def _places(app: BaseApp, jobs: list[Job]) -> Iterator[Place]:
    def place(name: str, about: str, go: Callable[[], None]) -> Place:
        # The palette reads its second line as markup.
        return one_line(name), one_line(about).replace("[", "(").replace("]", ")"), go

    for name, fleet in app.board.fleets.items():
        about = f"{shown_state(fleet, app.home)}  {fleet.spec.summary if fleet.spec else ''}"
        yield place(f"Fleet {name}", about, partial(_open_fleet, app, name))
        for node in app.monitors.of(fleet.record).nodes:
            go = partial(_open_fleet, app, name, node.name)
            yield place(f"Node {node.name}", node.address or node.state, go)
    for job in jobs:
        about = f"{job.state} on {job.fleet}: {job.command_line[:200]}"
        yield place(f"Job {job.id}", about, partial(_open_job, app, job))


def _open_fleet(app: BaseApp, name: str, node: str = "") -> None:
    if isinstance(fleets_page := app.screen_stack[0], FleetsPage):
        fleets_page.select(name)  # for when they come back
    if isinstance(app.screen, FleetPage) and app.screen.heading == name:
        app.screen.show_node(node)
    else:
        app.push_screen(FleetPage(name, node))


def _open_job(app: BaseApp, job: Job) -> None:
    app.push_screen(JobPage(job))
