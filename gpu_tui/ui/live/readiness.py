"""The end of a deploy: each node's boot stage until all are ready, and then what to do next."""

from collections import Counter
from collections.abc import Iterator

from gpu_tui.base.text import money, pluralize
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.rows import short_duration
from gpu_tui.model.inventory import Probe
from gpu_tui.nodes.advice import brief_detail
from gpu_tui.operations.observe import needed_nodes
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.live.node_view import NodeView, boot_stage, node_views
from gpu_tui.ui.widgets.lines import Line, Span, Tone
from gpu_tui.ui.widgets.price import per
from gpu_tui.ui.widgets.text_pane import paragraphs

# A new machine refuses connections and keys for a while after its cloud calls it running.
_USUAL_WHILE_BOOTING = ("unreachable", "key refused")
_PATIENT_FOR_S = 300


class Readiness:
    """How a fleet's nodes stand, `waited` seconds after the operation that made them."""

    def __init__(self, app: BaseApp, fleet: Fleet, waited: float) -> None:
        assert fleet.record.live_spec
        self._app, self._fleet, self._spec = app, fleet, fleet.record.live_spec
        self._waited = waited
        monitor = app.watch_nodes(fleet.record)
        self._inventory, self._views = monitor.inventory, node_views(monitor)
        self.ready = sum(map(_is_ready, self._views))
        inventory = self._inventory or fleet.record.inventory
        self.wanted = max(len(self._views), needed_nodes(self._spec, inventory))

    @property
    def is_done(self) -> bool:
        return bool(self._inventory) and self.ready >= self.wanted

    @property
    def has_answers(self) -> bool:
        """Whether some node has said that it is not ready yet, rather than nothing so far."""
        return any(view.reading and not _is_ready(view) for view in self._views)

    @property
    def status(self) -> tuple[str, Tone]:
        if self.is_done:
            return "succeeded", "success"
        if any(map(self._is_faulty, self._views)):
            return "not ready", "error"
        if any(view.is_late and view.reading for view in self._views):
            return "no answer", "warning"
        return "queued" if self._inventory and self._inventory.queue else "booting", "warning"

    def _is_faulty(self, view: NodeView) -> bool:
        if not view.reading or view.reading.installing:
            return False
        if view.reading.stage == "failed":
            return True
        if view.reading.state in _USUAL_WHILE_BOOTING:
            return self._waited > _PATIENT_FOR_S
        return view.reading.is_off or Probe(view.reading.state, 0).is_fault

    def headline(self) -> Iterator[Line]:
        return self._next_steps() if self.is_done else self._progress()

    def nodes(self) -> Iterator[Line]:
        for view in sorted(self._views, key=lambda v: (_is_ready(v), not self._is_faulty(v))):
            node = view.node
            stage = self._stage(view)
            has_room = node.private_address and stage[0] == "✓ ready"
            private = f"  private {node.private_address}" if has_room else ""
            yield [
                (f"{node.name}  ", "bold"),
                (f"{node.address or '':15}  ", ""),
                stage,
                (private, "muted"),
            ]

    def _stage(self, view: NodeView) -> Span:
        if self._is_faulty(view):
            return f"✗ {view.state}", "error"
        if not (_is_ready(view) or view.is_late):
            return f"» {boot_stage(view)}", "warning"
        if view.needs_attention or view.is_late:
            return f"! {view.state}", "warning"
        return f"✓ {boot_stage(view)}", "success"

    def _progress(self) -> Iterator[Line]:
        home, inventory = self._app.home, self._inventory
        if faulty := next((v.reading for v in self._views if self._is_faulty(v)), None):
            detail = brief_detail(home, self._spec, faulty)
            yield from paragraphs(f"✗ {faulty.node.name}: {detail}", "error")
        if inventory and (why := inventory.queue or inventory.problem):
            yield from () if self._app.is_alarm(why) else paragraphs(f"! {why}", "warning")
        stages = Counter(map(boot_stage, self._views))
        tally = ", ".join(f"{count} {stage}" for stage, count in stages.most_common())
        going_on = "Nodes keep booting, and billing, if you leave. i opens the fleet."
        yield [
            (f"{tally}. " if self._views[3:] else "", ""),
            (going_on if self._views else "", "muted"),
        ]

    def _next_steps(self) -> Iterator[Line]:
        app, record = self._app, self._fleet.record
        price = per(money(current_hourly(record), self._spec.offer.currency), "h")
        ending = "It bills until you destroy it."
        if record.deadline:
            left = short_duration(record.deadline - app.home.now())
            ending = f"It will be {self._spec.profile.limits.fate} in {left}."
        yield [(f"{record.name} is ready. ", "success"), (f"Price: {price}. {ending}", "")]
        scripts = sum(bool(v.reading and v.reading.stage == "startup-script") for v in self._views)
        if scripts:  # it is not waited for, since one that starts a server may never end
            running = f"» Your start-up script is still running on {pluralize(scripts, 'node')}."
            yield [(running, "warning")]
        if self._spec.kind == "kubernetes":
            steps = [("x", "export its kubeconfig"), ("i", "watch its nodes")]
        else:
            steps = [
                ("i", "watch the GPUs, or open a shell"),
                ("J", "run a job"),
                ("x", "ssh config"),
            ]
        line: list[Span] = [("Next: ", "bold")]
        for key, text in steps:
            if key != "J" or not app.read_only:
                line += ((key, "primary"), (f" {text}   ", ""))
        yield line


def _is_ready(view: NodeView) -> bool:
    reading = None if view.is_late else view.reading
    return bool(reading and reading.is_in_service and reading.stage != "failed")
