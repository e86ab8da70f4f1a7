"""`stop` and `start` on fleets that are not as their spec says."""

from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from gpu_tui.base import files
from gpu_tui.base.text import money
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.store import FleetStore
from gpu_tui.operations.environment import local_stacks
from gpu_tui.operations.observe import list_nodes
from gpu_tui.sandbox import console
from gpu_tui.sandbox.api import SandboxApi
from gpu_tui.sandbox.schema import take_inputs
from gpu_tui.sandbox.store import transaction
from tests.screen import opened
from tests.trouble import fails, serials

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
EXPIRING = {"limits": {"expires_after": "9h"}, "scale": {"count": 1}}


def _switch_in_the_console(user, status, index=0):
    vm = sorted(user.things(":Instance"), key=lambda vm: vm.name)[index]
    with transaction(user.home.sandbox_cloud) as store:
        take_inputs(vm, vm.inputs | {"desiredStatus": status})
        store.put(vm)


def _power(user):
    return sorted((vm.serial, vm.outputs["currentStatus"]) for vm in user.things(":Instance"))


def test_a_vm_that_shut_itself_down_is_started_again(user):
    user.up("lab", "gcp", scale={"count": 1})
    running = _power(user)
    assert "Nothing to do" in user.run("start", "lab", "--yes").stdout
    _switch_in_the_console(user, "TERMINATED")
    user.run("start", "lab", "--yes")
    assert _power(user) == running


async def test_a_vm_started_in_the_console_is_reported_and_can_be_stopped_again(user):
    user.up("lab", "gcp", **EXPIRING)
    user.run("stop", "lab", "--yes")
    assert user.json("status", "lab")["problem"] is None
    stopped = _power(user)
    _switch_in_the_console(user, "RUNNING")
    user.run("stop", "lab", "--yes")
    assert _power(user) == stopped
    _switch_in_the_console(user, "RUNNING")
    assert "1 node running and billing" in user.json("status", "lab")["problem"]
    for words, code in (("list", 0), ("status lab", 0), ("watch --once", 1)):
        assert user.run(*words.split(), status=code).stderr.count("1 node running and billing") == 1
    async with opened(user.home, read_only=True) as screen:
        await screen.step("j", "lab is stopped, but was last seen with 1 node running")
    user.run("stop", "lab", "--yes")
    assert user.run("watch", "--once").stderr == ""
    status = user.json("status", "lab")
    assert (status["problem"], status["nodes"][0]["state"]) == (None, "stopped")


def _stopped_and_started_in_the_console(user):
    user.up("lab", "gcp", scale={"count": 1})
    user.run("stop", "lab", "--yes")
    _switch_in_the_console(user, "RUNNING")
    return FleetFolder(user.home, "lab")


async def test_a_running_vm_is_noted_though_the_last_worker_is_still_leaving(user, monkeypatch):
    folder, flock = _stopped_and_started_in_the_console(user), files._flock
    with ExitStack() as worker:
        worker.enter_context(folder.locked())

        def leave_once_in_the_way(*arguments):
            if not (taken := flock(*arguments)):
                worker.close()
            return taken

        monkeypatch.setattr(files, "_flock", leave_once_in_the_way)
        await list_nodes(user.home, folder.load())
    assert "1 node running and billing" in user.run("list").stderr


async def test_a_slow_answer_from_the_cloud_does_not_undo_a_later_stop(user, monkeypatch):
    folder, members = _stopped_and_started_in_the_console(user), SandboxApi.list_nodes

    def overtaken(*arguments):
        answer = members(*arguments)
        user.run("stop", "lab", "--yes")
        return answer

    monkeypatch.setattr(SandboxApi, "list_nodes", overtaken)
    roll = await list_nodes(user.home, folder.load())
    assert [node.state for node in roll.nodes] == ["running"]
    assert [node.state for node in folder.load().nodes] == ["stopped"]


async def test_an_operation_that_never_reached_the_cloud_outdates_no_answer(user, monkeypatch):
    folder, members = _stopped_and_started_in_the_console(user), SandboxApi.list_nodes

    def overtaken(*arguments):
        answer = members(*arguments)
        fails(user, "auth", "destroy", "lab")
        return answer

    monkeypatch.setattr(SandboxApi, "list_nodes", overtaken)
    await list_nodes(user.home, folder.load())
    assert "1 node running and billing" in user.run("list").stderr


def test_a_running_vm_is_noted_after_the_clock_was_set_back(user):
    folder = _stopped_and_started_in_the_console(user)
    with folder.locked():
        record = folder.stored()
        ahead = replace(record.inventory, seen=record.inventory.seen + 3600)
        FleetStore(folder).save_progress(replace(record, inventory=ahead))
    user.run("status", "lab")
    assert "1 node running and billing" in user.run("list").stderr


@pytest.mark.parametrize("action", ["up", "destroy"])
def test_a_failure_does_not_forget_a_vm_started_in_the_console(user, action):
    user.up("lab", "gcp")
    user.run("stop", "lab", "--yes")
    _switch_in_the_console(user, "RUNNING")
    hourly = user.json("status", "lab")["hourly"]
    assert f"at {money(hourly, 'USD')} per hour" in fails(user, "auth", action, "lab")
    assert "1 node running and billing" in user.run("list").stderr


