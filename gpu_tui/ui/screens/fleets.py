"""The first screen: every saved profile and deployed fleet, those in trouble first."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import ScreenResume
from textual.timer import Timer

from gpu_tui.fleets.overview import Fleet
from gpu_tui.ui.page import flow
from gpu_tui.ui.screens import fleet_rows
from gpu_tui.ui.screens.fleet_actions import FLEET_BINDINGS, FleetKeys
from gpu_tui.ui.widgets.canvas import Canvas
from gpu_tui.ui.widgets.table import Row, Table, filtered

if TYPE_CHECKING:
    from gpu_tui.ui.live.selected_fleet import SelectedFleet

_WARM_AFTER_S = 1.0
_AGES_EVERY_S = 15


class FleetsPage(FleetKeys):
    heading = "Fleets"
    CHANGING = frozenset({"new", "new_by_hand"})
    BINDINGS = [
        Binding("n", "new", "new", tooltip="New fleet, from what you need"),
        Binding("N", "new_by_hand", "New fleet by hand, or from a sample", show=False),
        Binding("enter", "open", "open", tooltip="Open the fleet: nodes, cost, history"),
        *FLEET_BINDINGS,
        Binding("o", "offers", "offers", tooltip="Offers of all clouds"),
        Binding("dollar_sign", "costs", "cost", key_display="$", tooltip="Cost of all fleets"),
        Binding("slash", "search", "filter", show=False, tooltip="Filter the list"),
        Binding("D", "doctor", "doctor", show=False, tooltip="Doctor: check credentials and quota"),
        Binding("S", "scan", "scan", show=False, tooltip="Scan the clouds for lost fleets"),
        Binding("q", "leave", "quit", tooltip="Quit"),
        Binding("escape", "back", "Clear the filter", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = Table(id="fleets", classes="boxed")
        self._table.toned = fleet_rows.STATE_COLUMN
        self._pane = Canvas(id="selected")
        self._selected: SelectedFleet | None = None  # it loads after the first frame
        self._resting: Timer | None = None
        self._shown: object = None
        self._rows: list[Row] = []

    @property
    def fleet(self) -> Fleet | None:
        return self._table.current.value if self._table.current else None

    def body(self) -> ComposeResult:
        self.update()  # before the first layout, which would otherwise be done twice
        yield self._table
        yield self._pane

    def on_mount(self) -> None:
        self.update_bars()

    def start_pane(self) -> None:
        from gpu_tui.ui.live.selected_fleet import SelectedFleet

        self._selected = SelectedFleet(self, self._pane)
        self.update()

    def update(self) -> None:
        board, now = self.app.board, self.app.home.now()
        uses = self._selected.uses() if self._selected else {}
        counts_down = any(fleet.record.deadline for fleet in board.fleets.values())
        shown = (board.fleets, board.jobs.running, board.alarms, uses, now // _AGES_EVERY_S)
        if counts_down or self._shown != shown:
            self._shown = shown
            self._rows = fleet_rows.rows(self.app.home, board, uses)
            self._fill()
        self._show_selected()

    def searched(self) -> None:
        self._fill()
        self._show_selected()

    def _fill(self, at: str | None = None) -> None:
        fleets, table = self.app.board.fleets, self._table
        first_step = "Press o to see offers." if self.app.read_only else "Press n to make one."
        table.when_empty = "No fleet matches." if fleets else f"No fleets yet. {first_step}"
        table.styles.height = max(2, len(fleets)) + 3
        table.fill(fleet_rows.columns(self._rows), filtered(self.search, self._rows), at)
        has_counts = any(fleet.record.live_spec for fleet in fleets.values())
        table.label("", "Nodes: ready/running/wanted" if has_counts else "")

    def _show_selected(self) -> None:
        if self._selected:
            self._selected.show(self.fleet, is_live=not self._resting)

    def show_news(self) -> None:
        self._show_selected()

    def on_table_highlighted(self) -> None:
        self._await_rest()
        self._show_selected()
        self.update_bars()

    def on_screen_resume(self, event: ScreenResume) -> None:
        self._await_rest()

    def _await_rest(self) -> None:
        """Put off all that is costly until the cursor has stayed on a fleet."""
        if self._resting:
            self._resting.stop()
        self._resting = self.set_timer(_WARM_AFTER_S, self._rest)

    def _rest(self) -> None:
        self._resting = None
        if self.is_current and self.fleet and self.fleet.spec:
            self.app.warm_worker(self.fleet.spec.profile.provider)
            self._show_selected()

    def select(self, name: str) -> None:
        self.update()
        self._fill(at=name)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (action != "open" or bool(self.fleet)) and super().check_action(action, parameters)

    def action_open(self) -> None:
        from gpu_tui.ui.screens.fleet import FleetPage

        if self.fleet and self.fleet.state == "busy":
            self.action_fleet("logs")
        elif self.fleet:
            self.app.push_screen(FleetPage(self.fleet.name))

    def action_new(self) -> None:
        from gpu_tui.ui.screens.wizard.need_page import NeedWizard

        self.app.push_screen(NeedWizard())

    def action_new_by_hand(self) -> None:
        from gpu_tui.ui.screens.wizard.hand_page import HandWizard

        self.app.push_screen(HandWizard())

    def action_offers(self) -> None:
        from gpu_tui.ui.screens.offers import OffersPage

        self.app.push_screen(OffersPage())

    def action_costs(self) -> None:
        from gpu_tui.ui.screens.costs import CostsPage

        self.app.push_screen(CostsPage())

    def action_scan(self) -> None:
        from gpu_tui.ui.screens.scan import ScanPage

        self.app.push_screen(ScanPage())

    @flow
    async def action_doctor(self) -> None:
        from gpu_tui.ui.terminal import run_command

        run_command(self.app, "doctor", *(["--", self.fleet.name] if self.fleet else []))

    async def action_leave(self) -> None:
        await self.app.action_quit()
