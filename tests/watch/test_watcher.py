"""Limits and autoscaling on the real engine, in the sandbox and by its clock."""

import asyncio
import json
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from msgspec.structs import replace

from gpu_tui.fleets import daemon
from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.client import Worker
from gpu_tui.sandbox import console
from gpu_tui.watch.loop import Watcher
from gpu_tui.watch.state import save_watch_state
from tests.trouble import Gate, crash, fails, is_at_rest, lock_file, serials, worker_of
from tests.user import User, wait_until
from tests.watch.watching import (
    check,
    check_until,
    history,
    let_time_pass,
    no_watcher,
    wait_for_state,
    watch_state,
    watchers,
)

pytestmark = pytest.mark.usefixtures("engine")
slow = pytest.mark.slow
HOUR = 3600
ONE = {"count": 1}
GROUP = {"min": 1, "max": 3, "cooldown": "2m"}
EXPIRES = {"expires_after": "1h"}
IDLES = {"idle_after": "10m"}


@pytest.fixture
def cron(user):
    """No watcher runs, so only a `check` acts."""
    with no_watcher(user):
        yield


def has_size(user, size):
    record = user.record("lab")
    return record.state == "deployed" and len(record.nodes) == size and is_at_rest(user)


def set_load(user, percent):
    console.set_load(user.cloud_folder, "lab", percent)


def test_the_sandboxs_clock_moves_no_real_home(user, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    user.let_pass(HOUR)
    assert (user.home.now(), replace(user.home, sandbox=False).now()) == (1000 + HOUR, 1000)


@slow
def test_an_expired_fleet_is_gone_with_no_app_open_and_one_without_limits_stays(user, news):
    assert "bills until you destroy it" in user.up("keeper", scale=ONE).stdout
    assert not watchers(user)
    kept = user.cloud()
    limits = {"expires_after": "30m", "action": "destroy"}
    review = user.up("lab", limits=limits, node={"data_disk_gb": 20}).stdout
    assert "is destroyed, with its boot disks and 2 data disks" in review
    user.let_pass(HOUR / 2)
    wait_for_state(user, "destroyed")
    wait_until(lambda: not watchers(user), "the watcher to end")
    assert user.cloud() == kept
    assert history(user) == [("up", "succeeded"), ("destroy", "succeeded")]
    assert (news[-1]["fleet"], news[-1]["event"], news[-1]["sandbox"]) == ("lab", "ended", True)
    keeper, lab = user.json("cost")
    assert lab["hourly"] == 0
    assert lab["accrued"] > 2 * keeper["accrued"] == 2 * keeper["hourly"]


@slow
@pytest.mark.parametrize("cloud", ["linode", "ovh"])
def test_load_grows_a_group_to_its_maximum_and_shrinks_it_back(user, cloud):
    user.up("lab", cloud, "group", scale=GROUP)
    first = user.cloud("Instance")
    user.run("sandbox", "load", "lab", 95)
    let_time_pass(user, until=lambda: has_size(user, 3))
    assert user.changes("lab") == {}
    set_load(user, 0)
    let_time_pass(user, until=lambda: has_size(user, 1))
    assert user.cloud("Instance") == first
    reasons = [past.reason for past in past_operations(FleetFolder(user.home, "lab"))]
    assert [reason[-11:] for reason in reasons] == ["3 → 1 nodes", "2 → 3 nodes", "1 → 2 nodes", ""]


@slow
def test_a_busy_fleet_stays_and_an_idle_one_goes(user, cron):
    set_load(user, 50)
    user.up("lab", scale=ONE, limits=IDLES)
    check(user)
    assert watch_state(user).nodes and watch_state(user).idle is None
    set_load(user, 0)
    since = user.now()
    check_until(user, lambda: user.record("lab").state == "destroyed")
    assert user.now() - since >= 600
    assert "idle for" in past_operations(FleetFolder(user.home, "lab"))[0].reason


def test_yes_passes_no_cap(user):
    user.save("lab", limits={"max_hourly": 0.01})
    assert "over its cap of $0.010/h" in user.run("up", "lab", "--yes", status=1).stderr
    assert user.cloud() == {}


@slow
def test_expiry_can_stop_a_fleet_and_start_begins_a_new_clock(user, cron):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES | {"action": "stop"})
    before, deadline = user.cloud(), user.record("lab").deadline
    check(user, after=HOUR)
    status = user.json("status", "lab")
    assert (status["state"], status["nodes"][0]["state"]) == ("stopped", "stopped")
    assert user.cloud() == before
    user.run("start", "lab", "--yes")
    assert user.record("lab").deadline >= deadline + HOUR


