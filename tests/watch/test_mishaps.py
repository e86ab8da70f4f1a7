"""Limits on a computer with a full disk, a read-only home, a damaged file or a wrong clock."""

import json
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from gpu_tui.base.files import write_atomically
from gpu_tui.base.uptime import SystemBoot
from gpu_tui.fleets.journal import JournalWriter, Started, journals
from gpu_tui.fleets.record import Clock, FleetFolder, Operation, Record, this_host
from gpu_tui.watch.alarms import alarms_of
from gpu_tui.watch.state import WatchState
from tests.disk import on_a_small_disk
from tests.specs import spec_of
from tests.trouble import Gate, crash, serials
from tests.user import ROOT, wait_until
from tests.watch.watching import no_watcher

slow = pytest.mark.slow
ONE = {"count": 1}


def overdue(user, *names):
    """Deploy fleets and let them expire, with no watcher to end them."""
    with no_watcher(user):
        for name in names:
            user.up(name, scale=ONE, limits={"expires_after": "1h"})
    user.let_pass(3601)


def told(news, event):
    return [each["text"] for each in news if each["event"] == event]


@slow
@pytest.mark.usefixtures("engine")
class TestOnASmallDisk:
    @pytest.fixture
    def user(self, isolated, tmp_path):
        with on_a_small_disk(tmp_path) as person:
            yield person

    def test_a_fleet_expires_on_a_full_disk_and_nothing_new_starts(self, user, news):
        overdue(user, "lab")
        user.save("other")
        user.fill_disk()
        with no_watcher(user):
            refused = user.run("up", "other", "--yes", status=1)
        assert "No space left on device" in refused.stderr.splitlines()[-1]
        assert str(user.inside.home.data.parent) in refused.stderr.splitlines()[-1]
        assert "overdue" in user.run("list").stdout
        wait_until(lambda: told(news, "ended"), "the news of its end")
        assert not user.things()

    def test_an_extension_on_a_full_disk_leaves_room_for_the_end(self, user):
        overdue(user, "lab")
        with no_watcher(user):
            user.fill_disk()
            user.run("extend", "lab", "1s")
            user.fill_disk()
            user.run("destroy", "lab", "--yes")
        assert not user.things()

    def test_with_no_room_at_all_the_webhook_is_told_and_the_watcher_tries_again(self, user, news):
        overdue(user, "lab")
        (user.home.fleets / "lab" / "reserve").unlink()  # as a runaway log would take its room
        user.fill_disk()
        user.run("list")
        (failure,) = wait_until(lambda: told(news, "failed"), "the alarm")
        assert "could not destroy lab" in failure and "No space left on device" in failure
        assert user.things()
        user.free_disk()
        user.let_pass(60)
        wait_until(lambda: told(news, "ended"), "the news of its end")
        assert not user.things()
        assert len(told(news, "failed")) == 1

    def test_a_read_only_home_can_be_read_and_raises_the_alarm(self, user, news):
        overdue(user, "lab")
        user.remount("ro")
        assert user.json("--read-only", "list")[0]["state"] == "deployed"
        assert len(user.json("--read-only", "status", "lab")["nodes"]) == 1
        user.run("watch", "--once", status=1)
        assert "Read-only file system" in news[0]["text"]
        user.remount("rw")
        user.run("watch", "--once")
        assert not user.things()


@slow
def test_a_record_that_cannot_be_opened_harms_no_other_fleet(engine, user, news):
    overdue(user, "bad", "good")
    path = user.home.fleets / "bad" / "record.json"
    path.unlink()
    path.mkdir()
    listed = user.run("list")
    (row,) = (row for row in listed.stdout.splitlines() if row.startswith("bad"))
    assert "damaged" in row.split()
    assert str(path) in listed.stderr
    wait_until(lambda: told(news, "ended"), "the other to expire")
    (alarm,) = told(news, "blind")
    assert str(path) in alarm
    assert [each["name"] for each in user.json("cost")] == ["good"]
    user.run("recover", "bad", "--yes")
    wait_until(lambda: not user.things(), "the recovered fleet to expire")


@slow
def test_the_watcher_outlasts_a_record_that_is_damaged_or_lost_for_a_while(engine, user, news):
    user.up("lab", scale=ONE, limits={"expires_after": "1h"})
    path = user.home.fleets / "lab" / "record.json"
    wait_until((path.parent / "watch.json").exists, "the first check")
    path.write_text("")
    wait_until(lambda: told(news, "blind"), "the alarm")
    path.unlink()
    wait_until(path.exists, "the record to be rebuilt")
    user.let_pass(7200)
    wait_until(lambda: not user.things(), "the fleet to expire")


