"""Jobs with the rest of the product: deploys, limits, repairs and `--then`, on simulated nodes."""

import json
import os

import pytest

from gpu_tui.jobs.store import JobStore
from gpu_tui.sandbox import console
from tests.user import wait_until
from tests.watch.watching import check, no_watcher, wait_for_state

DISK = {"node": {"data_disk_gb": 50}}


def start(user, line, *options):
    words = ("run", "lab", "--yes", "--detach", "--json", *options, "--", line)
    return json.loads(user.run(*words).stdout)["id"]


def events(news):
    return [each["event"] for each in news]


@pytest.mark.parametrize(
    ("shape", "tables", "options", "message"),
    [
        (("gcp", "kubernetes"), {}, (), "Use kubectl"),
        (("linode",), {}, ("--then", "stop"), "cannot be stopped"),
        (("gcp",), {}, ("--then", "park"), "no data disk"),
        (("gcp",), DISK, ("--then", "destroy"), "--delete-data"),
        ((), {}, ("--env", "HF_TOKEN"), "'HF_TOKEN' is not set"),
        ((), {}, ("--env", "hf_s3cr3t"), "--env number 1 is not set"),
        ((), {}, ("--env", "s3cr3t-key"), "does not start with a variable's name"),
        ((), {}, ("--workdir", "/no/such"), "is not a folder"),
        ((), {}, ("--fetch", "../x"), "cannot be fetched"),
        ((), {}, ("--fetch", "."), "cannot be fetched"),
        ((), {}, ("--fetch", "out", "--to", "/dev/null/x"), "cannot be written"),
        ((), {}, ("--timeout", "5"), "--timeout: '5' has no unit"),
        ((), {}, ("--to", "."), "Add --fetch"),
        ((), {}, ("--fetch", os.fsdecode(b"\xff")), "is not UTF-8"),
        ((), {}, ("python", "-m"), "put -- before"),
        ((), {}, ("--json",), "needs --detach"),
        ((), {}, (), "Add --yes"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_rented(
    engine, user, shape, tables, options, message
):
    user.save("lab", *shape, **tables)
    done = user.run("run", "lab", *options, "--", "true", status=2)
    assert message in done.stderr
    assert "s3cr3t" not in done.text
    assert not user.cloud()


@pytest.mark.slow
def test_one_command_goes_from_nothing_to_nothing(engine, user, news, tmp_path):
    path = user.save("lab").rename(tmp_path / "lab.toml")
    words = ("run", path, "--fetch", "out", "--to", tmp_path, "--then", "destroy", "--")
    terminal = user.terminal(*words, f"touch {tmp_path}/ran")
    terminal.answer("lab is destroyed once the results and logs are here")
    terminal.answer("Per hour")
    terminal.answer("Apply this?", "y\n")
    assert terminal.status() == 0
    assert "the sandbox runs no command" in terminal.text
    assert "lab was destroyed" in terminal.text
    assert not (tmp_path / "ran").exists()
    assert not user.cloud()
    assert events(news) == ["job", "ended"]
    assert user.run("job", "logs", "lab", "--node", "0").stdout.count("epoch 3:") == 1


@pytest.mark.slow
def test_a_failed_job_keeps_its_fleet_for_a_while_and_longer_while_it_is_used(engine, user, news):
    with no_watcher(user):
        user.save("lab", "gcp")
        done = user.run("run", "lab", "--yes", "--then", "stop", "--", "exit 3", status=3)
        assert "RuntimeError: a simulated failure" in done.stderr
        assert "lab is stopped in 29m" in user.run("list").stderr
        check(user, after=29 * 60)
        console.set_load(user.cloud_folder, "lab", 80)
        check(user, after=120)
        assert user.record("lab").state == "deployed"
        console.set_load(user.cloud_folder, "lab", 0)
        check(user, after=120)
        assert user.record("lab").state == "stopped"
        assert events(news) == ["job", "ending", "ended"]

        user.run("run", "lab", "--yes", "--then", "destroy", "--", "false", status=1)  # starts it
        assert "lab stays up" in user.run("job", "cancel", "lab").stdout
        user.run("run", "lab", "--yes", "--then", "destroy", "--", "false", status=1)
        user.run("run", "lab", "--", "true")
        check(user, after=3600)
        assert user.record("lab").state == "deployed"
        assert "Another job has followed" in news[-1]["text"]


@pytest.mark.slow
def test_a_fetch_waits_for_the_link_and_the_idle_limit_waits_for_both(engine, user, news, tmp_path):
    with no_watcher(user):
        user.up("lab", limits={"idle_after": "10m", "expires_after": "9h"})
        options = ("--fetch", "out", "--to", tmp_path, "--then", "destroy")
        done = user.run("run", "lab", "--yes", "--detach", *options, "--", "sleep 1500")
        assert "needs this computer" in done.stderr
        assert "lab expires and is destroyed at" in done.stderr
        assert "JOB" in user.run("list").stdout
        for _ in range(5):
            check(user, after=240)
        user.let_pass(400)
        assert user.json("jobs")[0]["state"] == "succeeded"
        console.set_reachable(user.cloud_folder, False)
        check(user, status=1)
        assert "STAYS UP AND BILLING while the watcher tries again" in user.run("list").stderr
        assert user.record("lab").state == "deployed"
        console.set_reachable(user.cloud_folder, True)
        check(user, after=60)
    assert user.record("lab").state == "destroyed"
    assert events(news) == ["job", "failed", "ended"]
    assert "succeeded after 25m. Estimated cost: $0.4" in news[0]["text"]


@pytest.mark.slow
def test_a_preempted_job_is_lost_and_its_fleet_stays(engine, user, news):
    with no_watcher(user):
        user.save("lab", "gcp", node={"spot": True})
        job = start(user, "sleep 900", "--then", "destroy", "--timeout", "1h")
        console.preempt(user.cloud_folder, user.record("lab").nodes[1].name)
        done = user.run("job", "wait", "lab", status=125)
        assert "The machine was preempted" in done.stderr
        assert "STAYS UP" in done.stderr
        assert [n["state"] for n in user.json("jobs")[0]["nodes"]] == ["cancelled", "lost"]
        check(user, after=7200, status=1)
        assert user.record("lab").state == "deployed"
        assert "preempted" in user.run("run", "lab", "--", "true", status=1).stderr
        user.run("destroy", "lab", "--yes")
        assert job not in user.run("list").text


@pytest.mark.slow
def test_the_watcher_restarts_a_job_after_a_repair_three_times_at_most(engine, user, news):
    user.save("lab", "gcp", node={"spot": True, "auto_repair": True})
    job_id, store = start(user, "sleep 99999", "--restart"), JobStore(user.home, "lab")
    first, second = (node.name for node in user.record("lab").nodes)

    def passing_time_until(condition):
        wait_until(lambda: condition(store.load(job_id)) or user.let_pass(2), "the watcher")

    console.preempt(user.cloud_folder, second)
    passing_time_until(lambda job: job.attempt == 2)
    for attempt in (3, 4):
        wait_for_state(user, "deployed")
        assert f"Job {job_id} was running" in user.run("reboot", "lab", first, "--yes").stderr
        passing_time_until(lambda job, attempt=attempt: job.attempt == attempt)
    user.run("reboot", "lab", first, "--yes")
    user.run("job", "wait", "lab", status=125)
    assert events(news).count("restarted") == 3


@pytest.mark.slow
def test_a_failure_on_a_sick_gpu_counts_as_a_lost_node(engine, user):
    with no_watcher(user):
        user.save("lab", node={"auto_repair": True})
        start(user, "sleep 100; exit 1", "--restart")
        console.break_gpu(user.cloud_folder, user.record("lab").nodes[1].name, "memory")
        check(user, after=70, status=None)
        job = user.json("jobs")[0]
        assert (job["state"], job["nodes"][1]["state"]) == ("running", "lost")
        assert "is using lab" in user.run("run", "lab", "--", "true", status=1).stderr
        user.run("job", "cancel", "lab")
        assert user.json("jobs")[0]["state"] == "lost"
