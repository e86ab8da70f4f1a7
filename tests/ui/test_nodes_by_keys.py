"""Mending a node, rolling and parking in the app, at 80x24."""

import pytest
from msgspec.structs import replace

from gpu_tui.nodes import probe
from gpu_tui.sandbox import console, nodes
from tests.screen import opened
from tests.test_one_node import DISKS, machines
from tests.trouble import serials

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]


async def test_the_node_under_the_cursor_is_rebooted_replaced_and_removed(user):
    user.up("lab")
    console.set_load(user.cloud_folder, "lab", 90)
    before = machines(user)
    first, second = sorted(before)
    async with opened(user.home, read_only=True) as screen:
        await screen.step("enter", "2 ready")
        await screen.step("?", "Keys")
        assert "Reboot the node" not in screen.words
    async with opened(user.home) as screen:
        await screen.step("enter", "2 ready")
        await screen.press("j")
        await screen.step("B", f"reboot {second}", f"GPUs are busy on {second} (90%)")
        await screen.step("y", "succeeded", "rebooted")
        assert machines(user) == before | {second: (before[second][0], 1)}
        await screen.step("escape", "2 ready")
        await screen.step("N", "REPLACE node-1")
        await screen.step("y", "succeeded", "replaced")
        await screen.step("escape", "2 ready")
        await screen.press("G")
        await screen.step("-", "DELETE node-1")
        await screen.step("y", "succeeded", "deleted")
    assert machines(user) == {first: before[first]}


async def test_a_fleet_is_rolled_parked_and_brought_back(user):
    user.up("lab", **DISKS)
    old, disks = serials(user), serials(user, ":Volume")
    user.save("lab", node=DISKS["node"] | {"startup_script": "echo new"})
    async with opened(user.home) as screen:
        await screen.step("U", "One node at a time")
        await screen.step("y", "succeeded", "4 of 4", "node-0 instance ✓ replaced")
        assert not serials(user) & old
        await screen.step("escape", "deployed")
        await screen.step("p", "Kept, and billing", "After $0.014/h")
        await screen.step("y", "succeeded")
        await screen.step("escape", "parked")
        assert serials(user, "") == disks
        await screen.step("u", "3 to create")


async def test_a_straggler_is_found_in_the_map_and_selected_nodes_are_rebooted_together(user):
    user.up("lab", "gcp", node={"gpu": "H100", "gpus": 8}, scale={"count": 64})
    names = [node.name for node in user.record("lab").nodes]
    console.set_load(user.cloud_folder, "lab", 90)
    user.run("sandbox", "load", "lab", "20", "--node", names[17])
    async with opened(user.home) as screen:
        await screen.step("enter", "64 ready", "17 ▼▼▼▼▼▼▼▼", " 0 ■■■■■■■■", "63 ■■■■■■■■")
        await screen.step("n", f"›{names[17]} ready, straggler", "18 of 64")
        await screen.press("space", "right", "space")
        await screen.sees("2 selected")
        await screen.step("B", f"reboot {names[17]}", f"reboot {names[29]}", "y apply")
        await screen.step("y", "succeeded", "64 of 64 nodes ready")
        await screen.step("q", "2 selected")
        await screen.press("escape")
        await screen.stops_seeing("selected")
        await screen.press("/", *"straggler", "enter", "A")
        await screen.sees("1 selected", "GPU 7")
    rebooted = {name for name, (_, boots) in machines(user).items() if boots}
    assert rebooted == {names[17], names[29]}


async def test_a_deploy_ends_when_its_nodes_are_ready_and_says_what_to_do_next(user, monkeypatch):
    has_booted = set()
    monkeypatch.setattr(nodes, "_has_booted", lambda vm: vm.name.endswith(tuple(has_booted)))
    user.save("lab", limits={"expires_after": "8h"})
    async with opened(user.home) as screen:
        await screen.step("u", "y apply")
        await screen.step("y", "booting", "0 of 2 nodes ready", "» installing the driver")
        has_booted.add("-1")
        await screen.sees("booting", "1 of 2 nodes ready", "✓ ready")
        assert "Next:" not in screen.words
        has_booted.add("-0")
        await screen.sees("succeeded", "lab is ready", "$1.04/h", "destroyed in 7h59m", "Next:")
        await screen.step("J", "New job on lab")


async def test_a_deploy_that_is_left_open_notices_a_lost_gpu(user):
    user.up("lab")
    node = user.record("lab").nodes[1]
    async with opened(user.home) as screen:
        await screen.step("l", "lab is ready")
        console.lose_gpu(user.cloud_folder, node.name)
        await screen.sees("not ready", "1 of 2 nodes ready", f"✗ {node.name}: The driver")
        assert "lab is ready" not in screen.words


async def test_a_start_up_script_that_runs_or_has_failed_is_not_passed_over(user, monkeypatch):
    user.up("lab")
    parse, now = probe.parse_probe_output, {"stage": "startup-script"}
    monkeypatch.setattr(probe, "parse_probe_output", lambda *a: replace(parse(*a), **now))
    async with opened(user.home) as screen:
        await screen.step("l", "lab is ready", "script is still running on 2 nodes")
        now["stage"] = "failed"
        await screen.sees("not ready", "0 of 2 nodes ready", "ready, set-up failed")


async def test_reviewing_again_reads_the_profile_again(user):
    user.save("lab")
    async with opened(user.home) as screen:
        await screen.step("u", "3 to create", "After $1.04/h")
        await screen.press("f")
        await screen.stops_seeing("After $1.04/h")
        user.save("lab", scale={"count": 3})
        await screen.step("r", "4 to create", "After $1.56/h")
