"""A lost laptop: `scan` finds its fleets in the sandbox, and `recover --adopt` takes them back."""

import json
import shlex
import shutil

import pytest

from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.operations.environment import local_state
from gpu_tui.operations.worker.actions import adopt as adopt_action
from gpu_tui.sandbox import console
from tests.losing import AdoptingLab, lose_laptop, printed_profile
from tests.specs import SHAPES, need_text, public_key
from tests.user import User

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
DISKS = {"data_disk_gb": 50}


def sight(user):
    return [(each.id, each.serial, each.starts, each.inputs) for each in user.things()]


def machines(user):
    return {each.serial for each in user.things("Instance")}


def names(record):
    return sorted((each.type, each.name) for each in record.inventory.resources)


def adopt(user, fleet_id, profile="lab", status=0):
    """Adopt, or be refused. Either way the cloud must stay as it is."""
    before = sight(user)
    done = user.run("recover", profile, "--adopt", fleet_id, "--yes", status=status)
    assert sight(user) == before
    return done.text


def destroy(user):
    user.run("destroy", "lab", "--yes", "--delete-data")
    assert user.things() == []


@pytest.mark.parametrize(("provider", "kind"), SHAPES)
def test_a_lost_fleet_is_found_adopted_scaled_and_destroyed(user, provider, kind):
    node = DISKS if kind == "instances" else {}
    user.up("lab", provider, kind, node=node, access={"allow_from": ["203.0.113.0/24"]})
    was, had = user.record("lab"), machines(user)
    assert user.json("scan") == []
    fleet_id = lose_laptop(user)["lab"]

    rows = user.json("--read-only", "scan")
    assert {(row["provider"], row["fleet_id"]) for row in rows} == {(provider, fleet_id)}
    assert {node.name for node in was.nodes} <= {row["name"] for row in rows}
    assert sum(row["hourly"] for row in rows) == pytest.approx(current_hourly(was), abs=1e-4)

    assert "differs" not in adopt(user, fleet_id)
    now = user.record("lab")
    assert (now.state, now.spec, now.nodes) == ("deployed", was.spec, was.nodes)
    assert names(now) == names(was)
    assert now.outputs == was.outputs
    assert user.json("scan") == []
    assert len(user.json("status", "lab")["nodes"]) == len(had)
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout
    user.run("scale", "lab", "--count", 3, "--yes")
    assert had < machines(user)
    destroy(user)


@pytest.mark.parametrize(
    ("provider", "kind", "tables"),
    [
        (
            "gcp",
            "instances",
            {"node": {"gpu": "T4", "gpus": 2, "spot": True, "disk_gb": 80} | DISKS},
        ),
        ("gcp", "group", {"location": "us-central1", "scale": {"count": 2}}),
        ("gcp", "group", {"node": {"pricing": ["flex-start"]}, "scale": {"count": 2}}),
        ("linode", "kubernetes", {"scale": {"count": 2}}),
        ("ovh", "group", {"ovh": {"project": "p1"}}),
    ],
)
def test_what_scan_prints_is_enough_to_adopt(user, tmp_path, provider, kind, tables):
    user.up("lab", provider, kind, **tables)
    lose_laptop(user)
    (user.home.profiles / "lab.toml").unlink()
    project = ["--provider", "ovh", "--project", "p1"] if provider == "ovh" else []
    said = user.run("scan", *project).stdout
    assert "teammate" in said
    (path := tmp_path / "lab.toml").write_text(printed_profile(said))
    command = next(shlex.split(line) for line in said.splitlines() if "--adopt" in line)
    assert command[:-1] == ["gpu-tui", "--sandbox", "recover", "lab.toml", "--adopt"]
    assert "differs" not in adopt(user, command[-1], path)
    assert user.changes("lab") == {}
    destroy(user)


def test_the_printed_commands_delete_all_that_bills(user):
    user.up("lab", "gcp", "group")
    user.up("desk", "linode", node=DISKS)
    lose_laptop(user)
    for line in user.run("scan").stdout.splitlines():
        if "sandbox rm" in line:
            user.run(*shlex.split(line)[1:])
    assert not machines(user)
    assert "No lost fleet" in user.run("scan").stdout


def test_a_lost_fleet_whose_name_was_used_again_gets_another(user, tmp_path):
    user.up("lab", "ovh")
    fleet_id, old = lose_laptop(user)["lab"], machines(user)
    user.run("up", "lab", "--yes")
    new, said = machines(user) - old, user.run("scan").stdout
    assert "gpu-tui --sandbox destroy lab_\n" in said
    (path := tmp_path / "lab_.toml").write_text(printed_profile(said))
    adopt(user, fleet_id, path)
    user.run("destroy", "lab_", "--yes")
    assert machines(user) == new


