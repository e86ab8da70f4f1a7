"""A change that fails half-way, or a restored backup, leaves the spec and the cloud apart."""

import shutil

import pytest

from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.environment import local_stacks
from tests.screen import opened
from tests.specs import profile_text
from tests.trouble import fails, serials
from tests.watch.watching import no_watcher

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
EXPIRING = {"limits": {"expires_after": "9h"}, "scale": {"count": 1}}


def test_a_failed_change_does_not_revive_a_stopped_fleets_deadline(user):
    user.up("lab", "gcp", **EXPIRING)
    user.run("stop", "lab", "--yes")
    fails(user, "auth", "scale", "lab", "--count", 2)
    assert (user.record("lab").state, user.record("lab").deadline) == ("failed", None)
    user.run("start", "lab", "--yes")
    assert user.record("lab").deadline


def test_a_failed_stop_keeps_the_deadline_and_it_can_be_extended(user):
    user.up("lab", "gcp", **EXPIRING)
    deadline = user.record("lab").deadline
    fails(user, "auth", "stop", "lab")
    user.run("extend", "lab", "1h")
    assert user.record("lab").deadline == deadline + 3600


def test_stopping_a_partly_created_fleet_makes_no_machine(user):
    user.save("lab", "gcp", scale={"count": 3}, node={"data_disk_gb": 20})
    fails(user, "quota", "up", "lab", allow=1)
    machines, disks = serials(user), serials(user, "Disk")
    user.run("stop", "lab", "--yes")
    assert (serials(user), serials(user, "Disk")) == (machines, disks)
    assert [node.state for node in user.record("lab").nodes] == ["stopped"]
    user.run("start", "lab", "--yes")
    assert len(serials(user)) == 3


def test_the_shared_cap_and_the_review_count_what_a_failed_shrink_left(user):
    user.up("lab", scale={"count": 4})
    user.home.config_file.write_text("max_hourly = 2.2\n")
    fails(user, "auth", "scale", "lab", "--count", 1)
    assert "$2.08 → $0.52" in user.run("preview", "lab").stdout
    user.save("other", scale={"count": 1})
    assert "would be $2.60" in user.run("up", "other", "--yes", status=1).stderr


def test_machines_that_a_restored_state_lacks_are_adopted_and_never_made_twice(user):
    user.up("lab", "ovh")
    stack = local_stacks(user.home) / "lab.json"
    backup = stack.read_bytes()
    user.run("scale", "lab", "--count", 4, "--yes")
    machines = serials(user)
    stack.write_bytes(backup)
    assert "already exist" in user.run("up", "lab", "--yes", status=1).stderr
    assert user.run("recover", "lab", "--yes").stdout.count("will be adopted") == 2
    user.run("up", "lab", "--yes")
    assert serials(user) == machines
    user.run("destroy", "lab", "--yes")
    assert user.things() == []


def test_a_restored_state_is_enough_to_see_a_fleet_and_destroy_it(user, passphrase):
    user.up("lab")
    shutil.rmtree(user.home.fleets)
    shutil.rmtree(user.home.profiles)
    assert [(fleet["name"], fleet["state"]) for fleet in user.json("list")] == [("lab", "deployed")]
    user.home.config_file.write_text("max_hourley = 3\n")  # nor does a typo bar the way
    user.run("destroy", "lab", "--yes")
    assert user.things() == []


def test_a_path_destroys_only_the_fleet_that_it_describes(user, tmp_path):
    ours, namesake = tmp_path / "lab.toml", tmp_path / "user" / "lab.toml"
    ours.write_text(profile_text("linode"))
    namesake.write_text(profile_text("ovh"))
    user.run("up", ours, "--yes")
    assert "is not the profile of" in user.run("destroy", namesake, "--yes", status=1).stderr
    assert len(serials(user)) == 2
    ours.write_text(profile_text("linode", location="us-sea"))
    user.run("destroy", ours, "--yes")
    assert user.things() == []


def test_a_path_replaces_no_namesake_whose_profile_was_deleted(user, tmp_path):
    user.up("lab")
    machines, namesake = serials(user), tmp_path / "lab.toml"
    (user.home.profiles / "lab.toml").unlink()
    for difference in ({"scale": {"count": 1}}, {"node": {"gpus": 2}}):
        namesake.write_text(profile_text(**difference))
        assert "--overwrite" in user.run("up", namesake, "--yes", status=1).stderr
    assert serials(user) == machines
    user.run("up", namesake, "--yes", "--overwrite")
    assert {thing.inputs["type"] for thing in user.things("Instance")} == {"g2-gpu-rtx4000a2-s"}


def test_a_damaged_record_raises_an_alarm_since_its_limits_lapse(user):
    user.up("lab", **EXPIRING)
    folder = FleetFolder(user.home, "lab")
    with folder.locked(timeout=60):  # or a save that is under way would undo the damage
        folder.record_file.write_text("{")
    assert "no limit of it is enforced" in user.run("watch", "--once", status=1).stderr


def test_a_failed_start_leaves_the_clock_paused_until_one_succeeds(user):
    user.up("lab", "gcp", **EXPIRING)
    user.run("stop", "lab", "--yes")
    assert "start lab` completes it" in fails(user, "stockout", "start", "lab")
    assert user.record("lab").deadline is None
    user.run("up", "lab", "--yes")
    assert user.record("lab").deadline


def test_a_stop_that_leaves_a_machine_running_fails_and_recovery_takes_it_in(user):
    user.up("lab", "gcp", node={"data_disk_gb": 20}, scale={"count": 1})
    stack = local_stacks(user.home) / "lab.json"
    backup = stack.read_bytes()
    user.run("scale", "lab", "--count", 2, "--yes")
    stack.write_bytes(backup)
    said = user.run("stop", "lab", "--yes", status=1).stderr
    assert "unknown to Pulumi" in said
    assert "Still running" in said
    assert [node.state for node in user.record("lab").nodes] == ["stopped", "running"]
    recovered = user.run("recover", "lab", "--yes").text
    assert "data-1: adopted" in recovered
    assert "node-1: adopted" in recovered
    assert "Delete them" not in recovered
    user.run("destroy", "lab", "--yes", "--delete-data")
    assert user.things() == []


def test_a_group_keeps_the_nodes_that_recovery_adopted(user):
    with no_watcher(user):
        user.up("lab", "linode", "group")
        stack, profile = local_stacks(user.home) / "lab.json", user.home.profiles / "lab.toml"
        backups = {path: path.read_bytes() for path in (stack, profile)}
        user.run("scale", "lab", "--min", 3, "--yes")
        for path, content in backups.items():
            path.write_bytes(content)
        user.run("recover", "lab", "--yes")
        user.run("up", "lab", "--yes")
    assert len(serials(user)) == 3


async def test_the_list_shows_the_size_and_the_month_that_a_failed_shrink_left(user):
    user.up("lab", scale={"count": 4})
    fails(user, "auth", "scale", "lab", "--count", 1)
    assert "/4/1 failed $2.08" in " ".join(user.run("list").stdout.split())
    async with opened(user.home, size=(200, 50)) as screen:
        await screen.sees("/4/1", "$1,518")
