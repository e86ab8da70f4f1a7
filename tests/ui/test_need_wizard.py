"""The wizard that starts from a need."""

import socket
from types import SimpleNamespace

import psutil
import pytest

from gpu_tui.base.paths import Home
from gpu_tui.ui.screens.wizard.addresses import Addresses
from tests.screen import opened
from tests.specs import public_key
from tests.ui.test_wizard import saved_profile

pytestmark = pytest.mark.usefixtures("no_worker")

EIGHT_LARGE_IN_EUROPE = ("n", "down", "enter", "8", "enter", "down", "enter", "down", "enter")
ONE_L4_IN_EUROPE = ("n", "/", *"l4 gcp", "enter", "enter", "down", "enter", "enter")
DEFAULTS = ("enter",) * 4  # for the wait, who may connect, the key and the expiry


def addresses_are(monkeypatch, *own, client=""):
    entries = [SimpleNamespace(family=socket.AF_INET, address=each) for each in own]
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"eth0": entries})
    monkeypatch.setenv("SSH_CONNECTION", client and f"{client} 50000 10.0.0.2 22")


def planned(user, name):
    return [(c["provider"], c["location"]) for c in user.json("plan", name)["candidates"]]


async def test_taking_the_whole_list_saves_the_need_itself(user):
    async with opened(user.home) as screen:
        await screen.press(*EIGHT_LARGE_IN_EUROPE)
        await screen.sees("8 GPUs of 40 GB or more, in Europe, Spot or on demand", "cheapest first")
        await screen.sees("City Each node VRAM Pricing Per GPU Fleet/h", "Euros are ranked at")
        await screen.step("a", "keep trying?", "Cheapest", "Priciest")
        await screen.press("down", "down", "down", *DEFAULTS, *"train", "enter")
        assert await saved_profile(screen, user.home, "train") == {
            "version": 1,
            "provider": "any",
            "kind": "instances",
            "location": "europe",
            "node": {"gpu_memory_gb": 40, "pricing": ["spot", "on-demand"]},
            "scale": {"gpus": 8},
            "search": {"wait": "2h"},
            "limits": {"expires_after": "8h"},
        }


async def test_enter_alone_takes_the_cheapest_and_nothing_else(user):
    async with opened(user.home) as screen:
        await screen.press("n", *["enter"] * 4)
        await screen.sees("›gcp us-east4-a Ashburn 1×L4 24 on demand $0.72 $0.72")
        await screen.press("enter", *DEFAULTS)
        await screen.step("enter", "Review: up gcp-l4")
    assert planned(user, "gcp-l4") == [("gcp", "us-east4-a")]


async def test_marks_outlast_a_filter_and_become_the_candidates(user):
    async with opened(user.home) as screen:
        await screen.press(*ONE_L4_IN_EUROPE, "/", *"gravelines", "enter")
        await screen.step("space", "✓ovh GRA11", "1 marked")
        await screen.press("escape", "/", *"europe-west4-b", "enter")
        await screen.step("space", "2 marked", "Price range of 2 candidates")
        await screen.press("enter", *DEFAULTS, *"two", "enter")
        await saved_profile(screen, user.home, "two")
    assert planned(user, "two") == [("gcp", "europe-west4-b"), ("ovh", "GRA11")]


async def test_it_says_when_the_profile_allows_more_than_was_marked(user):
    async with opened(user.home) as screen:
        await screen.press(*ONE_L4_IN_EUROPE[:-1], "down", "enter")
        await screen.press("/", *"europe-west4-a spot", "enter", "space", "escape")
        await screen.press("/", *"europe-west4-b demand", "enter")
        await screen.step("space", "Price range of 4 candidates", "2 more than you marked")


async def test_a_need_that_nothing_meets_says_why_and_can_be_changed(user):
    async with opened(user.home) as screen:
        await screen.press("n", "/", *"b200", "enter", "3", "enter", "enter", "enter")
        await screen.sees("no offer matches", "scale.gpus", "B200")
        await screen.press("enter")
        assert "step 5 of" in screen.words
        await screen.press(*["escape"] * 3, "8", "enter", "enter", "enter")
        await screen.sees("8×B200 180 Spot")


async def test_it_asks_who_may_connect_and_with_which_key(user, tmp_path, monkeypatch):
    addresses_are(monkeypatch, "10.0.0.2", "8.8.4.4")
    keys = tmp_path / "user/.ssh"
    keys.mkdir()
    (keys / "work.pub").write_text(public_key(1))
    (keys / "work").touch()
    async with opened(user.home) as screen:
        await screen.press("n", *["enter"] * 5)
        await screen.step("enter", "Who may connect to SSH?", "This computer 8.8.4.4")
        await screen.press("G", "enter", *"203.0.113.7/24")
        await screen.step("enter", "203.0.113.0/24", "step 8 of")
        await screen.press("ctrl+u", *"203.0.113.0/24")
        await screen.sees("This computer's 8.8.4.4 is not among these")
        await screen.press(*", 8.8.4.4")
        await screen.stops_seeing("is not among these")
        await screen.step("enter", "~/.ssh/work.pub ssh-ed25519")
        await screen.press("down", "enter", "enter", "enter")
        assert (await saved_profile(screen, user.home, "gcp-l4"))["access"] == {
            "allow_from": ["203.0.113.0/24", "8.8.4.4"],
            "ssh_keys": ["~/.ssh/work.pub"],
            "identity_file": "~/.ssh/work",
        }


async def test_a_cloud_without_a_project_may_be_skipped_but_not_every_cloud():
    home = Home.locate()
    async with opened(home) as screen:
        await screen.press(*ONE_L4_IN_EUROPE)
        await screen.step("a", "Which Google Cloud project? Leave it empty to skip")
        await screen.step("enter", "Which OVHcloud project?")
        await screen.step("enter", "This needs an answer")


async def test_the_kind_can_be_changed_at_the_list_and_by_hand_is_one_key_away(user):
    async with opened(user.home) as screen:
        await screen.press(*ONE_L4_IN_EUROPE)
        await screen.step("t", "as a group")
        await screen.press(*["escape"] * 4)
        await screen.step("N", "Where should it run?")


def test_only_public_addresses_are_offered(monkeypatch):
    addresses_are(monkeypatch, "127.0.0.1", "192.168.1.5", client="::ffff:9.9.9.9")
    found = Addresses.find()
    assert (found.own, found.client) == ((), ("9.9.9.9",))
    assert "public address is unknown" in found.lockout_warning(["9.9.9.9/32"])
    assert found.lockout_warning(["0.0.0.0/0"]) == ""


async def test_q_goes_back_one_question_and_loses_no_answer(user):
    async with opened(user.home, size=(200, 50)) as screen:
        await screen.step("n", "What do you need?")
        await screen.press("enter", "4", "enter", "down")
        await screen.step("enter", "On demand, or Spot?", "✓ GPUs in all 4", "✓ Area Europe")
        await screen.step("q", "In which part of the world?", "›Europe")
        await screen.step("q", "How many GPUs in all?", "gpus = 4")
        await screen.step("q", "✗ 'q' is not a number")
        await screen.step("escape", "What do you need?")
        await screen.step("q", "Leave, and lose the answers?")
