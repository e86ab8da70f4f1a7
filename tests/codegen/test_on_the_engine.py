"""An exported project, run on the real engine beside its fleet, makes the same resources."""

import json
import re

import pytest

from tests.exported import as_in_the_copy, asked_for, assert_passes_ruff, comparable, pulumi_up
from tests.specs import SHAPES, public_key

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.slow]

PASSWORD, FIELD = "correct horse battery", "a StackScript's own secret"
SCRIPT = f"#!/bin/sh\nexport HF_TOKEN=hf_{'x' * 34}\n"
CONFIG = {
    "project": "sandbox-project",
    "lab_root": PASSWORD,
    "stackscript_data_db": FIELD,
    "startup_script": SCRIPT,
}
KEYS = {"access": {"ssh_keys": [public_key(1), public_key(2)]}}
WITH_DISKS = {"data_disk_gb": 50, "startup_script": "echo \"$HOME\" '{x}' größe"}
OWN_SECRETS = {"root_pass_env": "LAB_ROOT", "stackscript_id": 7, "stackscript_data": {"db": FIELD}}
FLEX = {"node": {"pricing": ["flex-start"]}, "scale": {"count": 2}}
CASES = {
    "gcp-instances": {"node": WITH_DISKS | {"spot": True}},
    "gcp-group": {"scale": {"min": 1, "max": 3, "metric": "gpu"}},
    "gcp-group-flex-start": FLEX,
    "gcp-group-regional": {"location": "us-central1"},
    "gcp-kubernetes": {"node": {"spot": True}},
    "linode-instances": {"node": WITH_DISKS, "linode": OWN_SECRETS},
    "ovh-instances": {"node": WITH_DISKS | {"startup_script": SCRIPT}},
}
CASES = {f"{provider}-{kind}": {} for provider, kind in SHAPES} | CASES


def described(state):
    """Return each of the cloud's resources by name, with others' names in place of their ids."""
    ours = [each for each in state if each["custom"] and not each["type"].startswith("pulumi:")]
    names = {each["urn"]: each["urn"].rpartition("::")[2] for each in ours}
    ids = {each["id"]: names[each["urn"]] for each in ours}
    an_id = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))

    def inputs(resource):
        text = json.dumps(comparable(resource["inputs"]), sort_keys=True)
        return re.sub(rf"(?<![\w-])({an_id})(?![\w-])", lambda id_: f"<{ids[id_[0]]}>", text)

    return {
        names[each["urn"]]: (
            each["type"],
            inputs(each),
            sorted(names[urn] for urn in each.get("dependencies", ())),
            each.get("ignoreChanges"),
        )
        for each in ours
    }


@pytest.mark.parametrize("case", CASES)
def test_the_project_makes_the_fleets_resources_and_leaves_the_fleet_alone(user, tmp_path, case):
    provider, kind = case.split("-")[:2]
    user.variables["LAB_ROOT"] = PASSWORD
    user.up("lab", provider, kind, **({} if kind == "kubernetes" else KEYS), **CASES[case])
    record, project, before = user.record("lab"), tmp_path / "infra", user.things()
    exported = user.run("pulumi", "lab", "--", "stack", "export", "--show-secrets").stdout
    expected = as_in_the_copy(json.loads(exported)["deployment"]["resources"], record.spec)

    assert (
        "does not take lab over" in user.run("export", "lab", "--as=pulumi", "--to", project).text
    )
    assert_passes_ruff(project)
    config = {key: (CONFIG[key], is_secret) for key, is_secret in asked_for(project).items()}
    state, outputs = pulumi_up(project, user.cloud_folder, config)
    if case == "linode-kubernetes":  # the README's second step
        (node,) = (each for each in user.things("Instance") if each not in before)
        state, _ = pulumi_up(project, user.cloud_folder, {"node_ids": (f"[{node.serial}]", False)})
        for resources, node_id in ((state, node.serial), (expected, int(record.nodes[0].id))):
            (firewall,) = (each for each in resources if each["type"].endswith("Firewall"))
            assert firewall["inputs"].pop("linodes") == [node_id]

    assert described(state) == described(expected)
    assert outputs.keys() == record.outputs.keys()
    assert all(node["address"] for node in outputs.get("nodes", ()))

    copy = [each for each in user.things() if each not in before]
    assert len(copy) == len(before) == len(user.things()) / 2
    assert user.json("scan") == []
    if kind == "instances":
        user.run("recover", "lab", "--yes")
    user.run("destroy", "lab", "--yes", "--delete-data")
    assert user.things() == copy
