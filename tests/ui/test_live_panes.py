"""The list's pane, a fleet's nodes and the palette, on fleets that a release saved."""

import pytest

from gpu_tui.sandbox import console
from gpu_tui.ui import background, exec_flow, monitor, terminal
from tests.screen import opened

pytestmark = pytest.mark.usefixtures("no_worker")
FLEET = "linode-instances-plain"


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(background, "OBSERVE_EVERY_S", 0)
    monkeypatch.setattr(monitor, "LIVE_EVERY_S", 0)


def order(screen, *names):
    return sorted(names, key=lambda name: screen.words.index(f"{name} "))


async def test_an_empty_list_teaches_the_first_step(user):
    async with opened(user.home) as screen:
        await screen.sees("First steps", "n Say which GPUs you need", "nothing is billed")
        user.save("lab")
        await screen.sees("Not deployed", "It would cost $1.04/h")
        assert "First steps" not in screen.words
    (user.home.profiles / "lab.toml").unlink()
    async with opened(user.home, read_only=True) as screen:
        await screen.sees("Browse the GPUs")
        assert "Say which GPUs" not in screen.words


async def test_the_pane_shows_nodes_use_spend_and_events_of_the_fleet_under_the_cursor(
    user, deployed
):
    first, second = deployed(FLEET).nodes
    console.set_load(user.cloud_folder, FLEET, 80)
    async with opened(user.home, size=(200, 50)) as screen:
        await screen.sees(f"{first.name} ready", f"{second.name} ready", "python3", "Spent ~$")
        await screen.sees("Recent events", "up succeeded", "GPU use mean")
        await screen.until(lambda: screen.app.monitors.of(user.record(FLEET)).use > 60)
        console.set_load(user.cloud_folder, FLEET, 0)
        await screen.sees("deployed $1.05 0%")
        console.lose_gpu(user.cloud_folder, second.name)
        await screen.sees("node 1: GPU missing")


async def test_trouble_sorts_first_and_the_cursor_stays_on_its_fleet(user, deployed):
    node = deployed("resized", FLEET).nodes[0]
    user.save("a-draft")
    async with opened(user.home) as screen:
        await screen.sees("2/2/2")
        assert order(screen, "a-draft", "resized", "plain") == ["plain", "resized", "a-draft"]
        console.lose_gpu(user.cloud_folder, node.name)
        await screen.sees("degraded")
        assert order(screen, "a-draft", "resized", "plain") == ["resized", "plain", "a-draft"]
        assert screen.app.screen.fleet.name == FLEET


async def test_an_alarm_is_not_repeated_below_or_in_a_toast(user, deployed):
    deployed(FLEET)
    console.set_fault(user.cloud_folder, "auth")
    async with opened(user.home, size=(200, 50)) as screen:
        await screen.step("enter", "Out of date", "? running")
        await screen.press("x")
        await screen.step("enter", "Host ")
        await screen.step("q", "Out of date")
        await screen.until(lambda: screen.words.count("The cloud cannot be asked") == 1)
        assert not screen.app._notifications


async def test_the_palette_goes_to_a_fleet_and_to_a_node(user, deployed):
    _, second = deployed(FLEET, "resized").nodes
    async with opened(user.home) as screen:
        await screen.press(":", *"resized")
        await screen.sees("Fleet resized")
        await screen.step("enter", "1 Nodes", "outdated")
        await screen.press(":", *second.address)
        await screen.sees(f"Node {second.name}")
        await screen.step("enter", f"›{second.name}", "2 of 2")


async def test_a_name_in_the_palette_stays_text(user):
    user.home.profiles.mkdir(parents=True)
    (user.home.profiles / "[@click=app.quit]x[b].toml").write_text("")
    async with opened(user.home) as screen:
        await screen.press(":", *"click")
        await screen.sees("Fleet [@click=app.quit]x[b]")


@pytest.mark.parametrize("way_out", ["q", "escape"])
async def test_q_and_escape_leave_every_screen(user, deployed, way_out):
    deployed(FLEET)
    openers = {
        "o": "Per GPU",
        "$": "Per day",
        "S": "Scan",
        "n": "What do you need?",
        "N": "Where should it run?",
        "enter": "1 Nodes",
        "l": "Resources",
        "u": "Review",
        "x": "ssh-config",
        "X": "Are you sure?",
        "?": "Keys",
    }
    async with opened(user.home) as screen:
        for key, marker in openers.items():
            await screen.press(key)
            await screen.until(lambda: len(screen.app.screen_stack) == 2, marker)
            await screen.sees(marker)
            await screen.press(way_out)
            await screen.until(lambda: len(screen.app.screen_stack) == 1, f"the end of {marker}")
    assert user.record(FLEET).state == "deployed"


async def test_a_selection_holds_from_any_pane_and_under_a_filter_but_not_after_a_jump(
    user, deployed, monkeypatch
):
    first, second = deployed(FLEET).nodes
    ran = []
    monkeypatch.setattr(exec_flow, "login", lambda *_: None)
    monkeypatch.setattr(terminal, "run_command", lambda app, *words: ran.append(words))
    async with opened(user.home) as screen:
        await screen.step("enter", "2 ready")
        await screen.press("space", "/", *"zzz", "enter")
        await screen.sees("1 selected, 1 of them hidden")
        await screen.press("tab")
        await screen.step("R", "Run on 1 selected node", "On: 0")
        await screen.press("enter")
        await screen.until(lambda: ran)
        await screen.press(":", *second.name)
        await screen.sees(f"Node {second.name}")
        await screen.step("enter", f"›{second.name}")
        assert "selected" not in screen.words
    assert ran == [("exec", FLEET, f"--node={first.name}", "--", "nvidia-smi")]
