"""What the list and a fleet's page show of the nodes, while the app is open."""

from unittest.mock import Mock

import pytest

from gpu_tui.operations import observe
from gpu_tui.sandbox import console
from gpu_tui.ui import background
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


async def test_a_fleet_whose_page_is_open_is_asked_only_by_that_page(user, deployed, monkeypatch):
    deployed(FLEET, "resized")
    rounds = Mock(wraps=observe.observe_all)
    monkeypatch.setattr(observe, "observe_all", rounds)

    async def names_in_next_round():
        rounds.reset_mock()
        await screen.until(lambda: rounds.called, "a round of asking")
        return [record.name for record in rounds.call_args.args[1]]

    async with opened(user.home) as screen:
        await screen.step("enter", "2 ready")
        assert await names_in_next_round() == ["resized"]
        await screen.step("escape", "Fleets")
        assert await names_in_next_round() == [FLEET, "resized"]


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
