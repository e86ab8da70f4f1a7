"""One fleet: nodes, resources, outputs, cost, operations and jobs. Large terminals show all six."""

import json
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from gpu_tui.base.errors import Failure
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.health import describe_outdated, run_end
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.rows import short_duration, shown_state
from gpu_tui.jobs.model import Job
from gpu_tui.model.inventory import Node
from gpu_tui.ui.live.fleet_cost import cost_lines
from gpu_tui.ui.live.node_view import node_views
from gpu_tui.ui.live.nodes_pane import NodesPane
from gpu_tui.ui.screens.deploy import OUTCOME_TONES, DeployPage
from gpu_tui.ui.screens.fleet_actions import FLEET_BINDINGS, STATE_TONES
from gpu_tui.ui.screens.job import JobPage
from gpu_tui.ui.screens.job_actions import JOB_BINDINGS, JobKeys
from gpu_tui.ui.screens.node_actions import NODE_BINDINGS, NodeKeys
from gpu_tui.ui.widgets.jobs_table import JobsTable
from gpu_tui.ui.widgets.lines import Bar, Line, Lines, Span
from gpu_tui.ui.widgets.table import Column, Row, Table, matches
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs

_TABS = ("Nodes", "Resources", "Outputs", "Cost", "History", "Jobs")
_RESOURCES = [Column("What"), Column("Name", least=16), Column("Id", least=10)]
_HISTORY = [
    *map(Column, ("When", "Action", "Outcome")),
    Column("Took", right=True),
    Column("Why", least=8),
]