@slow
def test_only_extend_moves_the_deadline_and_the_watcher_ends_with_its_home(user, news):
    user.up("lab", scale=ONE, limits={"expires_after": "10m"})
    deadline = user.record("lab").deadline
    assert "lab will be destroyed in" in user.run("list").stderr
    wait_until(lambda: news, "the warning")
    user.up("lab", limits={"expires_after": "10m"})
    assert user.record("lab").deadline == deadline
    machines = user.cloud()
    user.run("extend", "lab", "2h")
    assert user.json("status", "lab")["deadline"] == deadline + 2 * HOUR
    assert user.cloud() == machines
    assert user.run("list").stderr == ""
    assert [item["event"] for item in news] == ["expiring"]
    user.home.data.rename(user.home.data.with_name("gone"))
    wait_until(lambda: not watchers(user), "the watcher to end")


@slow
def test_extending_an_overdue_fleet_counts_from_now(user):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits=EXPIRES)
    user.let_pass(5 * HOUR)
    asked = user.now()
    user.run("extend", "lab", "1h")
    assert user.record("lab").deadline >= asked + HOUR - 1
    wait_until(lambda: daemon.is_alive(user.home), "the watcher")


@slow
def test_a_killed_watcher_is_restarted_and_does_nothing_twice(user):
    def kill_and_restart():
        wait_until(lambda: daemon.is_alive(user.home), "a watcher")
        (watcher,) = watchers(user)
        watcher.kill()
        wait_until(lambda: not daemon.is_alive(user.home) and not watchers(user))
        user.run("list")
        wait_until(lambda: daemon.is_alive(user.home), "a new watcher")

    user.up("lab", scale=ONE, limits={"expires_after": "9h"})
    kill_and_restart()
    user.let_pass(2 * HOUR)
    teardown = Gate(user, method="delete")
    assert "AT ONCE" in user.up("lab", scale=ONE, limits=EXPIRES).stdout
    teardown.wait_for(1)
    kill_and_restart()
    teardown.open()
    wait_for_state(user, "destroyed")
    wait_until(lambda: not watchers(user), "the watcher to end")
    assert history(user) == [("up", "succeeded")] * 2 + [("destroy", "succeeded")]


@slow
def test_a_failed_teardown_is_retried_with_back_off_and_told_on_every_command(user, news):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits=EXPIRES)
        user.run("sandbox", "fault", "auth")
        check(user, after=HOUR, status=1)
        state = watch_state(user)
        assert (state.failures, state.retry_at > state.checked) == (1, True)
        save_watch_state(FleetFolder(user.home, "lab"), replace(state, retry_at=user.now() + 600))
        check(user, status=1)
        assert watch_state(user).failures == 1
        for command in ("list", "cost"):
            said = user.run(command, "--json").stderr
            assert "could not destroy lab" in said
            assert "lab is overdue" in said
        assert sorted(item["event"] for item in news) == ["failed", "overdue"]
        user.run("sandbox", "fault", "none")
    user.let_pass(600)
    user.run("list")
    wait_for_state(user, "destroyed")
    assert user.run("list").stderr == ""


@slow
def test_credentials_for_another_account_never_make_the_watcher_forget_a_fleet(
    user, cron, tmp_path
):
    user.up("lab", scale=ONE, limits=EXPIRES)
    user.variables["GPU_TUI_SANDBOX_CLOUD"] = str(tmp_path / "other")
    assert "may be another account's" in check(user, after=HOUR, status=1).stdout
    assert user.record("lab").state == "deployed"


@slow
def test_an_interrupted_fleet_that_is_overdue_is_recovered_and_destroyed(user, cron):
    user.save("lab", limits=EXPIRES)
    Gate(user).reach("up", "lab")
    worker_of(user).kill()
    wait_for_state(user, "interrupted")
    check(user, after=HOUR)
    assert user.cloud() == {}
    assert [action for action, _ in history(user)] == ["up", "recover", "destroy"]


