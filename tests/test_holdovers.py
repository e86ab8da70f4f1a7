"""A node that a change has not reached is shown and billed as what it is."""

import pytest

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import load_ledger
from gpu_tui.sandbox import console
from tests.screen import opened
from tests.specs import spec_of
from tests.trouble import Gate, crash, fails, serials, settled

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
BIG, SMALL = {"gpus": 4}, {"gpus": 1}


def _price(cloud, *nodes):
    specs = [spec_of(cloud, node=node) for node in nodes]
    return pytest.approx(sum(cloud_of(spec).cost(spec).hourly(1) for spec in specs))


def _hourly(user):
    """The same by `status` and in the ledger."""
    hourly = user.json("status", "lab")["hourly"]
    usage = load_ledger(FleetFolder(user.home, "lab")).usage
    assert sum(each.hourly for each in usage if each.end is None) == pytest.approx(hourly)
    return hourly


# The refusal waits for the first node, since Pulumi begins no step after a failure.
UPDATES_ONE_NODE = """
import threading
from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox.cloud import SimulatedCloud

first_is_done = threading.Event()

def update(self, token, resource_id, old, new, real=SimulatedCloud.update):
    name = new.get("label", new.get("name", ""))
    if name.endswith("-1"):
        first_is_done.wait(90)
        raise GpuTuiError("The host is busy")
    answer = real(self, token, resource_id, old, new)
    if name.endswith("-0"):
        first_is_done.set()
    return answer

SimulatedCloud.update = update
"""


@pytest.mark.parametrize("cloud", ["gcp", "linode", "ovh"])
def test_a_resize_that_reached_one_of_two_nodes(user, cloud):
    user.up("lab", cloud, node=SMALL)
    machines = serials(user)
    user.save("lab", cloud, node=BIG)
    halfway = user.with_worker_running(UPDATES_ONE_NODE)
    said = user.run("up", "lab", "--yes", status=1, **halfway).text
    assert serials(user) == machines
    assert f"1 node is still {spec_of(cloud, node=SMALL).template.machine}." in " ".join(
        said.split()
    )
    assert _hourly(user) == _price(cloud, BIG, SMALL)
    user.run("up", "lab", "--yes")
    assert _hourly(user) == _price(cloud, BIG, BIG)
    assert "still" not in user.run("status", "lab").text


async def test_a_failed_move_to_a_cheaper_machine_lowers_no_price_and_frees_no_cap(user):
    user.up("lab", "gcp", node=BIG)
    user.save("lab", "gcp", node=SMALL)
    fails(user, "auth", "up", "lab")
    assert _hourly(user) == _price("gcp", BIG, BIG)
    assert "4×L4→1×L4" in user.run("list").stdout
    async with opened(user.home, read_only=True) as screen:
        await screen.step("enter", "2 nodes are still g2-standard-48 (4×L4) in us-central1-a.")
    user.home.config_file.write_text("max_hourly = 5\n")
    user.save("other", "gcp", scale={"count": 1})
    assert "over the cap" in user.run("up", "other", "--yes", status=1).stderr
    user.home.config_file.unlink()

    user.run("stop", "lab", "--yes")
    assert "2 nodes are still g2-standard-48" in user.run("status", "lab").stdout
    user.up("lab", "gcp", node=BIG)
    assert _hourly(user) == _price("gcp", BIG, BIG)
    assert "still" not in user.run("status", "lab").text


def test_nodes_that_were_replaced_before_a_crash_have_the_new_price(user):
    spot = {"spot": True}
    user.up("lab", "gcp", node=spot)
    user.save("lab", "gcp")
    Gate(user).reach("up", "lab")
    crash(user)
    assert "2 nodes may still be Spot" in user.run("status", "lab").stdout
    user.run("recover", "lab", "--yes")
    assert _hourly(user) == _price("gcp", {}, {})


def test_a_failed_replacement_leaves_spot_nodes_at_their_price(user):
    spot = {"spot": True}
    user.up("lab", "gcp", node=spot)
    user.save("lab", "gcp")
    fails(user, "auth", "up", "lab")
    assert (user.record("lab").state, _hourly(user)) == ("failed", _price("gcp", spot, spot))


