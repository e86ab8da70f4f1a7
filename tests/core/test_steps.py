"""Which spec comes next, and the templates that it carries."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT
from gpu_tui.model.inventory import Inventory
from gpu_tui.model.spec import SPEC_FORMAT, Spec
from gpu_tui.planning.steps import next_step, succeeding
from tests.core.fleets import BIG, SMALL, SPOT, machine, nodes_of
from tests.specs import spec_of

GOAL = spec_of("gcp", fallback_locations=["us-central1-b", "us-east4-a"])
NO_STOCK = Failure("No L4.", kind=STOCKOUT)


@pytest.mark.parametrize(
    ("kind", "reason"), [(STOCKOUT, "is out of stock"), (NOT_OFFERED, "does not offer")]
)
def test_a_new_fleet_tries_each_candidate_once_and_in_order(kind, reason):
    spec, tried = GOAL, []
    while step := next_step(spec, Inventory(), Failure("No.", kind=kind)):
        assert step.reason.startswith(f"{spec.location} {reason}")
        spec = step.spec
        tried.append(spec.location)
    assert tried == ["us-central1-b", "us-east4-a"]
    assert replace(spec, offer=GOAL.offer, candidates=GOAL.candidates) == GOAL


@given(st.booleans(), st.booleans(), st.sampled_from([None, STOCKOUT, "quota", "auth", ""]))
def test_it_moves_only_after_a_stock_out_and_only_if_it_is_certain_to_hold_no_work(
    has_run, is_uncertain, kind
):
    inventory = Inventory(has_run=has_run, is_uncertain=is_uncertain)
    step = next_step(GOAL, inventory, None if kind is None else Failure("No.", kind=kind))
    assert bool(step) == ((has_run, is_uncertain, kind) == (False, False, STOCKOUT))


def edited(deployed, node, *in_use):
    wanted = spec_of("gcp", "group", node=node, deployed=deployed)
    return succeeding(deployed, wanted, Inventory(nodes_of(*map(machine, in_use))))


def test_a_spec_keeps_the_templates_that_nodes_may_be_from_and_no_others():
    first = spec_of("gcp", "group", node=BIG)
    second = edited(first, SMALL)
    assert second.former == (first.template,)
    assert edited(second, SMALL) == second
    assert edited(second, SPOT, BIG).former == (first.template, second.template)
    assert edited(second, SPOT, SMALL).former == (second.template,)
    assert edited(second, BIG, BIG).former == (second.template,)


def test_a_spec_is_stored_as_version_1_until_that_would_mislead_an_earlier_release():
    former = spec_of("gcp", node=BIG).template
    uniform = replace(spec_of("gcp"), former=(former,))
    mixed = replace(uniform, held_back={1: 0})
    assert [json.loads(spec.encode())["version"] for spec in (uniform, mixed)] == [1, 2]
    for spec in (uniform, mixed):
        assert SPEC_FORMAT.decode(spec.encode(), Spec, "The spec", "") == spec
    assert [mixed.for_slot(slot).template for slot in (0, 1)] == [uniform.template, former]
