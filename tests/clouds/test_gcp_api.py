import json
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.clouds.gcp import resources as types
from gpu_tui.clouds.gcp.provider import CLOUD
from gpu_tui.model.inventory import CloudResource
from tests.clouds.api_server import everything_said, serving
from tests.clouds.google_project import (
    ACCOUNTS,
    CLUSTERS,
    COMPUTE,
    LINK,
    PROJECT,
    TOKEN,
    ZONE,
    api_off,
    fleet,
    open_project,
    put_everywhere,
    refusal,
    resource,
    vm,
)

EMAIL = "lab-abc234@proj.iam.gserviceaccount.com"
CLUSTER = CLUSTERS.format("us-central1-a") + "/lab-abc234"
PLACES = ("zones/us-central1-a", "regions/us-east1")
OURS = {"gpu-tui-id": "abc234"}


@pytest.fixture
def google(monkeypatch):
    with serving(monkeypatch) as server:
        open_project(server, monkeypatch)
        yield server


def test_an_empty_project_has_nothing_and_unused_apis_are_left_alone(google):
    assert CLOUD.connect().list_resources(fleet(gcp={"service_account": "me@proj.example"})) == []
    assert {call.path.split("/")[1] for call in google.calls} == {"compute.googleapis.com"}
    assert {call.headers["Authorization"] for call in google.calls} == {f"Bearer {TOKEN}"}


