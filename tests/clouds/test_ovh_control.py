import hashlib
import json
import time

import pytest

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.clouds import http
from gpu_tui.clouds.ovh import credentials
from gpu_tui.clouds.ovh.provider import CLOUD
from gpu_tui.model.inventory import Node
from tests.clouds.api_server import Answer, in_turn, serving
from tests.specs import spec_of

V1 = "/1.0/cloud/project/p1"
INSTANCE, KUBE = f"{V1}/instance/i2", f"{V1}/kube/k1"
NODE = Node("lab-abc234-gpu-node-b", "i2")
FLEET = spec_of("ovh", "kubernetes", ovh={"project": "p1"})
KEYS = {"APPLICATION_KEY": "app-key", "APPLICATION_SECRET": "s3cret", "CONSUMER_KEY": "user-key"}


@pytest.fixture
def ovh(monkeypatch, tmp_path):
    with serving(monkeypatch) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(credentials, "SYSTEM_FILE", tmp_path / "etc.conf")
        monkeypatch.setattr(http, "POLL_S", 0.001)
        monkeypatch.setenv("OVH_ENDPOINT", f"{server.url}/1.0")
        for name, value in KEYS.items():
            monkeypatch.setenv(f"OVH_{name}", value)
        server.routes["/1.0/auth/time"] = lambda _: int(time.time())
        server.routes |= {f"{INSTANCE}/{verb}": None for verb in ("reboot", "start", "unshelve")}
        yield server


class Pool:
    """A pool of a fixed 2 nodes. The API's schema does not say if deleting a node shrinks it."""

    def __init__(self, server, delete_shrinks=True):
        self.fields = {"id": "n1", "name": "lab-abc234-gpu", "status": "READY"}
        self.fields |= {"desiredNodes": 2, "minNodes": 2}
        self.nodes = {"a": "READY", "b": "READY"}
        self.delete_shrinks = delete_shrinks
        system = self.fields | {"id": "n0", "name": "lab-abc234-system"}
        server.routes |= {
            f"{V1}/kube": ["k1"],
            KUBE: {"id": "k1", "name": "lab-abc234"},
            f"{KUBE}/nodepool": [system, self.fields],
            f"{KUBE}/nodepool/n0/nodes": [{"id": "s", "status": "READY", "instanceId": "i0"}],
            f"{KUBE}/nodepool/n1": self.read_or_update,
            f"{KUBE}/nodepool/n1/nodes": self.list_nodes,
            f"{KUBE}/node/b": self.delete,
        }

    @property
    def size(self):
        return self.fields["minNodes"], self.fields["desiredNodes"]

    def read_or_update(self, call):
        new = self.fields | json.loads(call.body or "{}")
        if new["desiredNodes"] < new["minNodes"]:
            return Answer(400, {"message": "desiredNodes is below minNodes"})
        self.fields |= new
        return self.fields

    def list_nodes(self, _):
        ids = {"a": "i1", "b": "i2"}
        listed = [{"id": n, "status": s, "instanceId": ids[n]} for n, s in self.nodes.items()]
        if self.nodes.get("b") == "DELETING":
            del self.nodes["b"]
            self.fields["desiredNodes"] -= self.delete_shrinks
        return listed

    def delete(self, _):
        if self.delete_shrinks and self.fields["desiredNodes"] == self.fields["minNodes"]:
            return Answer(400, {"message": "desiredNodes is below minNodes"})
        self.nodes["b"] = "DELETING"
        return None


def changes(ovh):
    return [call for call in ovh.calls if call.method != "GET"]


def passes_through(ovh, *statuses):
    ovh.routes[INSTANCE] = in_turn(*({"name": NODE.name, "status": each} for each in statuses))


@pytest.mark.parametrize(
    ("statuses", "verb"),
    [
        (["ACTIVE", "ACTIVE", "HARD_REBOOT", "ACTIVE"], "reboot"),
        (["ERROR", "ERROR", "HARD_REBOOT", "ACTIVE"], "reboot"),
        (["SHUTOFF"] * 15 + ["ACTIVE"], "start"),
        (["SHELVED_OFFLOADED", "UNSHELVING", "ACTIVE"], "unshelve"),
    ],
)
def test_a_reboot_suits_the_status_and_waits_until_it_is_active_again(ovh, statuses, verb):
    passes_through(ovh, *statuses)
    CLOUD.node_control().reboot(FLEET, NODE)
    assert [(c.method, c.path) for c in changes(ovh)] == [("POST", f"{INSTANCE}/{verb}")]
    assert len([call for call in ovh.calls if call.path == INSTANCE]) == len(statuses)


