"""Two homes and one simulated cloud, with Pulumi's state on a real S3-compatible server."""

import asyncio
import re
import shutil
import subprocess

import pytest

from gpu_tui.operations.observe import list_nodes
from tests.trouble import Gate, crash, serials, settled
from tests.user import User, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]


@pytest.fixture
def backend(isolated, tmp_path):
    if not shutil.which("rclone"):
        pytest.skip("NO RCLONE: a shared backend was not tested. Install rclone 1.65 or later.")
    (tmp_path / "s3" / "fleets").mkdir(parents=True)
    log = tmp_path / "s3.log"
    command = ["rclone", "serve", "s3", "--addr", "127.0.0.1:0", "--auth-key", "dummy,dummy-secret"]
    with (
        log.open("w") as file,
        subprocess.Popen([*command, tmp_path / "s3"], stderr=file) as server,
    ):
        try:
            wait_until(lambda: "http://" in log.read_text() or server.poll() is not None, "rclone")
            if not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                pytest.skip(f"RCLONE CANNOT SERVE S3, which needs 1.65: {log.read_text()}")
            yield f"s3://fleets?endpoint={address[0]}&use_path_style=true&region=us-east-1"
        finally:
            server.kill()


@pytest.fixture
def pair(isolated, tmp_path):
    shared = {
        "GPU_TUI_SANDBOX_CLOUD": str(tmp_path / "cloud"),
        "PULUMI_CONFIG_PASSPHRASE": "the team's passphrase",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    people = [User(tmp_path / name, LOGNAME=name, **shared) for name in ("ann", "bob")]
    yield people
    for person in people:
        person.end_background_processes()


def _use(person, backend):
    person.home.config.mkdir(exist_ok=True)
    person.home.config_file.write_text(f'[sandbox]\nbackend = "{backend}"\n')


@pytest.fixture
def team(pair, backend):
    for person in pair:
        _use(person, backend)
    return pair


def _states(person):
    return [(fleet["name"], fleet["state"]) for fleet in person.json("list")]


def test_a_teammate_with_an_empty_home_shows_changes_and_destroys(passphrase, team):
    ann, bob = team
    ann.up("lab")
    first = serials(ann)
    assert _states(bob) == [("lab", "deployed")]
    assert len(bob.json("status", "lab")["nodes"]) == 2
    wrong = bob.run("destroy", "lab", "--yes", status=1, PULUMI_CONFIG_PASSPHRASE="a typo")
    assert "passphrase" in wrong.stderr
    assert bob.record("lab").state == "deployed"
    assert "1 to create, 3 unchanged." in bob.run("scale", "lab", "--count", 3, "--yes").stdout
    assert first < serials(bob)

    # Ann's profile still says 2, and would delete Bob's node.
    assert "by bob@" in ann.run("up", "lab", "--yes", status=1).stderr
    assert len(serials(ann)) == 3
    bob.run("destroy", "lab", "--yes")
    assert (ann.things(), _states(ann)) == ([], [("lab", "destroyed")])


def test_another_profile_of_the_same_name_replaces_nothing_by_accident(team):
    ann, bob = team
    bob.save("lab", node={"startup_script": "echo Bob's own experiment"})
    ann.up("lab")
    first = serials(ann)
    for _ in range(2):  # having seen the fleet once does not make it Bob's
        assert "--overwrite" in bob.run("up", "lab", "--yes", status=1).stderr
    assert serials(ann) == first
    bob.run("up", "lab", "--yes", "--overwrite")
    assert not serials(ann) & first


def test_two_at_once_get_a_refusal_and_a_teammate_can_recover(team):
    ann, bob = team
    for person in team:
        person.save("lab")
    Gate(ann).reach("up", "lab")
    for command in ("up", "destroy"):
        refusal = bob.run(command, "lab", "--yes", status=1).stderr
        assert "being changed by somebody else" in refusal
    assert "live process" in bob.run("recover", "lab", "--yes", status=1).stderr
    made = serials(ann)
    crash(ann)
    bob.run("recover", "lab", "--yes")
    bob.run("up", "lab", "--yes")
    assert serials(bob) == made
    ann.run("recover", "lab", "--yes")
    assert {int(node.id) for node in ann.record("lab").nodes} == made


def test_a_lock_without_pending_creates_refuses_too_and_leaves_no_mark(team):
    ann, bob = team
    ann.up("lab")
    gate = Gate(ann, method="delete").reach("scale", "lab", "--count", 1, held=1)
    assert "is locked by" in bob.run("destroy", "lab", "--yes", status=1).stderr
    gate.open()
    assert settled(ann) == "deployed"
    assert _states(bob) == [("lab", "deployed")]


def test_a_backend_that_cannot_be_read_is_said_so(pair, backend):
    ann, _ = pair
    _use(ann, backend.replace("fleets", "no-such-bucket"))
    ann.save("lab")
    assert "cannot be read" in ann.run("list").stderr
    assert "no-such-bucket" in ann.run("up", "lab", "--yes", status=1).stderr
    assert ann.things() == []


def test_namesakes_with_state_of_their_own_never_touch_each_other(pair):
    ann, bob = pair
    ann.up("lab", "ovh")
    hers = serials(ann, "")
    bob.save("lab", "ovh")
    Gate(bob).reach("up", "lab")
    crash(bob)
    bob.run("recover", "lab", "--yes")
    bob.run("destroy", "lab", "--yes")
    assert serials(ann, "") == hers


def test_a_teammate_sees_that_a_failed_stop_was_finished(team):
    ann, bob = team
    ann.up("lab", "gcp", limits={"expires_after": "9h"})
    ann.run("sandbox", "fault", "auth")
    ann.run("stop", "lab", "--yes", status=1)
    ann.run("sandbox", "fault", "none")
    assert _states(bob) == [("lab", "failed")]
    ann.run("stop", "lab", "--yes")
    assert _states(bob) == [("lab", "stopped")]
    assert bob.record("lab").deadline is None


def test_the_shared_cap_counts_a_teammates_fleets(team):
    ann, bob = team
    ann.up("lab")
    bob.home.config_file.write_text("max_hourly = 1.5\n" + bob.home.config_file.read_text())
    bob.save("other")
    assert "would be $2.08" in bob.run("up", "other", "--yes", status=1).stderr


def test_a_home_with_no_history_sees_the_same_machines_and_price_and_its_cap_holds(team):
    ann, bob = team
    for gpus in (4, 1):
        ann.up("lab", "gcp", "group", node={"gpus": gpus}, scale={"count": 2})
    bob.home.config_file.write_text("max_hourly = 5\n" + bob.home.config_file.read_text())
    said = bob.run("scale", "lab", "--count", 3, "--yes", status=1).text
    assert "$8.04 → $8.77" in said
    assert "over the cap of $5.00/h" in said
    for person in (bob, ann):
        assert round(person.json("list")[0]["hourly"], 2) == 8.04
        nodes = person.json("status", "lab")["nodes"]
        assert [(n["machine"], n["outdated"]) for n in nodes] == [("g2-standard-48", True)] * 2


def test_nodes_seen_before_a_teammates_change_is_known_get_their_own_price(team, monkeypatch):
    ann, bob = team
    monkeypatch.setenv("GPU_TUI_SANDBOX_CLOUD", bob.variables["GPU_TUI_SANDBOX_CLOUD"])
    ann.up("lab", "gcp", "group", node={"gpus": 1}, scale={"count": 1})
    bob.run("status", "lab")
    ann.up("lab", "gcp", "group", node={"gpus": 4}, scale={"count": 3})
    asyncio.run(list_nodes(bob.home, bob.record("lab")))  # as a watcher does between two syncs
    assert (len(bob.record("lab").nodes), bob.record("lab").spec.offer.gpus) == (3, 1)
    assert bob.json("status", "lab")["hourly"] == ann.json("status", "lab")["hourly"]
    assert "1 outdated node is" in bob.run("status", "lab").stdout


def test_a_fleet_that_a_teammate_started_is_not_called_stopped_after_a_failure(team):
    ann, bob = team
    ann.up("lab", "gcp")
    ann.run("stop", "lab", "--yes")
    bob.run("start", "lab", "--yes")
    bob.run("sandbox", "fault", "stockout")
    bob.run("scale", "lab", "--count", 3, "--yes", status=1)
    assert _states(ann) == [("lab", "failed")]
    assert "is stopped" not in ann.run("list").stderr


def test_a_failed_start_is_not_laid_to_whoever_deployed_the_fleet(team):
    ann, bob = team
    ann.up("lab", "gcp")
    ann.run("stop", "lab", "--yes")
    bob.run("sandbox", "fault", "stockout")
    assert "last deployed or scaled by ann@" in bob.run("start", "lab", "--yes", status=1).text
    said = ann.run("status", "lab").text
    assert "did not finish" in said
    assert "ann@" not in said


def test_of_two_who_deploy_at_one_moment_only_one_gets_under_the_shared_cap(team):
    ann, bob = team
    commands = []
    for person, name in zip(team, ("first", "second"), strict=True):
        config = person.home.config_file
        config.write_text(f"max_hourly = 1.2\n{config.read_text()}")
        person.save(name)
        commands.append(person.terminal("up", name))
    for command in commands:
        command.answer("Apply this")  # both reviews have passed
    for command in commands:
        command.answer("[y/N]", "y\n")
    assert sorted(command.status() for command in commands) == [0, 1]
    assert "over the cap of $1.20/h" in "".join(command.text for command in commands)
    assert len(ann.things(":Instance")) == 2
    winner, loser = ("first", "second") if ann.record("first").live_spec else ("second", "first")
    ann.run("destroy", winner, "--yes")
    bob.up(loser)  # no claim is left behind


@pytest.fixture
def capped(pair, tmp_path):
    """Two homes on a file backend, with room for two nodes in all."""
    (tmp_path / "shared").mkdir()
    for person in pair:
        _use(person, f"file://{tmp_path / 'shared'}")
        config = person.home.config_file
        config.write_text(f"max_hourly = 1.2\n{config.read_text()}")
    return pair


def test_after_a_crash_the_cap_counts_what_the_stack_holds_and_no_dead_claim(capped):
    ann, bob = capped
    ann.save("lab", scale={"count": 1})
    Gate(ann).reach("up", "lab", held=1)
    crash(ann)
    bob.run("recover", "lab", "--yes")
    bob.run("scale", "lab", "--count", 2, "--yes")
    ann.save("more", scale={"count": 1})
    assert "would be $1.56" in ann.run("up", "more", "--yes", status=1).stderr
    bob.run("destroy", "lab", "--yes")
    bob.save("other")
    Gate(bob).reach("up", "other")
    crash(bob, "other")
    for action in ("recover", "destroy"):
        bob.run(action, "other", "--yes")
    ann.run("up", "more", "--yes")


def test_damaged_tags_are_written_again_by_a_home_that_knows_the_clock(capped, tmp_path):
    ann, bob = capped
    ann.up("lab", limits={"expires_after": "1h"})
    ann.end_background_processes()
    ann.run("extend", "lab", "5h")
    ann.end_background_processes()
    (tmp_path / "shared/.pulumi/stacks/gpu-tui/lab.pulumi-tags").write_text("")
    assert "lab.pulumi-tags" in bob.run("list").stderr
    deadline = ann.json("list")[0]["deadline"]
    assert bob.json("list")[0]["deadline"] == deadline
    bob.run("destroy", "lab", "--yes")
