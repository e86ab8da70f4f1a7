"""What `list`, `status` and the app say of sick GPUs, and of lost or preempted nodes."""

import re

import pytest

from tests.screen import opened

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


@pytest.mark.slow
def test_status_tells_a_sick_gpu_from_a_programs_bug_and_names_the_command(user):
    user.up("lab", scale={"count": 4})
    names = [node.name for node in user.record("lab").nodes]
    for name, kind in zip(names, ("memory", "worn-out", "program", "heat"), strict=True):
        user.run("sandbox", "fault", "gpu", "--node", name, "--kind", kind)
    nodes = user.json("status", "lab")["nodes"]
    assert [(node["state"], node["findings"][0]["remedy"], node["command"]) for node in nodes] == [
        ("unhealthy", "reboot", f"gpu-tui --sandbox reboot lab {names[0]}"),
        ("unhealthy", "replace", f"gpu-tui --sandbox replace lab {names[1]}"),
        ("ready", "restart-program", None),
        ("ready", "none", None),
    ]
    shown = user.run("status", "lab", "--check", status=1).stdout
    told = ("GPU 0 had an uncorrectable memory error (Xid 48", "restart the program", "by heat")
    assert all(words in shown for words in (*told, f"`{nodes[1]['command']}`"))
    assert "2 nodes: unhealthy" in user.run("list").stderr
    user.run("sandbox", "fault", "ssh")
    assert _states(user) == ["unreachable"] * 4
    user.run("sandbox", "fault", "none")
    assert _states(user) == ["ready"] * 4


def _states(user):
    return [node["state"] for node in user.json("status", "lab")["nodes"]]


@pytest.mark.slow
def test_a_spot_vm_that_was_taken_is_preempted_and_one_that_was_stopped_is_not(user):
    user.up("lab", "gcp", node={"spot": True})
    first, _ = user.record("lab").nodes
    user.run("sandbox", "preempt", first.name)
    assert _states(user) == ["preempted", "ready"]
    user.run("refresh", "lab", "--yes")
    assert "1 node: preempted" in user.run("list").stderr
    user.run("up", "lab", "--yes")
    assert _states(user) == ["ready", "ready"]
    user.run("sandbox", "preempt", first.name)
    user.run("stop", "lab", "--yes")
    assert _states(user) == ["stopped", "stopped"]


@pytest.mark.slow
def test_a_group_makes_a_preempted_member_anew_once_there_is_capacity(user):
    user.up("lab", "gcp", "group", node={"spot": True}, scale={"count": 2})
    first, _ = user.record("lab").nodes
    user.run("sandbox", "preempt", first.name)
    user.run("sandbox", "fault", "stockout")
    user.let_pass(600)
    assert _states(user) == ["preempted", "ready"]
    user.run("sandbox", "fault", "none")
    assert _states(user) == ["ready", "ready"]
    assert user.record("lab").nodes[0].id != first.id


@pytest.mark.slow
async def test_the_app_marks_the_gpu_and_gives_the_advice(user):
    user.up("lab", node={"gpus": 2})
    first, second = user.record("lab").nodes
    user.run("sandbox", "fault", "gpu", "--node", first.name, "--kind", "nvlink")
    user.run("sandbox", "fault", "gpu", "--node", second.name, "--kind", "program")
    async with opened(user.home, size=(120, 24)) as screen:
        await screen.sees("lab")
        await screen.step("enter", "unhealthy", "ready, program error")
        assert re.search(r"GPU 1 .* faulty", screen.text)
        await screen.sees("GPU 1 had an NVLink error", f"reboot lab {first.name}")
