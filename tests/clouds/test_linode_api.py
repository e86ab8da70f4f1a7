import base64

import pytest

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.clouds.linode import resources as types
from gpu_tui.clouds.linode.provider import CLOUD
from gpu_tui.model.inventory import CloudResource, Inventory, Node
from gpu_tui.model.machine import Machine
from gpu_tui.operations.environment import Scrubber, engine_environment
from tests.clouds.api_server import (
    Answer,
    by_title,
    everything_said,
    in_turn,
    linode_pages,
    serving,
)
from tests.specs import spec_of

INSTANCES, CLUSTERS = "/v4/linode/instances", "/v4/lke/clusters"
VLANS = "/v4/networking/vlans"
CAPABILITIES = ["GPU Linodes", "Cloud Firewall", "Vlans", "Metadata", "Kubernetes"]


@pytest.fixture
def linode(monkeypatch):
    with serving(monkeypatch) as server:
        monkeypatch.setenv("LINODE_URL", server.url)
        monkeypatch.setenv("LINODE_TOKEN", "s3cret")
        for path in (INSTANCES, CLUSTERS, VLANS, "/v4/volumes", "/v4/networking/firewalls"):
            server.routes[path] = linode_pages([])
        server.routes["/v4/profile"] = Answer(200, {"username": "ada"}, {"X-OAuth-Scopes": "*"})
        server.routes["/v4/regions/us-ord"] = {"id": "us-ord", "capabilities": CAPABILITIES}
        yield server


def instance(id_, label, status="running", **more):
    addresses = ["192.168.130.7", "203.0.113.5"]
    plan = {"region": "us-ord", "type": "g2-gpu-rtx4000a2-s"}
    return {"id": id_, "label": label, "status": status, "ipv4": addresses, **plan, **more}


def put_cluster(linode):
    linode.routes[CLUSTERS] = linode_pages(
        [{"id": 6, "label": "x"}, {"id": 7, "label": "lab-abc234"}]
    )
    nodes = [{"instance_id": 1}, {"instance_id": None}]
    linode.routes[f"{CLUSTERS}/7/pools"] = linode_pages([{"count": 2, "nodes": nodes}])
    linode.routes[INSTANCES] = linode_pages(
        [instance(1, "lke7-1-a", lke_cluster_id=7), instance(2, "lke6-1-a", lke_cluster_id=6)]
    )


def test_inventory_follows_pages_and_goes_by_name_or_tag(linode):
    assert CLOUD.connect().list_resources(spec_of()) == []
    renamed = instance(3, "renamed", tags=["GPU-TUI-ID:abc234"])
    linode.routes[INSTANCES] = linode_pages(
        [instance(1, "lab-abc234-0"), instance(2, "lab-abc2345-0"), renamed]
    )
    linode.routes["/v4/volumes"] = linode_pages([{"id": 4, "label": "lab-abc234-0-data"}])
    linode.routes["/v4/networking/firewalls"] = linode_pages([{"id": 5, "label": "lab-abc234"}])
    assert set(CLOUD.connect().list_resources(spec_of())) == {
        CloudResource(types.INSTANCE, "lab-abc234-0", "1"),
        CloudResource(types.INSTANCE, "renamed", "3"),
        CloudResource(types.VOLUME, "lab-abc234-0-data", "4"),
        CloudResource(types.FIREWALL, "lab-abc234", "5"),
    }
    assert not linode.asked("lke")


@pytest.mark.parametrize(
    ("second_page", "words"),
    [
        ({"data": [], "pages": 1, "results": 1}, "changed while it was being read"),
        (Answer(500, {"errors": [{"reason": "Please try again"}]}), "Please try again"),
        ({}, "is not valid"),
    ],
)
def test_a_list_that_breaks_off_is_an_error(linode, second_page, words):
    first_page = {"data": [instance(1, "other")], "pages": 2, "results": 2}
    linode.routes[INSTANCES] = in_turn(first_page, second_page)
    with pytest.raises(GpuTuiError, match=words):
        CLOUD.connect().list_resources(spec_of())


def test_declared_nodes_are_those_that_pulumi_reports(linode):
    machines = [instance(1, "lab-abc234-0"), instance(2, "lab-abc234-3", "offline")]
    linode.routes[INSTANCES] = linode_pages([*machines, instance(3, "lab-abc234-copy")])
    spec = spec_of()
    vlans = [[{"purpose": "vlan", "ipamAddress": f"10.42.0.{n}/16"}] for n in (1, 4)]
    nodes = tuple(
        CLOUD.node(spec, machine | {"ipv4s": machine["ipv4"], "interfaces": interfaces})
        for machine, interfaces in zip(machines, vlans, strict=True)
    )
    assert CLOUD.connect().list_nodes(spec) == Inventory(nodes, 2)


@pytest.mark.parametrize(("on_vlan", "address"), [([], None), ([1], "10.42.0.1")])
def test_a_lone_node_has_a_private_address_only_if_it_is_on_the_vlan(linode, on_vlan, address):
    linode.routes[INSTANCES] = linode_pages([instance(1, "lab-abc234-0")])
    vlan = {"label": "lab-abc234", "region": "us-ord", "linodes": on_vlan}
    linode.routes[VLANS] = linode_pages([vlan])
    assert CLOUD.connect().list_nodes(spec_of()).nodes[0].private_address == address


