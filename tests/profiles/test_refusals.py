"""What cannot work is refused before anything is made, with the nearest thing that can."""

import pytest

from gpu_tui.planning.shapes import warnings
from tests.profiles.reading import mistakes, read
from tests.specs import profile_text, public_key, spec_of

ZERO = {"scale": {"min": 0, "max": 2}}
OWN_SUBNET = {"gcp": {"network": "shared", "subnetwork": "iowa"}}
OLD_DEBIAN = "projects/debian-cloud/global/images/family/debian-9"
PATCH_RELEASE = {"node": {"kubernetes_version": "1.34.2"}}

PRIVATE = "-----BEGIN OPENSSH PRIVATE KEY-----\nhush\n-----END OPENSSH PRIVATE KEY-----\n"


def node(**keys):
    return {"node": keys}


def keys(entry):
    return {"access": {"ssh_keys": [entry]}}


@pytest.mark.parametrize(
    ("shape", "tables", "key", "said"),
    [
        ("gcp instances", node(gpu="nvidia-tesla-k80"), "node.gpu", "retired"),
        ("gcp group", node(gpu="P100"), "node.gpu", "Nearest: L4"),
        ("linode instances", node(gpu="L4"), "node.gpu", "Allowed: RTX-PRO-6000, RTX4000-Ada"),
        ("linode instances", {"location": "us-central"}, "location", "sells no RTX4000-Ada in"),
        ("ovh group", {"location": "GRA9"}, "location", "Nearest: GRA11"),
        ("ovh group", {"fallback_locations": ["DE1"]}, "fallback_locations[0]", "sells no L4"),
        ("gcp group", node(gpus=3), "node.gpus", "Allowed: 1, 2, 4, 8"),
        ("gcp group", node(machine="n1-standard-4"), "node.machine", "Nearest: g2-standard-4"),
        ("gcp group", node(machine="g2-standard-24"), "node.machine", "carries 2 × L4"),
        ("gcp group", node(gpu="V100", machine="n1-standard-16"), "node.machine", "node.gpus is 1"),
        ("gcp group", node(gpu="H100"), "node.spot", "spot = true, or take a3-highgpu-8g"),
        ("linode instances", node(spot=True), "node.spot", "sells no Spot"),
        ("linode group", node(image="linode/ubuntu18.04"), "node.image", "end of life"),
        ("gcp group", node(image=OLD_DEBIAN), "node.image", "end of life"),
        ("gcp group", node(startup_script="  #!/bin/python3\n"), "node.startup_script", "indent"),
        ("linode kubernetes", PATCH_RELEASE, "node.kubernetes_version", "Nearest: 1.34."),
        ("gcp group", ZERO, "scale.min", "Nearest: 1"),
        ("ovh group", ZERO, "scale.min", "Nearest: 1"),
        ("linode kubernetes", ZERO, "scale.min", "Nearest: 1"),
        ("gcp group", {"scale": {"min": 5, "max": 2}}, "scale.min", "above max. Nearest: 2"),
        ("gcp group", {"scale": {"min": 1}}, "scale.max", "needs both"),
        ("gcp instances", {"scale": {"count": 257}}, "scale.count", 'kind = "group"'),
        ("linode group", {"scale": {"min": 1, "max": 257}}, "scale.max", 'kind = "kubernetes"'),
        ("ovh kubernetes", {"scale": {"count": 101}}, "scale.count", "Nearest: 100"),
        ("gcp servers", {"servers": [{"host": "a"}]}, "kind", "Allowed: instances, group"),
        ("gcp instances", keys(PRIVATE), "access.ssh_keys", "private key"),
        ("gcp instances", keys("id_private"), "access.ssh_keys[0]", "id_private.pub"),
        ("linode instances", keys(12345), "access.ssh_keys", "key id"),
        ("linode instances", keys("12345"), "access.ssh_keys[0]", "id or fingerprint"),
        ("linode instances", keys("SHA256:a/b+c"), "access.ssh_keys[0]", "id or fingerprint"),
        ("ovh instances", keys("my-laptop"), "access.ssh_keys[0]", "public key's text"),
        ("ovh instances", keys(public_key(1)[:40]), "access.ssh_keys[0]", "not a whole"),
        ("gcp group", node(data_disk_gb=50), "node.data_disk_gb", "cannot be used"),
        ("linode instances", node(disk_gb=100), "node.disk_gb", "fixes its disk"),
        ("gcp kubernetes", node(startup_script="true"), "node.startup_script", "cloud manages"),
        ("gcp instances", node(image="pytorch", disk_gb=50), "node.disk_gb", "Nearest: 100"),
        ("gcp instances", node(image="pytorch", gpu="V100"), "node.image", "does not support"),
        ("linode instances", node(startup_script="#" * 9000), "node.startup_script", "16384"),
        ("gcp instances", {"labels": {"team": 'é $"'}}, "labels", "Allowed: a-z"),
        ("gcp instances", {"labels": {"team": "a\nb"}}, "labels", "line break"),
        ("gcp instances", {"labels": {"Team": "a"}}, "labels", "Nearest: team"),
        ("gcp instances", {"access": {"ports": [{"port": 80}]}}, "access.ports[0].from", "missing"),
        ("linode instances", {"gcp": {"project": "p"}}, "gcp", "another provider"),
        ("linode instances", {"limits": {"action": "stop"}}, "limits.action", "bills"),
        (
            "gcp instances",
            {"limits": {"idle_after": "1h"}, **node(data_disk_gb=50)},
            "limits.action",
            "must be written out",
        ),
        (
            "gcp instances",
            {"fallback_locations": ["europe-west4-a"], **OWN_SUBNET},
            "fallback_locations",
            "gcp.subnetwork",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(tmp_path, shape, tables, key, said):
    (tmp_path / "id_private").write_text(PRIVATE)
    found = mistakes(tmp_path, profile_text(*shape.split(), **tables), sandbox=True)
    assert list(found) == [key]
    assert said in found[key]
    assert "hush" not in found[key]


def test_only_the_sandbox_does_without_a_key_file(tmp_path):
    text = profile_text(**keys("~/.ssh/id_ed25519.pub"))
    assert read(tmp_path, text, sandbox=True).access.ssh_keys
    assert "cannot be read" in mistakes(tmp_path, text)["access.ssh_keys[0]"]


MANY_MISTAKES = """
version = 0
provider = "{provider}"
kind = "{kind}"
location = "us-centrall-a"
colour = "red"
node = {{ gpu = "L4", gpus = 3, dsk_gb = 50 }}
scale = {{ min = 5, max = 2, cooldown = 5 }}
access = {{ allow_from = "office" }}
"""
ON_ANY_CLOUD = {
    "version", "colour", "node.dsk_gb", "scale.min", "scale.cooldown", "access.allow_from",
}  # fmt: skip


@pytest.mark.parametrize(
    ("provider", "kind", "more"),
    [
        ("gcp", "group", {"location", "node.gpus"}),
        ("gpc", "gruop", {"location", "node.gpus", "provider", "kind"}),
        ("gcp", "swarm", {"location", "node.gpus", "kind"}),
        ("aws", "group", {"provider"}),
    ],
)
def test_every_mistake_is_told_at_once(tmp_path, provider, kind, more):
    found = mistakes(tmp_path, MANY_MISTAKES.format(provider=provider, kind=kind))
    assert set(found) == ON_ANY_CLOUD | more
    assert "Nearest: disk_gb" in found["node.dsk_gb"]


@pytest.mark.parametrize(
    ("kind", "before", "after", "key"),
    [
        ("instances", node(data_disk_gb=50), node(data_disk_gb=40), "node.data_disk_gb"),
        ("instances", {}, {"gcp": {"project": "another"}}, "gcp.project"),
        ("instances", {}, {"gcp": {"network": "shared"}}, "gcp.network"),
        ("instances", OWN_SUBNET, {**OWN_SUBNET, "location": "europe-west4-a"}, "location"),
        (
            "kubernetes",
            node(kubernetes_version="1.35"),
            node(kubernetes_version="1.9"),
            "node.kubernetes_version",
        ),
    ],
)
def test_an_edit_that_would_fail_half_way_is_refused(tmp_path, kind, before, after, key):
    edited = profile_text("gcp", kind, **after)
    assert read(tmp_path, edited)
    assert list(mistakes(tmp_path, edited, deployed=spec_of("gcp", kind, **before))) == [key]


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        (node(gpu="T4"), "ends T4 on 2027-08-01"),
        (node(gpu="P4"), "ends P4 on 2027-08-01"),
        (node(spot=True), "preempted"),
        (node(image="projects/debian-cloud/global/images/family/debian-13"), "Ubuntu"),
        ({"access": {}}, "SSH is open to the whole internet"),
        ({"gcp": {"network": "shared"}}, "own firewall rules may let in more"),
        ({"scale": {"min": 1, "max": 2}}, "in the middle of a job"),
    ],
)
def test_a_warning_comes_only_with_its_cause(tables, said):
    quiet = {"access": {"allow_from": "203.0.113.7"}, "scale": {"count": 1}}
    assert list(warnings(spec_of("gcp", "group", **quiet))) == []
    (warning,) = list(warnings(spec_of("gcp", "group", **quiet | tables)))
    assert said in warning
