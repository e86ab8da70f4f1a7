"""What the list and a fleet's page show of the nodes, while the app is open."""

from unittest.mock import Mock

import pytest

from gpu_tui.sandbox import console
from gpu_tui.ui import background, monitor
from tests.screen import opened

pytestmark = pytest.mark.usefixtures("no_worker")
FLEET = "linode-instances-plain"


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(background, "OBSERVE_EVERY_S", 0)


async def test_a_lost_gpu_turns_the_row_to_degraded(user, deployed):
    node = deployed(FLEET).nodes[0]
    async with opened(user.home) as screen:
        await screen.sees("2/2/2 deployed", "Nodes: ready/running/wanted")
        console.lose_gpu(user.home.sandbox_cloud, node.name)
        await screen.sees("1/2/2 degraded", "✗ 1 node: GPU missing")
        await screen.step("enter", "degraded · 2 wanted, 2 running, 1 ready")


async def test_a_removed_node_turns_the_row_to_degraded(user, deployed):
    node = deployed(FLEET).nodes[0]
    (machine,) = (thing for thing in user.things(":Instance") if thing.name == node.name)
    async with opened(user.home) as screen:
        await screen.sees("2/2/2 deployed")
        console.remove(user.home.sandbox_cloud, machine.id)
        await screen.sees("1/1/2 degraded", "✗ A node is gone")


async def test_a_fleet_on_the_screen_is_not_asked_in_the_background_too(
    user, deployed, monkeypatch
):
    deployed(FLEET, "resized")
    monkeypatch.setattr(background, "OBSERVE_EVERY_S", 60)
    asked_once = Mock(wraps=monitor.read_nodes)
    monkeypatch.setattr(monitor, "read_nodes", asked_once)
    async with opened(user.home) as screen:
        await screen.step("enter", "2 ready")
        monitors = [screen.app.monitors.of(user.record(name)) for name in (FLEET, "resized")]
        await screen.until(lambda: monitors[1].readings and len(monitors[0].earlier) == 2)
    names = [call.args[1].name for call in asked_once.call_args_list]
    assert names.count("resized") == 1
    assert names.count(FLEET) <= 1  # before its page opened


async def test_an_outdated_node_is_marked(user, deployed):
    deployed("resized")
    async with opened(user.home) as screen:
        await screen.sees("1 outdated node is g2-standard-48")
        await screen.step("enter", "ready, outdated")


async def test_an_alarm_stands_for_as_long_as_the_cloud_cannot_be_asked(user, deployed):
    deployed(FLEET)
    console.set_fault(user.home.sandbox_cloud, "auth")
    assert "cannot be asked" in user.json("list", "--refresh")[0]["problem"]
    async with opened(user.home) as screen:
        await screen.sees(f"! Out of date: {FLEET}. The cloud cannot be asked")
        console.set_fault(user.home.sandbox_cloud, "none")
        await screen.until(lambda: not screen.app.failing_jobs, "the alarm to end")
