"""A node that a change has not reached is shown and billed as what it is.

The sums are tested in `core/test_pricing.py`. These check that each operation sees the machines.
"""

import pytest

from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import load_ledger
from gpu_tui.sandbox import console
from gpu_tui.sandbox.schema import take_inputs
from gpu_tui.sandbox.store import transaction
from tests.core.fleets import BIG, SMALL, SPOT, machine, price
from tests.screen import opened
from tests.trouble import Gate, crash, fails, serials, settled

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
BUSY = "The host is busy"


def _price(cloud, *nodes):
    return pytest.approx(price(*nodes, cloud=cloud))


def _hourly(user):
    """The same by `status` and in the ledger."""
    hourly = user.json("status", "lab")["hourly"]
    usage = load_ledger(FleetFolder(user.home, "lab")).usage
    assert sum(each.hourly for each in usage if each.end is None) == pytest.approx(hourly)
    return hourly


@pytest.mark.parametrize("cloud", ["gcp", "linode", "ovh"])
def test_a_resize_that_reached_one_of_two_nodes(user, cloud):
    user.up("lab", cloud, node=SMALL)
    machines = serials(user)
    user.save("lab", cloud, node=BIG)
    second = Gate(user, method="update", name="-1", after=False)
    first = Gate(user, method="update", name="-0").reach("up", "lab", held=1)
    second.wait_for(1)
    first.open()
    second.fail(BUSY)
    assert (settled(user), serials(user)) == ("failed", machines)
    assert f"1 outdated node is {machine(SMALL, cloud)}." in user.run("status", "lab").stdout
    assert _hourly(user) == _price(cloud, BIG, SMALL)
    user.run("up", "lab", "--yes")
    assert _hourly(user) == _price(cloud, BIG, BIG)
    assert "still" not in user.run("status", "lab").text


async def test_a_failed_move_to_a_cheaper_machine_lowers_no_price(user):
    user.up("lab", "gcp", node=BIG)
    user.save("lab", "gcp", node=SMALL)
    fails(user, "auth", "up", "lab")
    assert _hourly(user) == _price("gcp", BIG, BIG)
    assert "4×L4→1×L4" in user.run("list").stdout
    async with opened(user.home, read_only=True) as screen:
        await screen.step("enter", "2 outdated nodes are g2-standard-48 (4×L4) in us-central1-a.")
    user.run("stop", "lab", "--yes")
    assert "2 outdated nodes are g2-standard-48" in user.run("status", "lab").stdout
    user.up("lab", "gcp", node=BIG)
    assert _hourly(user) == _price("gcp", BIG, BIG)
    assert "still" not in user.run("status", "lab").text


def test_nodes_that_were_replaced_before_a_crash_have_the_new_price(user):
    user.up("lab", "gcp", node=SPOT)
    user.save("lab", "gcp")
    Gate(user).reach("up", "lab")
    crash(user)
    assert "2 outdated nodes may be Spot" in user.run("status", "lab").stdout
    user.run("recover", "lab", "--yes")
    assert _hourly(user) == _price("gcp", {}, {})


def test_a_managed_groups_nodes_keep_their_price_until_it_removes_them(user):
    user.up("lab", "gcp", "group", node=BIG, scale={"min": 1, "max": 2})
    user.run("sandbox", "load", "lab", 90)  # it grows, and nobody looks
    assert len(user.record("lab").nodes) == 1
    said = user.up("lab", "gcp", "group", node=SMALL, scale={"min": 1, "max": 3}).text
    assert "keep their machine and its price" in said
    assert _hourly(user) == _price("gcp", BIG, BIG, SMALL)
    assert "$8.77" in user.run("list").stdout
    assert user.run("status", "lab").stdout.count("g2-standard-48 (outdated)") == 2
    for name in [n["name"] for n in user.json("status", "lab")["nodes"] if n["outdated"]]:
        console.remove(user.home.sandbox_cloud, name)
    assert _hourly(user) == _price("gcp", SMALL, SMALL, SMALL)


def test_an_outdated_node_is_held_to_its_own_gpus(user):
    user.up("lab", "gcp", "group", node=SMALL, scale={"count": 1})
    user.up("lab", "gcp", "group", node=BIG, scale={"count": 2})
    nodes = user.json("status", "lab")["nodes"]
    assert [(node["state"], len(node["gpus"])) for node in nodes] == [("ready", 1), ("ready", 4)]
    hostfile = user.run("export", "lab", "--as", "hostfile").stdout
    assert hostfile.split()[1::2] == ["slots=1", "slots=4"]


