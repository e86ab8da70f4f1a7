"""Changing a fleet's nodes one at a time, and halting at the first that does not become ready."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.base.text import format_duration
from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.backends import node_control
from gpu_tui.operations.messages import Change, Changes
from gpu_tui.operations.observe import probe_nodes
from gpu_tui.operations.worker import backstop, node_steps
from gpu_tui.operations.worker.execution import Execution
from gpu_tui.operations.worker.gpu_use import is_broken, is_proven
from gpu_tui.operations.worker.updates import POLL_S, deploy, plan_again, queue_timeout
from gpu_tui.planning.rollout import on_the_way, unused_slots

_FAULT_GRACE_S = 180  # the fabric manager needs that long after a restart


class Turn(Struct, frozen=True):
    """One node's part in a rollout."""

    node: Node
    change: Change
    slot: int | None  # None for an adopted server
    is_forced: bool  # it is replaced although its provider would not
    surges: bool  # its successor is made first, under another name


def reaches_nodes(spec: Spec, change: Change) -> bool:
    """Return whether a change restarts or wipes a node, or gives it another boot script."""
    if change.op not in ("update", "replace") or not cloud_of(spec).is_node(change.urn):
        return False
    return bool(change.harm) or changes_script(change)


def changes_script(change: Change) -> bool:
    """Return whether it stores new user data for cloud-init, which a running node never reads."""
    return any(each.path.endswith(".user-data") for each in change.properties)


def wait_until_ready(
    execution: Execution, spec: Spec, timeout: int, is_new: Callable[[Node], bool], fewest: int
) -> None:
    """Return once each new node has finished its set-up, and none is missing.

    A managed group knows its own size. Of declared nodes, `fewest` must be new.
    """
    home, told = execution.home, ""
    began = well = home.now()
    while True:
        execution.list_nodes(spec)
        execution.save()
        readings = asyncio.run(_read(execution, spec, list(filter(is_new, execution.record.nodes))))
        late = [reading for reading in readings if not is_proven(reading)]
        known = execution.record.inventory
        is_short = len(readings) < fewest if spec.slots else known.missing
        if not (late or is_short):
            return
        if known.problem and not (late or spec.slots):
            raise Failed(cloud_of(spec).explain(known.problem))
        first = max(late, key=is_broken, default=None)
        why = f"{first.node.name}: {first.state}. {first.detail}" if first else "A node is missing."
        well = well if first and is_broken(first) else home.now()
        if (first and first.stage == "failed") or home.now() - well > _FAULT_GRACE_S:
            raise GpuTuiError(why, kind="not ready")
        if home.now() - began >= timeout:
            said = f"Not ready after {format_duration(timeout)}. {why}"
            raise GpuTuiError(said, kind="not ready")
        if why != told:
            execution.journal.note(f"Waiting for {(told := why)}")
        execution.sleep_until(home.now() + (0.5 if home.sandbox else POLL_S))


async def _read(execution: Execution, spec: Spec, nodes: list[Node]) -> list[Reading]:
    readings = [reading async for reading in probe_nodes(execution.home, spec, nodes)]
    return sorted(readings, key=lambda reading: reading.node.name)


def _begin_turn(execution: Execution, node: Node, number: int, of: int) -> None:
    """Raise if the fleet has expired: its watcher waits for as long as this operation runs."""
    if (deadline := execution.record.deadline) and execution.home.now() >= deadline:
        raise GpuTuiError("The fleet has expired.")
    execution.journal.note(f"Node {number} of {of}: {node.name}")


def roll_group(execution: Execution, spec: Spec, nodes: list[Node], timeout: int) -> None:
    """Have a managed group remake its outdated nodes, of which `nodes` were reviewed."""
    control = node_control(execution.home, cloud_of(spec))

    def outdated_once_ready() -> list[str]:
        old = control.outdated(spec)
        wait_until_ready(execution, spec, timeout, lambda node: node.name not in old, 0)
        return old

    for number, node in enumerate(nodes, 1):
        if node.name in outdated_once_ready():
            _begin_turn(execution, node, number, len(nodes))
            node_steps.replace_member(execution, spec, node)
    if left := outdated_once_ready():
        execution.remark(f"Made since the review, and still outdated: {', '.join(left)}.")


