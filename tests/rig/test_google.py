"""What Google and its provider do that an echo would not, and fleets of the first release."""

import json

import pytest

from gpu_tui.operations.environment import local_stacks
from tests.lab import Lab
from tests.released import released_code
from tests.rig.test_main_job import FIRST_ZONE, GPUS, ONE_NODE, running
from tests.specs import public_key

OFFICE = ["203.0.113.0/24"]
H100 = GPUS["H100"]


@pytest.fixture
def make(user, google):
    return lambda kind, keys=(): Lab(user.home, google, "gcp", kind, keys)


@pytest.fixture
def up_as_released(user, tmp_path):
    variables = released_code(tmp_path / "released")

    def up(lab, keys=()):
        lab.keys |= dict(keys)
        lab.save()
        user.run("up", "lab", "--yes", **variables)

    return up


@pytest.mark.core
def test_released_h100_nodes_stay_and_their_open_firewall_closes(make, google, up_as_released):
    def ssh_sources():
        (rule,) = (rule for rule in google.all("firewalls") if rule["name"].endswith("-ssh"))
        return rule["sourceRanges"]

    lab = make("instances", H100)
    up_as_released(lab)
    up_as_released(lab, {"access.allow_from": OFFICE})
    assert "0.0.0.0/0" in ssh_sources()
    machines = running(google, 1)
    lab.do()
    assert ssh_sources() == OFFICE
    assert google.look().machines == machines


def test_a_released_h100_pool_stays_and_can_lose_its_allow_list(make, google, up_as_released):
    lab = make("kubernetes", H100 | {"access.allow_from": OFFICE})
    google.keep_busy()
    up_as_released(lab)
    machines = running(google, 2)
    lab.edit({"scale.max": 3, "access.allow_from": None})
    assert machines.items() < running(google, 3).items()
    (allowed,) = google.all("clusters")[0]["masterAuthorizedNetworksConfig"]["cidrBlocks"]
    assert allowed["cidrBlock"] == "0.0.0.0/0"
    assert lab.is_settled()


def test_a_released_group_stops_following_cpu_use(make, google, up_as_released):
    def signals():
        return {"cpuUtilization", "customMetricUtilizations"} & set(
            google.all("autoscalers")[0]["autoscalingPolicy"]
        )

    lab = make("group")
    up_as_released(lab)
    up_as_released(lab, {"scale.metric": "gpu"})
    assert len(signals()) == 2
    machines = running(google, 1)
    lab.do()
    assert signals() == {"customMetricUtilizations"}
    assert google.look().machines == machines


def test_the_guard_would_have_saved_the_h100_nodes(make, google, monkeypatch):
    monkeypatch.setattr("gpu_tui.clouds.gcp.program.instances._ADDED_BY_GOOGLE", [])
    lab = make("instances", H100)
    lab.do()
    machines = running(google, 1)
    lab.keys["labels"] = {"team": "a"}
    assert "replace node-0 because of scratchDisks." in lab.attempt()[1].message
    assert google.look().machines == machines


def test_the_guard_would_have_saved_the_h100_pool(make, google, monkeypatch):
    monkeypatch.setattr("gpu_tui.clouds.gcp.program.kubernetes._ADDED_BY_GKE", [])
    lab = make("kubernetes", H100 | ONE_NODE)
    lab.do()
    lab.keys["gcp.tags"] = ["more"]  # in the same block, and no reason to replace anything
    assert "because of nodeConfig.ephemeralStorageLocalSsdConfig" in lab.attempt()[1].message


def test_an_old_error_does_not_fail_a_group_whose_vm_is_booting(make, google):
    lab = make("group", ONE_NODE)
    google.set(stockout=[FIRST_ZONE])
    assert "out of stock" in lab.attempt()[1].message
    google.set(stockout=[])
    lab.do()
    assert [node.state for node in lab.record.nodes] == ["running"]


def test_a_pools_stock_out_is_named_and_the_cluster_can_be_destroyed(make, google):
    lab = make("kubernetes", ONE_NODE)
    google.set(stockout=[FIRST_ZONE])
    assert "out of stock" in lab.attempt()[1].message
    assert lab.record.state == "failed"
    lab.do("destroy")
    assert google.resources() == {}


def test_an_autoscaler_that_takes_over_says_that_nodes_may_go(make, google):
    lab = make("group", ONE_NODE | {"scale.count": 3})
    lab.do()
    (added,) = lab.do("scale", min=1, max=2).changes
    assert "may remove nodes" in added.effect.text
    running(google, 2)


def test_a_vm_with_local_ssd_is_restarted_for_a_new_account(make, google):
    lab = make("instances", H100)
    lab.do()
    before = google.look()
    review = lab.edit({"gcp.service_account": "mine@lab.iam.gserviceaccount.com"})
    assert "local SSD is wiped" in review.changes[0].effect.text
    running(google, 1)
    assert google.look().fate_since(before) == "restarts"


def test_a_clusters_volume_is_no_stray(make, google):
    lab = make("kubernetes", ONE_NODE | {"access.ssh_keys": [public_key(1)]})
    lab.do()
    labels = google.all("clusters")[0]["resourceLabels"] | {"goog-gke-volume": ""}
    volume = {"name": "pvc-0b6f7c1e-52aa-4d0c-9f0e-3f2d1c0b9a88", "sizeGb": "10", "labels": labels}
    google.compute("POST", f"zones/{FIRST_ZONE}/disks", volume)
    assert "pvc-" not in " ".join(lab.review().warnings + lab.review("recover").warnings)
    assert "go on billing" in " ".join(lab.do("destroy").warnings)
    assert [disk["name"] for disk in google.all("disks")] == [volume["name"]]


def test_the_plugin_that_the_state_names_is_asked_for(make, user):
    lab = make("instances")
    lab.do()
    path = local_stacks(user.home) / "lab.json"
    state = json.loads(path.read_text())
    for resource in state["checkpoint"]["latest"]["resources"]:
        if resource["type"] == "pulumi:providers:gcp":
            resource["inputs"]["version"] = resource["outputs"]["version"] = "10.1.0"
    path.write_text(json.dumps(state))
    assert "plugin 10.1.0 could not be installed" in lab.attempt("destroy")[1].message


def test_the_plugin_is_given_the_profiles_project(
    make, google, user, own_plugin, tmp_path, monkeypatch
):
    monkeypatch.delenv("GOOGLE_PROJECT")
    (plugin,) = user.home.cache.rglob("pulumi-resource-gcp")
    telling = f'echo "$GOOGLE_PROJECT" >{tmp_path}/project\nexec '
    plugin.write_text(plugin.read_text().replace("exec ", telling, 1))
    make("instances", {"gcp.project": google.name}).review()
    assert (tmp_path / "project").read_text().strip() == google.name
