"""`reboot`, `replace` and `remove`, and which nodes go when a fleet shrinks."""

import pytest

from gpu_tui.sandbox import console
from tests.specs import SHAPES
from tests.trouble import Gate, crash, fails, serials

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
THREE = {"scale": {"count": 3}}
DISKS = {"node": {"data_disk_gb": 50}}
DISK_TYPES = {"gcp": ":Disk", "linode": ":Volume", "ovh": "BlockVolume"}


def machines(user):
    """Return each machine's serial number and how often it was restarted, by name."""
    return {vm.name: (vm.serial, vm.starts) for vm in user.things("Instance")}


def without(found, name):
    return {key: value for key, value in found.items() if key != name}


@pytest.mark.parametrize(("cloud", "kind"), SHAPES)
def test_each_action_touches_the_named_node_alone(user, cloud, kind):
    path = user.save("lab", cloud, kind, **THREE)
    user.run("up", "lab", "--yes")
    before = machines(user)
    first, second, _ = sorted(before)

    assert f"{second}: rebooted" in user.run("reboot", "lab", second, "--yes").stdout
    before[second] = (before[second][0], 1)
    assert machines(user) == before

    user.run("replace", "lab", second, "--yes")
    after = machines(user)
    assert len(after) == 3
    assert set(before.items()) - set(after.items()) == {(second, before[second])}

    assert user.changes("lab") == {}  # on Linode, a pool's new node is behind the firewall

    user.run("remove", "lab", first, "--yes")
    assert machines(user) == without(after, first)
    assert "count = 2" in path.read_text()
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout
    assert user.json("status", "lab", "--check")["ready"] == 2


@pytest.mark.parametrize("cloud", DISK_TYPES)
def test_replace_keeps_the_data_disk_and_remove_asks_before_it_deletes_it(user, cloud):
    user.up("lab", cloud, **DISKS)
    disks, old = serials(user, DISK_TYPES[cloud]), user.record("lab").nodes
    user.run("replace", "lab", "0", "--yes")
    new = user.record("lab").nodes
    assert serials(user, DISK_TYPES[cloud]) == disks
    assert new[0].id != old[0].id  # by which its host key is pinned
    assert new[1] == old[1]
    assert user.changes("lab") == {}
    assert "--delete-data" in user.run("remove", "lab", "0", "--yes", status=2).stderr
    user.run("remove", "lab", "0", "--yes", "--delete-data")
    assert list(user.cloud(DISK_TYPES[cloud])) == [f"{old[1].name}-data"]


def test_a_replacement_that_meets_a_stock_out_can_be_tried_again(user):
    user.up("lab", "gcp", **DISKS)
    disks, (name, other) = serials(user, ":Disk"), sorted(machines(user))
    kept = machines(user)[other]
    fails(user, "stockout", "replace", "lab", name)
    assert (user.record("lab").state, machines(user)) == ("failed", {other: kept})
    assert "replace lab" in user.run("reboot", "lab", name, "--yes", status=1).stderr
    user.run("replace", "lab", name, "--yes")
    assert (user.record("lab").state, len(machines(user))) == ("deployed", 2)
    assert (machines(user)[other], serials(user, ":Disk")) == (kept, disks)


@pytest.mark.parametrize("action", ["replace", "remove"])
def test_a_node_that_was_deleted_in_the_console_can_be_named(user, action):
    user.up("lab")
    console.remove(user.cloud_folder, user.things(":Instance")[0].id)
    (left,) = machines(user)
    user.run(action, "lab", "1" if left.endswith("0") else "0", "--yes")
    assert user.json("status", "lab", "--check")["ready"] == (2 if action == "replace" else 1)


def test_one_node_is_mended_without_finishing_a_failed_change_to_the_others(user):
    user.up("lab", **THREE)
    user.save("lab", node={"startup_script": "echo new"}, **THREE)
    gate = Gate(user, method="delete", error="[500] Oops")
    user.run("up", "lab", "--yes", status=1)
    gate.open()
    before, name = machines(user), min(machines(user))
    user.run("replace", "lab", name, "--yes")
    assert without(machines(user), name) == without(before, name)
    assert user.record("lab").state == "failed"
    assert user.changes("lab") == {"replace": 2}


