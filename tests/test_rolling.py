"""`up --rolling`."""

import pytest

from gpu_tui.fleets.history import Follower
from gpu_tui.fleets.journal import journals
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.sandbox import console
from tests.test_one_node import DISK_TYPES, machines
from tests.trouble import Gate, crash, fails, serials, settled
from tests.user import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
ROLL = ("up", "lab", "--rolling")
TWO = {"scale": {"count": 2}}


def script(text, **node):
    return {"node": {"startup_script": f"echo {text}", **node}, **TWO}


def node_steps(user):
    """Return the last operation's creates (+) and deletes (-) of nodes, in order."""
    steps = Follower(journals(FleetFolder(user.home, "lab"))[-1]).catch_up().progress.steps
    signs = {"create": "+", "delete": "-"}
    of_nodes = (step for step in steps if "Instance::" in step.urn or "Node::" in step.urn)
    return "".join(signs.get(step.op.partition("-")[0], "") for step in of_nodes)


@pytest.mark.parametrize("cloud", DISK_TYPES)
def test_each_new_node_comes_before_an_old_one_goes(user, cloud):
    user.up("lab", cloud, **script("one"))
    old = serials(user)
    user.save("lab", cloud, **script("two"))
    assert "made first" in user.run(*ROLL, "--yes").stdout
    assert node_steps(user) == "+-+-"
    assert len(serials(user) - old) == len(serials(user)) == 2
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout


@pytest.mark.parametrize("cloud", DISK_TYPES)
def test_nodes_with_data_disks_are_replaced_in_turn_and_keep_them(user, cloud):
    user.up("lab", cloud, **script("one", data_disk_gb=50))
    old, disks = serials(user), serials(user, DISK_TYPES[cloud])
    user.save("lab", cloud, **script("two", data_disk_gb=50))
    user.run(*ROLL, "--yes")
    assert node_steps(user) == "-+-+"
    assert (serials(user) & old, serials(user, DISK_TYPES[cloud])) == (set(), disks)
    assert "Nothing to do" in user.run(*ROLL, "--yes").stdout


@pytest.mark.parametrize("limit", ["quota", "cap"])
def test_without_room_for_one_more_the_old_node_goes_first(user, limit):
    limits = {"limits": {"max_hourly": 1.2}} if limit == "cap" else {}
    user.up("lab", **script("one"), **limits)
    old = serials(user)
    if limit == "quota":
        console.set_fault(user.cloud_folder, "quota", allow=2)
    user.save("lab", **script("two"), **limits)
    assert "No room for one node more" in user.run(*ROLL, "--yes").stdout
    assert len(serials(user) - old) == len(serials(user)) == 2


def test_a_stock_out_halts_it_with_every_old_node_running(user):
    user.up("lab", **script("one"))
    before = machines(user)
    console.set_fault(user.cloud_folder, "stockout")
    user.save("lab", **script("two"))
    assert "up --rolling lab` completes it" in user.run(*ROLL, "--yes", status=1).text
    assert machines(user) == before
    console.set_fault(user.cloud_folder, "none")
    user.run(*ROLL, "--yes")
    assert len(set(machines(user).values()) - set(before.values())) == 2


@pytest.mark.parametrize("disk", [{}, {"data_disk_gb": 50}])
def test_it_halts_at_the_first_node_that_is_not_ready(user, disk):
    user.up("lab", "gcp", **script("one", **disk))
    old, gate = serials(user), Gate(user)
    user.save("lab", "gcp", **script("bad", **disk))
    gate.reach(*ROLL, held=1)
    (new,) = (vm for vm in user.things(":Instance") if vm.serial not in old)
    console.lose_gpu(user.cloud_folder, new.name)
    gate.open()
    wait_until(lambda: "GPU missing" in user.run("logs", "lab").stdout, "the fault to be seen")
    user.let_pass(200)
    assert settled(user) == "failed"
    assert f"halted. {new.name}: GPU missing" in user.record("lab").failure.message
    left = serials(user) & old
    assert len(left) == (1 if disk else 2)

    user.save("lab", "gcp", **script("one", **disk))  # back to what worked
    user.run(*ROLL, "--yes")
    assert serials(user) & old == left
    assert user.json("status", "lab", "--check")["ready"] == len(serials(user)) == 2


@pytest.mark.parametrize(
    ("cloud", "disk", "call"),
    [("linode", {}, "create"), ("gcp", {"data_disk_gb": 50}, "delete"), ("ovh", {}, "delete")],
)
def test_it_resumes_after_a_kill(user, cloud, disk, call):
    user.up("lab", cloud, **script("one", **disk))
    old, disks = serials(user), serials(user, DISK_TYPES[cloud])
    user.save("lab", cloud, **script("two", **disk))
    gate = Gate(user, method=call, after=call == "create")
    gate.reach(*ROLL, held=1)
    crash(user)
    gate.open()
    made = serials(user) - old
    assert "up --rolling lab" in user.run("recover", "lab", "--yes").stdout
    user.run(*ROLL, "--yes")
    assert "--" not in node_steps(user)
    assert made <= serials(user)
    assert len(serials(user) - old) == len(serials(user)) == 2
    assert serials(user, DISK_TYPES[cloud]) == disks
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout


