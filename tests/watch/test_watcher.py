"""Limits and autoscaling on the real engine, in the sandbox."""

import asyncio
import json
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from gpu_tui.fleets.daemon import is_alive
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.client import Worker
from gpu_tui.sandbox import console
from gpu_tui.watch.loop import Watcher
from gpu_tui.watch.state import Streak
from tests.trouble import Gate, crash, is_at_rest, lock_file, serials
from tests.user import User, wait_until
from tests.watch.watching import history, memory, no_watcher, remember, wait_for_state, watchers

pytestmark = pytest.mark.usefixtures("engine")
slow = pytest.mark.slow
ONE = {"count": 1}
QUICK = {"min": 1, "max": 3, "cooldown": "1s"}


def wait_for_size(user, size):
    def has_size():
        record = user.record("lab")
        return record.state == "deployed" and len(record.nodes) == size and is_at_rest(user)

    wait_until(has_size, f"{size} nodes")


def wait_for_deadline(user):
    wait_until(lambda: time.time() > user.record("lab").deadline)


def test_an_expired_fleet_is_gone_with_no_app_open_and_one_without_limits_stays(user, news):
    assert "bills until you destroy it" in user.up("keeper", scale=ONE).stdout
    assert not watchers(user)
    kept = user.cloud()
    limits = {"expires_after": "2s", "action": "destroy"}
    review = user.up("lab", limits=limits, node={"data_disk_gb": 20}).stdout
    assert "is destroyed, with its boot disks and 2 data disks" in review
    wait_for_state(user, "destroyed")
    wait_until(lambda: not watchers(user), "the watcher to end")
    assert user.cloud() == kept
    assert history(user) == [("up", "succeeded"), ("destroy", "succeeded")]
    assert (news[-1]["fleet"], news[-1]["event"], news[-1]["sandbox"]) == ("lab", "ended", True)
    keeper, lab = user.json("cost")
    assert lab["hourly"] == 0
    assert lab["accrued"] > 2 * keeper["accrued"] == 2 * keeper["hourly"]


@pytest.mark.parametrize("cloud", ["linode", pytest.param("ovh", marks=slow)])
def test_load_grows_a_group_to_its_maximum_and_shrinks_it_back(user, cloud):
    user.up("lab", cloud, "group", scale=QUICK)
    first = user.cloud(":Instance")
    user.run("sandbox", "load", "lab", 95)
    wait_for_size(user, 3)
    assert user.changes("lab") == {}
    user.run("sandbox", "load", "lab", 0)
    wait_for_size(user, 1)
    assert user.cloud(":Instance") == first
    reasons = [past.reason for past in past_operations(FleetFolder(user.home, "lab"))]
    assert [reason[-11:] for reason in reasons] == ["3 → 1 nodes", "2 → 3 nodes", "1 → 2 nodes", ""]


def test_a_busy_fleet_stays_and_an_idle_one_goes(user):
    user.save("lab", scale=ONE, limits={"idle_after": "2s"})
    user.run("sandbox", "load", "lab", 50)
    user.run("up", "lab", "--yes")
    wait_until(lambda: memory(user).nodes, "a look")
    assert memory(user).idle is None
    user.run("sandbox", "load", "lab", 0)
    wait_for_state(user, "destroyed")
    assert "idle for" in past_operations(FleetFolder(user.home, "lab"))[0].reason


def test_yes_passes_no_cap(user):
    user.save("lab", limits={"max_hourly": 0.01})
    assert "over its cap of $0.010/h" in user.run("up", "lab", "--yes", status=1).stderr
    assert user.cloud() == {}


@slow
def test_expiry_can_stop_a_fleet_and_start_begins_a_new_clock(user):
    with no_watcher(user):
        user.up("lab", "gcp", scale=ONE, limits={"expires_after": "1s", "action": "stop"})
        before, deadline = user.cloud(), user.record("lab").deadline
        wait_for_deadline(user)
        user.run("watch", "--once")
        status = user.json("status", "lab")
        assert (status["state"], status["nodes"][0]["state"]) == ("stopped", "stopped")
        assert user.cloud() == before
        user.run("start", "lab", "--yes")
        assert user.record("lab").deadline > deadline


