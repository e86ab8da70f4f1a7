"""The main job from the command line, on the real engine."""

import asyncio
import json

import pytest

from gpu_tui.base.errors import Failed
from gpu_tui.fleets.overview import Fleets
from gpu_tui.operations.client import Worker
from gpu_tui.operations.messages import Apply
from gpu_tui.operations.requests import request_for
from tests.specs import profile_text
from tests.trouble import Gate

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.slow
def test_a_linode_fleet_goes_up_scales_and_is_destroyed(user, unforked):
    up = user.up("lab", scale={"count": 3})
    first = user.cloud(":Instance")
    assert len(first) == 3
    assert first.items() < {row["name"]: row["id"] for row in user.json("sandbox", "ls")}.items()
    assert all(name in up.stdout for name in first)
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout

    grown = user.run("scale", "lab", "--count", 5, "--yes")
    assert "2 to create, 4 unchanged." in grown.stdout
    assert first.items() < user.cloud(":Instance").items()
    assert "count = 5" in (user.home.profiles / "lab.toml").read_text()

    user.run("scale", "lab", "--count", 2, "--yes")
    assert user.cloud(":Instance") == dict(sorted(first.items())[:2])
    status = user.json("status", "lab")
    assert status["state"] == "deployed"
    assert [(node["state"], len(node["gpus"])) for node in status["nodes"]] == [("ready", 1)] * 2

    (user.home.profiles / "lab.toml").unlink()
    user.run("destroy", "lab", "--yes")
    assert user.json("sandbox", "ls") == []
    assert [(f["name"], f["state"]) for f in user.json("list")] == [("lab", "destroyed")]


@pytest.mark.slow
def test_changing_a_groups_bounds_updates_only_its_autoscaler(user):
    user.up("web", "gcp", "group")
    user.save("web", "gcp", "group", scale={"min": 2, "max": 6})
    steps = user.json("preview", "web")["steps"]
    assert [(step["op"], step["name"]) for step in steps] == [
        ("update", "autoscaler-us-central1-a")
    ]
    user.run("up", "web", "--yes")
    assert len(user.json("status", "web")["nodes"]) == 2


@pytest.mark.slow
def test_a_stale_review_is_refused(user):
    user.up("lab")
    user.save("lab", scale={"count": 1})
    worker = Worker(user.home)
    review = asyncio.run(worker.review(request_for(user.home, Fleets(user.home).find("lab"), "up")))
    assert review.counts["delete"] == 1
    user.run("scale", "lab", "--count", 3, "--yes")
    with pytest.raises(Failed, match="stale"):
        asyncio.run(worker.apply(Apply()))
    worker.close()
    assert len(user.cloud(":Instance")) == 3


def test_a_second_operation_is_told_what_is_running(user):
    user.save("lab")
    Gate(user).reach("up", "lab")
    assert user.json("list")[0]["state"] == "busy"
    assert "up has been running" in user.run("destroy", "lab", "--yes", status=1).stderr


def test_logs_hide_debug_noise_and_replay_reads_the_journal(user):
    user.up("lab")
    assert "debug:" not in user.run("logs", "lab").stdout
    assert "debug:" in user.run("logs", "lab", "--debug").stdout
    (journal,) = (user.home.fleets / "lab" / "journals").iterdir()
    steps = user.json("replay", journal)["steps"]
    assert {(step["op"], step["state"]) for step in steps} == {("create", "done")}
    assert sum(":Instance::" in step["urn"] for step in steps) == 2
    outputs = json.loads(user.run("pulumi", "lab", "--", "stack", "output", "--json").stdout)
    assert [node["address"] for node in outputs["nodes"]] == [
        n.address for n in user.record("lab").nodes
    ]


def test_up_saves_a_copy_and_never_overwrites_another_profile_unasked(user, tmp_path):
    mine, other = tmp_path / "lab.toml", tmp_path / "other" / "lab.toml"
    saved = user.home.profiles / "lab.toml"
    mine.write_text("# my comment\n" + profile_text())
    assert "--yes" in user.run("up", mine, status=2).stderr
    assert not saved.exists()
    user.run("up", mine, "--yes")
    mine.write_text("# my comment\n" + profile_text(scale={"count": 1}))
    user.run("up", mine, "--yes")
    kept = saved.read_text()
    assert "# my comment" in kept
    assert "count = 1" in kept

    other.parent.mkdir()
    other.write_text(profile_text(scale={"count": 4}))
    assert "--overwrite" in user.run("up", other, "--yes", status=1).stderr
    assert saved.read_text() == kept


@pytest.mark.slow
def test_scale_applies_no_other_edit(user):
    user.up("lab")
    user.save("lab", node={"startup_script": "echo this would replace every node"})
    before = user.cloud(":Instance")
    user.run("scale", "lab", "--count", 3, "--yes")
    assert before.items() < user.cloud(":Instance").items()
    assert user.changes("lab") == {"replace": 3}