class FleetPage(NodeKeys, JobKeys):
    AUTO_FOCUS = "#nodes"
    BINDINGS = [
        Binding("enter", "choose", "open", tooltip="Open the node's shell, operation or job"),
        *NODE_BINDINGS,
        *JOB_BINDINGS,
        *FLEET_BINDINGS,
        *(Binding(str(n + 1), f"tab({n})", tab, show=False) for n, tab in enumerate(_TABS)),
        Binding("tab,right", "turn(1)", "Next pane", show=False),
        Binding("shift+tab,left", "turn(-1)", "Previous pane", show=False),
        Binding("slash", "search", "Filter the nodes, resources, history and jobs", show=False),
    ]

    def __init__(self, name: str, node: str = "") -> None:
        super().__init__()
        self.heading, self._first_node = name, node
        self._tab = 0
        self._read_for: object = None
        self._summary = TextPane(classes="plain fitted")
        self._tabs = Bar(id="tabs", classes="bar")
        self._node_pane = NodesPane()
        self._resources = Table(classes="boxed", title="Resources")
        self._outputs = TextPane(classes="boxed", title="Outputs")
        self._cost = TextPane(id="spend", classes="boxed", title="Cost")
        self._history = Table(classes="boxed", title="History")
        self._history.toned = 2
        self._detail = TextPane(id="detail", classes="plain")
        self._jobs = JobsTable(self.app.home, name)
        self._panes = (
            *(self._node_pane, self._resources, self._outputs),
            *(self._cost, self._history, self._jobs),
        )

    @property
    def fleet(self) -> Fleet | None:
        return self.app.board.fleets.get(self.heading)

    @property
    def job(self) -> Job | None:
        return self._jobs.job if self._panes[self._tab] is self._jobs else None

    def body(self) -> ComposeResult:
        yield self._summary
        yield self._tabs
        in_grid = (self._jobs, self._history, self._cost, self._resources, self._outputs)
        yield Container(self._node_pane, *in_grid, id="panes")
        yield self._detail

    def on_mount(self) -> None:
        self._resources.when_empty, self._history.when_empty = "None.", "None from this computer."
        self.show_node(self._first_node)

    def on_resize(self) -> None:
        self.call_after_refresh(self.update)  # more panes may have come into view

    def show_node(self, name: str) -> None:
        self.close_search()
        self.action_tab(0)
        self._node_pane.clear_selection()  # or a key would act on it, and not on this node
        self._node_pane.point_at(name)

    @property
    def _node(self) -> Node | None:
        return self._node_pane.current.node if self._tab == 0 and self._node_pane.current else None

    def _is_shown(self, pane: Lines) -> bool:
        return pane.has_class("chosen") or self.has_class("-wide", "-tall")

    def action_tab(self, index: int) -> None:
        self._tab = index
        labels: list[Span] = []
        for number, pane in enumerate(self._panes):
            pane.set_class(number == index, "chosen")
            label = f" {number + 1} {_TABS[number]} "
            labels += [(label, "cursor" if number == index else ""), (" ", "")]
        self._tabs.show(labels)
        self._panes[index].focus()
        self.update()
        self.on_table_highlighted()

    def _poll_jobs(self) -> None:
        if self.fleet and self._is_shown(self._jobs):
            self._jobs.poll(self.fleet, self.app.board.jobs, self.search, self.app.read_only)

    def action_turn(self, step: int) -> None:
        self.action_tab((self._tab + step) % len(_TABS))

    def on_descendant_focus(self) -> None:
        if self.focused in self._panes and self.focused is not self._panes[self._tab]:
            self.action_tab(self._panes.index(self.focused))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose":
            is_on_row = self.focused is self._history or bool(self.job)
            return is_on_row or self.check_action("shell", ())
        return super().check_action(action, parameters)

    def show_news(self) -> None:
        if fleet := self.fleet:
            monitor = self.app.monitors.of(fleet.record)
            empty = "It has no nodes." if fleet.record.live_spec else "It is not deployed."
            empty = "No node matches." if monitor.nodes else empty
            self._node_pane.fill(node_views(monitor), monitor.samples, self.search, empty)
            self._summary.show(self._about(fleet))
            self._show_detail()

    def update(self) -> None:
        if not (fleet := self.fleet):
            self._summary.show(paragraphs("This fleet's profile was renamed or deleted.", "muted"))
            return
        self.app.watch_nodes(fleet.record)
        self._poll_jobs()
        self.show_news()
        if self._is_shown(self._cost):
            self._cost.show(cost_lines(self.app.home, fleet))
        if self._read_for == (fleet, self.search):
            return
        self._read_for = (fleet, self.search)
        record = fleet.record
        cloud = cloud_of(record.spec) if record.spec else None
        found = [
            Row(r, (cloud.resource_type(r.type).title, r.name, r.id))
            for r in record.inventory.resources
            if cloud
        ]
        history = past_operations(FleetFolder(self.app.home, fleet.name))
        past = [Row(p.path, p.cells, p, OUTCOME_TONES.get(p.outcome, "error")) for p in history]
        for table, columns, rows in (
            (self._resources, _RESOURCES, found),
            (self._history, _HISTORY, past),
        ):
            table.fill(columns, [row for row in rows if matches(self.search, " ".join(row.cells))])
        outputs = json.dumps(record.outputs, indent=2) if record.outputs else "None."
        self._outputs.show(paragraphs(outputs))

    def _about(self, fleet: Fleet) -> Iterator[Line]:
        state, record = shown_state(fleet, self.app.home), fleet.record
        monitor = self.app.monitors.of(record)
        facts = f" · {monitor.tally}" if record.live_spec else ""
        if (use := monitor.use) is not None:
            facts += f" · GPU use {use:.0f}%"
        if record.deadline:
            left = record.deadline - self.app.home.now()
            facts += f" · ends in {short_duration(left)}" if left > 0 else " · overdue"
        latest = monitor.inventory or record.inventory
        if ends := run_end(latest):
            facts += f" · run ends in {short_duration(ends - self.app.home.now())}"
        yield [(state, STATE_TONES.get(state, "bold")), (facts, "")]
        if fleet.spec:
            yield [(fleet.spec.summary, "muted")]
        if latest.queue:
            yield from paragraphs(latest.queue, "warning")
        for warning in filter(None, (describe_outdated(record), fleet.source_warning)):
            yield from paragraphs(f"! {warning}", "warning")
        if trouble := Failure.of(fleet.problem) if fleet.problem else fleet.trouble(self.app.home):
            yield from failure_lines(trouble)
        elif monitor.inventory and (problem := monitor.inventory.problem):
            yield from () if self.app.is_alarm(problem) else paragraphs(f"! {problem}", "warning")

    def on_table_highlighted(self) -> None:
        self._show_detail()
        self.update_bars()

    def _show_detail(self) -> None:
        detail = ""
        if self._tab == 0:
            detail = self._about_node()
        elif isinstance(pane := self._panes[self._tab], Table) and pane.current:
            detail = pane.current.cells[-1]
        is_on_jobs = self._panes[self._tab] is self._jobs
        self._detail.set_class(is_on_jobs, "tall")
        self._detail.show(self._jobs.detail() if is_on_jobs else paragraphs(detail, "muted"))

    def action_choose(self) -> None:
        if self._node:
            self.action_shell()
        else:
            super().action_choose()

    def on_table_chosen(self, event: Table.Chosen) -> None:
        if event.table is self._history:
            self.app.push_screen(DeployPage(self.heading, event.row.value.path))
        elif event.table is self._jobs:
            self.app.push_screen(JobPage(event.row.value))