@slow
def test_only_extend_moves_the_deadline_and_the_watcher_ends_with_its_home(user, news):
    user.up("lab", scale=ONE, limits={"expires_after": "10m"})
    deadline = user.record("lab").deadline
    assert "lab will be destroyed in" in user.run("list").stderr
    user.up("lab", limits={"expires_after": "10m"})
    assert user.record("lab").deadline == deadline
    machines = user.cloud()
    user.run("extend", "lab", "2h")
    assert user.json("status", "lab")["deadline"] == deadline + 7200
    assert user.cloud() == machines
    assert user.run("list").stderr == ""
    assert [item["event"] for item in news] == ["expiring"]
    user.home.data.rename(user.home.data.with_name("gone"))
    wait_until(lambda: not watchers(user), "the watcher to end")


@slow
def test_extending_an_overdue_fleet_counts_from_now(user):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"expires_after": "1s"})
        wait_until(lambda: time.time() > user.record("lab").deadline + 3)
    asked = time.time()
    user.run("extend", "lab", "1h")
    assert user.record("lab").deadline >= asked + 3599
    wait_until(lambda: is_alive(user.home), "the watcher")


@slow
def test_a_killed_watcher_is_restarted_and_does_nothing_twice(user):
    def kill_and_restart(**variables):
        (watcher,) = watchers(user)
        watcher.kill()
        wait_until(lambda: not is_alive(user.home) and not watchers(user))
        user.run("list", **variables)

    user.up("lab", scale=ONE, limits={"expires_after": "1h"})
    kill_and_restart(GPU_TUI_SANDBOX_DELAY="2")
    wait_until(lambda: is_alive(user.home), "a new watcher")
    user.save("lab", scale=ONE, limits={"expires_after": "1s"})
    assert "AT ONCE" in user.run("up", "lab", "--yes").stdout
    wait_until(lambda: len(history(user)) == 3, "the teardown to begin")
    kill_and_restart()
    wait_for_state(user, "destroyed")
    wait_until(lambda: not watchers(user), "the watcher to end")
    assert history(user) == [("up", "succeeded")] * 2 + [("destroy", "succeeded")]


@slow
def test_a_failed_teardown_is_retried_with_back_off_and_told_on_every_command(user, news):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"expires_after": "1s"})
        user.run("sandbox", "fault", "auth")
        wait_for_deadline(user)
        user.run("watch", "--once", status=1)
        remember(user, retry_at=time.time() + 600)
        user.run("watch", "--once", status=1)
        assert memory(user).failures == 1
        for command in ("list", "cost"):
            said = user.run(command, "--json").stderr
            assert "could not destroy lab" in said
            assert "lab is overdue" in said
        assert sorted(item["event"] for item in news) == ["failed", "overdue"]
        user.run("sandbox", "fault", "none")
        remember(user, retry_at=0)
    user.run("list")
    wait_for_state(user, "destroyed")
    assert user.run("list").stderr == ""


@slow
def test_credentials_for_another_account_never_make_the_watcher_forget_a_fleet(user, tmp_path):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"expires_after": "1s"})
        wait_for_deadline(user)
        done = user.run("watch", "--once", status=1, GPU_TUI_SANDBOX_CLOUD=str(tmp_path / "other"))
    assert "may be another account's" in done.stdout
    assert user.record("lab").state == "deployed"


@slow
def test_an_interrupted_fleet_that_is_overdue_is_recovered_and_destroyed(user):
    with no_watcher(user):
        user.save("lab", limits={"expires_after": "1s"})
        user.run("up", "lab", "--yes", "--detach", GPU_TUI_SANDBOX_DELAY="600")
        wait_until(user.cloud, "a pending create")
        psutil.Process(user.record("lab").operation.pid).kill()
        wait_for_state(user, "interrupted")
        wait_for_deadline(user)
        user.run("watch", "--once")
    assert user.cloud() == {}
    assert [action for action, _ in history(user)] == ["up", "recover", "destroy"]


@slow
def test_a_blind_watcher_ends_nothing_and_says_so(user, news):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"idle_after": "1h"})
        user.run("watch", "--once")
        assert memory(user).idle
        user.run("sandbox", "fault", "auth")
        now = time.time()
        remember(user, idle=Streak(now - 7200, now, 7200), unobserved_since=now - 1000)
        user.run("watch", "--once", status=1)
        assert (user.record("lab").state, memory(user).idle) == ("deployed", None)
        assert "has not seen all of lab for 16m" in user.run("list").stderr
        assert [item["event"] for item in news] == ["blind"]
        user.run("sandbox", "fault", "none")
        user.run("watch", "--once")
        assert user.run("list").stderr == ""


