"""Edits to a running fleet, on the real engine: what review says, and what then happens."""

import re

import pytest

from gpu_tui.sandbox import console
from tests.specs import public_key

pytestmark = pytest.mark.usefixtures("engine")
slow = pytest.mark.slow

IN_PLACE = "update: in place"
RESTARTS = "update: restarts the node"
WIPES = "replace: wipes the node's boot disk"
NEW_NODES_ONLY = "update: in place; only nodes made from now on get the change"
LOST = "the data disk and all its data are lost"
POOL_GOES = "its nodes are deleted, with their disks"
MAY_SHRINK = "update: nodes above the new size are deleted, with their disks"
MAY_LEAVE_NONE = "a stock-out or quota can leave none"
OFFICE = {"allow_from": ["203.0.113.0/24"]}


class Lab:
    """One fleet, whose edits add up."""

    def __init__(self, user, provider, kind, **tables):
        self.user, self.shape, self.tables = user, (provider, kind), {"node": {}}
        self.edit(**tables)

    def edit(self, *flags, node=None, status=0, **tables):
        """Apply an edit, and return what review said of each resource. None removes a key."""
        node = {k: v for k, v in (self.tables["node"] | (node or {})).items() if v is not None}
        self.tables |= {**tables, "node": node}
        self.user.save("lab", *self.shape, **self.tables)
        return self.do("up", *flags, status=status)

    def do(self, action, *flags, status=0):
        self.said = self.user.run(action, "lab", "--yes", *flags, status=status).text
        rows = re.findall(r"(?m)^  [-+~±] +(\w+) (\S+) \(.*?\)(: .*)?$", self.said)
        return {name: op + effect for op, name, effect in rows}

    def things(self, ending):
        found = console.everything(self.user.home.sandbox_cloud)
        return [thing for thing in found if thing.type.endswith(ending)]

    def one(self, ending):
        (thing,) = self.things(ending)
        return thing

    def settles_and_ends(self):
        assert self.user.changes("lab") == {}
        self.do("destroy", "--delete-data")
        assert self.things("") == []


@slow
def test_a_data_disk_outlives_its_node_and_goes_only_when_asked(user):
    lab = Lab(user, "linode", "instances", scale={"count": 1}, node={"data_disk_gb": 20})
    node, disk = lab.one(":Instance"), lab.one(":Volume")

    review = lab.edit(node={"image": "linode/ubuntu22.04", "data_disk_gb": 30})
    assert review == {"node-0": WIPES, "data-0": IN_PLACE}
    assert MAY_LEAVE_NONE in lab.said
    successor, kept = lab.one(":Instance"), lab.one(":Volume")
    assert successor.id != node.id
    assert (kept.id, kept.inputs["size"]) == (disk.id, 30)
    assert kept.inputs["linodeId"] == int(successor.id)

    assert lab.edit(node={"data_disk_gb": None}, status=2) == {"data-0": f"delete: {LOST}"}
    assert "--delete-data" in lab.said
    assert lab.things(":Volume")
    lab.edit("--delete-data")
    assert not lab.things(":Volume")
    assert lab.one(":Instance").id == successor.id


@slow
def test_linode_instances(user):
    lab = Lab(user, "linode", "instances", scale={"count": 1})
    node = lab.one(":Instance")
    review = lab.edit(labels={"team": "a"}, access=OFFICE, node={"data_disk_gb": 20})
    assert review == {"node-0": IN_PLACE, "firewall": IN_PLACE, "data-0": "create"}
    assert lab.one(":Firewall").inputs["inbounds"][0]["ipv4s"] == OFFICE["allow_from"]
    assert lab.edit(node={"gpus": 2})["node-0"].startswith(RESTARTS)

    lab.edit("--delete-data", location="us-sea", status=2)
    assert "takes about a day" in lab.said
    assert (lab.one(":Instance").id, lab.one(":Volume").place) == (node.id, "us-ord")
    lab.tables["location"] = "us-ord"

    assert lab.edit(access={"ssh_keys": public_key(1)})["node-0"] == WIPES
    assert lab.one(":Instance").inputs["authorizedKeys"] == [public_key(1)]
    lab.settles_and_ends()


@slow
def test_google_instances(user):
    lab = Lab(user, "gcp", "instances", scale={"count": 1})
    node = lab.one(":Instance")
    review = lab.edit(
        labels={"team": "a"},
        access={**OFFICE, "ssh_keys": public_key(1)},
        node={"disk_gb": 200, "data_disk_gb": 20},
    )
    closes = "replace: the port takes no new connections for a few seconds"
    assert review == {"node-0": IN_PLACE, "allow-ssh": closes, "data-0": "create"}
    review = lab.edit(node={"startup_script": "true"})
    assert review == {"node-0": f"{IN_PLACE}; only nodes made from now on run the new script"}
    review = lab.edit(node={"machine": "g2-standard-8", "data_disk_gb": 30})
    assert review["node-0"].startswith(RESTARTS)
    assert review["data-0"] == IN_PLACE
    assert lab.one(":Instance").serial == node.serial

    disk = lab.one(":Disk")
    assert lab.edit(node={"image": "pytorch"}) == {"node-0": WIPES}
    successor = lab.one(":Instance").inputs
    assert "pytorch" in successor["bootDisk"]["initializeParams"]["image"]
    assert successor["attachedDisks"][0]["source"] == disk.outputs["selfLink"]
    assert lab.one(":Disk").serial == disk.serial

    assert lab.edit(node={"gpu": "A100-40GB", "machine": None}) == {"node-0": WIPES}
    assert lab.one(":Disk").serial == disk.serial

    review = lab.edit("--delete-data", location="us-central1-b")
    assert review == {"data-0": f"replace: {LOST}", "node-0": WIPES}
    assert lab.one(":Instance").place == lab.one(":Disk").place == "us-central1-b"
    review = lab.edit("--delete-data", node={"data_disk_gb": None})
    assert review == {"data-0": f"delete: {LOST}", "node-0": IN_PLACE}
    lab.settles_and_ends()


