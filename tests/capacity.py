"""Flex-start, reservations and regional groups: what must hold in the sandbox and on the rig alike.

Each scenario takes a `Lab` and a `World`, which is how a test changes that cloud.
"""

import pytest

from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.gcp.provider import CLOUD
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.model.inventory import RUN_IS_OVER
from gpu_tui.operations.observe import ask_cloud
from tests.user import wait_until

FIXED = {"scale.count": 2, "scale.min": None, "scale.max": None}
FLEX = {"node.pricing": ["flex-start"]}
REGION = "us-central1"
ZONES = [f"{REGION}-{letter}" for letter in "abc"]  # those that sell L4
DAY = 86400


def listed(lab):
    return ask_cloud(lab.home, lab.record.spec)


def running(lab, count):
    def nodes():
        found = listed(lab)
        return found.running == len(found.nodes) == count and found.nodes

    return wait_until(nodes, f"{count} running nodes")


def days_left(lab, world):
    return {round((node.ends - world.now()) / DAY) for node in lab.record.nodes}


def harm_of(review):
    return max(change.harm for change in review.changes)


def ends_with_nothing(lab, world):
    lab.do("destroy")
    assert world.is_empty()


def a_flex_group_runs_once_and_up_asks_again(lab, world):
    review = lab.do()
    assert "DELETES each flex-start node 7d after it starts" in " ".join(review.warnings)
    first = running(lab, 2)
    assert {node.machine.pricing for node in first} == {"flex-start"}
    assert not any(lab.record.spec.is_outdated(node.machine) for node in first)
    assert days_left(lab, world) == {7}
    assert lab.is_settled()

    refusal = lab.attempt("scale", count=3)[1]
    assert (refusal.exit_status, "come and end together" in refusal.message) == (2, True)
    assert harm_of(lab.edit({"gcp.run_limit": "2d"})) == Harm.NONE
    assert (running(lab, 2), world.requests()) == (first, 1)

    world.let_pass(8 * DAY)
    over = listed(lab)
    assert (over.nodes, over.queue, over.problem) == ((), "", RUN_IS_OVER)
    assert harm_of(lab.do()) == Harm.NONE
    assert not set(running(lab, 2)) & set(first)
    assert (days_left(lab, world), world.requests()) == ({2}, 1)
    ends_with_nothing(lab, world)


def a_queued_request_is_recovered_and_destroyed(lab, world, user, kill):
    world.stock_out(ZONES)
    lab.save()
    kill()
    said = user.run("recover", "lab", "--yes").text
    assert "will be adopted" in said
    assert "still queued, and bills once granted" in said
    queued = wait_until(lambda: "last reason" in (found := listed(lab)).queue and found)
    assert "request for 2 nodes" in queued.queue and "enough resources" in queued.queue
    assert (queued.nodes, queued.problem, world.requests()) == ((), "", 1)
    assert current_hourly(lab.record) == 0
    assert lab.is_settled()
    lab.keys["gcp.run_limit"] = "1d"  # which the waiting request could not take
    replaced = {change.title for change in lab.review().changes if change.op == "replace"}
    assert replaced == {"template", "managed group", "flex-start request"}
    ends_with_nothing(lab, world)


def flex_vms_end_and_up_gives_their_disks_to_new_ones(lab, world):
    lab.keys |= {"node.data_disk_gb": 50, "gcp.run_limit": "1d"}
    assert "Data disks outlive the run" in " ".join(lab.do().warnings)
    (first,), disks = running(lab, 1), lab.cloud.look().data_disks
    assert (first.machine.pricing, days_left(lab, world)) == ("flex-start", {1})
    assert lab.is_settled()
    assert "runs once" in lab.attempt("stop")[1].message

    world.let_pass(2 * DAY)
    assert listed(lab).nodes == ()
    assert [(change.op, change.name) for change in lab.do().changes] == [("create", "node-0")]
    assert (running(lab, 1)[0].id != first.id, lab.cloud.look().data_disks) == (True, disks)
    world.let_pass(2 * DAY)
    ends_with_nothing(lab, world)


def a_flex_pool_queues_for_its_pods_and_holds_up_no_change(lab, world):
    lab.keys |= {"scale.min": 0}
    lab.do()
    assert (listed(lab).nodes, listed(lab).queue) == ((), "")
    world.stock_out(ZONES)
    lab.cloud.keep_busy()
    queued = wait_until(lambda: "last reason" in (found := listed(lab)).queue and found)
    assert queued.problem == ""
    lab.edit({"gcp.tags": ["more"]})
    world.stock_out([])
    nodes = running(lab, 2)
    assert {node.machine.pricing for node in nodes} == {"flex-start"}
    assert {round((node.ends - world.now()) / DAY) for node in nodes} == {7}
    assert lab.is_settled()
    ends_with_nothing(lab, world)


def a_regional_group_lands_in_one_zone_that_has_stock(lab, world):
    world.stock_out(ZONES[:1])
    lab.do()
    first = running(lab, 2)
    assert (lab.record.spec.location, list(lab.record.spec.zones)) == (REGION, ZONES)
    assert {node.machine.location for node in first} == {ZONES[1]}
    assert not any(lab.record.spec.is_outdated(node.machine) for node in first)
    assert current_hourly(lab.record) == pytest.approx(CLOUD.cost(lab.record.spec).hourly(2))
    assert lab.is_settled()

    world.stock_out([])
    lab.do("scale", count=3)
    assert {node.machine.location for node in running(lab, 3)} == {ZONES[1]}
    world.stock_out(ZONES[1:2])
    lab.cloud.keep_busy()
    assert "different zones" in " ".join(lab.do("scale", min=1, max=4).warnings)
    grown = running(lab, 4)
    assert set(first) < set(grown)
    assert {node.machine.location for node in grown} == set(ZONES[:2])
    ends_with_nothing(lab, world)


def a_group_moves_only_with_its_loss_reviewed(lab, world):
    lab.do()
    for keys in ({"location": REGION}, FIXED | FLEX, {"location": ZONES[2], "node.pricing": None}):
        before = listed(lab).nodes
        review = lab.edit(keys)
        assert (harm_of(review), review.unexplained) == (Harm.WIPE, "")
        nodes = running(lab, lab.record.spec.profile.scale.fewest)
        assert not set(nodes) & set(before)
        assert not any(lab.record.spec.is_outdated(node.machine) for node in nodes)
    assert world.requests() == 0
    ends_with_nothing(lab, world)