@slow
def test_a_resize_that_fails_keeps_what_exists_and_is_tried_again(user):
    user.up("lab", "linode", "group", scale=QUICK | {"max": 2})
    first = user.cloud(":Instance")
    user.run("sandbox", "fault", "quota", "--allow", 1)
    user.run("sandbox", "load", "lab", 95)
    wait_until(lambda: ("scale", "failed") in history(user), "a failed resize")
    user.run("sandbox", "fault", "none")
    wait_for_size(user, 2)
    assert first.items() < user.cloud(":Instance").items()


def as_if_long_idle(user):
    user.run("watch", "--once")
    remember(user, idle=Streak(time.time() - 7200, time.time(), 7200))


@pytest.fixture
def reviews(user, monkeypatch):
    """Work begins on the nodes just as a watcher in this process asks for a review."""
    review, asked = Worker.review, []

    async def review_as_work_begins(worker, request):
        console.set_load(user.home.sandbox_cloud, "lab", 80)
        asked.append(request)
        return await review(worker, request)

    monkeypatch.setattr(Worker, "review", review_as_work_begins)
    return asked


@slow
def test_work_that_begins_during_the_review_saves_a_node_from_scaling_in(user, reviews):
    with no_watcher(user):
        user.up("lab", "linode", "group", scale=QUICK | {"min": 2})
        user.run("scale", "lab", "--min", 1, "--yes")
        wait_until(
            lambda: asyncio.run(Watcher(user.home, print).look_at_all()) and reviews, "a review"
        )
    assert [request.slots for request in reviews] == [(0,)]
    assert len(user.cloud(":Instance")) == 2


def taint(user, resource):
    """So that the next change replaces it."""
    state = json.loads(user.run("pulumi", "lab", "--", "stack", "export").stdout)
    (urn,) = (r["urn"] for r in state["deployment"]["resources"] if r["urn"].endswith(resource))
    user.run("pulumi", "lab", "--", "state", "taint", "--yes", urn)


def look_until(user, condition, **variables):
    wait_until(lambda: user.run("watch", "--once", status=None, **variables) and condition())


@slow
def test_the_watcher_does_not_resize_a_group_if_that_would_replace_a_machine(user):
    with no_watcher(user):
        user.up("lab", "linode", "group", scale=QUICK)
        before = serials(user)
        taint(user, "node-0")
        user.run("sandbox", "load", "lab", 95)
        look_until(user, lambda: memory(user).error or serials(user) != before)
        assert "Resizing would also harm node-0" in user.run("list").stderr
    assert serials(user) == before


@slow
def test_a_node_that_a_failed_scale_in_left_is_kept_and_its_work_with_it(user):
    with no_watcher(user):
        user.up("lab", "linode", "group", scale=QUICK | {"min": 2, "max": 2})
        user.run("scale", "lab", "--min", 1, "--yes")
        both = serials(user)
        Gate(user, method="delete", error="[503] Service unavailable")
        look_until(user, lambda: ("scale", "failed") in history(user))
        user.run("sandbox", "load", "lab", 60)
        remember(user, retry_at=0)
        user.run("watch", "--once")
    record = user.record("lab")
    assert (record.state, record.spec.slots, serials(user)) == ("deployed", (0, 1), both)


@slow
def test_the_watcher_leaves_another_hosts_lock_alone_and_says_so(user):
    with no_watcher(user):
        user.save("lab", limits={"expires_after": "1s"})
        Gate(user).reach("up", "lab")
        crash(user)
        machines, lock = serials(user), lock_file(user)
        lock.write_text(json.dumps(json.loads(lock.read_text()) | {"hostname": "elsewhere"}))
        wait_for_deadline(user)
        assert "held from another host" in user.run("watch", "--once", status=1).stdout
    assert (lock.exists(), serials(user)) == (True, machines)


@slow
def test_the_watcher_does_not_stop_a_fleet_if_that_would_replace_a_machine(user):
    with no_watcher(user):
        user.up("lab", "gcp", scale=ONE, limits={"expires_after": "1s", "action": "stop"})
        before = user.cloud()
        taint(user, "node-0")
        assert "delete or replace node-0" in user.run("watch", "--once", status=1).stdout
    assert user.cloud() == before


@slow
def test_work_that_begins_during_the_review_saves_an_idle_fleet(user, reviews):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"idle_after": "1h"})
        as_if_long_idle(user)
        assert asyncio.run(Watcher(user.home, print).look_at_all())
    assert [request.action for request in reviews] == ["destroy"]
    assert (history(user), memory(user).idle) == ([("up", "succeeded")], None)


