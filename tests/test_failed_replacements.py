"""A stock-out in the middle of replacing two VMs.

Pulumi replaces them side by side, so what is left depends on the order of its calls.
Each function here forces one order.
"""

import pytest

from gpu_tui.sandbox import console
from tests.trouble import Gate, serials, settled
from tests.user import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
WIPES, GONE = "wipes the node's boot disk", "the old one is already deleted"


def _delete_both_first(user, in_stock):
    gate = Gate(user, method="delete").reach("up", "lab")
    console.set_fault(user.home.sandbox_cloud, "stockout", allow=in_stock)
    gate.open()


def leaves_a_new_vm(user):
    _delete_both_first(user, in_stock=1)


def leaves_no_vm(user):
    _delete_both_first(user, in_stock=0)


def leaves_an_old_vm(user):
    console.set_fault(user.home.sandbox_cloud, "stockout")
    gate = Gate(user, method="delete", name="-1", after=False).reach("up", "lab", held=1)
    wait_until(lambda: len(serials(user)) == 1, "the other VM to be deleted")
    gate.fail("503: try again later")


def _fail_to_replace(user, order):
    """How many old VMs and how many new ones are left."""
    user.up("lab", "gcp")
    before = serials(user)
    user.save("lab", "gcp", node={"image": "pytorch"})
    order(user)
    assert settled(user) == "failed"
    console.set_fault(user.home.sandbox_cloud, "none")
    assert len(user.record("lab").nodes) == len(serials(user))
    return len(serials(user) & before), len(serials(user) - before)


def _power(user):
    return [vm.outputs["currentStatus"] for vm in user.things(":Instance")]


def _stop(user):
    everything = serials(user, "")
    user.run("stop", "lab", "--yes")
    assert "RUNNING" not in _power(user)
    assert (serials(user, ""), user.record("lab").state) == (everything, "stopped")


@pytest.mark.parametrize(("order", "new"), [(leaves_a_new_vm, 1), (leaves_no_vm, 0)])
def test_deleted_vms_bar_no_stop_and_come_back_with_a_start(user, order, new):
    assert _fail_to_replace(user, order) == (0, new)
    _stop(user)
    said = user.run("start", "lab", "--yes").stdout
    assert (said.count(WIPES), said.count(GONE)) == (0, 2 - new)
    assert _power(user) == ["RUNNING"] * 2


def test_a_vm_that_the_replacement_did_not_reach_is_wiped_only_by_up(user):
    assert _fail_to_replace(user, leaves_an_old_vm) == (1, 0)
    survivor = serials(user)
    _stop(user)
    assert "would also delete or replace" in user.run("start", "lab", "--yes", status=1).stderr
    assert serials(user) == survivor
    said = user.run("up", "lab", "--yes").stdout
    assert (said.count(WIPES), said.count(GONE)) == (1, 1)
    assert _power(user) == ["RUNNING"] * 2
    assert survivor.isdisjoint(serials(user))


def test_a_destroy_warns_only_of_the_disk_that_exists(user):
    assert _fail_to_replace(user, leaves_an_old_vm) == (1, 0)
    assert user.run("destroy", "lab", "--yes").stdout.count(WIPES) == 1
    assert user.things() == []