def test_a_managed_groups_nodes_keep_their_price_until_it_removes_them(user):
    user.up("lab", "gcp", "group", node=BIG, scale={"min": 1, "max": 2})
    user.run("sandbox", "load", "lab", 90)  # it grows, and nobody looks
    assert len(user.record("lab").nodes) == 1
    said = user.up("lab", "gcp", "group", node=SMALL, scale={"min": 1, "max": 3}).text
    assert "keep their machine and its price" in said
    assert _hourly(user) == _price("gcp", BIG, BIG, SMALL)
    user.up("lab", "gcp", "group", node=SMALL, scale={"min": 1, "max": 3}, labels={"team": "a"})
    assert _hourly(user) == _price("gcp", BIG, BIG, SMALL)
    for name in [n["name"] for n in user.json("status", "lab")["nodes"] if n["outdated"]]:
        console.remove(user.home.sandbox_cloud, name)
    assert _hourly(user) == _price("gcp", SMALL, SMALL, SMALL)


def test_a_group_makes_its_former_nodes_until_the_change_has_worked(user):
    for node in (BIG, SMALL):
        user.up("lab", "gcp", "group", node=BIG)
        user.save("lab", "gcp", "group", node=SMALL)
        fails(user, "auth", "up", "lab")
        user.run("sandbox", "load", "lab", 90)
        if node == BIG:  # else the next `up` is the first to see that it has grown
            assert _hourly(user) == _price("gcp", BIG, BIG, BIG)
        user.up("lab", "gcp", "group", node=node, scale={"min": 1, "max": 4})
        assert _hourly(user) == _price("gcp", BIG, BIG, BIG, node)
        user.run("sandbox", "load", "lab", 0)
        user.run("destroy", "lab", "--yes")


def test_a_groups_former_nodes_count_in_the_review_and_under_the_caps(user):
    user.up("lab", "gcp", "group", node=BIG, scale={"count": 2})
    user.home.config_file.write_text("max_hourly = 9\n")
    user.save("lab", "gcp", "group", node=SMALL, scale={"count": 2}, limits={"max_hourly": 3})
    assert "its cost at its maximum is $8.04" in user.run("up", "lab", "--yes", status=1).stderr
    user.up("lab", "gcp", "group", node=SMALL, scale={"count": 2})
    said = user.run("scale", "lab", "--count", 10, "--yes", status=1).text
    assert "$8.04 → $13.84" in said
    assert "over the cap of $9.00/h" in said
    user.run("scale", "lab", "--count", 1, "--yes")


def test_a_former_node_is_held_to_its_own_gpus(user):
    user.up("lab", "gcp", "group", node=SMALL, scale={"count": 1})
    user.up("lab", "gcp", "group", node=BIG, scale={"count": 2})
    nodes = user.json("status", "lab")["nodes"]
    assert [(node["state"], len(node["gpus"])) for node in nodes] == [("ready", 1), ("ready", 4)]
    hostfile = user.run("export", "lab", "--as", "hostfile").stdout
    assert hostfile.split()[1::2] == ["slots=1", "slots=4"]


def test_a_pool_has_its_new_price_only_once_the_change_has_worked(user):
    def fees_and(node):
        spec = spec_of("gcp", "kubernetes", node=node)
        return pytest.approx(cloud_of(spec).cost(spec).hourly(1))

    user.up("lab", "gcp", "kubernetes", node=BIG, scale={"count": 1})
    user.save("lab", "gcp", "kubernetes", node=SMALL, scale={"count": 1})
    terminal = user.terminal("up", "lab")
    terminal.answer("Apply this?")
    console.set_fault(user.home.sandbox_cloud, "auth")  # only now, since its review asks the cloud
    terminal.answer("[y/N]", "y\n")
    assert terminal.status() == 1
    console.set_fault(user.home.sandbox_cloud, "none")
    assert (user.record("lab").state, _hourly(user)) == ("failed", fees_and(BIG))
    assert [len(node["gpus"]) for node in user.json("status", "lab")["nodes"]] == [4]
    user.run("up", "lab", "--yes")
    assert _hourly(user) == fees_and(SMALL)