def test_a_need_stays_where_it_landed(user):
    user.home.profiles.mkdir(parents=True)
    (user.home.profiles / "lab.toml").write_text(need_text(["gcp", "ovh"]))
    user.run("sandbox", "fault", "stockout", "--provider", "gcp")
    user.run("up", "lab", "--yes")
    user.run("sandbox", "fault", "none")
    was = user.record("lab").spec
    adopt(user, lose_laptop(user)["lab"])
    assert (was.offer.provider, user.record("lab").spec) == ("ovh", was)
    assert user.changes("lab") == {}


def test_a_profile_that_differs_is_warned_of_and_only_up_applies_it(user):
    user.up("lab", "gcp", node=DISKS | {"startup_script": "echo one"}, scale={"count": 3})
    fleet_id, had = lose_laptop(user)["lab"], machines(user)
    user.save("lab", "gcp", node={"gpu": "T4"}, scale={"count": 1})
    said = adopt(user, fleet_id)
    for warning in ("would replace or resize", "delete the data disks", "delete nodes", "script"):
        assert warning in said
    assert user.changes("lab").keys() >= {"replace", "delete"}
    assert "--delete-data" in user.run("up", "lab", "--yes", status=2).stderr
    user.run("scale", "lab", "--count", 4, "--yes")
    assert had < machines(user)
    assert len(user.things(":Disk")) == 4


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
def test_another_ssh_key_is_warned_of_and_replaces_nothing(user, tmp_path, provider):
    (key := tmp_path / "id.pub").write_text(public_key(1))
    user.up("lab", provider, access={"ssh_keys": [str(key)]})
    fleet_id = lose_laptop(user)["lab"]
    key.write_text(public_key(2))
    said = adopt(user, fleet_id)
    assert user.changes("lab") == {}
    if provider == "linode":
        assert "does not report the nodes' SSH keys" in said
        return
    assert "do not have this computer's SSH key" in said
    user.save("lab", provider, access={"ssh_keys": [public_key(2)]})
    assert ("replace" in user.changes("lab")) == (provider == "ovh")


def test_what_does_not_fit_is_refused_and_leaves_no_record(user):
    user.up("lab", "gcp", access={"ports": [{"port": 8888, "from": ["203.0.113.0/24"]}]})
    user.up("taken", "linode")
    assert "already is the fleet" in adopt(user, user.record("lab").spec.id, status=2)
    assert "as another fleet" in adopt(user, "abc234", "taken", status=2)
    user.save("twin", "gcp")
    assert "not lost: it is lab" in adopt(user, user.record("lab").spec.id, "twin", status=2)
    fleet_id = lose_laptop(user)["lab"]
    assert "six letters" in adopt(user, "$(x)", status=2)
    assert "was not found" in adopt(user, "abc234", status=1)
    assert 'name = "lab"' in adopt(user, fleet_id, "twin", status=2)
    user.run("--read-only", "recover", "lab", "--adopt", fleet_id, "--yes", status=2)
    user.save("lab", "linode")
    assert "Linode has no machine" in adopt(user, fleet_id, status=1)
    user.save("lab", "gcp", "group")
    assert 'kind = "instances"' in adopt(user, fleet_id, status=2)
    user.save("lab", "gcp")
    assert f"firewall rule lab-{fleet_id}-port-8888" in adopt(user, fleet_id, status=2)
    assert user.record("lab").state == "saved"


def test_a_limit_never_gets_data_disks_that_its_profile_does_not_know_of(user):
    user.up("lab", "linode", node=DISKS)
    fleet_id = lose_laptop(user)["lab"]
    user.save("lab", "linode", limits={"expires_after": "1h"})
    assert "limits.action" in adopt(user, fleet_id, status=2)


def test_an_expiry_counts_from_the_adoption(user):
    user.up("lab", limits={"expires_after": "8h"})
    fleet_id = lose_laptop(user)["lab"]
    user.let_pass(100 * 3600)
    assert "counts from this adoption" in adopt(user, fleet_id)
    assert user.record("lab").deadline - user.now() > 7 * 3600


