"""A running fleet, after the product or its cloud has changed around it."""

import grpc
import pulumi
import pulumi_linode
import pytest

from gpu_tui.clouds.boot import cloud_config
from gpu_tui.sandbox import ovh
from tests.lab import Lab, SandboxCloud

pytestmark = pytest.mark.usefixtures("in_process")


def deployed(user, provider, count):
    lab = Lab(user.home, SandboxCloud(user.home), provider, "instances", {"scale.count": count})
    lab.do()
    return lab


def steps(review):
    return [(change.op, change.name) for change in review.changes]


@pytest.mark.slow
def test_a_republished_image_and_a_new_boot_script_touch_no_running_node(user, monkeypatch):
    lab = deployed(user, "ovh", 1)
    user_data = lab.record.spec.user_data
    monkeypatch.setattr(cloud_config, "_script", lambda name: "#!/bin/bash\n# rewritten\n")
    monkeypatch.setitem(
        ovh.SIMULATION.invokes,
        "ovh:index/getCloudInstanceImages:getCloudInstanceImages",
        lambda arguments: {"images": [{"id": "republished", "name": n} for n in ovh._IMAGES]},
    )
    assert steps(lab.edit({"scale.count": 2})) == [("create", "node-1")]
    images = [node.inputs["imageId"] == "republished" for node in user.things(":CloudInstance")]
    assert images == [False, True]
    assert lab.record.spec.user_data == user_data


@pytest.mark.slow
def test_a_fleet_whose_image_was_withdrawn_can_shrink_but_not_grow(user, monkeypatch):
    lab = deployed(user, "ovh", 2)
    monkeypatch.setattr(ovh, "_IMAGES", ["Ubuntu 26.04"])
    assert steps(lab.edit({"scale.count": 1})) == [("delete", "node-1")]
    lab.keys["scale.count"] = 2
    assert "offers this project no 'Ubuntu 24.04" in lab.attempt()[1].message


class Unavailable(grpc.RpcError):
    """What the SDK takes for an engine that is shutting down."""

    def code(self):
        return grpc.StatusCode.UNAVAILABLE


@pytest.mark.slow
@pytest.mark.parametrize("only_in_up", [False, True])
def test_a_program_that_raises_half_way_deletes_nothing(user, monkeypatch, only_in_up):
    lab, declare = deployed(user, "linode", 3), pulumi_linode.Instance.__init__
    before = user.cloud()

    def raise_at_the_second(instance, name, *rest, **options):
        if name == "node-1" and not (only_in_up and pulumi.runtime.is_dry_run()):
            raise Unavailable("half-way")
        declare(instance, name, *rest, **options)

    monkeypatch.setattr(pulumi_linode.Instance, "__init__", raise_at_the_second)
    lab.keys["scale.count"] = 4
    review, failure = lab.attempt()
    assert (bool(review), "half-way" in failure.message) == (only_in_up, True)
    assert user.cloud() == before
