"""The main job on Google's own provider, for every kind and the GPUs that differ most."""

import json

import pytest

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.operations.environment import local_stacks
from gpu_tui.operations.worker.engine.snapshot import Snapshot
from tests.lab import Lab
from tests.trouble import crash
from tests.user import wait_until

GPUS = {
    "L4": {"node.gpu": "L4"},
    "T4-spot": {"node.gpu": "T4", "node.spot": True},
    "A100-80GB": {"node.gpu": "A100-80GB"},
    "H100": {"node.gpu": "H100", "node.gpus": 8},
}
KINDS = ("instances", "group", "kubernetes")
FIRST_ZONE, SECOND_ZONE = "us-central1-a", "us-central1-c"
ONE_NODE = {"scale.count": 1, "scale.min": None, "scale.max": None}


def shapes(*core):
    return pytest.mark.parametrize(
        ("kind", "gpu"),
        [
            pytest.param(kind, gpu, marks=[pytest.mark.core] if (kind, gpu) in core else [])
            for kind in KINDS
            for gpu in GPUS
        ],
    )


def lab_of(user, google, kind, gpu, keys=()):
    """A group has an autoscaler. A pool has a count, since GKE makes no node that no pod wants."""
    size = ONE_NODE if kind == "kubernetes" else {}
    return Lab(user.home, google, "gcp", kind, GPUS[gpu] | size | dict(keys))


def running(google, count):
    def machines():
        found = google.look().machines
        return len(found) == count and None not in found.values() and found

    return wait_until(machines, f"{count} running machines")


def assert_machines_are_as_ordered(lab):
    """Both Google's API and Pulumi's state must tell the same, or a node would look outdated."""
    spec = lab.record.spec
    stored = json.loads((local_stacks(lab.home) / "lab.json").read_text())["checkpoint"]["latest"]
    declared = Snapshot(True, deployment=stored).nodes(spec)
    listed = cloud_of(spec).connect().list_nodes(spec).nodes
    assert (len(declared), len(listed)) == (len(spec.slots), 1)
    nodes = (*declared, *listed, *lab.record.nodes)
    assert {node.machine for node in nodes} == {spec.template.machine}


def destroy_leaves_nothing(lab):
    lab.do("destroy")
    assert lab.cloud.resources() == {}
    assert lab.record.state == "destroyed"


@shapes(("instances", "H100"), ("kubernetes", "A100-80GB"))
def test_a_fleet_keeps_its_machines_through_all_but_destroy(user, google, kind, gpu):
    lab = lab_of(user, google, kind, gpu)
    lab.do()
    first = running(google, 1)
    assert_machines_are_as_ordered(lab)
    assert lab.is_settled()
    lab.do("refresh")
    assert lab.is_settled()

    if kind == "instances":
        lab.do("scale", count=2)
    else:
        google.keep_busy()
        lab.do("scale", min=1, max=2)
        running(google, 2)
        lab.do("scale", min=1, max=3)
    grown = running(google, 2 if kind == "instances" else 3)
    assert first.items() < grown.items()

    if kind == "instances":
        review = lab.do("stop")
        assert {vm["status"] for vm in google.gpu_vms()} == {"TERMINATED"}
        has_local_ssd = gpu in ("A100-80GB", "H100")
        assert ("local SSD is wiped" in review.changes[0].effect.text) == has_local_ssd
        lab.do("start")
        assert running(google, 2).keys() == grown.keys()
    else:
        assert "cannot be stopped" in lab.attempt("stop")[1].message

    lab.do("scale", count=1)
    assert running(google, 1).keys() == first.keys()
    destroy_leaves_nothing(lab)


@shapes(("kubernetes", "L4"))
def test_a_stock_out_falls_back_and_leaves_nothing_behind(user, google, kind, gpu):
    google.set(stockout=[FIRST_ZONE])
    lab = lab_of(user, google, kind, gpu, {"fallback_locations": [SECOND_ZONE]})
    lab.do()
    running(google, 1)
    assert lab.record.spec.location == SECOND_ZONE
    assert_machines_are_as_ordered(lab)
    assert [path for path in google.resources() if FIRST_ZONE in path] == []
    assert lab.is_settled()
    destroy_leaves_nothing(lab)


@shapes(("instances", "A100-80GB"))
def test_a_kill_in_mid_create_is_recovered_with_no_duplicate(user, google, own_plugin, kind, gpu):
    def machine_makers():
        return google.all("instanceGroupManagers") if kind == "group" else google.gpu_vms()

    lab = lab_of(user, google, kind, gpu)
    lab.save()
    google.set(held="/instances/lab-|/instanceGroupManagers/lab-|/nodePools/lab-.*-gpu")
    user.run("up", "lab", "--yes", "--detach")
    made = wait_until(machine_makers, timeout=240)
    crash(user)
    google.set(held="")

    assert "will be adopted" in user.run("recover", "lab", "--yes").text
    lab.do()
    running(google, 1)
    assert [each["id"] for each in machine_makers()] == [each["id"] for each in made]
    assert_machines_are_as_ordered(lab)
    assert lab.is_settled()
    destroy_leaves_nothing(lab)
