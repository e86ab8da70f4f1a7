"""Recovery's matching of what a cloud holds to Pulumi's state."""

from hypothesis import given
from hypothesis import strategies as st

from gpu_tui.clouds.gcp.resources import DISK, GROUP, INSTANCE, TEMPLATE
from gpu_tui.clouds.ovh.resources import KEY
from gpu_tui.model.inventory import CloudResource
from gpu_tui.operations.worker.engine.snapshot import Snapshot
from gpu_tui.operations.worker.matching import claim, unknown_to, with_adopted, with_slots_of
from tests.specs import spec_of

SPEC = spec_of("gcp")


def resource(name, token=INSTANCE, **fields):
    key = "namePrefix" if token == TEMPLATE else "name"
    urn = f"urn:pulumi:lab::gpu-tui::gpu-tui:index:Fleet${token}::{name}"
    return {"urn": urn, "type": token, "id": f"id of {name}", "inputs": {key: name}} | fields


def found(name, token=INSTANCE):
    return CloudResource(token, name, f"id of {name}")


def holding(*resources):
    return Snapshot(True, deployment={"resources": list(resources)})


def test_a_create_claims_only_its_own_type_and_whole_name():
    unknown = [found("lab-10"), found("lab-1", DISK), found("lab-1")]
    assert claim(SPEC, unknown, resource("lab-1")).found_id == "id of lab-1"
    assert unknown == [found("lab-10"), found("lab-1", DISK)]
    assert claim(SPEC, unknown, resource("lab-1")).found_id is None


def test_a_generated_name_is_matched_by_its_prefix():
    unknown = [found("lab-2026", TEMPLATE)]
    assert claim(SPEC, unknown, resource("lab-", TEMPLATE)).found_id == "id of lab-2026"


@given(st.lists(st.integers(0, 12)), st.lists(st.integers(0, 12), unique=True))
def test_each_machine_is_either_claimed_once_or_still_unknown(exists, creates):
    unknown = [CloudResource(INSTANCE, f"lab-{n}", str(i)) for i, n in enumerate(exists)]
    claimed = [claim(SPEC, unknown, resource(f"lab-{n}")).found_id for n in creates]
    ids = [*filter(None, claimed), *(each.id for each in unknown)]
    assert sorted(map(int, ids)) == list(range(len(exists)))
    assert [bool(each) for each in claimed] == [n in exists for n in creates]


def test_a_namesake_with_another_id_is_unknown():
    twin = CloudResource(INSTANCE, "lab-0", "another")
    assert unknown_to(holding(resource("lab-0")), SPEC, [found("lab-0"), twin]) == [twin]


def test_what_a_failed_replacement_deleted_is_not_known():
    state = holding(resource("lab-0", pendingReplacement=True))
    assert unknown_to(state, SPEC, [found("lab-0")]) == [found("lab-0")]


def test_a_resource_without_an_id_is_known_by_its_name():
    state = holding(resource("lab", KEY, id="missing ID"))
    assert unknown_to(state, spec_of("ovh"), [CloudResource(KEY, "lab", "lab")]) == []


def test_a_groups_nodes_are_unknown_only_once_the_state_is_empty():
    spec, exists = spec_of("gcp", "group"), [found("lab-x1")]
    assert unknown_to(holding(resource("lab", GROUP)), spec, exists) == []
    assert unknown_to(holding(), spec, exists) == exists


def test_a_restored_state_gains_the_slots_of_nodes_and_disks_that_exist():
    exists = [found(f"{SPEC.prefix}-4"), found(f"{SPEC.prefix}-7-data"), found("other-9")]
    assert with_slots_of(exists, SPEC).slots == (0, 1, 4, 7)


def test_an_adopted_replacement_is_deleted_unless_the_old_one_already_is():
    old, new = resource("lab-0"), resource("lab-0", id="new")
    assert with_adopted([old], new) == [old, new | {"delete": True}]
    assert with_adopted([old | {"pendingReplacement": True}], new) == [new]


@given(st.permutations(range(5)), st.sets(st.integers(1, 4)))
def test_an_adopted_resource_comes_after_all_that_it_depends_on(order, needs):
    state = [resource(f"r{n}", pendingReplacement=n == 0) for n in order]
    adopted = resource("r0", dependencies=[resource(f"r{n}")["urn"] for n in needs])
    urns = [each["urn"] for each in with_adopted(state, adopted)]
    assert sorted(urns) == sorted(each["urn"] for each in state)
    assert set(adopted["dependencies"]) <= set(urns[: urns.index(adopted["urn"])])
