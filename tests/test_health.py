"""What `list` and `status --check` say of a fleet that loses a GPU, and then a node."""

import pytest

pytestmark = pytest.mark.usefixtures("engine")


def _listed(user, *flags):
    (fleet,) = user.json("list", *flags)
    return fleet["ready"], fleet["running"], fleet["wanted"], round(fleet["hourly"], 2)


def test_a_fleet_that_has_lost_a_gpu_or_a_node_fails_the_check_and_is_listed_as_degraded(user):
    user.up("lab")
    assert _listed(user) == (None, 2, 2, 1.04)
    user.run("status", "lab", "--check")
    assert _listed(user) == (2, 2, 2, 1.04)
    first, second = user.record("lab").nodes

    user.run("sandbox", "fault", "gpu", "--node", first.name)
    assert "1 of 2 wanted nodes ready" in user.run("status", "lab", "--check", status=1).stderr
    listed = user.run("list")
    assert "1/2/2 degraded" in " ".join(listed.stdout.split())
    assert "GPU missing" in listed.stderr

    user.run("sandbox", "fault", "none")
    user.run("sandbox", "rm", second.id)
    user.let_pass(600)
    assert "10m" in user.run("list").stdout
    assert _listed(user, "--refresh") == (1, 1, 2, 0.52)
    assert "A node is gone" in user.json("list")[0]["problem"]
    user.run("status", "lab")
    user.run("status", "lab", "--check", status=1)
