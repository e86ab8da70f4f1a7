"""The deadline that Google holds, in the sandbox. No watcher runs unless a test says so."""

import json

import pytest

from gpu_tui.operations.environment import local_stacks
from gpu_tui.sandbox import console
from gpu_tui.sandbox.gcp_scheduler import API_OFF, project_in
from gpu_tui.sandbox.store import transaction
from tests.released import released_code
from tests.screen import opened
from tests.trouble import Gate, crash, fails, serials
from tests.user import User
from tests.watch.watching import check, no_watcher

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]

HOUR = 3600
EXPIRES = {"expires_after": "2h"}
ONE = {"count": 1}


@pytest.fixture(autouse=True)
def computer_is_off(user):
    with no_watcher(user):
        yield


def running(user):
    vms = user.things("Instance")
    return sum(vm.outputs.get("currentStatus", "RUNNING") == "RUNNING" for vm in vms)


def scheduled(user):
    with transaction(user.cloud_folder) as store, project_in(store) as project:
        return project


def turn_api_off(user, is_off=True):
    with transaction(user.cloud_folder) as store:
        store.set(API_OFF, is_off)


def cost(user):
    return user.json("cost")[0]


def test_google_stops_the_vms_within_the_stated_sum_and_the_watcher_clears_up(user):
    limits = EXPIRES | {"action": "destroy"}
    done = user.up("lab", "gcp", node={"spot": True, "data_disk_gb": 100}, limits=limits)
    assert "the outcome says whether it has confirmed that" in done.stdout
    assert "even with this computer off" in done.stdout
    said = cost(user)
    assert said["limits"][0]["enforced_by"] == "cloud"
    assert said["worst_case"]["text"] in user.run("cost").stdout
    starts = [vm.starts for vm in user.things("Instance")]
    user.run("extend", "lab", "1h")
    user.let_pass(2.9 * HOUR)
    assert (running(user), [vm.starts for vm in user.things("Instance")]) == (2, starts)
    left = cost(user)["worst_case"]["amount"] / said["hourly"] * HOUR
    user.let_pass(left)
    assert (running(user), len(user.things(":Disk"))) == (0, 2)
    assert "was due to end the machines" in cost(user)["limits"][0]["text"]
    check(user)
    assert user.cloud() == {} and not scheduled(user).jobs and not scheduled(user).accounts
    assert cost(user)["worst_case"] is None


@pytest.mark.parametrize("location", ["us-central1-a", "us-central1"])
def test_a_busy_autoscaled_group_stays_gone(user, location):
    user.up("lab", "gcp", "group", location=location, limits=EXPIRES)
    user.let_pass(2.2 * HOUR)
    console.set_load(user.cloud_folder, "lab", 95)
    assert running(user) == 0
    check(user)
    assert user.cloud() == {}


def test_a_stop_pauses_it_and_a_start_begins_anew(user):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES | {"action": "stop"})
    user.let_pass(2.2 * HOUR)
    check(user)
    assert user.record("lab").state == "stopped" and not scheduled(user).jobs
    user.run("start", "lab", "--yes")
    user.let_pass(1.9 * HOUR)
    assert running(user) == 1
    user.let_pass(0.3 * HOUR)
    assert running(user) == 0


def test_it_follows_the_nodes_and_the_profile(user):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
    user.let_pass(HOUR)
    fails(user, "stockout", "scale", "lab", "--count", 3, allow=2)
    user.let_pass(1.2 * HOUR)
    assert (len(user.things("Instance")), running(user)) == (2, 0)
    assert "If it has, run `start`" in user.run("extend", "lab", "1h").stdout
    user.run("start", "lab", "--yes")
    user.up("lab", "gcp")
    user.let_pass(9 * HOUR)
    assert running(user) == 2 and not scheduled(user).accounts


def test_it_survives_replace_remove_and_a_rollout(user):
    user.up("lab", "gcp", scale={"count": 3}, limits=EXPIRES)
    user.run("replace", "lab", "0", "--yes")
    user.run("remove", "lab", "1", "--yes")
    assert len(scheduled(user).jobs) == 2
    user.save("lab", "gcp", node={"startup_script": "true"}, limits=EXPIRES)
    gate = Gate(user).reach("up", "lab", "--rolling", held=1)
    crash(user)
    gate.open()
    user.let_pass(2.2 * HOUR)
    assert (len(user.things("Instance")), running(user)) == (3, 0)


def test_parking_removes_it_only_once_the_machines_are_gone(user):
    limits = EXPIRES | {"action": "park"}
    user.up("lab", "gcp", scale=ONE, node={"data_disk_gb": 50}, limits=limits)
    gate = Gate(user, method="delete", error="The VM is not ready.")
    user.run("park", "lab", "--yes", status=1)
    gate.open()
    user.let_pass(2.2 * HOUR)
    assert (len(user.things("Instance")), running(user)) == (1, 0)
    check(user)
    assert user.record("lab").state == "parked"
    assert not scheduled(user).jobs and not scheduled(user).accounts
    assert cost(user)["worst_case"]["monthly_after"] == pytest.approx(5, abs=0.01)
    user.run("up", "lab", "--yes")
    assert cost(user)["limits"][0]["enforced_by"] == "cloud"


async def test_the_app_says_the_same_as_the_command(user):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
    async with opened(user.home, read_only=True) as screen:
        await screen.step("$", "lab: If this computer stays off: at most")
        await screen.step("down", "Expiry: Google Cloud stops the VMs at")