def test_reboot_starts_a_preempted_node_and_no_other(user):
    user.up("lab", "gcp", node={"spot": True})
    for vm in user.things(":Instance"):
        console.preempt(user.cloud_folder, vm.id)
    assert "stock" in fails(user, "stockout", "reboot", "lab", "0")
    assert user.record("lab").state == "deployed"
    user.run("reboot", "lab", "0", "--yes")
    assert [node.state for node in user.record("lab").nodes] == ["running", "stopped"]
    user.run("replace", "lab", "0", "--yes")
    assert [node.state for node in user.record("lab").nodes] == ["running", "stopped"]


def test_a_replacement_that_is_killed_is_recovered(user):
    user.up("lab", **DISKS)
    disks, gate = serials(user, ":Volume"), Gate(user)
    gate.reach("replace", "lab", "1", held=1)
    crash(user)
    gate.open()
    made = serials(user)
    user.run("recover", "lab", "--yes")
    user.run("up", "lab", "--yes")
    assert (serials(user), serials(user, ":Volume")) == (made, disks)


@pytest.mark.parametrize(("cloud", "kind"), [("linode", "instances"), ("gcp", "group")])
def test_scaling_down_takes_the_unhealthy_node_and_says_that_it_is_busy(user, cloud, kind):
    user.up("lab", cloud, kind, **THREE)
    before = machines(user)
    sick, *others = sorted(before)
    console.lose_gpu(user.cloud_folder, sick)
    console.set_load(user.cloud_folder, "lab", 50)
    assert others[0] not in user.run("scale", "lab", "--count", 2, "--yes").stderr
    assert machines(user) == without(before, sick)
    said = user.run("scale", "lab", "--count", 1, "--yes").stderr
    assert f"GPUs are busy on {others[1]} (50%)" in said
    assert user.changes("lab") == {}
    console.set_load(user.cloud_folder, "lab", 0)
    assert f"GPUs are idle on {others[0]}" in user.run("destroy", "lab", "--yes").stdout


def test_remove_lowers_an_autoscaled_minimum_only_if_it_must(user):
    user.up("lab", "ovh", "group", scale={"min": 2, "max": 4})
    user.run("remove", "lab", "0", "--yes")
    scale = user.record("lab").spec.profile.scale
    assert (scale.min, scale.max, user.changes("lab")) == (1, 4, {})


def test_a_server_is_released_and_leaves_the_profile(user):
    servers = [{"host": f"192.0.2.{n}"} for n in (1, 2)]
    user.up("lab", "hetzner", "servers", servers=servers)
    assert "never orders" in user.run("replace", "lab", "2", "--yes", status=1).stderr
    assert "rebooted" in user.run("reboot", "lab", "2", "--yes").stdout
    assert "released" in user.run("remove", "lab", "1", "--yes").stdout
    assert [node.address for node in user.record("lab").nodes] == ["192.0.2.2"]
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout


def test_what_has_no_meaning_is_refused_plainly(user):
    user.up("lab", "gcp", **THREE)
    user.run("remove", "lab", "0", "--yes")
    before = machines(user)
    for words, status, said in (
        (("remove", "lab", "1", "2"), 1, "no node"),
        (("remove", "lab", "0"), 2, "No node's name ends in -0"),  # not the node that ranks first
        (("replace", "lab", ""), 2, "empty"),
        (("reboot", "lab", "nine"), 2, "There is no node"),
        (("reboot", "lab"), 2, "NODE"),
    ):
        assert said in user.run(*words, "--yes", status=status).stderr
    assert machines(user) == before
    user.run("stop", "lab", "--yes")
    assert "is stopped" in user.run("reboot", "lab", "1", "--yes", status=1).stderr


def test_a_data_disk_is_not_given_up_because_its_node_is_preempted(user):
    user.up("lab", "gcp", node={"spot": True, "data_disk_gb": 50})
    console.preempt(user.cloud_folder, user.cloud(":Instance")[min(machines(user))])
    assert (
        "permanently: data-1." in user.run("scale", "lab", "--count", 1, "--yes", status=2).stderr
    )


def test_remove_says_that_the_users_own_file_is_left_as_it_is(user, tmp_path):
    path = user.save("lab").rename(tmp_path / "lab.toml")
    user.run("up", path, "--yes")
    assert str(path) in user.run("remove", "lab", "0", "--yes").stderr