@slow
def test_an_idle_teardown_that_broke_off_is_finished(user):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"idle_after": "1h"})
        slowly = {"GPU_TUI_SANDBOX_DELAY": "3"}
        wait_until(lambda: user.json("status", "lab", **slowly)["ready"], "a boot at that pace")
        as_if_long_idle(user)
        with psutil.Popen(user.command("watch", "--once"), env=user.environment(**slowly)):
            wait_until(lambda: len(console.everything(user.home.sandbox_cloud)) == 1, "one to go")
            psutil.Process(user.record("lab").operation.pid).kill()
        user.run("sandbox", "fault", "auth")
        remember(user, retry_at=0)
        assert "could not destroy lab" in user.run("watch", "--once", status=1).stderr
        user.run("sandbox", "fault", "none")
        user.run("watch", "--once")
    assert (user.cloud(), user.record("lab").state) == ({}, "destroyed")


@pytest.fixture
def teammate(user, tmp_path, monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "shared by the team")
    monkeypatch.setenv("GPU_TUI_SANDBOX_CLOUD", str(tmp_path / "cloud"))
    (tmp_path / "backend").mkdir()
    other = User(tmp_path / "theirs")
    for person in (user, other):
        person.home.config.mkdir(exist_ok=True)
        person.home.config_file.write_text(f'[sandbox]\nbackend = "file://{tmp_path}/backend"\n')
    yield other
    other.end_background_processes()


@slow
def test_a_teammates_watcher_respects_an_extension(user, teammate):
    with no_watcher(user), no_watcher(teammate):
        user.up("lab", scale=ONE, limits={"expires_after": "1s"})
        teammate.run("list")
        user.run("extend", "lab", "1h")
    assert teammate.record("lab").deadline < time.time()
    teammate.run("sandbox", "ls")  # starts their watcher, on what they last heard
    wait_until(lambda: teammate.record("lab").deadline == user.record("lab").deadline)
    assert history(teammate) == []


@slow
def test_a_teammates_watcher_goes_on_from_a_groups_real_size(user, teammate):
    with no_watcher(user), no_watcher(teammate):
        user.up("lab", "linode", "group", scale=QUICK)
        teammate.run("list")
        user.run("sandbox", "load", "lab", 95)
        wait_until(lambda: user.run("watch", "--once") and len(user.record("lab").nodes) == 2)
        two = user.cloud(":Instance")
    teammate.run("sandbox", "ls")
    wait_for_size(teammate, 3)
    assert history(teammate) == [("scale", "succeeded")]
    assert two.items() < teammate.cloud(":Instance").items()


@slow
def test_a_cancelled_teardown_leaves_time_to_extend(user):
    with no_watcher(user):
        user.up("lab", limits={"expires_after": "1s"})
        wait_for_deadline(user)
        gate = Gate(user, method="delete")
        command, environment = user.command("watch", "--once"), user.environment()
        with subprocess.Popen(command, env=environment) as watching:
            gate.wait_for(2)
            user.run("cancel", "lab")
            wait_until(lambda: "^C received" in user.run("logs", "lab", "--debug").stdout)
            gate.open()
        assert watching.returncode == 1
        assert history(user)[-1] == ("destroy", "cancelled")
        assert memory(user).retry_at > time.time() + 200
        user.run("extend", "lab", "1h")
        user.run("watch", "--once")
    assert history(user)[-1] == ("extend", "succeeded")


@slow
def test_scaling_pauses_after_a_users_failed_change_and_says_so(user):
    with no_watcher(user):
        user.up("lab", "linode", "group", scale=QUICK)
        user.run("sandbox", "fault", "quota")
        user.run("scale", "lab", "--min", 2, "--yes", status=1)
        user.run("sandbox", "fault", "none")
        user.run("sandbox", "load", "lab", 95)
        assert "not autoscaled until" in user.run("watch", "--once").stdout
    assert history(user) == [("up", "succeeded"), ("scale", "failed")]


@slow
def test_a_deploy_with_a_new_token_hands_it_to_the_watcher(user):
    def tokens():
        with suppress(psutil.Error):  # the old one is just ending
            return [[p.environ().get(n) for n in ("LINODE_TOKEN", "OVH_X")] for p in watchers(user)]

    for name, token in (("lab", {"LINODE_TOKEN": "first"}), ("other", {"OVH_X": "second"})):
        user.save(name, scale=ONE, limits={"expires_after": "1h"})
        user.run("up", name, "--yes", **token)
    wait_until(lambda: tokens() == [["first", "second"]], "one watcher with both")
