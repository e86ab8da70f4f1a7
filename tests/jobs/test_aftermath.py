"""What follows a job, when its user, a later job or another computer gets in between."""

import signal
import subprocess

import pytest

from gpu_tui.sandbox import console
from tests.jobs.rack import GATE
from tests.sshd import L40S, required, write_script
from tests.watch.watching import check, no_watcher, wait_for_state

pytestmark = pytest.mark.slow
WRITE = "mkdir -p out; echo $JOB_ID >out/model"


@pytest.fixture
def rack(engine, racks):
    """One server that was adopted with the engine, so that `--then destroy` can release it."""
    rack = racks(1)
    rack.servers[0].set_nvidia_smi(L40S.replace(" 9,", " 0,"))
    # The node is this machine, where other tests' jobs would count as somebody's work on it.
    own = f'case "$*" in *GPU_TUI_WORK=1*) exit 1 ;; esac\nexec {required("grep")} "$@"'
    write_script(rack.servers[0].bin / "grep", own)
    (rack.owner.home.fleets / "rack/record.json").unlink()
    rack.owner.save("rack", "hetzner", "servers", **rack.tables)
    rack.owner.run("up", "rack", "--yes")
    rack.spec = rack.owner.record("rack").spec
    rack.inventory = rack.owner.record("rack").inventory
    return rack


def before_each_fetch(rack, text):
    write_script(rack.servers[0].bin / "rsync", f'{text}\nexec {required("rsync")} "$@"')


def test_a_cancel_during_the_fetch_keeps_the_fleet_and_the_results(rack, tmp_path):
    before_each_fetch(rack, f"touch ~/fetching; {GATE}")
    options = ("--yes", "--fetch", "out", "--to", tmp_path, "--then", "destroy")
    terminal = rack.owner.terminal("run", "rack", *options, "--", WRITE)
    rack.wait_for_file("fetching")
    terminal.answer("succeeded", "\x03")
    assert terminal.status() == 130
    assert "--then destroy follows" in terminal.text
    assert "rack stays up" in rack.owner.run("job", "cancel", "rack").stdout
    rack.release()
    rack.owner.run("job", "wait", "rack")
    assert (tmp_path / "out/model").exists()
    assert rack.owner.record("rack").state == "deployed"


def test_a_new_job_waits_for_the_last_ones_results(racks, tmp_path):
    rack = racks(1)
    before_each_fetch(rack, f"touch ~/fetching; {GATE}")
    first = rack.start(WRITE, "--fetch", "out", "--to", tmp_path)
    rack.wait_for_file("fetching")
    words = rack.owner.command("run", "rack", "--", WRITE)
    with subprocess.Popen(words, env=rack.owner.environment(), stderr=subprocess.PIPE) as second:
        assert f"waits until the results of job {first}".encode() in second.stderr.readline()
        rack.release()
        second.communicate()
    assert second.returncode == 0
    assert (tmp_path / "out/model").read_text() == f"{first}\n"


def test_results_that_failed_to_come_bar_a_new_job_until_they_are_here(racks, tmp_path):
    rack = racks(1)
    before_each_fetch(rack, "[ -e ~/go ] || exit 3")
    rack.run(f"{WRITE}; touch other", "--fetch", "out/", "--to", tmp_path, status=1)
    assert "could overwrite them" in rack.run(WRITE, status=1).stderr
    rack.release()
    rack.owner.run("job", "fetch", "rack", "--fetch", "other")
    assert "STAYS UP" in rack.owner.run("list").stderr
    rack.owner.run("job", "fetch", "rack")
    assert "STAYS UP" not in rack.owner.run("job", "wait", "rack").stderr
    rack.run("true")


def test_another_computers_results_are_not_destroyed_until_they_are_given_up(rack, tmp_path):
    other = rack.computer("other")
    options = ("--detach", "--fetch", "out", "--to", tmp_path)
    first = other.run("run", "rack", *options, "--", f"{GATE}; {WRITE}").stdout.strip()
    other.end_background_processes()  # its lid is closed
    rack.release()
    assert "has yet to fetch" in rack.owner.run("job", "wait", "rack").stderr
    done = rack.run("true", "--then", "destroy", status=1)
    assert f"The results of job {first} are not fetched" in done.stderr
    assert rack.owner.record("rack").state == "deployed"
    rack.owner.run("job", "cancel", "rack", first)
    rack.owner.run("job", "wait", "rack")
    assert rack.owner.record("rack").state == "destroyed"


def test_another_computer_sees_and_calls_off_a_then(rack):
    rack.run("exit 3", "--then", "destroy", status=3)
    other = rack.computer("other")
    assert "may destroy rack" in other.run("jobs").stderr
    assert "rack stays up" in other.run("job", "cancel", "rack").stdout
    assert "was cancelled" in rack.owner.run("job", "wait", "rack", status=3).stderr
    assert not rack.store.pending()


def test_another_computer_reads_an_earlier_attempt_from_the_nodes(racks):
    rack = racks(1)
    rack.start("echo $JOB_ATTEMPT; touch ~/ready; [ $JOB_ATTEMPT = 2 ] || sleep 600", "--restart")
    rack.wait_for_file("ready")
    rack.supervisor(0).terminate()
    rack.owner.run("job", "wait", "rack")
    assert rack.computer("other").run("job", "logs", "rack").stdout.split() == [
        "1",
        "Terminated",
        "2",
    ]


def test_a_then_that_comes_late_waits_while_the_fleet_is_used(engine, user):
    with no_watcher(user):
        user.save("lab")
        user.run("run", "lab", "--yes", "--detach", "--then", "destroy", "--", "sleep 100")
        console.set_load(user.cloud_folder, "lab", 80)
        check(user, after=3600)
        assert "To keep it" in user.run("list").stderr
        assert user.record("lab").state == "deployed"
        console.set_load(user.cloud_folder, "lab", 0)
        check(user, after=120)
    assert user.record("lab").state == "destroyed"


def test_a_run_that_dies_before_its_job_leaves_an_alarm(engine, user, unforked):
    user.save("lab")
    console.set_reachable(user.cloud_folder, False)
    words = user.command("run", "lab", "--yes", "--then", "destroy", "--", "true")
    with subprocess.Popen(words, env=user.environment(), stderr=subprocess.PIPE) as run:
        assert any(b"Stay until the job has started" in line for line in run.stderr)
        assert "`run` ended" not in user.run("list").stderr
        run.send_signal(signal.SIGHUP)
    wait_for_state(user, "deployed")
    assert "`run` ended before its job started" in user.run("list").stderr
    user.run("job", "cancel", "lab")
    assert "`run` ended" not in user.run("list").stderr
    assert user.record("lab").state == "deployed"