def test_former_nodes_that_nobody_has_seen_count_in_the_review_and_under_the_cap(user):
    bounds = {"min": 1, "max": 3}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.run("sandbox", "load", "lab", 90)
    user.save("lab", "gcp", "group", node=SMALL, scale=bounds, limits={"max_hourly": 6})
    said = " ".join(user.run("up", "lab", "--yes", status=1).text.split())
    assert "3 nodes are still g2-standard-48" in said
    assert "its cost at its maximum is $12.06" in said


async def test_a_group_that_grows_during_the_review_gets_past_no_cap(user):
    bounds = {"min": 1, "max": 3}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.save("lab", "gcp", "group", node=SMALL, scale=bounds, limits={"max_hourly": 6})
    async with opened(user.home) as screen:
        await screen.step("u", "1 node is still")
        user.run("sandbox", "load", "lab", 90)
        await screen.step("y", "over its cap")
    assert user.record("lab").spec.offer.gpus == 4


def test_nodes_that_a_group_adds_just_before_a_change_reaches_it_are_former_ones(user):
    bounds = {"min": 1, "max": 3}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.save("lab", "gcp", "group", node=SMALL, scale=bounds)
    gate = Gate(user, "InstanceTemplate").reach("up", "lab", held=1)
    user.run("sandbox", "load", "lab", 90)
    gate.open()
    assert settled(user) == "deployed"
    assert _hourly(user) == _price("gcp", BIG, BIG, BIG)


def test_after_a_failed_move_nodes_are_said_to_stay_only_where_they_do(user):
    user.up("lab", "gcp", "group", node=BIG)
    user.save("lab", "gcp", "group", node=SMALL, location="us-central1-b")
    fails(user, "auth", "up", "lab")
    assert "keep their machine" not in user.run("preview", "lab").text
    user.save("lab", "gcp", "group", node=SMALL)
    assert "1 node is still g2-standard-48" in " ".join(user.run("preview", "lab").text.split())


def test_a_groups_price_range_holds_its_former_nodes(user):
    bounds = {"min": 1, "max": 10}
    user.up("lab", "gcp", "group", node=BIG, scale=bounds)
    user.up("lab", "gcp", "group", node=SMALL, scale=bounds)
    assert "$4.02–$10.55" in user.run("list").stdout
    said = user.up("lab", "gcp", "group", node=SMALL, scale=bounds, labels={"team": "a"}).text
    assert "$4.02–$10.55" in said
    assert "$7.25" not in said


MAKES_NO_POOL = """
from gpu_tui.base.errors import GpuTuiError
from gpu_tui.sandbox.cloud import SimulatedCloud

def create(self, token, *rest, real=SimulatedCloud.create):
    if token.endswith("NodePool"):
        raise GpuTuiError("The host is busy")
    return real(self, token, *rest)

SimulatedCloud.create = create
"""


def test_a_pool_that_a_failed_replacement_deleted_has_no_nodes(user):
    user.up("lab", "gcp", "kubernetes", node={"spot": True})
    assert len(user.record("lab").nodes) == 1
    user.save("lab", "gcp", "kubernetes")
    said = user.run("up", "lab", "--yes", status=1, **user.with_worker_running(MAKES_NO_POOL)).text
    assert "now has 0 nodes" in said
    assert "still Spot" not in said


def test_a_move_that_left_both_groups_prices_each_ones_nodes(user):
    user.up("lab", "gcp", "group", node=BIG, scale={"count": 1})
    user.save("lab", "gcp", "group", node=SMALL, scale={"count": 1}, location="us-central1-b")
    deletes_nothing = user.with_worker_running("""
        from gpu_tui.base.errors import GpuTuiError
        from gpu_tui.sandbox.cloud import SimulatedCloud

        def delete(*arguments):
            raise GpuTuiError("The host is busy")

        SimulatedCloud.delete = delete
    """)
    assert "now has 2 nodes" in user.run("up", "lab", "--yes", status=1, **deletes_nothing).text
    assert _hourly(user) == _price("gcp", BIG, SMALL)


def test_a_review_says_when_it_could_not_count_the_former_nodes(user):
    user.up("lab", "gcp", "group", node=BIG)
    user.save("lab", "gcp", "group", node=SMALL)
    assert "counted as last seen" not in user.run("preview", "lab").text
    console.set_fault(user.home.sandbox_cloud, "auth")
    assert "counted as last seen" in user.run("preview", "lab").text