def test_inventory_finds_every_type_in_any_zone_with_its_state_id(google):
    boot = resource("disks", "lab-abc234-0", "zones/europe-west4-a")
    attached = [{"source": boot["selfLink"], "autoDelete": True}]
    put_everywhere(
        google,
        "instances",
        vm("lab-abc2345-0"),
        vm("lab-abc234-0", zone="europe-west4-a", disks=attached),
        vm("gke-node-x1", labels=OURS),
    )
    put_everywhere(google, "disks", boot, resource("disks", "lab-abc234-0-data"))
    for name in ("instanceGroupManagers", "autoscalers"):
        zonal = [resource(name, "lab-abc234"), resource(name, "other")]
        regional = resource(name, "lab-abc234", "regions/us-east1")
        is_group = name == "instanceGroupManagers"
        flex = [resource(name, "lab-abc234-flex", place) for place in PLACES if is_group]
        put_everywhere(google, name, *zonal, regional, *flex)
    for place in PLACES:
        requests = f"{COMPUTE}/{place}/instanceGroupManagers/lab-abc234-flex/resizeRequests"
        google.routes[requests] = {
            "items": [{"name": "run", "creationTimestamp": "2026-12-01T10:00:00Z"}]
        }
    named = {"networks": "", "firewalls": "-ssh", "instanceTemplates": "-2026"}
    for name, suffix in named.items():
        items = [
            resource(name, "default", "global"),
            resource(name, f"lab-abc234{suffix}", "global"),
        ]
        google.routes[f"{COMPUTE}/global/{name}"] = {"items": items}
    cluster = {"name": "lab-abc234", "location": "us-east1-c", "nodePools": [{"name": "gpu"}]}
    google.routes[CLUSTERS.format("-")] = {"clusters": [cluster, cluster | {"name": "other"}]}
    google.routes[ACCOUNTS] = {
        "accounts": [
            {"name": f"projects/proj/serviceAccounts/{email}", "email": email}
            for email in (EMAIL, f"x{EMAIL}")
        ]
    }
    bindings = [
        {"role": "roles/viewer", "members": ["user:ada@example.org", f"serviceAccount:{EMAIL}"]},
        {"role": "roles/editor", "members": [f"deleted:serviceAccount:{EMAIL}?uid=1"]},
    ]
    google.routes[f"{PROJECT}:getIamPolicy"] = {"bindings": bindings}

    found = CLOUD.connect().list_resources(fleet("kubernetes"))

    zone, gke = "projects/proj/zones/us-central1-a", "projects/proj/locations/us-east1-c/clusters"
    region, flex_group = "projects/proj/regions/us-east1", "instanceGroupManagers/lab-abc234-flex"
    paths = [
        (types.INSTANCE, "projects/proj/zones/europe-west4-a/instances/lab-abc234-0"),
        (types.INSTANCE, f"{zone}/instances/gke-node-x1"),
        (types.DISK, f"{zone}/disks/lab-abc234-0-data"),
        (types.NETWORK, "projects/proj/global/networks/lab-abc234"),
        (types.FIREWALL, "projects/proj/global/firewalls/lab-abc234-ssh"),
        (types.TEMPLATE, "projects/proj/global/instanceTemplates/lab-abc234-2026"),
        (types.GROUP, f"{zone}/instanceGroupManagers/lab-abc234"),
        (types.REGION_GROUP, f"{region}/instanceGroupManagers/lab-abc234"),
        (types.GROUP, f"{zone}/{flex_group}"),
        (types.REGION_GROUP, f"{region}/{flex_group}"),
        (types.REQUEST, f"{zone}/{flex_group}/resizeRequests/run"),
        (types.REGION_REQUEST, f"{region}/{flex_group}/resizeRequests/run"),
        (types.AUTOSCALER, f"{zone}/autoscalers/lab-abc234"),
        (types.REGION_AUTOSCALER, f"{region}/autoscalers/lab-abc234"),
        (types.CLUSTER, f"{gke}/lab-abc234"),
        (types.POOL, f"{gke}/lab-abc234/nodePools/gpu"),
    ]
    assert set(found) == {
        *(CloudResource(token, path.rpartition("/")[2], path) for token, path in paths),
        CloudResource(types.ACCOUNT, "lab-abc234", f"projects/proj/serviceAccounts/{EMAIL}"),
        CloudResource(types.GRANT, "roles/viewer", f"proj/roles/viewer/serviceAccount:{EMAIL}"),
    }
    assert len(found) == len(set(found))
    assert {entry.type for entry in found} == set(types.TYPES)


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        (f"{COMPUTE}/aggregated/instances", {"unreachables": ["zones/a"]}, "zones/a did not"),
        (
            f"{COMPUTE}/aggregated/disks",
            {"items": {"zones/a": {"warning": {"code": "UNREACHABLE"}}}},
            "incomplete",
        ),
        (CLUSTERS.format("-"), {"missingZones": ["us-east1-b"]}, "us-east1-b did not"),
        (f"{COMPUTE}/global/networks", b"<html>", "is not valid"),
        (ACCOUNTS, refusal(500, "Internal error"), "Internal error"),
    ],
)
def test_a_partial_inventory_is_an_error(google, path, reply, words):
    google.routes[path] = reply
    with pytest.raises(GpuTuiError, match=words):
        CLOUD.connect().list_resources(fleet("kubernetes"))


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (api_off("compute.googleapis.com"), "api"),
        (refusal(403, "This API method requires billing to be enabled."), "billing"),
        (refusal(403, "Required 'compute.instances.list' permission for 'proj'"), "permission"),
        (refusal(401, f"Request had invalid authentication credentials: {TOKEN}"), "auth"),
    ],
)
def test_known_errors_are_explained(google, reply, kind):
    google.routes[f"{COMPUTE}/aggregated/instances"] = reply
    with pytest.raises(Failed) as caught:
        CLOUD.connect().list_nodes(fleet())
    assert caught.value.failure.kind == kind
    assert TOKEN not in everything_said(caught.value)


def test_declared_nodes_are_those_that_pulumi_reports(google):
    machines = vm("lab-abc234-10", "TERMINATED"), vm("lab-abc234-2"), vm("lab-abc234-backup")
    put_everywhere(google, "instances", *machines)
    spec = fleet()
    listed = CLOUD.connect().list_nodes(spec)
    interface = {"networkIp": "10.128.0.2", "accessConfigs": [{"natIp": "203.0.113.5"}]}
    outputs = {"instanceId": "8812345678901234567", "networkInterfaces": [interface]}
    assert listed.wanted == 2
    assert listed.nodes == (
        CLOUD.node(spec, outputs | {"name": "lab-abc234-2"}),
        CLOUD.node(spec, outputs | {"name": "lab-abc234-10", "currentStatus": "TERMINATED"}),
    )


