"""What releases saved opens whole, scripts for them work, and an upgrade replaces no machine."""

import pytest

from gpu_tui import __version__
from tests import interface
from tests.released import RELEASES, promises, restore
from tests.screen import opened
from tests.trouble import serials
from tests.user import wait_until

HOMES = sorted(RELEASES.iterdir())
PROMISED = [home for home in HOMES if (home / "promised.json").exists()]
NOT_DEPLOYED = {"gcp-workbench": "stopped", "gone": "destroyed", "never-deployed": "saved"}


def each_of(releases):
    return pytest.mark.parametrize("release", releases, ids=lambda path: path.name)


@pytest.fixture
def upgraded(release, user, engine):
    restore(release, user)
    return user


@pytest.fixture
def unwatched(upgraded):
    """Without the shared backend, which every command would read, and with no fleet overdue."""
    upgraded.home.config_file.unlink(missing_ok=True)
    (upgraded.home.fleets / "overdue" / "record.json").unlink(missing_ok=True)
    (upgraded.home.state / "state/.pulumi/stacks/gpu-tui/overdue.json").unlink(missing_ok=True)
    return upgraded


def fleets_in(state):
    return [
        pytest.param(release, name, id=f"{release.name}-{name}")
        for release in PROMISED
        for name, saved in promises(release)["states"].items()
        if saved == state and name != "overdue"
    ]


def test_a_release_has_saved_a_home():
    assert ".dev" in __version__ or any(home.name.startswith(__version__) for home in PROMISED)


@each_of(HOMES)
async def test_it_opens_and_shows(upgraded, release):
    def ask(*words):
        return upgraded.json("--read-only", *words)

    fleets = ask("list")
    states = {fleet["name"]: fleet["state"] for fleet in fleets}
    assert states.keys() == {path.stem for path in upgraded.home.profiles.iterdir()}
    unfinished = {name for name, state in states.items() if state in ("failed", "interrupted")}
    assert {fleet["name"] for fleet in fleets if fleet["problem"]} == unfinished
    saved = promises(release)["states"] if release in PROMISED else NOT_DEPLOYED
    assert states == dict.fromkeys(states, "deployed") | saved
    upgraded.home.config_file.unlink(missing_ok=True)
    assert {"gone", "watched"} <= {each["name"] for each in ask("cost") if each["accrued"]}
    assert [node["state"] for node in ask("status", "ovh-fleet")["nodes"]] == ["ready"] * 2
    status = upgraded.run("--read-only", "status", "resized").stdout
    assert "1 outdated node is g2-standard-48" in status
    async with opened(upgraded.home, read_only=True) as screen:
        await screen.press("/", *"gcp-group-cpu", "enter")
        await screen.step("l", "succeeded", "7 of 7", "autoscaler")


@each_of(PROMISED)
def test_commands_flags_and_profile_keys_stay(release):
    now, promised = interface.commands(), promises(release)
    for command, facts in promised["commands"].items():
        assert set(facts) - set(now[command]) <= {f for f in facts if f.startswith("needs")}
        assert not [fact for fact in now[command] if fact.startswith("needs") and fact not in facts]
    assert set(promised["profile"]) <= set(interface.profile_keys())


@pytest.mark.slow
@each_of(PROMISED)
def test_json_keys_stay(unwatched, release):
    now = interface.json_keys(unwatched)
    for command, keys in promises(release)["json"].items():
        assert set(keys) - set(now[command]) == set(), command


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), fleets_in("deployed"))
def test_up_touches_no_machine_and_keeps_every_urn(unwatched, release, name):
    before, deadline = serials(unwatched, ""), unwatched.record(name).deadline
    starts = [thing.starts for thing in unwatched.things()]
    unwatched.run("up", name, "--yes")
    assert serials(unwatched, "") == before
    assert [thing.starts for thing in unwatched.things()] == starts
    assert interface.urns(unwatched)[name] == promises(release)["urns"][name]
    assert unwatched.record(name).deadline == deadline


@pytest.mark.slow
@each_of(HOMES)
def test_a_stopped_fleet_starts(unwatched):
    before = serials(unwatched, "")
    assert unwatched.changes("gcp-workbench") == {"update": 1}
    unwatched.run("start", "gcp-workbench", "--yes")
    assert serials(unwatched, "") == before
    assert unwatched.json("status", "gcp-workbench")["running"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), fleets_in("parked"))
def test_a_parked_fleet_comes_back_to_its_disks(unwatched, release, name):
    disks = {thing.serial for thing in unwatched.things() if thing.fleet == name}
    unwatched.run("up", name, "--yes")
    assert disks and disks < {thing.serial for thing in unwatched.things() if thing.fleet == name}


@pytest.mark.slow
@each_of([home for home in PROMISED if (home / "repository").exists()])
def test_links_copies_and_jobs_are_kept(unwatched):
    repository = unwatched.home.data / "repository"
    assert unwatched.json("jobs", "copied")[0]["state"] == "succeeded"
    for name in ("linked", "copied"):
        unwatched.run("scale", name, "--count", 3, "--yes")
    assert "count = 3" in (repository / "linked.toml").read_text()
    assert "scale.count 3 → 2" in unwatched.json("status", "copied")["source_note"]


@pytest.mark.slow
@each_of(PROMISED)
def test_unfinished_fleets_are_finished_with_the_machines_that_they_have(unwatched):
    def machines(name):
        return {t.serial for t in unwatched.things("Instance") if t.fleet == name}

    half, killed = machines("half-done"), machines("killed")
    assert (len(half), len(killed)) == (2, 2)
    unwatched.run("up", "half-done", "--yes")
    assert len(machines("half-done") - half) == len(machines("half-done")) - 2 == 1
    unwatched.run("recover", "killed", "--yes")
    unwatched.run("up", "killed", "--yes")
    assert machines("killed") == killed


@pytest.mark.slow
@each_of(PROMISED)
def test_an_overdue_fleet_ends_and_no_other(upgraded):
    others = {thing.serial for thing in upgraded.things() if thing.fleet != "overdue"}
    upgraded.run("list")
    wait_until(lambda: upgraded.record("overdue").state == "destroyed", "the expiry")
    assert serials(upgraded, "") == others


@pytest.mark.slow
def test_nodes_of_the_first_release_get_todays_host_settings_once(user, engine):
    restore(RELEASES / "0.1.0", user)
    assert "Logs in to 2 nodes" in user.run("up", "ovh-fleet", "--yes").stdout
    record = user.record("ovh-fleet")
    assert set(record.tuned) == {node.id for node in record.nodes}
    assert "Nothing to do." in user.run("up", "ovh-fleet", "--yes").stdout
