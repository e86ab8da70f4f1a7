"""Each cloud's scan, against replies shaped by its own documents or its provider's source."""

import asyncio
import hashlib

import pytest

from gpu_tui.base.paths import Home
from gpu_tui.catalog.offers import Catalog
from gpu_tui.operations.scan import scan
from gpu_tui.operations.scan_report import coverage, findings, rows
from tests.clouds import google_project as g
from tests.clouds.api_server import Answer, linode_pages, serving
from tests.clouds.test_linode_api import linode  # noqa: F401
from tests.clouds.test_ovh_api import V1, V2, ovh  # noqa: F401
from tests.specs import public_key

OURS = {"gpu-tui-id": "abc234"}
TAGS = ["team:ml", "GPU-TUI-ID:abc234"]  # Linode's tags ignore case
GB = 0.10 / 730


class Scanned:
    def __init__(self, *arguments):
        home, catalog = Home.locate(), Catalog()
        self.scan = found = asyncio.run(scan(home, *arguments))
        self.rows = {row.name: row for fleet in found.lost for row in rows(home, catalog, fleet)}
        self.prices = {name: row.hourly for name, row in self.rows.items()}
        self.text = "\n".join(t for t, _ in (*findings(home, catalog, found), *coverage(found)))


def about(prices):
    return pytest.approx(prices, abs=1e-5)


def price(provider, location, machine, pricing="on-demand"):
    offers = Catalog().offers(provider)
    return next(o.price(pricing) for o in offers if (o.location, o.machine) == (location, machine))


@pytest.fixture
def google(monkeypatch):
    with serving(monkeypatch) as server:
        g.open_project(server, monkeypatch)
        monkeypatch.setenv("GOOGLE_PROJECT", "proj")
        yield server


def vm(name, status="RUNNING", zone="us-central1-a", machine="g2-standard-4", **more):
    boot = {"boot": True, "autoDelete": True, "diskSizeGb": "100"}
    boot["source"] = f"{g.LINK}/zones/{zone}/disks/{name}"
    kind = f"{g.LINK}/zones/{zone}/machineTypes/{machine}"
    return g.vm(name, status, zone, **{"labels": OURS, "machineType": kind, "disks": [boot]} | more)


def disk(name, kind="pd-balanced", labels=OURS):
    link = f"{g.LINK}/zones/us-central1-a/diskTypes/{kind}"
    return g.resource("disks", name, labels=labels, sizeGb="50", type=link)


def test_google_machines_and_disks_are_priced_across_zones_and_pages(google):
    g.put_everywhere(
        google,
        "instances",
        vm("web-server-1", labels={}),
        vm("lab-abc234-0"),
        vm("lab-abc234-1", "TERMINATED"),
        vm("lab-abc234-2", zone="europe-west4-a", scheduling={"provisioningModel": "SPOT"}),
        vm("lab-abc234-3", machine="z9-unheard-of"),
        vm("lab-abc234-4", "SUSPENDED"),
    )
    disks = [disk("lab-abc234-0"), disk("lab-abc234-0-data"), disk("lab-abc234-1-data", "pd-ssd")]
    g.put_everywhere(google, "disks", disk("backups", labels={}), *disks)
    found = Scanned("gcp")
    spot = price("gcp", "europe-west4-a", "g2-standard-4", "spot")
    assert found.prices == about(
        {
            "lab-abc234-0": price("gcp", "us-central1-a", "g2-standard-4") + 100 * GB + 0.005,
            "lab-abc234-1": 100 * GB,
            "lab-abc234-2": spot + 100 * GB + 0.0025,
            "lab-abc234-3": None,
            "lab-abc234-4": None,
            "lab-abc234-0-data": 50 * GB,
            "lab-abc234-1-data": None,
        }
    )
    assert found.scan.is_complete
    assert "per hour: more than $" in found.text
    assert "instances delete lab-abc234-2 --zone=europe-west4-a --project=proj" in found.text
    assert {call.method for call in google.calls} == {"GET"}


