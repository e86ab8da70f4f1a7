"""Taking in news from the cloud, from Pulumi's state and from probes."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpu_tui.model.inventory import READY_FOR_S, CloudResource, Inventory, Node, Probe, merge
from gpu_tui.model.machine import Machine

L4, T4 = Machine("zone", "g2", "L4", 1), Machine("zone", "n1", "T4", 2)
A, B, C = (Node(f"lab-{n}", str(n), f"10.0.0.{n}", machine=L4) for n in (1, 2, 10))
NETWORK = (CloudResource("network", "lab", "1"),)


def cloud(*nodes, seen=100, **fields):
    return Inventory(nodes, fields.pop("wanted", len(nodes)), seen=seen, **fields)


def state(*nodes, **fields):
    usual = {"wanted": len(nodes), "resources": NETWORK, "source": "state"}
    return Inventory(nodes, **usual | fields)


def probed(known, time=100, **states):
    probes = {name.replace("_", "-"): Probe(each, time) for name, each in states.items()}
    return merge(known, Inventory(known.nodes, probes=probes, source="probes"))


def stopped(node):
    return replace(node, state="stopped")


def test_the_cloud_replaces_the_nodes_and_leaves_the_resources():
    merged = merge(state(A, B), cloud(C, B, wanted=3, problem="No L4."))
    assert (merged.nodes, merged.wanted, merged.problem) == ((B, C), 3, "No L4.")
    assert (merged.resources, merged.source, merged.seen) == (NETWORK, "cloud", 100)


def test_an_answer_that_was_overtaken_is_dropped_unless_the_clock_was_set_back():
    known, older = cloud(A, seen=200), cloud(seen=100)
    assert merge(known, older, now=201) == known
    assert merge(known, older, now=101).nodes == ()


def test_a_node_keeps_its_machine_when_the_news_lacks_it_but_its_successor_does_not():
    silent = replace(A, machine=None)
    assert merge(cloud(A), cloud(silent)).nodes == (A,)
    assert merge(cloud(A), cloud(replace(silent, id="new"))).nodes[0].machine is None
    assert merge(cloud(A), cloud(replace(A, machine=T4))).nodes[0].machine == T4


def test_what_has_not_changed_in_the_state_is_no_news():
    known, before = cloud(A, wanted=2), state(stopped(A), B)  # A was started, and B deleted
    assert merge(known, before, earlier=before).nodes == (A,)
    assert merge(known, state(stopped(A), B, C), earlier=before).nodes == (A, C)


def test_what_has_changed_in_the_state_outweighs_a_cloud_that_lags():
    merged = merge(cloud(A, B), state(stopped(A), seen=101), earlier=state(A, B))
    assert (merged.nodes, merged.wanted, merged.seen) == ((stopped(A),), 1, 101)


def test_a_state_with_no_earlier_one_is_taken_whole():
    assert merge(cloud(A), state(B)).nodes == (B,)


def test_a_groups_nodes_come_from_the_cloud_alone():
    group = state(wanted=None)
    assert merge(cloud(A), group).nodes == (A,)
    assert merge(state(wanted=0, resources=()), group).wanted is None
    assert merge(cloud(A), state(resources=()), earlier=group).nodes == ()


def test_a_fleet_has_run_once_a_node_may_have_held_work():
    failed, starting = Node("lab-1", state="failed"), replace(A, state="starting")
    assert not merge(Inventory(), state(failed)).has_run
    assert not merge(Inventory(), cloud(starting)).has_run
    assert merge(Inventory(), state(stopped(A))).has_run
    assert merge(Inventory(), cloud(A)).has_run


def test_ready_is_unknown_until_each_running_node_has_answered():
    known = cloud(A, B, stopped(C))
    assert (known.ready, probed(known, lab_1="ready").ready) == (None, None)
    assert probed(known, lab_1="ready", lab_2="GPU missing").ready == 1


def test_readiness_wears_off_and_a_fault_does_not():
    known = probed(cloud(A, B), lab_1="ready", lab_2="GPU missing")
    assert merge(known, cloud(A, B, seen=100 + READY_FOR_S)).ready == 1
    assert list(merge(known, cloud(A, B, seen=101 + READY_FOR_S)).probes) == ["lab-2"]


def test_a_probe_says_nothing_of_a_nodes_successor():
    known, successor = probed(cloud(A), lab_1="ready"), replace(A, id="new")
    assert merge(known, cloud(successor)).probes == {}
    late = Inventory((A,), probes=known.probes, source="probes")
    assert merge(cloud(successor), late).probes == {}


nodes = st.lists(
    st.builds(
        Node,
        st.sampled_from(["lab-1", "lab-2", "lab-10"]),
        st.sampled_from("ab"),
        st.sampled_from([None, "10.0.0.1"]),
        state=st.sampled_from(["running", "starting", "stopped", "failed"]),
        machine=st.sampled_from([None, L4, T4]),
    ),
    unique_by=lambda node: node.name,
)
answers = st.builds(lambda listed, seen: cloud(*listed, seen=seen), nodes, st.integers(1, 999))
states = nodes.map(lambda listed: state(*listed))
histories = st.lists(answers | states, max_size=6)


def after(history):
    known, earlier = Inventory(source="record"), None
    for news in history:
        known = merge(known, news, earlier=earlier)
        earlier = news if news.source == "state" else earlier
    return known, earlier


@given(histories, answers | states)
def test_news_told_twice_changes_nothing_more(history, news):
    assert after([*history, news, news])[0] == after([*history, news])[0]


@given(histories, answers)
def test_no_machine_that_the_cloud_has_just_listed_is_lost_or_altered(history, answer):
    merged = merge(after(history)[0], replace(answer, seen=1000))
    by_name = {node.name: node for node in merged.nodes}
    assert len(merged.nodes) == len(answer.nodes)
    for node in answer.nodes:
        assert by_name[node.name] == replace(
            node, machine=node.machine or by_name[node.name].machine
        )


@given(histories, answers | states)
def test_a_fleet_that_has_run_never_unruns_and_no_node_is_listed_twice(history, news):
    before, merged = after(history)[0], after([*history, news])[0]
    assert merged.has_run >= before.has_run
    assert len({node.name for node in merged.nodes}) == len(merged.nodes)


@given(answers, answers)
def test_two_answers_give_the_later_ones_nodes_in_either_order(one, other):
    other = replace(other, seen=one.seen + 1)
    for history in ([one, other], [other, one]):
        assert {(n.name, n.id) for n in after(history)[0].nodes} == {
            (n.name, n.id) for n in other.nodes
        }