class Rollout:
    """The updates for nodes that the program declares. Each leaves a spec that tells the truth."""

    def __init__(self, execution: Execution, goal: Spec, turns: list[Turn], timeout: int) -> None:
        assert execution.before.spec
        self._execution, self._deployed, self._goal = execution, execution.before.spec, goal
        self._turns, self._timeout = turns, timeout
        self._waiting = list(turns)
        self._slots = set(goal.slots)
        self._unused = unused_slots(self._deployed, goal)
        self._allowed = {change.name: change.harm for change in execution.review.changes}

    @property
    def _spec(self) -> Spec:
        waiting = [turn.slot for turn in self._waiting if turn.slot is not None]
        return on_the_way(self._deployed, self._goal, self._slots, waiting)

    def run(self, replaces: list[str]) -> None:
        """`replaces` are the URNs that the reviewed plan replaces by force."""
        execution = self._execution
        if set(self._deployed.slots) - self._slots:  # as after a kill, with both old and new there
            staying = {self._goal.node_name(slot) for slot in self._slots}
            self._wait(lambda node: node.name in staying and node.state == "running", 0)
        self._update([urn for urn in replaces if urn not in self._waiting_urns])
        self._wait_for_all()
        for number, turn in enumerate(self._turns, 1):
            _begin_turn(execution, turn.node, number, len(self._turns))
            has_successor = turn.surges and self._add_successor()
            self._waiting.remove(turn)
            if has_successor:
                self._slots -= {turn.slot}
                self._update()
            else:
                self._update([turn.change.urn] if turn.is_forced else [])
                self._wait_for_all()

    @property
    def _waiting_urns(self) -> set[str]:
        return {turn.change.urn for turn in self._waiting}

    def _add_successor(self) -> bool:
        """Add a node, and return whether quota and the caps had room for it."""
        execution, slot = self._execution, next(self._unused)
        self._slots.add(slot)
        self._allowed[f"node-{slot}"] = Harm.WIPE  # what a failed create leaves is ours to delete
        try:
            execution.claim(self._spec)
            self._update()
        except Failed as error:
            if error.failure.kind not in ("quota", "cap") or execution.orphaned_creates:
                raise
            said = f"No room for one node more, so the old one is deleted first. {error.message}"
            execution.journal.note(said, "warning")
            self._slots.remove(slot)
            return False
        self._wait_for_all()
        return True

    def _update(self, replaces: Collection[str] = ()) -> None:
        execution, spec = self._execution, self._spec
        plan = partial(plan_again, execution, spec, replaces=list(replaces))
        planned = plan()
        # A node keeps its template by `held_back`. What a template does not hold needs this.
        if early := [c.urn for c in self._touching_waiting(planned)]:
            planned = plan(without=early)
        worse = [c for c in planned if c.harm > self._allowed.get(c.name, Harm.NONE)]
        if names := [change.name for change in (*worse, *self._touching_waiting(planned))]:
            raise GpuTuiError(f"The next step would also change {', '.join(names)}.")
        execution.begin_step(spec, planned)
        backstop.cover(execution, spec)
        if spec.profile.node.data_disk_gb:
            going = {change.urn for change in planned if change.harm}
            nodes = [turn.node for turn in self._turns if turn.change.urn in going]
            node_steps.flush_disks(execution, spec, nodes)
        deploy(execution, spec, queue_timeout(spec.written))
        execution.read_state(seen=execution.home.now())
        execution.enter_usage()

    def _touching_waiting(self, planned: Changes) -> list[Change]:
        return [c for c in planned if c.urn in self._waiting_urns and reaches_nodes(self._goal, c)]

    def _wait_for_all(self) -> None:
        self._wait(lambda node: True, len(self._slots) - len(self._waiting))

    def _wait(self, counts: Callable[[Node], bool], fewest: int) -> None:
        old = {turn.node.name for turn in self._waiting}

        def is_new(node: Node) -> bool:
            return node.name not in old and counts(node)

        wait_until_ready(self._execution, self._spec, self._timeout, is_new, fewest)


def halted(error: GpuTuiError, execution: Execution) -> Failed:
    """Return a failure that also says how the rollout stands."""
    failure = Failure.of(error)
    boot_log = execution.home.command(f"boot-log {execution.review.name} NODE")
    return Failed(
        replace(
            failure,
            message=f"The rollout has halted. {failure.message}",
            hint=failure.hint
            or f"Nodes that it had not reached are as they were. If the node answers, see "
            f"`{boot_log}`. Correct the profile, or `replace` the node.",
        )
    )
