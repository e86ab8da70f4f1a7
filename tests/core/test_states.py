"""A fleet's state after an action, and how healthy it looks."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import Record
from gpu_tui.fleets.rows import Summary, row, summarize
from gpu_tui.model.actions import TRAITS
from gpu_tui.model.inventory import Inventory, Probe
from gpu_tui.nodes.probe import Reading
from gpu_tui.operations.observe import why_unhealthy
from gpu_tui.operations.worker.actions import ACTIONS
from tests.core.fleets import BIG, SMALL, machine, price, record_of
from tests.specs import spec_of

SPEC = spec_of("gcp")
HEALTHY = record_of(SPEC, machine(SMALL), machine(SMALL))


def state_after(name, was="deployed", spec=SPEC, *, is_empty=False, succeeded=True):
    before = Record(name="lab", state=was, spec=spec)
    action = object.__new__(ACTIONS[name])  # its constructor would start the engine
    action.current = SimpleNamespace(record=before)
    return action.resulting_state(before, is_empty, succeeded=succeeded)


def test_each_action_has_a_class_and_traits():
    assert ACTIONS.keys() == TRAITS.keys()


@pytest.mark.parametrize(
    ("action", "facts", "state"),
    [
        ("up", {"was": "failed"}, "deployed"),
        ("up", {"succeeded": False, "is_empty": True}, "failed"),
        ("stop", {"spec": replace(SPEC, stopped=True)}, "stopped"),
        ("stop", {"spec": replace(SPEC, stopped=True), "succeeded": False}, "failed"),
        ("destroy", {"is_empty": True}, "destroyed"),
        ("destroy", {"is_empty": True, "succeeded": False}, "failed"),  # something was left behind
        ("recover", {"was": "interrupted"}, "failed"),
        ("recover", {"was": "interrupted", "succeeded": False}, "interrupted"),
        ("recover", {"was": "interrupted", "is_empty": True}, "destroyed"),
        ("recover", {"was": "interrupted", "is_empty": True, "spec": None}, "saved"),
    ],
)
def test_the_state_after_an_action(action, facts, state):
    assert state_after(action, **facts) == state


@given(st.sampled_from(["deployed", "stopped", "failed"]), st.booleans(), st.booleans())
def test_no_fleet_is_forgotten_while_anything_may_exist(was, is_empty, succeeded):
    for name in ACTIONS:
        state = state_after(name, was, is_empty=is_empty, succeeded=succeeded)
        assert state not in ("destroyed", "saved") or (is_empty and succeeded)
        assert name not in ("refresh", "extend") or state == was


def seen_as(record, **changes):
    return replace(record, inventory=replace(record.inventory, **changes))


def answering(*states):
    return seen_as(HEALTHY, probes={f"n-{i}": Probe(s, 1000) for i, s in enumerate(states)})


def listed(user, record):
    fleet = Fleet("lab", record, spec=record.spec)
    summary = summarize(user.home, fleet)
    return summary, " ".join(row(user.home, fleet, summary, 1200)).strip()


def test_a_healthy_fleet_shows_its_counts_its_price_and_when_it_was_seen(user):
    summary, cells = listed(user, answering("ready", "ready"))
    assert summary == Summary(2, 2, 2, price(SMALL, SMALL), 1000)
    assert cells == "lab gcp 1×L4 2/2/2 deployed $1.45 3m"
    assert "?/2/2 deployed" in listed(user, HEALTHY)[1]
    assert "1/2/2 deployed" in listed(user, answering("ready", "driver installing"))[1]


@pytest.mark.parametrize(
    ("record", "counts", "problem"),
    [
        (answering("ready", "GPU missing"), "1/2/2", "1 node: GPU missing"),
        (answering("unreachable", "unreachable"), "0/2/2", "2 nodes: unreachable"),
        (seen_as(HEALTHY, nodes=HEALTHY.nodes[:1]), "?/1/2", "A node is gone"),
        (
            seen_as(HEALTHY, nodes=(HEALTHY.nodes[0], replace(HEALTHY.nodes[1], state="stopped"))),
            "?/1/2",
            "1 node: stopped",
        ),
        (record_of(spec_of("gcp", "group"), machine(SMALL), wanted=3), "?/1/3", "2 nodes: missing"),
    ],
)
def test_a_fleet_that_has_lost_a_node_or_a_gpu_does_not_look_healthy(user, record, counts, problem):
    summary, cells = listed(user, record)
    assert f"{counts} degraded" in cells
    assert problem in summary.problem


def test_a_failure_is_a_problem_and_an_interruption_leaves_the_counts_unknown(user):
    failed = record_of(SPEC, machine(BIG), state="failed")
    summary, cells = listed(user, replace(failed, failure=Failure("Quota exceeded.")))
    assert (summary.problem, summary.hourly) == ("Quota exceeded.", price(BIG))
    assert "4×L4→1×L4 ?/1/2 failed" in cells
    summary, cells = listed(user, replace(HEALTHY, state="interrupted"))
    assert "interrupted" in summary.problem
    assert "?/?/2 interrupted unknown" in cells


def check(record, *states):
    readings = [Reading(node, state) for node, state in zip(record.nodes, states, strict=True)]
    return why_unhealthy(record, record.inventory, readings)


def test_the_check_passes_only_when_every_wanted_node_is_known_to_be_ready():
    assert check(HEALTHY, "ready", "ready") == ""
    assert check(HEALTHY, "ready", "booting") == "1 of 2 wanted nodes ready"
    assert check(seen_as(HEALTHY, nodes=HEALTHY.nodes[:1]), "ready") != ""
    assert "cannot be asked" in check(seen_as(HEALTHY, source="record"), "ready", "ready")
    for state in ("stopped", "interrupted", "destroyed"):
        assert check(replace(HEALTHY, state=state), "ready", "ready") == f"it is {state}"


def test_a_pool_that_wants_no_nodes_passes_the_check_unless_it_is_gone():
    spec = spec_of("gcp", "kubernetes", scale={"min": 0, "max": 2})
    empty = Record(name="lab", state="deployed", spec=spec, inventory=Inventory(wanted=0))
    assert check(empty) == ""
    assert check(seen_as(empty, problem="The cluster has no GPU pool.")) != ""