def _stop_changes_nothing_else(user):
    everything, machines = serials(user, ""), [serial for serial, _ in _power(user)]
    said = user.run("stop", "lab", "--yes").stdout
    assert _power(user) == [(serial, "TERMINATED") for serial in machines]
    assert (serials(user, ""), user.record("lab").state) == (everything, "stopped")
    return said


def test_a_partly_created_spot_fleet_stops(user):
    user.save("lab", "gcp", scale={"count": 3}, node={"spot": True})
    fails(user, "stockout", "up", "lab", allow=2)
    said = _stop_changes_nothing_else(user)
    assert f"→ {money(user.json('cost')[0]['hourly'], 'USD')}" in said
    assert len(user.record("lab").outputs["nodes"]) == 2
    assert user.json("status", "lab")["problem"] is None


OWN = {"service_account": "me@sandbox-project.iam.gserviceaccount.com"}
MORE = {
    "node": {"data_disk_gb": 20},
    "access": {"ports": [{"port": 8888, "from": ["192.0.2.0/24"]}]},
}


@pytest.mark.parametrize(("before", "after"), [(MORE, {"gcp": OWN}), ({"gcp": OWN}, MORE)])
def test_a_stop_works_after_a_failed_change_to_what_the_vms_stand_on(user, before, after):
    user.up("lab", "gcp", **before)
    user.save("lab", "gcp", **after)
    fails(user, "auth", "up", "lab", "--delete-data")
    _stop_changes_nothing_else(user)
    machines = serials(user)
    user.up("lab", "gcp", **before)
    assert serials(user) == machines
    user.run("destroy", "lab", "--yes", "--delete-data")
    assert user.things() == []


def test_a_stop_after_a_failed_shrink_keeps_every_machine(user):
    user.up("lab", "gcp", scale={"count": 3}, node={"data_disk_gb": 20})
    fails(user, "auth", "scale", "lab", "--count", 1, "--delete-data")
    _stop_changes_nothing_else(user)
    assert "delete or replace data-1" in user.run("start", "lab", "--yes", status=1).stderr
    user.run("destroy", "lab", "--yes", "--delete-data")
    assert user.things() == []


def test_only_up_finishes_a_replacement_that_failed(user):
    user.up("lab", "gcp")
    machines = serials(user)
    node = {"image": "pytorch", "disk_gb": 150, "data_disk_gb": 20}
    user.save("lab", "gcp", node=node, gcp={"roles": ["roles/storage.objectViewer"]})
    fails(user, "auth", "up", "lab")
    _stop_changes_nothing_else(user)
    assert "delete or replace node-0" in user.run("start", "lab", "--yes", status=1).stderr
    user.up("lab", "gcp")
    assert _power(user) == [(serial, "RUNNING") for serial in sorted(machines)]


def test_a_deleted_vm_is_neither_billed_nor_made_anew_by_a_stop(user):
    user.up("lab", "gcp", scale={"count": 2})
    console.remove(user.home.sandbox_cloud, user.things(":Instance")[1].id)
    assert "now has 1 node" in user.run("stop", "lab", "--yes", status=1).text
    _stop_changes_nothing_else(user)
    assert "A node is gone" in user.json("status", "lab")["problem"]
    assert len(user.record("lab").outputs["nodes"]) == 1


def test_a_refresh_that_has_gone_stale_misleads_neither_stop_nor_start(user):
    user.up("lab", "gcp", scale={"count": 1})
    for action, wanted, other in (
        ("stop", "TERMINATED", "RUNNING"),
        ("start", "RUNNING", "TERMINATED"),
    ):
        _switch_in_the_console(user, wanted)
        user.run("refresh", "lab", "--yes")
        _switch_in_the_console(user, other)
        user.run("status", "lab")
        user.run(action, "lab", "--yes")
        assert _power(user)[0][1] == wanted


def test_a_second_stop_fails_while_a_machine_unknown_to_pulumi_runs(user):
    user.up("lab", "gcp", scale={"count": 1})
    user.run("stop", "lab", "--yes")
    paths = (local_stacks(user.home) / "lab.json", user.home.fleets / "lab" / "record.json")
    backups = {path: path.read_bytes() for path in paths}
    user.run("scale", "lab", "--count", 2, "--yes")
    for path, content in backups.items():
        path.write_bytes(content)
    _switch_in_the_console(user, "RUNNING", 1)
    assert "Still running" in user.run("stop", "lab", "--yes", status=1).stderr


def test_a_vm_deleted_during_the_review_is_not_made_unreviewed(user):
    user.up("lab", "gcp")
    _switch_in_the_console(user, "TERMINATED")
    terminal = user.terminal("start", "lab")
    terminal.answer("Apply this?")
    (running,) = (vm for vm in user.things(":Instance") if vm.name.endswith("-1"))
    console.remove(user.home.sandbox_cloud, running.id)
    terminal.answer("[y/N]", "y\n")
    assert terminal.status() == 1
    assert "changed after its review" in terminal.text
    assert len(serials(user)) == 1