def test_a_change_that_no_template_holds_rolls_too(user):
    user.up("lab", "gcp")
    before = machines(user)
    user.save("lab", "gcp", gcp={"service_account": "own@p.iam.gserviceaccount.com"})
    gate = Gate(user, method="update")
    gate.reach(*ROLL, held=1)
    assert sorted(starts for _, starts in machines(user).values()) == [0, 1]
    gate.open()
    assert settled(user) == "deployed"
    assert machines(user) == {name: (serial, 1) for name, (serial, _) in before.items()}
    assert user.changes("lab") == {}


def test_a_managed_group_remakes_its_outdated_nodes_in_turn(user):
    user.up("lab", "gcp", "group", **script("one"))
    old = serials(user)
    user.up("lab", "gcp", "group", **script("two"))
    assert serials(user) == old
    user.run(*ROLL, "--yes")
    assert node_steps(user) == "-+-+"
    new = serials(user)
    assert len(new - old) == len(new) == 2
    assert "Nothing to do" in user.run(*ROLL, "--yes").stdout
    user.save("lab", "gcp", "group", **script("three"))
    user.run(*ROLL, "--yes")
    assert len(serials(user) - new) == 2


def test_a_pool_rolls_by_its_cloud_or_not_at_all(user):
    user.save("lab", "gcp", "kubernetes", **TWO)
    user.run(*ROLL, "--yes")  # with nothing to spare, it is a plain `up`
    user.save("lab", "gcp", "kubernetes", node={"spot": True}, **TWO)
    assert "--rolling cannot be used" in user.run(*ROLL, "--yes", status=2).stderr
    user.save("lab", "gcp", "kubernetes", node={"disk_gb": 200}, **TWO)
    assert "itself drains" in user.run(*ROLL, "--yes").stdout


def test_adopted_servers_run_a_new_script_in_turn(user):
    servers = [{"host": f"192.0.2.{n}"} for n in (1, 2)]
    user.up("lab", "hetzner", "servers", servers=servers, node={"startup_script": "echo one"})
    user.save("lab", "hetzner", "servers", servers=servers, node={"startup_script": "echo two"})
    said = user.run(*ROLL, "--yes").stdout
    assert said.index("192-0-2-1: updated") < said.index("Node 2 of 2") < said.index("2: updating")
    assert user.changes("lab") == {}


@pytest.mark.parametrize("disk", [{}, {"data_disk_gb": 50}])
def test_a_new_node_that_never_answers_goes_before_any_that_works(user, disk):
    user.up("lab", **script("one", **disk))
    old, gate = serials(user), Gate(user)
    user.save("lab", **script("bad", **disk))
    gate.reach(*ROLL, "--timeout", "1s", held=1)
    (bad,) = (vm for vm in user.things(":Instance") if vm.serial not in old)
    user.run("sandbox", "fault", "ssh", "--node", bad.name)
    gate.open()
    assert settled(user) == "failed"
    working = serials(user) & old
    user.save("lab", **script("two", **disk))
    gate = Gate(user, method="delete")
    gate.reach(*ROLL, held=1)
    assert serials(user) == working
    console.set_fault(user.cloud_folder, "none")  # it holds for the name, which may be used again
    gate.open()
    assert settled(user) == "deployed"


def test_trying_again_in_a_stock_out_takes_no_second_node_from_a_group(user):
    bounds = {"scale": {"min": 1, "max": 3}}
    user.up("lab", "gcp", "group", **bounds)
    console.set_load(user.cloud_folder, "lab", 95)
    user.save("lab", "gcp", "group", node={"gpu": "T4"}, **bounds)
    console.set_fault(user.cloud_folder, "stockout")
    for _ in range(2):
        assert "stock" in user.run(*ROLL, "--yes", status=1).stderr
        assert len(serials(user)) == 2


def test_a_halted_rollout_shows_after_other_changes_and_remove_still_shrinks(user):
    user.up("lab", **script("one"))
    user.save("lab", **script("two"))
    fails(user, "stockout", *ROLL)
    user.run("remove", "lab", "0", "--yes")
    assert user.record("lab").spec.profile.scale.count == len(serials(user)) == 1
    user.run("scale", "lab", "--count", 2, "--yes")
    assert "up --rolling lab" in user.json("list")[0]["problem"]
