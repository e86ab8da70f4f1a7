"""Homes that releases have saved open whole, and an upgrade replaces no machine."""

import shutil

import pytest

from gpu_tui import __version__
from tests.screen import opened
from tests.user import ROOT

RELEASES = sorted((ROOT / "tests" / "releases").iterdir())
NOT_DEPLOYED = {"gcp-workbench": "stopped", "gone": "destroyed", "never-deployed": "saved"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def upgraded(request, user):
    shutil.copytree(request.param, user.home.data)
    return user


def test_this_release_has_saved_a_home():
    assert __version__ in [path.name for path in RELEASES]


async def test_it_opens_and_shows(upgraded):
    fleets = upgraded.json("list")
    assert len(fleets) == len(list(upgraded.home.profiles.iterdir()))
    assert [fleet["problem"] for fleet in fleets if fleet["problem"]] == []
    assert {f["name"]: f["state"] for f in fleets if f["state"] != "deployed"} == NOT_DEPLOYED
    assert {"gone", "watched"} <= {
        each["name"] for each in upgraded.json("cost") if each["accrued"]
    }
    assert [node["state"] for node in upgraded.json("status", "ovh-fleet")["nodes"]] == [
        "ready"
    ] * 2
    assert "1 node is still g2-standard-48" in upgraded.run("status", "resized").stdout
    async with opened(upgraded.home, read_only=True) as screen:
        await screen.step("l", "succeeded", "7 of 7", "autoscaler")


@pytest.mark.slow
def test_up_changes_nothing(upgraded, engine):
    before, deadline = upgraded.cloud(), upgraded.record("watched").deadline
    for fleet in upgraded.json("list"):
        if fleet["state"] == "deployed":
            assert "No resource changes." in upgraded.run("up", fleet["name"], "--yes").stdout
    assert upgraded.changes("gcp-workbench") == {"update": 1}  # it would be started
    assert upgraded.cloud() == before
    assert upgraded.record("watched").deadline == deadline