def test_a_pool_has_its_new_price_only_once_the_change_has_worked(user):
    user.up("lab", "gcp", "kubernetes", node=BIG, scale={"count": 1})
    before = _hourly(user)
    user.save("lab", "gcp", "kubernetes", node=SMALL, scale={"count": 1})
    Gate(user, "NodePool", "delete", error=BUSY)
    user.run("up", "lab", "--yes", status=1)
    assert (user.record("lab").state, _hourly(user)) == ("failed", before)
    assert [len(node["gpus"]) for node in user.json("status", "lab")["nodes"]] == [4]
    user.run("up", "lab", "--yes")
    assert _hourly(user) == pytest.approx(before - price(BIG) + price(SMALL))


def test_outdated_nodes_that_nobody_has_seen_count_in_the_review_and_under_the_cap(user):
    bounds = {"min": 1, "max": 3}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.run("sandbox", "load", "lab", 90)
    user.save("lab", "gcp", "group", node=SMALL, scale=bounds, limits={"max_hourly": 6})
    said = " ".join(user.run("up", "lab", "--yes", status=1).text.split())
    assert "3 outdated nodes are g2-standard-48" in said
    assert "its cost at its maximum is $12.06" in said


async def test_a_group_that_grows_during_the_review_gets_past_no_cap(user):
    bounds = {"min": 1, "max": 3}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.save("lab", "gcp", "group", node=SMALL, scale=bounds, limits={"max_hourly": 6})
    async with opened(user.home) as screen:
        await screen.step("u", "1 outdated node is")
        user.run("sandbox", "load", "lab", 90)
        await screen.step("y", "over its cap")
    assert user.record("lab").spec.offer.gpus == 4


def test_after_a_failed_move_nodes_are_said_to_stay_only_where_they_do(user):
    user.up("lab", "gcp", "group", node=BIG)
    user.save("lab", "gcp", "group", node=SMALL, location="us-central1-b")
    fails(user, "auth", "up", "lab")
    assert "keep their machine" not in user.run("preview", "lab").text
    user.save("lab", "gcp", "group", node=SMALL)
    assert "1 outdated node is g2-standard-48" in " ".join(user.run("preview", "lab").text.split())


def test_a_pool_that_a_failed_replacement_deleted_has_no_nodes(user):
    user.up("lab", "gcp", "kubernetes", node={"spot": True})
    assert len(user.record("lab").nodes) == 1
    user.save("lab", "gcp", "kubernetes")
    Gate(user, "NodePool", error=BUSY)
    said = user.run("up", "lab", "--yes", status=1).text
    assert "now has 0 nodes" in said
    assert "still Spot" not in said


def test_a_move_that_left_both_groups_prices_each_ones_nodes(user):
    user.up("lab", "gcp", "group", node=BIG, scale={"count": 1})
    user.save("lab", "gcp", "group", node=SMALL, scale={"count": 1}, location="us-central1-b")
    Gate(user, "", "delete", error=BUSY)
    assert "now has 2 nodes" in user.run("up", "lab", "--yes", status=1).text
    assert _hourly(user) == _price("gcp", BIG, SMALL)


def test_a_review_says_when_it_could_not_count_the_outdated_nodes(user):
    user.up("lab", "gcp", "group", node=BIG)
    user.save("lab", "gcp", "group", node=SMALL)
    assert "count as last seen" not in user.run("preview", "lab").text
    console.set_fault(user.home.sandbox_cloud, "auth")
    assert "count as last seen" in user.run("preview", "lab").text


def test_a_vm_resized_in_the_console_counts_at_its_price_under_the_cap(user):
    user.up("lab", "gcp", node=SMALL, scale={"count": 1}, limits={"max_hourly": 5})
    (vm,) = user.things(":Instance")
    with transaction(user.home.sandbox_cloud) as store:
        take_inputs(vm, vm.inputs | {"machineType": machine(BIG).type})
        store.put(vm)
    refused = user.run("scale", "lab", "--count", 3, "--yes", status=1).text
    assert f"${price(BIG, SMALL, SMALL):.2f}" in refused
    assert f"Resized outside Pulumi: {vm.name}" in refused
    user.run("refresh", "lab", "--yes")
    user.run("up", "lab", "--yes")
    assert _hourly(user) == pytest.approx(price(SMALL))