@pytest.mark.parametrize("limits", [{"expires_after": "8h"}, {}], ids=["moved", "withdrawn"])
def test_the_deadline_that_google_was_given_ends_no_adopted_fleet(user, limits):
    user.up("lab", "gcp", "group", limits={"expires_after": "1h"})
    fleet_id, had = lose_laptop(user)["lab"], machines(user)
    user.save("lab", "gcp", "group", limits=limits)
    assert "Google Cloud holds a deadline" in adopt(user, fleet_id)
    user.end_background_processes()
    user.let_pass(7 * 3600)
    assert machines(user) == had
    user.let_pass(2 * 3600)
    assert machines(user) == (set() if limits else had)


@pytest.mark.parametrize(("provider", "monthly"), [("gcp", 10), ("ovh", 4)])
def test_a_stopped_fleet_bills_its_disks_and_stays_stopped(user, provider, monthly):
    user.up("lab", provider, scale={"count": 1})
    user.run("stop", "lab", "--yes")
    fleet_id, had = lose_laptop(user)["lab"], machines(user)
    (row,) = user.json("scan")
    assert (row["stopped"], row["hourly"]) == (True, pytest.approx(monthly / 730, abs=1e-5))
    adopt(user, fleet_id)
    assert user.record("lab").state == "stopped"
    user.run("start", "lab", "--yes")
    assert machines(user) == had


def test_a_disk_whose_node_is_gone_is_adopted_too(user):
    user.up("lab", "linode", node=DISKS)
    fleet_id, disks = lose_laptop(user)["lab"], user.cloud("Volume")
    console.remove(user.cloud_folder, user.cloud("Instance")[f"lab-{fleet_id}-0"])
    assert "`scale` makes: node-0." in adopt(user, fleet_id)
    user.run("up", "lab", "--yes")
    assert (len(machines(user)), user.cloud("Volume")) == (2, disks)
    destroy(user)


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
def test_disks_alone_are_adopted_as_a_parked_fleet(user, provider):
    user.up("lab", provider, node=DISKS)
    user.run("park", "lab", "--yes")
    fleet_id, disks = lose_laptop(user)["lab"], user.cloud()
    assert {row["name"] for row in user.json("scan")} == disks.keys()
    adopt(user, fleet_id)
    assert user.record("lab").state == "parked"
    user.run("park", "lab", "--yes")
    assert user.cloud() == disks
    user.run("up", "lab", "--yes")
    assert len(machines(user)) == 2
    assert disks.items() < user.cloud().items()
    destroy(user)


def test_a_record_whose_state_is_lost_needs_no_profile(user):
    user.up("lab", "ovh", node={"startup_script": "echo one"})
    spec = user.record("lab").spec
    (user.home.profiles / "lab.toml").unlink()
    local_state(user.home).rename(user.home.data / "gone")
    assert f"recover lab --adopt {spec.id}" in user.run("up", "lab", "--yes", status=1).stderr
    adopt(user, spec.id)
    assert (user.record("lab").spec, user.changes("lab")) == (spec, {})
    destroy(user)


def test_an_adoption_that_broke_off_can_be_repeated(user, in_process, monkeypatch):
    user.up("lab", "gcp", node=DISKS)
    fleet_id = lose_laptop(user)["lab"]
    lab = AdoptingLab(
        user.home, None, "gcp", "instances", {"scale.count": 2, "node.data_disk_gb": 50}
    )
    with monkeypatch.context() as patched:
        patched.setattr(adopt_action, "ROUNDS", 1)
        assert "unknown to Pulumi" in lab.attempt("adopt", fleet_id=fleet_id)[1].message
    assert user.record("lab").state == "interrupted"
    adopt(user, fleet_id)
    assert (user.record("lab").state, user.changes("lab")) == ("deployed", {})


def test_a_teammates_fleet_in_the_shared_backend_is_not_lost(user, tmp_path):
    bob = User(tmp_path / "bob", GPU_TUI_SANDBOX_CLOUD=str(user.cloud_folder))
    (shared := tmp_path / "shared").mkdir()
    config = f'sandbox.backend = "file://{shared}"\n'
    bob.save("lab")
    bob.home.config_file.write_text(config)
    bob.run("up", "lab", "--yes")
    assert len(user.json("scan")) == 2
    user.home.config_file.write_text(config)
    assert user.json("scan") == []

    fleet_id = bob.record("lab").spec.id
    shutil.rmtree(user.home.fleets)
    shared.rename(tmp_path / "away")
    done = user.run("scan", "--json", status=1)
    assert len(json.loads(done.stdout)) == 2
    assert "may be listed as lost" in done.stderr
    shared.mkdir()
    user.save("lab")
    adopt(user, fleet_id)
    assert user.record("lab").backend == f"file://{shared}"
    destroy(user)
