"""A node that is as its spec says is read as that machine, from the cloud and from the state.

The replies follow Compute Engine's discovery document, linodego, and the Terraform providers.
"""

import pytest
from msgspec.structs import replace

from gpu_tui.catalog.offers import read_bundled
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.operations.plan import planned_resources
from gpu_tui.operations.worker.engine.snapshot import Snapshot
from tests.clouds.api_server import linode_pages, serving
from tests.clouds.google_project import COMPUTE, LINK, fleet, open_project, resource
from tests.specs import spec_of


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


def templates_of(spec, **node):
    """Return a template for each bundled offer that has a location."""
    offers = (offer for offer in read_bundled(spec.offer.provider).offers if offer.location)
    node = replace(spec.profile.node, **node)
    return [replace(spec.template, offer=offer, node=node) for offer in offers]


def machine_of(template):
    """Only Google bills a boot disk apart."""
    is_google = template.offer.provider == "gcp"
    return template.machine if is_google else replace(template.machine, disk_gb=None)


def assert_read_as(templates, spec, stored):
    listed = [node.machine for node in cloud_of(spec).connect().list_nodes(spec).nodes]
    assert listed == [machine_of(template) for template in templates]
    assert listed == [cloud_of(spec).node(spec, outputs).machine for outputs in stored]
    assert all(template.makes(seen) for template, seen in zip(templates, listed, strict=True))


@pytest.mark.parametrize(("spot", "lists_bundled_gpus"), [(False, True), (True, False)])
def test_every_google_offer(server, monkeypatch, spot, lists_bundled_gpus):
    open_project(server, monkeypatch)
    spec, vms, stored = fleet(), [], []
    templates = templates_of(spec, spot=spot, disk_gb=150)
    for slot, offer in enumerate(template.offer for template in templates):
        name, zone = spec.node_name(slot), f"zones/{offer.location}"
        card = f"{LINK}/{zone}/acceleratorTypes/{offer.accelerator}"
        cards = [card] if lists_bundled_gpus or offer.machine.startswith("n1-") else []
        scheduling = {"preemptible": False, "provisioningModel": "SPOT" if spot else "STANDARD"}
        vm = {
            "zone": f"{LINK}/{zone}",
            "machineType": f"{LINK}/{zone}/machineTypes/{offer.machine}",
            "guestAccelerators": [
                {"acceleratorType": card, "acceleratorCount": offer.gpus} for card in cards
            ],
            "disks": [{"diskSizeGb": "375"}, {"boot": True, "diskSizeGb": "150"}],
            "scheduling": scheduling,
        }
        vms.append(resource("instances", name, zone, **vm))
        outputs = {
            "name": name,
            "zone": offer.location,
            "machineType": offer.machine,
            "guestAccelerators": [{"type": card, "count": offer.gpus} for card in cards],
            "bootDisk": {"initializeParams": {"size": 150}},
            "scheduling": scheduling,
        }
        stored.append(outputs)
    server.routes[f"{COMPUTE}/aggregated/instances"] = {"items": {"zones/a": {"instances": vms}}}
    assert_read_as(templates, spec, stored)


def test_every_linode_offer(server, monkeypatch):
    monkeypatch.setenv("LINODE_URL", server.url)
    monkeypatch.setenv("LINODE_TOKEN", "s3cret")
    spec = spec_of("linode")
    templates = templates_of(spec)
    instances = [
        {"id": n, "label": spec.node_name(n), "region": t.offer.location, "type": t.offer.machine}
        for n, t in enumerate(templates)
    ]
    server.routes["/v4/linode/instances"] = linode_pages(instances, size=500)
    assert_read_as(templates, spec, instances)


def test_every_ovh_offer(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OVH_ENDPOINT", f"{server.url}/1.0")
    monkeypatch.setenv("OVH_ACCESS_TOKEN", "s3cret")
    spec, instances, stored = spec_of("ovh", ovh={"project": "p1"}), [], []
    templates = templates_of(spec)
    for slot, offer in enumerate(template.offer for template in templates):
        name, flavor = spec.node_name(slot), {"id": "5e1f", "name": offer.machine}
        current = {"name": name, "location": {"region": offer.location}, "flavor": flavor}
        instances.append({"id": name, "resourceStatus": "READY", "currentState": current})
        stored.append({"name": name, "region": offer.location, "currentState": current})
    server.routes["/v2/publicCloud/project/p1/compute/instance"] = instances
    assert_read_as(templates, spec, stored)


@pytest.mark.parametrize(
    ("provider", "node"),
    [("gcp", {"gpu": "T4", "gpus": 2, "spot": True}), ("gcp", {}), ("linode", {}), ("ovh", {})],
)
def test_resources_that_were_adopted_with_only_their_inputs(provider, node):
    spec = spec_of(provider, node=node | {"data_disk_gb": 30})
    urn = "urn:pulumi:lab::gpu-tui::gpu-tui:index:Fleet${type}::{name}"
    adopted = [
        each | {"urn": urn.format(**each), "id": "1", "outputs": each["inputs"]}
        for each in planned_resources(spec)
    ]
    inventory = Snapshot(True, deployment={"resources": adopted}).inventory(spec)
    machine = None if provider == "ovh" else machine_of(spec.template)  # only a flavor's id
    assert [node.machine for node in inventory.nodes] == [machine] * 2
    assert [each.size_gb for each in inventory.resources if each.size_gb] == [30, 30]