def test_a_deadline_that_has_passed_is_not_left_for_next_year(user):
    user.up("lab", "gcp", scale=ONE)
    user.let_pass(3 * HOUR)
    assert "AT ONCE" in user.up("lab", "gcp", scale=ONE, limits=EXPIRES).stdout
    user.let_pass(400)
    assert running(user) == 0


def test_a_deadline_beyond_a_year_is_not_run_a_year_early(user):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
    assert "cannot be scheduled" in user.run("extend", "lab", "400d").stdout
    user.let_pass(399 * 24 * HOUR)
    assert running(user) == 1


def test_a_crash_in_the_first_deploy_leaves_the_vms_covered(user):
    user.save("lab", "gcp", limits=EXPIRES)
    gate = Gate(user).reach("up", "lab")
    crash(user)
    gate.open()
    assert not cost(user)["worst_case"]["is_limited"]  # nothing was confirmed
    user.let_pass(3.2 * HOUR)
    assert (len(user.things("Instance")), running(user)) == (2, 0)
    check(user)
    assert user.cloud() == {} and not scheduled(user).jobs and not scheduled(user).accounts


def test_a_deploy_that_gets_no_machine_leaves_nothing_scheduled(user):
    user.save("lab", "gcp", limits=EXPIRES)
    fails(user, "stockout", "up", "lab")
    assert not scheduled(user).jobs and not scheduled(user).accounts


def test_a_search_is_covered_where_it_lands(user):
    console.set_fault(user.cloud_folder, "stockout", "us-central1-a")
    done = user.up("lab", "gcp", fallback_locations=["us-central1-b"], limits=EXPIRES)
    assert "That is for the first candidate" in done.stdout
    user.let_pass(2.2 * HOUR)
    assert (len(user.things("Instance")), running(user)) == (2, 0)


def test_a_later_deadline_is_refused_while_googles_cannot_move(user):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
    deadline = user.record("lab").deadline
    turn_api_off(user)
    assert "could not be moved" in user.run("extend", "lab", "1h", status=1).stderr
    user.save("lab", "gcp", scale=ONE, limits={"expires_after": "9h"})
    assert "could not be moved" in user.run("up", "lab", "--yes", status=1).stderr
    assert user.record("lab").deadline == pytest.approx(deadline, abs=2)
    assert "may be left" in user.run("destroy", "lab", "--yes").stdout
    assert user.cloud() == {}


def test_a_project_without_the_api_is_told_so_and_never_blocked(user):
    turn_api_off(user)
    done = user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
    assert "gcloud services enable cloudscheduler.googleapis.com" in done.stdout
    assert "even with this computer off" not in done.stdout
    assert user.json("preview", "lab")["worst_case"]["is_limited"] is False
    assert "Nothing to do." in user.run("up", "lab", "--yes").stdout
    user.run("extend", "lab", "1h")
    assert "may be left" not in user.run("destroy", "lab", "--yes").stdout


def test_a_teammate_moves_it_and_sees_it(user, tmp_path):
    (tmp_path / "backend").mkdir()
    shared = {"GPU_TUI_SANDBOX_CLOUD": str(user.cloud_folder), "PULUMI_CONFIG_PASSPHRASE": "ours"}
    user.variables |= shared
    mate = User(tmp_path / "mate", **shared)
    for each in (user, mate):
        each.home.config_file.parent.mkdir(parents=True, exist_ok=True)
        each.home.config_file.write_text(f'[sandbox]\nbackend = "file://{tmp_path}/backend"\n')
    with no_watcher(mate):
        user.up("lab", "gcp", scale=ONE, limits=EXPIRES)
        assert cost(mate)["limits"] == cost(user)["limits"]
        mate.run("extend", "lab", "1h")
        assert cost(user)["limits"] == cost(mate)["limits"]
        user.let_pass(2.9 * HOUR)
        assert running(user) == 1
        mate.run("destroy", "lab", "--yes")
    assert not scheduled(user).jobs and not scheduled(user).accounts


def test_a_released_fleet_is_covered_by_up_and_not_while_that_release_can_extend_it(user, tmp_path):
    def stored_version():
        state = json.loads((local_stacks(user.home) / "lab.json").read_text())
        inputs = (each.get("inputs", {}) for each in state["checkpoint"]["latest"]["resources"])
        return next(json.loads(each["spec"])["version"] for each in inputs if "spec" in each)

    user.save("lab", "gcp", scale=ONE, limits=EXPIRES)
    user.run("up", "lab", "--yes", **released_code(tmp_path / "released"))
    machines = serials(user)
    user.run("extend", "lab", "1h")
    assert (stored_version(), scheduled(user).jobs) == (1, {})
    assert "`up` asks it to" in user.run("cost").stdout
    user.run("up", "lab", "--yes")
    assert (stored_version(), len(scheduled(user).jobs), serials(user)) == (2, 1, machines)


def test_a_vm_that_is_started_after_the_deadline_is_stopped_again(user):
    user.up("lab", "gcp", limits=EXPIRES, scale=ONE)
    user.let_pass(3 * HOUR)
    assert "AT ONCE" in user.run("preview", "lab").stdout
    user.run("reboot", "lab", "0", "--yes")
    assert running(user) == 1
    user.let_pass(HOUR)
    assert running(user) == 0


def test_up_brings_back_a_group_that_google_has_deleted(user):
    user.up("lab", "gcp", "group", limits=EXPIRES, scale=ONE)
    user.let_pass(3 * HOUR)
    assert running(user) == 0
    user.run("extend", "lab", "2h")
    user.run("up", "lab", "--yes")
    assert running(user) == 1
