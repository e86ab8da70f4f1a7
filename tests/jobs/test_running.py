"""Jobs on real sshd processes, through the real commands."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from gpu_tui.fleets import daemon
from tests.jobs.rack import GATE, Rack
from tests.sshd import required, ssh_lab
from tests.user import wait_until

pytestmark = pytest.mark.slow
SECRET = "hf_s3cr3t'\"$(x)\n\\ end"


def test_code_goes_out_and_results_come_back(racks, tmp_path, news):
    rack = racks(2)
    (code := tmp_path / "my code").mkdir()
    (code / "train.sh").write_text(
        'echo $NODE_RANK/$NNODES $MASTER_ADDR $GPUS_PER_NODE $JOB_ID $JOB_ATTEMPT $NODE_IPS "$1"\n'
        "echo kept >/dev/stderr; mkdir out; echo $NODE_RANK >out/shard-$NODE_RANK\n"
    )
    words = ("--workdir", code, "--fetch", "out/", "--", "sh", "train.sh", "it's --as $given")
    done = rack.owner.run("run", "rack", *words)

    job = rack.job()
    facts = f"2 127.0.0.1 1 {job['id']} 1 127.0.0.1 127.0.0.1 it's --as $given"
    for rank, name in enumerate(rack.names):
        own = [line for line in done.stdout.splitlines() if line.startswith(name)]
        assert own == [f"{name}: {rank}/{facts}", f"{name}: kept"]
        assert (code / "out" / f"shard-{rank}").read_text() == f"{rank}\n"
    assert (job["fleet"], job["state"], job["exit_status"]) == ("rack", "succeeded", 0)
    assert [(n["name"], n["state"]) for n in job["nodes"]] == [(n, "succeeded") for n in rack.names]
    assert [each["event"] for each in news] == ["job"]
    assert re.search(r"succeeded after \d+s. Estimated cost: €0\.0", news[0]["text"])
    wait_until(lambda: not rack.processes(), "the supervisors to exit")


def test_the_first_failure_ends_the_others_and_is_reported(racks):
    rack = racks(3)
    line = (
        'trap "echo peer gone; exit 1" TERM; touch ~/ready; '
        f'[ $NODE_RANK = 1 ] && {{ {GATE}; echo "CUDA out of memory"; exit 7; }}; sleep 600 & wait'
    )
    rack.start(line)
    rack.wait_for_file("ready")
    rack.release()
    done = rack.owner.run("job", "wait", "rack", status=7)
    assert f"{rack.names[1]} failed first, with status 7" in done.stderr
    assert "CUDA out of memory" in done.stderr
    assert "peer gone" not in done.stderr
    assert [n["state"] for n in rack.job()["nodes"]] == ["cancelled", "failed", "cancelled"]


def test_another_computer_sees_waits_for_and_is_refused_by_a_job(racks):
    rack = racks(2)
    first = rack.start(f"echo begun; {GATE}; echo ended")
    other = rack.computer("other")
    refused = other.run("run", "rack", "--", "touch ~/second", status=1)
    assert f"Job {first} is using rack" in refused.stderr
    assert f"Job {first} is using rack" in rack.run("true", status=1).stderr
    assert [(job["id"], job["state"]) for job in other.json("jobs")] == [(first, "running")]
    assert other.json("list")[0]["job"] == first
    rack.release()
    other.run("job", "wait", "rack", first)
    assert other.run("job", "logs", "rack", "--node", "1").stdout == "begun\nended\n"
    assert other.json("list")[0]["job"] is None
    assert not (rack.servers[0].home / "second").exists()


def test_of_two_jobs_that_start_at_once_one_runs(racks):
    rack = racks(2)
    users = [rack.owner, rack.computer("other")]
    words = ("run", "rack", "--detach", "--", GATE)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(u.command(*words), env=u.environment(), **pipes) for u in users]
    (_, winner, _), (status, _, refusal) = sorted((r.wait(), *r.communicate()) for r in racers)
    assert status == 1
    assert f"Job {winner.strip()} is using rack" in refusal
    assert [job["id"] for job in rack.owner.json("jobs")] == [winner.strip()]


def test_a_dropped_link_loses_and_doubles_no_line(racks):
    rack = racks(1)
    count = "until [ -e ~/go ]; do printf $((++i)); sleep 0.01; echo ' é'; done; echo $i >~/last"
    words = rack.owner.command("run", "rack", "--", count)
    with subprocess.Popen(words, env=rack.owner.environment(), stdout=subprocess.PIPE) as run:
        lines = []
        for _ in range(2):
            lines += [run.stdout.readline() for _ in range(5)]
            rack.servers[0].stop()
            (log,) = rack.servers[0].home.glob(".gpu-tui/jobs/*/*/*/log")
            size = log.stat().st_size
            wait_until(lambda log=log, size=size: log.stat().st_size > size + 50, "unseen lines")
            rack.servers[0].start()
            while len(b"".join(lines)) < size + 50:
                lines.append(run.stdout.readline())
        rack.release()
        lines += run.stdout.readlines()
    last = int((rack.servers[0].home / "last").read_text())
    assert lines == [f"{number} é\n".encode() for number in range(1, last + 1)]
    assert run.returncode == 0


STUBBORN = """
(trap '' TERM; exec sleep 601) &
setsid -f sleep 602
env -i setsid sleep 603 &
(env -i sleep 604 &)
trap 'sleep 0.2; echo checkpoint saved; exit 0' TERM
touch ~/ready; sleep 605 & wait
"""


def test_cancel_ends_the_whole_tree_after_its_grace(racks):
    rack = racks(2)
    rack.start(STUBBORN, "--grace", "2s")
    rack.wait_for_file("ready")
    assert "was cancelled" in rack.computer("other").run("job", "cancel", "rack").stdout
    wait_until(lambda: not rack.processes(), "the supervisors to exit")
    assert rack.owner.run("job", "logs", "rack").stdout.count("checkpoint saved") == 2
    rack.owner.run("job", "wait", "rack", status=130)
    assert rack.job()["state"] == "cancelled"


def test_a_timeout_holds_with_this_computer_off(racks):
    rack = racks(1)
    rack.start(STUBBORN, "--timeout", "2s", "--grace", "1s")
    rack.owner.end_background_processes()
    rack.wait_for_file("ready")
    wait_until(lambda: not rack.processes(), "the job to end")
    rack.owner.run("job", "wait", "rack", status=124)
    assert rack.job()["state"] == "timed-out"


def test_what_a_finished_job_leaves_running_is_ended(racks):
    rack = racks(1)
    assert rack.run("setsid -f sleep 600; printf 'no line end'").stdout == "no line end\n"
    wait_until(lambda: not rack.processes(), "the daemon to end")


def test_a_node_that_crashed_makes_the_job_lost(racks):
    rack = racks(2)
    rack.start(f"touch ~/ready; [ $NODE_RANK = 0 ] || {GATE}")
    rack.wait_for_file("ready")
    rack.crash(1)
    silent = rack.job()
    assert silent["state"] == "running"
    assert silent["nodes"][1]["silent_since"]
    assert "may still run" in rack.owner.run("job", "cancel", "rack", status=1).stderr
    rack.servers[1].start()
    assert "The node restarted" in rack.owner.run("job", "wait", "rack", status=125).stderr
    assert [n["state"] for n in rack.job()["nodes"]] == ["succeeded", "lost"]
    rack.run("true")


def test_a_restart_has_the_first_code_the_secret_and_its_number(racks, tmp_path):
    rack = racks(2)
    (code := tmp_path / "code").mkdir()
    (code / "train.sh").write_text(
        'trap "echo saved; exit 0" TERM; printf %s "$TOKEN" >~/token-$JOB_ATTEMPT\n'
        "[ $JOB_ATTEMPT = 2 ] || { touch ~/ready; sleep 600 & wait; }\n"
    )
    rack.start("sh train.sh", "--restart", "--workdir", code, "--env", f"TOKEN={SECRET}")
    (code / "train.sh").write_text("exit 9")
    rack.wait_for_file("ready")
    (rack.servers[1].home / "gpu-tui-work/code/train.sh").unlink()
    rack.supervisor(1).terminate()  # as a shutdown does
    rack.wait_for_file("token-2")  # by the watcher alone
    assert "attempt 2" in rack.owner.run("job", "wait", "rack").stderr
    assert [(s.home / "token-2").read_text() for s in rack.servers] == [SECRET] * 2
    assert rack.owner.run("job", "logs", "rack").stdout.count("saved") == 2
    assert not list(rack.store.path.glob("*/code"))


def test_a_restart_needs_neither_the_first_watcher_nor_the_first_shell(racks):
    rack, value = racks(1), "a\r\nb é"
    line = 'printf %s "$KEY" >~/key-$JOB_ATTEMPT; [ $JOB_ATTEMPT = 2 ] || sleep 600'
    rack.start(line, "--restart", "--env", "KEY", KEY=value)
    rack.wait_for_file("key-1")
    wait_until(lambda: daemon.find(rack.owner.home), "the watcher")[0].kill()
    rack.supervisor(0).terminate()
    assert "could not be restarted" not in rack.owner.run("job", "wait", "rack").stderr
    assert (rack.servers[0].home / "key-2").read_bytes() == value.encode()
    wait_until(lambda: not rack.owner.background_processes(), "the values to be let go")


def test_a_secret_is_in_no_argument_and_no_file(racks, tmp_path):
    rack = racks(1)
    for program in ("sh", "env", "cat", "setsid", "timeout", "printf"):  # too brief for `ps`
        real = required(program)
        (spy := rack.servers[0].bin / program).write_text(
            f'#!/bin/sh\necho "$*" >>{tmp_path}/arguments\nexec {real} "$@"\n'
        )
        spy.chmod(0o755)
    line = f'printf %s "$HF_TOKEN" | cksum; touch ~/ready; {GATE}'
    rack.start(line, "--env", "HF_TOKEN", "--restart", HF_TOKEN=SECRET)
    rack.wait_for_file("ready")
    arguments = [" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])]
    assert not [each for each in arguments if "s3cr3t" in each and "TOKEN=" not in each]
    rack.release()
    done = rack.owner.run("job", "logs", "rack", "--follow")
    assert done.stdout == subprocess.check_output(["cksum"], input=SECRET, text=True)
    rack.owner.run("job", "wait", "rack")
    assert "cat input" in (tmp_path / "arguments").read_text()
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"s3cr3t" in f.read_bytes()]


def test_ctrl_c_asks_and_goes_on_detaches_or_cancels(racks):
    rack = racks(1)
    terminal = rack.owner.terminal("run", "rack", "--", f"echo one; {GATE}; echo two; sleep 600")
    terminal.answer("one\r\n", "\x03")
    terminal.answer("Detach (d), cancel it (c)", "\n")
    rack.release()
    terminal.answer("two\r\n", "\x03")
    terminal.answer("Detach (d), cancel it (c)", "d\n")
    assert terminal.status() == 130
    assert rack.job()["state"] == "running"
    rack.owner.run("job", "cancel", "rack")

    terminal = rack.owner.terminal(
        "run", "rack", "--", r"printf '\e]0;title\a\e[2Jred\n'; sleep 600"
    )
    while "red\r\n" not in terminal.text:
        terminal._read()
    assert "title" not in terminal.text
    terminal.answer("red\r\n", "\x03")
    terminal.answer("Detach (d), cancel it (c)", "c\n")
    assert terminal.status() == 130
    assert "\a" in terminal.text
    assert rack.job()["state"] == "cancelled"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_watcher_finishes_what_an_ended_command_began(racks, tmp_path, number):
    rack = racks(1)
    line = f"echo begun; {GATE}; echo result >model.pt"
    words = rack.owner.command("run", "rack", "--fetch", "model.pt", "--to", tmp_path, "--", line)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=rack.owner.environment(), **streams) as run:
        run.stdout.readline()
        run.send_signal(number)
    rack.release()
    wait_until(lambda: not rack.store.pending(), "the watcher")
    assert (tmp_path / "model.pt").read_text() == "result\n"
    wait_until(lambda: not rack.owner.background_processes(), "the watcher to leave")


@pytest.mark.parametrize("shell", ["bash", "fish", "tcsh"])
def test_the_logins_shell_and_banner_change_nothing(racks, shell):
    rack = racks(1)
    rack.servers[0].set_login_shell(shell, "printf Welcome; export FROM_LOGIN=yes; umask 027")
    assert rack.run("echo $FROM_LOGIN $(umask) $PWD").stdout == f"yes 0027 {rack.servers[0].home}\n"


def test_a_job_can_be_interrupted_and_a_missing_program_is_named(racks):
    rack = racks(1)
    check = "import signal; print(signal.getsignal(2) is signal.default_int_handler)"
    assert rack.owner.run("run", "rack", "--", sys.executable, "-c", check).stdout == "True\n"
    done = rack.owner.run("run", "rack", "--", "torchrnu", "train.py", status=127)
    assert "torchrnu" in done.stdout


def test_a_failed_upload_starts_nothing_and_frees_the_fleet(racks, tmp_path):
    rack = racks(2)
    (code := tmp_path / "code").mkdir()
    (code / "train.py").touch()
    (rack.servers[1].home / "gpu-tui-work").touch()
    assert rack.names[1] in rack.run("touch ~/ran", "--workdir", code, status=1).stderr
    assert rack.owner.json("jobs") == []
    assert not (rack.servers[0].home / "ran").exists()
    rack.run("true")


def test_then_waits_for_a_whole_fetch(engine, racks, tmp_path, news):
    rack = racks(1)
    owner, results = rack.owner, tmp_path / "results"
    (owner.home.fleets / "rack/record.json").unlink()
    owner.save("rack", "hetzner", "servers", **rack.tables)
    options = ("--fetch", "out/", "--to", results, "--then", "destroy")

    done = rack.run("mkdir output; echo 1 >output/model.pt", *options, status=1)
    assert done.stdout == ""
    assert "No node has a file at out" in done.stderr
    assert "rack STAYS UP AND BILLING" in done.stderr
    assert "STAYS UP" in owner.run("list").stderr
    assert [each["event"] for each in news] == ["job", "failed"]
    owner.run("job", "fetch", "rack", "--fetch", "output")
    assert (results / "output/model.pt").exists()
    assert "STAYS UP" not in owner.run("list").stderr
    assert owner.record("rack").state == "deployed"

    done = rack.run("mv output out; echo last words", *options)
    assert "rack was destroyed" in done.stderr
    assert (owner.record("rack").state, (results / "out/model.pt").exists()) == ("destroyed", True)
    rack.servers[0].stop()
    assert owner.run("job", "logs", "rack").stdout == "last words\n"
    assert [job["state"] for job in owner.json("jobs")] == ["succeeded"] * 2


def test_a_login_that_is_not_root_runs_and_cancels_a_job(isolated, tmp_path):
    (code := tmp_path / "code").mkdir()
    # Not in tmp_path, which no other user may enter.
    with tempfile.TemporaryDirectory() as name, ssh_lab(Path(name)) as lab:
        rack = Rack(lab, tmp_path, 1)
        (server,) = rack.servers
        if os.geteuid() == 0:
            for folder in (lab.folder, server.folder, server.bin):
                folder.chmod(0o755)
            shutil.chown(server.home, "nobody")
            drop = "setpriv --reuid=nobody --regid=65534 --clear-groups"
            server.set_login_shell("sh", f'[ "$(id -u)" != 0 ] || exec {drop} "$0"')
        try:
            line = "id -u >uid; setsid -f sleep 600; trap '' TERM; touch ~/ready; sleep 600"
            rack.start(line, "--workdir", code, "--fetch", "uid", "--grace", "1s")
            rack.wait_for_file("ready")
            rack.owner.run("job", "cancel", "rack")
            rack.owner.run("job", "wait", "rack", status=130)
            assert int((code / "uid").read_text()) > 0
            wait_until(lambda: not rack.processes(), "the job to end")
        finally:
            rack.close()