def test_the_body_is_signed_and_a_reboot_between_two_polls_ends_too(ovh):
    passes_through(ovh, "ACTIVE")
    CLOUD.node_control().reboot(FLEET, NODE)
    (call,) = changes(ovh)
    moment = call.headers["X-Ovh-Timestamp"]
    signed = f"s3cret+user-key+POST+{ovh.url}{call.target}+{call.body}+{moment}"
    assert json.loads(call.body) == {"type": "hard"}
    assert call.headers["X-Ovh-Signature"] == "$1$" + hashlib.sha1(signed.encode()).hexdigest()


@pytest.mark.parametrize(
    ("statuses", "said"),
    [
        (["ACTIVE", "HARD_REBOOT", "ERROR"], "did not start: its status is ERROR"),
        (["SHELVED_OFFLOADED", "UNSHELVING", "SHELVED_OFFLOADED"], "may be out of stock"),
        (["RESCUE"], "while its status is RESCUE"),
    ],
)
def test_a_node_that_does_not_come_back_is_reported(ovh, statuses, said):
    passes_through(ovh, *statuses)
    with pytest.raises(GpuTuiError, match=said):
        CLOUD.node_control().reboot(FLEET, NODE)


def test_a_stock_out_is_explained_and_an_unclear_failure_is_not_sent_again(ovh):
    passes_through(ovh, "SHELVED_OFFLOADED")
    ovh.routes[f"{INSTANCE}/unshelve"] = in_turn(
        Answer(500, {"message": "No valid host was found"}), Answer(503, b"")
    )
    with pytest.raises(Failed, match="out of stock"):
        CLOUD.node_control().reboot(FLEET, NODE)
    with pytest.raises(GpuTuiError, match="may have taken effect"):
        CLOUD.node_control().reboot(FLEET, NODE)
    assert len(changes(ovh)) == 2


@pytest.mark.parametrize("method", ["reboot", "recreate", "remove"])
def test_a_node_that_is_gone_or_of_the_system_pool_is_left_alone(ovh, method):
    Pool(ovh)
    with pytest.raises(GpuTuiError, match="was left alone"):
        getattr(CLOUD.node_control(), method)(FLEET, Node(NODE.name, "i0"))
    assert not changes(ovh)


def test_a_removal_names_the_node_and_never_shrinks_the_pool_twice(ovh):
    pool = Pool(ovh)
    CLOUD.node_control().remove(FLEET, NODE)
    assert (pool.size, pool.fields["nodesToRemove"]) == ((1, 1), ["openstack:///i2"])
    pool.nodes["b"] = "DELETING"
    CLOUD.node_control().remove(FLEET, NODE)
    assert len(changes(ovh)) == 1


@pytest.mark.parametrize("delete_shrinks", [True, False])
def test_a_replacement_deletes_the_node_and_leaves_the_pool_its_size(ovh, delete_shrinks):
    pool = Pool(ovh, delete_shrinks)
    CLOUD.node_control().recreate(FLEET, NODE)
    assert (pool.size, list(pool.nodes)) == ((2, 2), ["a"])
    assert {json.loads(call.body or "{}").get("desiredNodes", 2) for call in changes(ovh)} == {2}


def test_a_refused_replacement_gives_the_pool_its_minimum_back(ovh):
    pool = Pool(ovh)
    ovh.routes[f"{KUBE}/node/b"] = Answer(403, {"message": "This call has not been granted"})
    with pytest.raises(Failed, match="may not make this call"):
        CLOUD.node_control().recreate(FLEET, NODE)
    assert (pool.size, list(pool.nodes)) == ((2, 2), ["a", "b"])


def test_a_pool_that_cannot_be_given_its_size_back_is_reported(ovh):
    pool = Pool(ovh)
    ovh.routes[f"{KUBE}/nodepool/n1"] = lambda call: (
        pool.read_or_update(call) if "b" in pool.nodes else Answer(400, {"message": "Locked"})
    )
    with pytest.raises(GpuTuiError, match=r"one node short.*Locked"):
        CLOUD.node_control().recreate(FLEET, NODE)