def test_an_empty_google_group_is_found_by_its_template_and_gkes_own_is_not(google):
    def group(name, base, place):
        versions = [{"instanceTemplate": f"{g.LINK}/global/instanceTemplates/t"}]
        more = {"baseInstanceName": base, "versions": versions, "targetSize": 0}
        return g.resource("instanceGroupManagers", name, place, **more)

    boot = {"boot": True, "initializeParams": {"diskSizeGb": "80"}}
    made = {"labels": OURS, "machineType": "g2-standard-8", "disks": [boot]}
    template = g.resource("instanceTemplates", "t", "global", properties=made)
    google.routes[f"{g.COMPUTE}/global/instanceTemplates"] = {"items": [template]}
    ours = group("lab-abc234-in-ab", "lab-abc234", "regions/us-central1")
    gkes = group("gke-lab-abc234-gpu-1f2e-grp", "gke-lab-abc234-gpu-1f2e", "zones/us-central1-a")
    g.put_everywhere(google, "instanceGroupManagers", gkes, ours)
    policy = {"minNumReplicas": 1, "maxNumReplicas": 4}
    scaler = {"target": ours["selfLink"], "autoscalingPolicy": policy}
    g.put_everywhere(google, "autoscalers", scaler)
    found = Scanned("gcp")
    assert list(found.rows) == ["lab-abc234-in-ab"]
    for said in ('name = "lab"', "disk_gb = 80", "max = 4", "-in-ab --region=us-central1"):
        assert said in found.text


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (f"{g.COMPUTE}/aggregated/disks", {"unreachables": ["zones/asia-east1-a"]}),
        (
            f"{g.COMPUTE}/aggregated/autoscalers",
            {"items": {"zones/asia-east1-a": {"warning": {"code": "UNREACHABLE"}}}},
        ),
        (g.CLUSTERS.format("-"), {"missingZones": ["asia-east1-a"]}),
        (g.CLUSTERS.format("-"), g.refusal(403, "No access to asia-east1-a")),
        (g.CLUSTERS.format("-"), g.api_off("container.googleapis.com", "asia-east1-a")),
    ],
)
def test_a_silent_zone_or_api_hides_nothing_else_and_is_said(google, path, reply):
    g.put_everywhere(google, "instances", vm("lab-abc234-0"))
    google.routes[path] = reply
    found = Scanned("gcp")
    assert (list(found.rows), found.scan.is_complete) == (["lab-abc234-0"], False)
    assert "INCOMPLETE" in found.text
    assert "asia-east1-a" in found.text


def test_a_project_without_gke_is_complete(google):
    google.routes[g.CLUSTERS.format("-")] = g.api_off("container.googleapis.com")
    assert "No lost fleet" in Scanned("gcp").text


def test_projects_come_from_the_environment_and_profiles_unless_named(google, user, monkeypatch):
    user.save("lab", "gcp", gcp={"project": "other"})
    found = Scanned()
    assert found.scan.scanned == ["Google Cloud project proj"]
    assert "Google Cloud project other: " in found.text
    assert "no credentials: Linode, OVHcloud" in found.text
    assert "No lost fleet" not in found.text
    assert Scanned("gcp", ["proj"]).scan.is_complete
    monkeypatch.delenv("GOOGLE_PROJECT")
    user.save("lab", "gcp")
    assert "Google Cloud was not scanned" in Scanned().text
    assert not google.asked("sandbox-project")


def test_a_strange_label_stays_text_and_its_command_is_quoted(linode):  # noqa: F811
    volume = {"id": 5, "label": "x\nrm -rf ~", "region": "us-ord", "tags": ["gpu-tui-id:$(x)"]}
    linode.routes["/v4/volumes"] = linode_pages([volume])
    found = Scanned("linode")
    assert "cannot be adopted" in found.text
    assert "\nrm" not in found.text
    assert "--adopt" not in found.text
    assert found.prices == {"x\nrm -rf ~": None}


def test_linode_instances_volumes_and_a_clusters_untagged_nodes(linode):  # noqa: F811
    def resource(id_, label, tags=(), **more):
        return {"id": id_, "label": label, "region": "us-ord", "tags": list(tags), **more}

    plan = {"type": "g2-gpu-rtx4000a1-s", "status": "running", "lke_cluster_id": None}
    linode.routes["/v4/linode/instances"] = linode_pages(
        [
            resource(1, "web-server-1", **plan),
            resource(2, "lke8-1-aa", **plan | {"lke_cluster_id": 8}),
            resource(3, "lab-abc234-0", TAGS, **plan | {"status": "offline"}),
            resource(4, "lke7-1-bb", **plan | {"lke_cluster_id": 7}),
        ]
    )
    linode.routes["/v4/volumes"] = linode_pages([resource(5, "lab-abc234-0-data", TAGS, size=50)])
    clusters = [resource(8, "theirs"), resource(7, "kube-xyz789", ["gpu-tui-id:xyz789"])]
    linode.routes["/v4/lke/clusters"] = linode_pages(clusters, 1)
    scaler = {"enabled": True, "min": 1, "max": 3}
    pool = {"id": 1, "type": plan["type"], "count": 1, "autoscaler": scaler}
    linode.routes["/v4/lke/clusters/7/pools"] = linode_pages([pool])
    found, hourly = Scanned("linode"), price("linode", "us-ord", plan["type"])
    assert found.prices == about(
        {
            "kube-xyz789": 0,
            "lke7-1-bb": hourly,
            "lab-abc234-0": hourly,
            "lab-abc234-0-data": 50 * GB,
        }
    )
    commands = [line.strip() for line in found.text.splitlines() if "linode-cli" in line]
    deletions = ("lke cluster-delete 7", "linodes delete 3", "volumes delete 5")
    assert commands == [f"linode-cli {each}" for each in deletions]

    linode.routes["/v4/volumes"] = Answer(401, {"errors": [{"reason": "Invalid Token"}]})
    found = Scanned("linode")
    assert (len(found.rows), found.scan.is_complete) == (3, False)


