"""The app on the real engine, by keys alone, at 80x24."""

import pytest

from gpu_tui.sandbox import console
from tests.screen import opened
from tests.trouble import Gate

pytestmark = pytest.mark.usefixtures("engine")


async def test_new_review_fail_retry_edit_destroy(user):
    console.set_fault(user.home.sandbox_cloud, "quota", allow=2)
    async with opened(user.home) as screen:
        await screen.sees("sandbox", "Press n to make one")
        await screen.step("N", "Where should it run?")
        await screen.press("down", "enter", "enter")
        await screen.sees("Which GPU?", "RTX4000-Ada 20 GB $0.52")
        await screen.press("enter", "enter", "enter")
        await screen.step("3", "3 nodes $1.56/h $1,139/month")
        await screen.step("enter", "When should it end")
        await screen.press("G", "enter", *"lab")
        await screen.step("enter", "4 to create", "After $1.56/h", "no expiry")
        assert user.cloud() == {}

        await screen.step("y", "reached its limit of active services", "ask Linode's support")
        await screen.sees("2 nodes and 3 resources in all, at $1.04", "r retry", "^d destroy")
        await screen.step("o", "[400] You've reached a limit")
        await screen.press("escape")
        console.set_fault(user.home.sandbox_cloud, "none")
        await screen.step("r", "1 to create", "y apply")
        await screen.step("y", "succeeded", "1 of 1", ": created")
        for node in user.record("lab").nodes:
            await screen.sees(f"{node.name} {node.address}")
        assert "debug" not in screen.text
        await screen.step("escape", "lab linode 1×RTX4000-Ada 3/3/3 deployed $1.56")

        await screen.step("e", "Edit lab")
        await screen.press(*["down"] * 11, *"linode/ubuntu22.04")
        await screen.step("ctrl+r", "REPLACE node-0", "wipes the node's boot disk")
        await screen.sees("image: linode/ubuntu24.04 →", "linode/ubuntu22.04")
        before = user.cloud(":Instance")
        await screen.step("y", "succeeded", "replaced")
        assert not set(before.values()) & set(user.cloud(":Instance").values())

        await screen.step("escape", "Fleets", "deployed")
        await screen.step("ctrl+d", "4 to delete", "DELETE node-0")
        await screen.step("y", "Type the fleet's name")
        await screen.press(*"lub")
        await screen.step("enter", "That is not lab")
        assert len(user.cloud()) == 4
        await screen.press("ctrl+u", *"lab")
        await screen.step("enter", "succeeded", "deleted")
        await screen.step("escape", "destroyed", "nothing billing")
    assert user.cloud() == {}


@pytest.mark.slow
async def test_several_fleets_deploy_at_once_and_outlive_the_app(user):
    user.save("one")
    user.save("two")
    async with opened(user.home) as screen:
        for _ in range(2):
            await screen.step("u", "y apply")
            gate = Gate(user, "Firewall")
            await screen.step("y", "firewall: creating")
            gate.wait_for(1)
            await screen.step("escape", "Fleets")
            await screen.press("down")
    assert [fleet["state"] for fleet in user.json("list")] == ["busy", "busy"]

    async with opened(user.home) as screen:
        await screen.step("enter", "up one", "» creating", "· to create")
        await screen.step("c", "Steps that are running will finish")
        await screen.step("y", "cancelling")
        await screen.step("c", "Stop at once?")
        await screen.step("y", "cancelled", "v recover")
        await screen.step("r", "Review: recover one", "firewall exists in the cloud")
        await screen.step("y", "Review: up one", "2 to create")
        await screen.step("escape", "succeeded", "firewall: adopted")
        await screen.step("escape", "Fleets")
        user.end_background_processes()
        await screen.sees("two: interrupted.")


@pytest.mark.slow
async def test_the_fleet_screen_and_its_keys(user):
    user.up(
        "lab",
        "gcp",
        node={"gpus": 2, "data_disk_gb": 50},
        limits={"expires_after": "9h", "action": "stop"},
    )
    console.set_load(user.home.sandbox_cloud, "lab", 80)
    async with opened(user.home) as screen:
        await screen.sees("watcher on")
        await screen.step("enter", "2 wanted, 2 running, 2 ready", "80%", "GPU 1")
        await screen.step("enter", "nothing to connect to")
        await screen.press("escape")
        await screen.step("b", "Boot log of", "simulated")
        await screen.press("escape")
        await screen.step("x", "ssh-config")
        await screen.step("enter", "Host lab-")
        await screen.press("escape")
        await screen.step("2", "data disk")
        await screen.step("3", '"private_address"')
        await screen.step("4", "So far", "An estimate")
        await screen.step("5", "up succeeded")
        await screen.step("enter", "✓ created")
        await screen.step("escape", "History")

        deadline = user.record("lab").deadline
        await screen.step("t", "How much more time?")
        await screen.step("enter", "y apply")
        await screen.step("y", "succeeded")
        assert user.record("lab").deadline == deadline + 3600
        await screen.step("escape", "deployed", "ends in 9h")

        await screen.step("s", "How many nodes?")
        await screen.press("1")
        await screen.step("enter", "Deletes data disks permanently: data-1")
        await screen.step("y", "The data on data-1 is lost permanently")
        await screen.press(*"lab")
        await screen.step("enter", "succeeded")
        await screen.step("escape", "1 wanted")
        await screen.step("z", "Review: stop lab", "stops the node", "y apply")
        console.set_fault(user.home.sandbox_cloud, "auth")
        await screen.step("y", "failed", "stop lab` completes it", "r retry")
        console.set_fault(user.home.sandbox_cloud, "none")
        await screen.step("r", "Review: stop lab", "Now $2.0", "y apply")  # priced as running
        await screen.step("y", "succeeded")
        await screen.step("escape", "stopped")
        await screen.step("escape", "Fleets")
        await screen.step("$", "all in USD", "today")
        await screen.step("escape", "Fleets")

        await screen.step("m", "The new name")
        await screen.press(*"other")
        await screen.step("enter", "lab is deployed in the sandbox")
        await screen.press("escape")
        await screen.step("X", "The fleet stays deployed")
        await screen.press("y")
        await screen.until(lambda: not list(user.home.profiles.iterdir()))
        await screen.step("e", "Edit lab", "us-central1-a")
    assert user.record("lab").state == "stopped"