@slow
def test_ovh_instances(user):
    lab = Lab(user, "ovh", "instances", scale={"count": 1})
    node = lab.one(":CloudInstance")
    review = lab.edit(labels={"team": "a"}, access=OFFICE, node={"data_disk_gb": 20})
    assert set(review.values()) == {IN_PLACE, "create"}
    review = lab.edit(node={"gpus": 2, "data_disk_gb": 30})
    assert review["node-0"].startswith(RESTARTS)
    assert lab.one(":CloudInstance").id == node.id

    disk = lab.one("Volume")
    assert lab.edit(node={"image": "Ubuntu 22.04"}) == {"node-0": WIPES}
    assert lab.one(":CloudInstance").inputs["imageId"].endswith("22.04")
    assert lab.edit(access={"ssh_keys": public_key(1)})["node-0"] == WIPES
    assert lab.one(":CloudInstance").inputs["volumeIds"] == [disk.id]

    review = lab.edit("--delete-data", location="GRA9", node={"gpu": "H100"})
    assert (review["node-0"], review["data-0-GRA11"]) == (WIPES, f"delete: {LOST}")
    assert lab.one(":CloudInstance").inputs["imageId"].startswith("GRA9")
    review = lab.edit("--delete-data", node={"data_disk_gb": None})
    assert review == {"data-0-GRA9": f"delete: {LOST}", "node-0": IN_PLACE}
    lab.settles_and_ends()


@slow
def test_a_google_group(user):
    lab = Lab(user, "gcp", "group", scale={"count": 3})
    group, scaler = "group-us-central1-a", "autoscaler-us-central1-a"
    members = {node.id for node in lab.things(":Instance")}
    review = lab.edit(node={"machine": "g2-standard-8", "image": "pytorch"})
    assert review == {"template": "replace: holds no data", group: NEW_NODES_ONLY}
    assert "pytorch" in lab.one("Template").inputs["disks"][0]["sourceImage"]
    assert {node.id for node in lab.things(":Instance")} == members

    review = lab.edit(scale={"min": 1, "max": 2})
    assert "may remove nodes" in review[scaler]
    assert "in the middle of a job" in lab.said
    user.run("sandbox", "load", "lab", 90)
    review = lab.edit(scale={"min": 1, "max": 2, "metric": "gpu"})
    assert review[scaler].startswith("replace")
    assert "have the agent" in lab.said
    assert len(lab.things(":Instance")) == 2, "the edit fought the autoscaler"

    assert lab.edit(scale={"count": 1})[scaler] == MAY_SHRINK
    assert MAY_LEAVE_NONE not in lab.said
    assert lab.edit(location="europe-west4-a")[group] == f"delete: {POOL_GOES}"
    assert MAY_LEAVE_NONE in lab.said
    assert lab.one(":Instance").place == "europe-west4-a"
    lab.settles_and_ends()


@slow
@pytest.mark.parametrize(
    ("provider", "pool", "member", "elsewhere"),
    [
        ("gcp", "gpu-pool", ":Instance", {"location": "us-central1-b"}),
        ("linode", "cluster", ":Instance", {"location": "us-sea"}),
        ("ovh", "gpu-pool", ":CloudInstance", {"location": "GRA9", "node": {"gpu": "H100"}}),
    ],
    ids=["gcp", "linode", "ovh"],
)
def test_a_cluster(user, provider, pool, member, elsewhere):
    lab = Lab(user, provider, "kubernetes", scale={"count": 1})
    user.run("sandbox", "load", "lab", 90)
    lab.edit(scale={"min": 1, "max": 3}, access=OFFICE)
    members = {node.id for node in lab.things(member)}
    assert len(members) == 3
    assert lab.edit(scale={"min": 2, "max": 3}) == {pool: IN_PLACE}
    assert {node.id for node in lab.things(member)} == members
    assert lab.edit(scale={"count": 1}) == {pool: MAY_SHRINK}
    assert MAY_LEAVE_NONE not in lab.said
    assert lab.edit(node={"gpus": 2})[pool].endswith(POOL_GOES)
    assert MAY_LEAVE_NONE in lab.said
    assert lab.one(member).id not in members
    assert lab.edit(**elsewhere)["cluster"] == f"replace: {POOL_GOES}"
    assert MAY_LEAVE_NONE in lab.said
    assert lab.one(member).place == elsewhere["location"]
    lab.settles_and_ends()


@slow
def test_stopping_starting_and_preemption(user):
    node = {"spot": True, "data_disk_gb": 73}
    lab = Lab(user, "gcp", "instances", scale={"count": 1}, node=node)
    first, (running,) = lab.one(":Instance"), user.json("cost")

    assert "disks are kept and go on billing" in lab.do("stop")["node-0"]
    assert user.record("lab").state == "stopped"
    assert user.json("cost")[0]["hourly"] == pytest.approx(173 * 0.10 / 730, abs=1e-4)
    assert "starts the node" in lab.do("start")["node-0"]
    assert user.json("cost")[0]["hourly"] == running["hourly"]

    user.run("sandbox", "preempt", first.id)
    assert "starts the node" in lab.do("up").get("node-0", "")
    again = lab.one(":Instance")
    assert (again.serial, again.outputs["currentStatus"]) == (first.serial, "RUNNING")
    address = again.outputs["networkInterfaces"][0]["accessConfigs"][0]["natIp"]
    assert user.record("lab").nodes[0].address == address
