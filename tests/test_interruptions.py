"""Closed terminals, Ctrl+C, cancelling, and workers that die."""

import json
import os
import resource
import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from gpu_tui.fleets.record import FleetFolder, Operation, Record, this_host
from gpu_tui.fleets.store import FleetStore
from gpu_tui.operations.reaper import MARKER
from tests.specs import spec_of
from tests.trouble import Gate, engine_of, is_gone, serials, settled, worker_of
from tests.user import wait_until


@pytest.mark.slow
def test_closing_the_terminal_and_ctrl_c_leave_the_operation_running(engine, user):
    user.save("lab")
    gate = Gate(user)
    terminal = user.terminal("up", "lab")
    terminal.answer("Apply this?", "y\n")
    terminal.answer("To reattach: gpu-tui --sandbox logs lab --follow")
    gate.wait_for(2)
    assert terminal.hang_up() != 0

    terminal = user.terminal("logs", "lab", "--follow")
    terminal.answer("node-1: creating", "\x03")
    assert terminal.status() == 130
    assert "It is still running. To reattach" in terminal.text
    assert user.record("lab").state == "busy"

    gate.open()
    assert "node-1: created" in user.run("logs", "lab", "--follow").stdout
    assert user.record("lab").state == "deployed"


@pytest.mark.slow
def test_declining_and_ctrl_c_at_the_question_change_nothing(engine, user):
    user.save("lab")
    for keys, status in (("\n", 1), ("\x03", 130)):
        terminal = user.terminal("up", "lab")
        terminal.answer("Apply this?", keys)
        assert terminal.status() == status
    wait_until(lambda: not user.background_processes(), "the workers to end")
    assert (user.things(), user.record("lab").state) == ([], "saved")


def _engine_is_cancelling(user):
    return "debug: ^C received" in user.run("logs", "lab", "--debug").stdout


@pytest.mark.slow
def test_one_cancel_lets_running_steps_finish_and_starts_no_more(engine, user):
    user.save("lab")
    gate = Gate(user, "Firewall").reach("up", "lab", held=1)
    user.run("cancel", "lab")
    wait_until(lambda: _engine_is_cancelling(user))
    gate.open()
    assert "Cancelled" in user.run("logs", "lab", "--follow", status=1).stderr
    record = user.record("lab")
    assert record.state == "failed"
    assert [found.id for found in record.inventory.resources] == [
        thing.id for thing in user.things()
    ]
    assert len(record.inventory.resources) == 1
    assert "Nothing is running" in user.run("cancel", "lab", status=1).stderr


@pytest.mark.slow
def test_a_second_cancel_is_confirmed_and_stops_at_once(engine, user):
    user.save("lab")
    Gate(user).reach("up", "lab")
    worker = worker_of(user)
    user.run("cancel", "lab")
    wait_until(lambda: _engine_is_cancelling(user))
    assert "--yes" in user.run("cancel", "lab", status=2).stderr
    assert user.record("lab").state == "busy"
    user.run("cancel", "lab", "--yes")
    assert settled(user) == "interrupted"
    assert "recover lab" in user.run("logs", "lab", "--follow", status=1).stderr
    wait_until(lambda: is_gone(worker), "the worker to end")
    user.run("recover", "lab", "--yes")
    assert len(user.record("lab").nodes) == 2


@pytest.mark.slow
@pytest.mark.parametrize("victim", [worker_of, engine_of])
def test_no_process_outlives_a_kill(engine, user, victim):
    """A real provider has the engine's environment, and a process group of its own."""
    user.save("lab")
    Gate(user).reach("up", "lab")
    family = [worker_of(user), *worker_of(user).children(recursive=True)]
    provider = subprocess.Popen(
        ["sleep", "300"], env=engine_of(user).environ(), start_new_session=True
    )
    try:
        victim(user).kill()
        assert provider.wait(60) == -9
    finally:
        provider.kill()
    wait_until(lambda: all(map(is_gone, family)), "all processes to end")
    assert user.json("list")[0]["state"] == "interrupted"
    assert "recover lab" in user.run("logs", "lab", "--follow", status=1).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_shows_as_interrupted_and_loses_nothing(engine, user):
    user.save("lab")
    gate = Gate(user).reach("up", "lab")
    worker_of(user).rlimit(resource.RLIMIT_FSIZE, (0, 0))  # the engine would retry for a minute
    gate.open()
    assert settled(user) == "interrupted"
    assert "recover lab" in user.run("logs", "lab", "--follow", status=1).stderr
    user.run("recover", "lab", "--yes")
    assert len(user.record("lab").nodes) == len(serials(user)) == 2


def test_a_reused_pid_is_neither_believed_nor_signalled(user):
    with subprocess.Popen(["sleep", "300"], env={**os.environ, MARKER: "another"}) as bystander:
        operation = Operation("id", "up", 0, bystander.pid, this_host(), "ours")
        record = Record(name="lab", state="busy", spec=spec_of(), operation=operation)
        FleetStore(FleetFolder(user.home, "lab")).save_progress(record)
        try:
            assert user.json("list")[0]["state"] == "interrupted"
            assert "interrupted" in user.run("cancel", "lab", status=1).stderr
            assert not is_gone(psutil.Process(bystander.pid))
        finally:
            bystander.kill()


def test_a_record_from_a_later_release_is_never_set_aside(engine, user):
    folder = FleetFolder(user.home, "lab")
    FleetStore(folder).save_progress(
        replace(Record(name="lab", state="deployed", spec=spec_of()), version=99)
    )
    assert "Upgrade" in user.run("recover", "lab", "--yes", status=1).stderr
    assert json.loads((folder.path / "record.json").read_text())["version"] == 99