def v2(id_, name, **state):
    state |= {"name": name, "location": {"region": "GRA11"}}
    return {"id": id_, "resourceStatus": "READY", "targetSpec": state, "currentState": state}


def cursors(*items):
    def page(call):
        at = int(call.headers["X-Pagination-Cursor"] or 0)
        more = {"X-Pagination-Cursor-Next": at + 1} if items[at + 1 :] else {}
        return Answer(200, items[at : at + 1], more)

    return page


def test_ovh_names_count_only_where_something_confirms_them(ovh):  # noqa: F811
    key = f"old-key234-{hashlib.sha256(public_key(1).encode()).hexdigest()[:6]}"
    l4 = {"flavor": {"id": "f1", "name": "l4-90"}, "powerState": "ACTIVE"}
    ordered = v2("i3", "lab-abc234-1", flavor={"id": "f1"}) | {"currentState": None}
    ovh.routes[f"{V1}/flavor"] = [
        {"id": "f1", "name": "l4-90", "region": "GRA11", "vcpus": 22, "available": True}
    ]
    ovh.routes[f"{V2}/compute/instance"] = cursors(
        v2("i1", "web-server-1", **l4),
        v2("i 2;x", "lab-abc234-0", **l4 | {"powerState": "SHUTOFF"}),
        ordered,
        v2("i4", "old-key234-0", **l4 | {"powerState": "SHELVED", "sshKeyName": key}),
    )
    ovh.routes[f"{V2}/securityGroup"] = cursors(
        v2("g1", "web-server-members", description="Web"),
        v2("g2", "lab-abc234-members", description="team=ml gpu-tui-id=abc234"),
    )
    ovh.routes[f"{V2}/sshKey"] = cursors(
        {"name": "web-server-123456", "publicKey": public_key(2)},
        {"name": key, "publicKey": public_key(1)},
    )
    names = ("web-server-1-data", "lab-abc234-0-data", "parked-xyz789-0-data")
    volumes = (v2(f"v{n}", name, size=50, volumeType="CLASSIC") for n, name in enumerate(names))
    ovh.routes[f"{V2}/storage/block/volume"] = cursors(*volumes)
    found, hourly, volume = Scanned("ovh", ["p1"]), price("ovh", "GRA11", "l4-90"), 50 * 0.043 / 730
    machines = {"lab-abc234-0": hourly, "lab-abc234-1": hourly, "old-key234-0": 400 * 0.01 / 730}
    assert found.prices == about(machines | dict.fromkeys(names[1:], volume))
    assert [name for name, row in found.rows.items() if row.by_name_only] == [names[2]]
    assert found.scan.lost[1].machines[0].keys == (public_key(1),)
    assert "ovhcloud cloud instance delete 'i 2;x' --cloud-project=p1" in found.text
    assert "delete v1" in found.text
    assert "delete v2" not in found.text


def test_an_ovh_cluster_is_confirmed_by_its_pools_annotation(ovh):  # noqa: F811
    def put(id_, name, labels):
        ovh.routes[f"{V1}/kube/{id_}"] = {"id": id_, "name": name, "region": "GRA11"}
        pool = {"id": "p", "name": f"{name}-gpu", "status": "READY", "flavor": "l4-90"}
        pool |= {"desiredNodes": 2, "autoscale": True, "minNodes": 0, "maxNodes": 5}
        pool["template"] = {"metadata": {"annotations": labels}}
        ovh.routes[f"{V1}/kube/{id_}/nodepool"] = [pool]
        ovh.routes[f"{V1}/kube/{id_}/nodepool/p/nodes"] = [
            {"id": "n1", "name": f"{name}-gpu-node-1", "status": "READY", "instanceId": "i1"},
            {"id": "n2", "status": "INSTALLING", "instanceId": None},
        ]

    ovh.routes[f"{V1}/kube"] = cursors("deleted", "k1", "k2")
    put("k1", "web-server", None)
    put("k2", "lab-abc234", {"gpu-tui/labels": "team=ml,gpu-tui-id=abc234"})
    found = Scanned("ovh", ["p1"])
    node = price("ovh", "GRA11", "l4-90")
    assert found.prices == about({"lab-abc234": 0.0512, "lab-abc234-gpu-node-1": node})
    assert found.scan.is_complete
    assert "min = 0" in found.text
    assert "kube delete k2" in found.text
    assert "instance delete" not in found.text