def idle_until_just_before_the_limit(user):
    check_until(user, lambda: (idle := watch_state(user).idle) and idle.length >= 400)


@slow
def test_a_watcher_that_cannot_see_a_fleet_ends_nothing_and_says_so(user, cron, news):
    user.up("lab", scale=ONE, limits=IDLES)
    idle_until_just_before_the_limit(user)
    user.run("sandbox", "fault", "auth")
    check(user, after=240)
    assert (user.record("lab").state, watch_state(user).idle) == ("deployed", None)
    check(user, after=16 * 60, status=1)
    assert "has not seen all of lab for 16m" in user.run("list").stderr
    assert [item["event"] for item in news] == ["blind"]
    user.run("sandbox", "fault", "none")
    check(user)
    assert user.run("list").stderr == ""


@slow
def test_a_resize_that_fails_keeps_what_exists_and_is_tried_again(user, cron):
    user.up("lab", "linode", "group", scale=GROUP | {"max": 2})
    first = user.cloud(":Instance")
    user.run("sandbox", "fault", "quota", "--allow", 1)
    set_load(user, 95)
    check_until(user, lambda: ("scale", "failed") in history(user))
    user.run("sandbox", "fault", "none")
    check_until(user, lambda: has_size(user, 2))
    assert first.items() < user.cloud(":Instance").items()


def check_until_work_begins_during_a_review(user, monkeypatch):
    """Return the requests of a watcher in this process, up to the first check that makes any."""
    review, requests = Worker.review, []

    async def review_as_work_begins(worker, request, *rest):
        set_load(user, 80)
        requests.append(request)
        return await review(worker, request, *rest)

    def has_asked():
        user.let_pass(240)
        assert asyncio.run(Watcher(user.home, print).check_all())
        return requests

    monkeypatch.setattr(Worker, "review", review_as_work_begins)
    return wait_until(has_asked, "a review")


@slow
def test_work_that_begins_during_the_review_saves_a_node_from_scaling_in(user, cron, monkeypatch):
    user.up("lab", "linode", "group", scale=GROUP | {"min": 2})
    user.run("scale", "lab", "--min", 1, "--yes")
    requests = check_until_work_begins_during_a_review(user, monkeypatch)
    assert [request.slots for request in requests] == [(0,)]
    assert len(user.cloud(":Instance")) == 2


@slow
def test_work_that_begins_during_the_review_saves_an_idle_fleet(user, cron, monkeypatch):
    user.up("lab", scale=ONE, limits=IDLES)
    requests = check_until_work_begins_during_a_review(user, monkeypatch)
    assert [request.action for request in requests] == ["destroy"]
    assert (history(user), watch_state(user).idle) == ([("up", "succeeded")], None)


def taint(user, resource):
    """Make the next change replace a resource."""
    state = json.loads(user.run("pulumi", "lab", "--", "stack", "export").stdout)
    (urn,) = (r["urn"] for r in state["deployment"]["resources"] if r["urn"].endswith(resource))
    user.run("pulumi", "lab", "--", "state", "taint", "--yes", urn)


@slow
def test_the_watcher_does_not_resize_a_group_if_that_would_replace_a_machine(user, cron):
    user.up("lab", "linode", "group", scale=GROUP)
    before = serials(user)
    taint(user, "node-0")
    set_load(user, 95)
    check_until(user, lambda: watch_state(user).error or serials(user) != before)
    assert "Resizing would also disrupt node-0" in user.run("list").stderr
    assert serials(user) == before


@slow
def test_the_watcher_does_not_stop_a_fleet_if_that_would_replace_a_machine(user, cron):
    user.up("lab", "gcp", scale=ONE, limits=EXPIRES | {"action": "stop"})
    before = user.cloud()
    taint(user, "node-0")
    assert "delete or replace node-0" in check(user, after=HOUR, status=1).stdout
    assert user.cloud() == before


@slow
def test_a_node_that_a_failed_scale_in_left_is_kept_and_its_work_with_it(user, cron):
    user.up("lab", "linode", "group", scale=GROUP | {"min": 2, "max": 2})
    user.run("scale", "lab", "--min", 1, "--yes")
    both = serials(user)
    Gate(user, method="delete", error="[503] Service unavailable")
    check_until(user, lambda: ("scale", "failed") in history(user))
    set_load(user, 60)
    check(user, after=60)
    record = user.record("lab")
    assert (record.state, record.spec.slots, serials(user)) == ("deployed", (0, 1), both)