def test_a_clusters_node_behind_another_firewall_is_told_apart(linode):
    put_cluster(linode)
    for label, firewalled in (("lab-abc234", ()), ("theirs", ("1",))):
        firewall = {"id": 5, "label": label, "entities": [{"id": 1, "type": "linode"}]}
        linode.routes["/v4/networking/firewalls"] = linode_pages([firewall])
        assert CLOUD.connect().list_nodes(spec_of("linode", "kubernetes")).firewalled == firewalled


def test_preflight_counts_a_regions_vlans_unless_one_node_is_all(linode):
    linode.routes[VLANS] = linode_pages([{"label": f"v{n}", "region": "us-ord"} for n in range(10)])
    assert by_title(CLOUD.connect().preflight(spec_of()))["VLANs"].result == "failed"
    assert "VLANs" not in by_title(CLOUD.connect().preflight(spec_of(scale={"count": 1})))


def test_a_cluster_brings_its_nodes_and_its_kubeconfig(linode):
    api, spec = CLOUD.connect(), spec_of("linode", "kubernetes")
    assert "has no cluster" in api.list_nodes(spec).problem
    put_cluster(linode)
    encoded = base64.b64encode(b"kind: Config\n").decode()
    linode.routes[f"{CLUSTERS}/7/kubeconfig"] = in_turn(Answer(503, {}), {"kubeconfig": encoded})
    machine = Machine("us-ord", "g2-gpu-rtx4000a2-s", "RTX4000-Ada", 2)
    assert api.list_nodes(spec) == Inventory(
        (Node("lke7-1-a", "1", "203.0.113.5", "192.168.130.7", machine=machine),), 2
    )
    assert api.list_resources(spec) == [
        CloudResource(types.CLUSTER, "lab-abc234", "7"),
        CloudResource(types.INSTANCE, "lke7-1-a", "1"),
    ]
    assert api.kubeconfig(spec) == "kind: Config\n"


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("Invalid Token s3cret", "auth"),
        ("Your OAuth token is not authorized to use this endpoint.", "permission"),
    ],
)
def test_known_errors_are_explained(linode, reason, kind):
    linode.routes[INSTANCES] = Answer(401, {"errors": [{"reason": reason}]})
    with pytest.raises(Failed) as caught:
        CLOUD.connect().list_nodes(spec_of())
    assert caught.value.failure.kind == kind
    assert "s3cret" not in everything_said(caught.value)


def test_the_variable_wins_over_the_file(linode, monkeypatch, tmp_path):
    config = tmp_path / "user/.config/linode"
    config.parent.mkdir()
    config.write_text("[default]\ntoken = filed\n")
    assert CLOUD.connect().preflight(None)[0].detail == "ada, from LINODE_TOKEN"
    monkeypatch.delenv("LINODE_TOKEN")
    assert CLOUD.connect().preflight(None)[0].detail == "ada, from ~/.config/linode"
    assert [c.headers["Authorization"] for c in linode.calls] == ["Bearer s3cret", "Bearer filed"]
    config.write_text("token = filed\n")
    (check,) = CLOUD.connect().preflight(None)
    assert check.result == "failed" and "filed" not in check.detail
    config.unlink()
    assert CLOUD.connect().preflight(None)[0].detail == "There is no Linode token."


def test_a_token_from_the_file_is_kept_out_of_the_engines_output(linode, monkeypatch, tmp_path):
    monkeypatch.delenv("LINODE_TOKEN")
    config = tmp_path / "user/.config/linode"
    config.parent.mkdir()
    config.write_text("[default]\ntoken = token-in-a-file\n")
    home = Home(tmp_path / "home", tmp_path / "home", tmp_path / "cache", sandbox=False)
    scrub = Scrubber()
    environment = engine_environment(home, None)
    assert scrub("Bearer token-in-a-file") == "Bearer [secret]"
    assert environment["LINODE_TOKEN"] == "token-in-a-file"


def test_preflight_passes_what_it_can_know(linode):
    results = {check.title: check.result for check in CLOUD.connect().preflight(spec_of())}
    passed = dict.fromkeys(("Credentials", "Permissions", "Region", "VLANs"), "ok")
    assert results == passed | {"Quota": "unknown"}


def test_preflight_names_missing_scopes_and_capabilities(linode):
    scopes = {"X-OAuth-Scopes": "linodes:read_write events:read_write volumes:read_only"}
    linode.routes["/v4/profile"] = Answer(200, {"username": "ada"}, scopes)
    linode.routes["/v4/regions/us-ord"]["capabilities"] = offered = CAPABILITIES.copy()
    offered.remove("Vlans")
    checks = by_title(CLOUD.connect().preflight(spec_of(node={"data_disk_gb": 20})))
    assert checks["Permissions"].result == checks["Region"].result == "failed"
    assert checks["Permissions"].detail.endswith("lacks firewall:read_write, volumes:read_write.")
    assert checks["Region"].detail.endswith("Vlans, Block Storage.")