@slow
@pytest.mark.parametrize("damage", [b"", b"\0" * 40])
def test_pulumis_small_files_are_written_again(passphrase, user, damage):
    with no_watcher(user):
        user.up("lab", scale=ONE, limits={"expires_after": "1h"})
        state = user.home.state / "state" / ".pulumi"
        files = [
            *(user.home.fleets / "lab" / "work").iterdir(),
            state / "meta.yaml",
            state / "stacks/gpu-tui/lab.pulumi-tags",
            state / "stacks/gpu-tui/lab.json.attrs",
            user.home.cache / "pulumi-sandbox" / "credentials.json",
        ]
        for action in ("recover", "destroy"):
            for path in files:
                path.write_bytes(damage)
            user.run(action, "lab", "--yes")
    assert not user.things()


@slow
def test_a_state_that_a_full_disk_cut_short_is_recovered_with_all_its_machines(passphrase, user):
    user.save("lab")
    Gate(user).reach("up", "lab")
    crash(user)
    state = user.home.state / "state/.pulumi/stacks/gpu-tui/lab.json"
    for path in (state, state.with_suffix(".json.bak")):
        write_atomically(path, path.read_bytes()[:700])  # as Pulumi's own failed write does
    made = serials(user)
    assert "adopted" in user.run("recover", "lab", "--yes").stdout
    assert len(user.record("lab").nodes) == 2 and serials(user) == made
    user.run("destroy", "lab", "--yes")
    assert not user.things()


@slow
def test_a_lock_that_a_dead_engine_left_does_not_bar_an_expiry(engine, user):
    overdue(user, "lab")
    with subprocess.Popen(["true"]) as dead:
        holder = {"pid": dead.pid, "username": "me", "hostname": this_host()}
    lock = user.home.state / "state/.pulumi/locks/organization/gpu-tui/lab/left.json"
    write_atomically(lock, json.dumps(holder | {"timestamp": "2026-01-01T00:00:00Z"}))
    user.run("watch", "--once")
    assert not user.things()


def test_a_watcher_starts_for_a_damaged_record_alone_if_its_fleet_had_limits(user, news):
    folder = user.home.fleets / "lab"
    write_atomically(folder / "record.json", "")
    assert "Nothing needs watching" in user.run("watch").stderr
    (folder / "watch.lock").touch()
    user.run("list")
    (alarm,) = wait_until(lambda: told(news, "blind"), "the alarm")
    assert str(folder / "record.json") in alarm
    (user.home.state / "watch.pid").write_bytes(b"\xff\xfe")
    assert "damaged" in user.run("list").stdout


def _running(started, **fields):
    spec = spec_of(limits={"expires_after": "1h"})
    return Record(
        **{"name": "lab", "state": "deployed", "spec": spec} | fields, clock=Clock(started)
    )


def test_a_clock_that_is_set_back_does_not_lengthen_a_lifetime(monkeypatch):
    now, boot = time.time(), SystemBoot.current()
    record = _running(now, clock_origin=(now, boot))
    after_reboot = replace(record, clock_origin=(now, replace(boot, id="an earlier boot")))
    restarted_by_a_teammate = replace(record, clock=Clock(now + 1))
    assert record.deadline == now + 3600
    monkeypatch.setattr(time, "time", lambda real=time.time: real() - 86400)
    assert record.deadline == now + 3600 - 86400
    assert after_reboot.deadline == now + 3600
    assert restarted_by_a_teammate.deadline == now + 3601


def test_a_clock_that_is_behind_for_an_unknown_reason_raises_an_alarm(user):
    def said(started):
        return [
            alarm.text for alarm in alarms_of(user.home, _running(started), WatchState(), 10_000)
        ]

    assert said(10_060) == []
    assert "starts only in 1d" in said(10_000 + 86400)[0]


def test_a_retry_does_not_wait_for_a_clock_that_was_set_back():
    state = WatchState()
    state.note_check(90_000)
    state.note_failure("expiry", "No.", 90_000)
    state.note_check(90_001)
    assert state.retry_at > 90_001
    state.note_check(5_000)
    assert state.retry_at < 5_000


def test_an_operation_that_holds_up_an_expiry_for_long_raises_an_alarm(user):
    record = _running(0, state="busy", operation=Operation("id", "scale", 3000, 1, "here", "m"))
    assert not list(alarms_of(user.home, record, WatchState(), 4000))
    (alarm,) = alarms_of(user.home, record, WatchState(), 6000)
    assert alarm.kind == "overdue" and "`scale`" in alarm.text


def test_operations_keep_their_order_when_the_clock_is_set_back(user, monkeypatch):
    user.save("lab")
    folder, real = FleetFolder(user.home, "lab"), time.time()
    for action, now in (("up", real), ("stop", real - 86400), ("destroy", real - 86400)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        journal = JournalWriter(folder, Started(action, "lab"))
        journal.note(f"this is the {action}")
        journal.close()
    assert [path.stem.split("-")[1] for path in journals(folder)] == ["up", "stop", "destroy"]
    assert "this is the destroy" in user.run("logs", "lab").stdout


@slow
def test_seeds_of_the_mishap_campaign(engine):
    command = [sys.executable, "-m", "benchmarks.mishaps", "--seeds", "0", "2", "3", "4"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" 1 destroyed;") == 3