SPOT = {
    "scheduling": {"provisioningModel": "SPOT"},
    "lastStartTimestamp": "2026-12-01T02:00:00.000-08:00",
}
TAKEN = "compute.instances.preempted"
NO_STOCK = {"error": {"errors": [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED"}]}}


def logged(kind, hour, target="8812345678901234567", **more):
    when = f"2026-12-01T{hour:02}:00:00Z"
    return {"operationType": kind, "targetId": target, "insertTime": when, **more}


@pytest.mark.parametrize(
    ("log", "is_preempted"),
    [
        ([logged(TAKEN, 11)], True),
        ([logged(TAKEN, 11), logged("setLabels", 12), logged("stop", 8)], True),
        ([logged(TAKEN, 9), logged("start", 10, **NO_STOCK)], True),
        ([], False),  # at its run limit, or by its own timer
        ([logged("stop", 11)], False),
        ([logged(TAKEN, 9)], False),  # it has run since
        ([logged(TAKEN, 9), logged("start", 10, **NO_STOCK), logged("start", 11)], False),
        ([logged(TAKEN, 11), logged("stop", 12)], False),
        ([logged(TAKEN, 11, target="1")], False),  # an earlier machine of that name
    ],
)
def test_a_stopped_spot_vm_is_preempted_only_by_googles_word(google, log, is_preempted):
    put_everywhere(google, "instances", vm("lab-abc234-0", "TERMINATED", **SPOT))
    google.routes[f"{ZONE}/operations"] = {"items": log}
    (node,) = CLOUD.connect().list_nodes(fleet()).nodes
    assert (node.state, node.preempted) == ("stopped", is_preempted)
    (call,) = google.asked("operations")
    assert call.query["filter"] == 'targetLink eq ".*/instances/(lab-abc234)-.*"'


def test_the_log_is_asked_for_only_stopped_spot_vms_and_may_be_unreadable(google):
    machines = [vm("lab-abc234-0", **SPOT), vm("lab-abc234-1", "TERMINATED")]
    put_everywhere(google, "instances", *machines)
    CLOUD.connect().list_nodes(fleet())
    put_everywhere(google, "instances", *machines, vm("lab-abc234-2", "STOPPING", **SPOT))
    CLOUD.connect().list_nodes(replace(fleet(), stopped=True))
    assert not google.asked("operations")
    google.routes[f"{ZONE}/operations"] = refusal(403, "Required 'compute.zoneOperations.list'")
    nodes = CLOUD.connect().list_nodes(fleet()).nodes
    assert [node.preempted for node in nodes] == [False, False, None]


def test_a_groups_member_is_preempted_too(google):
    put_group(google, "lab-abc234", 2, 2)
    google.routes[f"{ZONE}/instances"]["items"][1] |= SPOT | {"status": "STOPPING"}
    google.routes[f"{ZONE}/operations"] = {"items": [logged(TAKEN, 11)]}
    listed = CLOUD.connect().list_nodes(fleet("group", scale={"count": 2}))
    assert [node.preempted for node in listed.nodes] == [False, True]


def put_group(google, name, wanted, running, error_age=None, zone="us-central1-a"):
    path = f"{COMPUTE}/zones/{zone}/instanceGroupManagers/{name}"
    group = resource("instanceGroupManagers", name, f"zones/{zone}")
    google.routes[path] = group = group | {"baseInstanceName": name, "targetSize": wanted}
    put_everywhere(google, "instanceGroupManagers", group)
    listed = [{"instance": f"{LINK}/instances/{name}-{n}"} for n in range(wanted)]
    google.routes[f"{path}/listManagedInstances"] = {"managedInstances": listed}
    machine_type = f"{LINK}/zones/{zone}/machineTypes/g2-standard-8"
    names = (f"{name}-{n}" for n in (*range(running), "abandoned"))
    machines = [vm(each, zone=zone, machineType=machine_type) for each in names]
    google.routes[f"{COMPUTE}/zones/{zone}/instances"] = {"items": machines}
    google.routes[f"{path}/listErrors"] = {}
    if error_age is not None:
        error = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "Try another zone."}
        moment = (datetime.now(UTC) - timedelta(minutes=error_age)).isoformat()
        google.routes[f"{path}/listErrors"] = {"items": [{"timestamp": moment, "error": error}]}
    return group


@pytest.mark.parametrize(
    ("running", "error_age", "problem"),
    [(1, 2, "ZONE_RESOURCE_POOL_EXHAUSTED: Try another zone."), (1, 600, ""), (2, 2, "")],
)
def test_a_group_gives_only_a_recent_reason_and_only_when_short(
    google, running, error_age, problem
):
    put_group(google, "lab-abc234", 2, running, error_age)
    listed = CLOUD.connect().list_nodes(fleet("group", scale={"count": 2}))
    assert [node.name for node in listed.nodes] == [f"lab-abc234-{n}" for n in range(running)]
    assert (listed.wanted, listed.problem) == (2, problem)


def test_a_group_that_a_failed_move_left_in_another_zone_is_counted(google):
    api, spec = CLOUD.connect(), fleet("group", scale={"count": 2})
    old = put_group(google, "lab-abc234", 2, 2, zone="europe-west4-a")
    assert len(api.list_nodes(spec).nodes) == 2
    new = put_group(google, "lab-abc234", 2, 1)
    put_everywhere(google, "instanceGroupManagers", old, new)
    listed = api.list_nodes(spec)
    assert (len(listed.nodes), listed.wanted) == (3, 4)
    assert {str(node.machine) for node in listed.nodes} == {
        f"g2-standard-8 (1×L4) in {zone}" for zone in ("europe-west4-a", "us-central1-a")
    }


def test_a_cluster_that_a_failed_move_left_in_another_zone_is_counted(google):
    url = put_group(google, "gke-gpu", 2, 2, zone="us-east1-c")["selfLink"]
    pool = {"name": "lab-abc234-gpu", "instanceGroupUrls": [url]}
    cluster = {"name": "lab-abc234", "location": "us-east1-c", "nodePools": [pool]}
    google.routes[CLUSTERS.format("-")] = {"clusters": [{"name": "a", "location": "b"}, cluster]}
    assert len(CLOUD.connect().list_nodes(fleet("kubernetes")).nodes) == 2


def test_an_autoscaler_that_cannot_start_says_why(google):
    put_group(google, "lab-abc234", 0, 0)
    details = [
        {"type": "MISSING_CUSTOM_METRIC_DATA_POINTS", "message": "No data."},
        {"type": "NOT_ENOUGH_QUOTA_AVAILABLE", "message": "Quota 'GPUS' exceeded."},
    ]
    google.routes[f"{ZONE}/autoscalers/lab-abc234"] = {"statusDetails": details}
    listed = CLOUD.connect().list_nodes(fleet("group"))
    assert (listed.nodes, listed.wanted) == ((), 1)
    assert listed.problem == "NOT_ENOUGH_QUOTA_AVAILABLE: Quota 'GPUS' exceeded."


@pytest.mark.parametrize("kind", ["group", "kubernetes"])
def test_a_deleted_group_or_cluster_has_no_members(google, kind):
    listed = CLOUD.connect().list_nodes(fleet(kind))
    assert listed.nodes == ()
    assert "lab-abc234 in us-central1-a" in listed.problem


def test_a_cluster_has_only_its_gpu_pool_as_members(google):
    groups = f"{LINK}/zones/us-central1-a/instanceGroupManagers"
    condition = {"code": "GCE_STOCKOUT", "message": "No L4."}
    pools = [
        {"name": f"lab-abc234-{name}", "instanceGroupUrls": [f"{groups}/gke-{name}"]}
        for name in ("system", "gpu")
    ]
    pools[1]["conditions"] = [condition]
    google.routes[CLUSTER] = {"name": "lab-abc234", "location": "us-central1-a", "nodePools": pools}
    put_group(google, "gke-gpu", 3, 1)
    listed = CLOUD.connect().list_nodes(fleet("kubernetes"))
    assert [(n.name, n.machine.type) for n in listed.nodes] == [("gke-gpu-0", "g2-standard-8")]
    assert (listed.wanted, listed.problem) == (3, "GCE_STOCKOUT: No L4.")


def test_the_kubeconfig_is_built_once_the_cluster_has_an_address(google):
    api, spec = CLOUD.connect(), fleet("kubernetes")
    with pytest.raises(GpuTuiError, match="has no cluster"):
        api.kubeconfig(spec)
    google.routes[CLUSTER] = {"name": "lab-abc234", "location": "us-central1-a"}
    with pytest.raises(GpuTuiError, match="no address yet"):
        api.kubeconfig(spec)
    access = {"endpoint": "203.0.113.9", "masterAuth": {"clusterCaCertificate": "Q0E="}}
    google.routes[CLUSTER] |= access
    config = json.loads(api.kubeconfig(spec))
    assert config["clusters"][0]["cluster"] == {
        "server": "https://203.0.113.9",
        "certificate-authority-data": "Q0E=",
    }
    assert config["users"][0]["user"]["exec"]["command"] == "gke-gcloud-auth-plugin"