@slow
def test_the_watcher_leaves_another_hosts_lock_alone_and_says_so(user, cron):
    user.save("lab", limits=EXPIRES)
    Gate(user).reach("up", "lab")
    crash(user)
    machines, lock = serials(user), lock_file(user)
    lock.write_text(json.dumps(json.loads(lock.read_text()) | {"hostname": "elsewhere"}))
    assert "held from another host" in check(user, after=HOUR, status=1).stdout
    assert (lock.exists(), serials(user)) == (True, machines)


def start_check(user, after):
    user.let_pass(after)
    return subprocess.Popen(user.command("watch", "--once"), env=user.environment())


@slow
def test_an_idle_teardown_that_broke_off_is_finished(user, cron):
    user.up("lab", scale=ONE, limits=IDLES)
    idle_until_just_before_the_limit(user)
    teardown = Gate(user, method="delete")
    with start_check(user, after=240):
        teardown.wait_for(1)
        worker_of(user).kill()
    user.run("sandbox", "fault", "auth")
    assert "could not destroy lab" in check(user, after=60, status=1).stderr
    user.run("sandbox", "fault", "none")
    check(user, after=60)
    assert (user.cloud(), user.record("lab").state) == ({}, "destroyed")


@slow
def test_a_cancelled_teardown_leaves_time_to_extend(user, cron):
    user.up("lab", limits=EXPIRES)
    teardown = Gate(user, method="delete")
    with start_check(user, after=HOUR) as watching:
        teardown.wait_for(2)
        user.run("cancel", "lab")
        wait_until(lambda: "^C received" in user.run("logs", "lab", "--debug").stdout)
        teardown.open()
    assert watching.returncode == 1
    check(user, after=200, status=1)
    assert history(user)[1:] == [("destroy", "cancelled")]
    user.run("extend", "lab", "1h")
    check(user, after=200)
    assert history(user)[-1] == ("extend", "succeeded")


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
        user.up("lab", scale=ONE, limits=EXPIRES)
        teammate.run("list")
        user.run("extend", "lab", "2h")
    user.let_pass(HOUR)
    assert teammate.record("lab").deadline < teammate.now()
    teammate.run("sandbox", "ls")  # starts their watcher, on what they last heard
    wait_until(lambda: teammate.record("lab").deadline == user.record("lab").deadline)
    assert history(teammate) == []


@slow
def test_a_teammates_watcher_goes_on_from_a_groups_real_size(user, teammate):
    with no_watcher(user), no_watcher(teammate):
        user.up("lab", "linode", "group", scale=GROUP)
        teammate.run("list")
        set_load(user, 95)
        check_until(user, lambda: has_size(user, 2))
        two = user.cloud(":Instance")
    teammate.run("sandbox", "ls")
    let_time_pass(teammate, until=lambda: has_size(teammate, 3))
    assert history(teammate) == [("scale", "succeeded")]
    assert two.items() < teammate.cloud(":Instance").items()


@slow
def test_scaling_pauses_after_a_users_failed_change_and_says_so(user, cron):
    user.up("lab", "linode", "group", scale=GROUP)
    fails(user, "quota", "scale", "lab", "--min", 2)
    set_load(user, 95)
    assert "not autoscaled until" in check(user).stdout
    check(user, after=240)
    assert history(user) == [("up", "succeeded"), ("scale", "failed")]


@slow
def test_a_deploy_with_a_new_token_hands_it_to_the_watcher(user):
    def tokens():
        with suppress(psutil.Error):  # the old one is just ending
            return [[p.environ().get(n) for n in ("LINODE_TOKEN", "OVH_X")] for p in watchers(user)]

    for name, token in (("lab", {"LINODE_TOKEN": "first"}), ("other", {"OVH_X": "second"})):
        user.save(name, scale=ONE, limits=EXPIRES)
        user.run("up", name, "--yes", **token)
        wait_until(lambda: daemon.find(user.home), "a watcher")
    wait_until(lambda: tokens() == [["first", "second"]], "one watcher with both")
