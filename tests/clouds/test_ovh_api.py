import hashlib
import time
from urllib.parse import parse_qsl

import pytest

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.clouds.ovh import client, credentials
from gpu_tui.clouds.ovh import resources as types
from gpu_tui.clouds.ovh.provider import CLOUD
from gpu_tui.model.inventory import CloudResource, Inventory, Node
from gpu_tui.model.machine import Machine
from gpu_tui.operations.environment import Scrubber, engine_environment
from gpu_tui.operations.preflight import watcher_checks
from tests.clouds.api_server import Answer, by_title, everything_said, serving
from tests.specs import spec_of

V1, V2 = "/1.0/cloud/project/p1", "/v2/publicCloud/project/p1"
INSTANCES = f"{V2}/compute/instance"
KEYS = {"APPLICATION_KEY": "app-key", "APPLICATION_SECRET": "s3cret", "CONSUMER_KEY": "user-key"}
CLOCK_AHEAD_S = 5000
PUBLIC = [
    {"ip": "2001:db8::1", "version": 6},
    {"ip": "203.0.113.5", "version": 4, "type": "public"},
]


@pytest.fixture
def ovh(monkeypatch, tmp_path):
    with serving(monkeypatch) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(credentials, "SYSTEM_FILE", tmp_path / "etc.conf")
        monkeypatch.setenv("OVH_ENDPOINT", f"{server.url}/1.0")
        for name, value in KEYS.items():
            monkeypatch.setenv(f"OVH_{name}", value)
        for path in ("compute/instance", "securityGroup", "sshKey", "storage/block/volume"):
            server.routes[f"{V2}/{path}"] = []
        server.routes |= {
            "/1.0/auth/time": lambda _: int(time.time()) + CLOCK_AHEAD_S,
            "/1.0/auth/details": {"account": "ab123-ovh", "user": None},
            V1: {"status": "ok", "description": "Research"},
            f"{V1}/kube": [],
            f"{V1}/instance": [],
        }
        yield server


@pytest.fixture
def logged_out(ovh, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(f"OVH_{name}")
    return ovh


def fleet(kind="instances", **tables):
    return spec_of("ovh", kind, ovh={"project": "p1"}, **tables)


def resource(id_, name, status="READY", **more):
    return {"id": id_, "resourceStatus": status, "targetSpec": {"name": name}, **more}


def server_named(id_, name):
    return {"id": id_, "name": name, "region": "GRA11", "flavorId": "l4-90", "ipAddresses": PUBLIC}


def test_calls_are_signed_by_the_servers_clock(ovh):
    CLOUD.connect().list_nodes(fleet())
    (call,) = ovh.asked(INSTANCES)
    moment = call.headers["X-Ovh-Timestamp"]
    signed = f"s3cret+user-key+GET+{ovh.url}{call.target}++{moment}"
    assert call.headers["X-Ovh-Signature"] == "$1$" + hashlib.sha1(signed.encode()).hexdigest()
    assert abs(int(moment) - time.time() - CLOCK_AHEAD_S) < 30


def test_inventory_follows_cursors(ovh):
    assert CLOUD.connect().list_resources(fleet()) == []
    pages = {
        None: Answer(200, [resource("i0", "other")], {"X-Pagination-Cursor-Next": "two"}),
        "two": [resource("i1", "lab-abc234-0", "CREATING", currentState=None)],
    }
    ovh.routes[INSTANCES] = lambda call: pages[call.headers["X-Pagination-Cursor"]]
    ovh.routes[f"{V2}/securityGroup"] = [resource("g1", "lab-abc234-access")]
    ovh.routes[f"{V2}/storage/block/volume"] = [resource("v1", "lab-abc234-0-data")]
    ovh.routes[f"{V2}/sshKey"] = [{"name": "lab-abc234-0f0f0f"}, {"name": "laptop"}]
    assert CLOUD.connect().list_resources(fleet()) == [
        CloudResource(types.INSTANCE, "lab-abc234-0", "i1"),
        CloudResource(types.SECURITY_GROUP, "lab-abc234-access", "g1"),
        CloudResource(types.VOLUME, "lab-abc234-0-data", "v1"),
        CloudResource(types.KEY, "lab-abc234-0f0f0f", "lab-abc234-0f0f0f"),
    ]
    assert not ovh.asked("kube")
    pages["two"] = Answer(400, {"message": "Bad cursor"})
    with pytest.raises(GpuTuiError, match="Bad cursor"):
        CLOUD.connect().list_resources(fleet())


def test_declared_nodes_are_those_that_pulumi_reports_and_a_failed_one_says_why(ovh):
    current = {"powerState": "ACTIVE", "networks": [{"addresses": PUBLIC}]}
    tasks = [{"errors": [{"message": "No valid host was found."}]}]
    ovh.routes[INSTANCES] = [
        resource("i0", "lab-abc234-0", currentState=current),
        resource("i1", "lab-abc234-1", "ERROR", currentTasks=tasks),
    ]
    spec = fleet()
    working = CLOUD.node(spec, {"id": "i0", "name": "lab-abc234-0", "currentState": current})
    failed = Node("lab-abc234-1", "i1", state="failed", user="ubuntu")
    assert CLOUD.connect().list_nodes(spec) == Inventory(
        (working, failed), 2, "No valid host was found."
    )


def test_a_flavor_without_a_name_is_looked_up_once_by_its_id(ovh):
    put_quota(ovh)
    ovh.routes[f"{V1}/flavor"][0]["id"] = "5e1f"
    states = [{"location": {"region": "GRA11"}, "flavor": {"id": id_}} for id_ in ("5e1f", "gone")]
    ordered = {"targetSpec": states[0] | {"name": "lab-abc234-0"}, "currentState": None}
    ovh.routes[INSTANCES] = [
        resource("i0", "lab-abc234-0", "CREATING") | ordered,
        *(resource(f"i{n}", f"lab-abc234-{n}", currentState=s) for n, s in enumerate(states, 1)),
    ]
    l4 = Machine("GRA11", "l4-90", "L4", 1)
    assert [node.machine for node in CLOUD.connect().list_nodes(fleet()).nodes] == [l4, l4, None]
    assert [call.query for call in ovh.asked("flavor")] == [{"region": "GRA11"}]


def test_a_cluster_brings_its_pools_nodes_and_kubeconfig(ovh):
    api, spec, kube = CLOUD.connect(), fleet("kubernetes"), f"{V1}/kube/k1"
    assert "has no cluster" in api.list_nodes(spec).problem
    name = "lab-abc234-gpu-node-1a"
    ovh.routes |= {
        f"{V1}/kube": ["just-deleted", "k0", "k1"],
        f"{V1}/kube/k0": {"id": "k0", "name": "other"},
        kube: {"id": "k1", "name": "lab-abc234", "region": "GRA9"},
        f"{kube}/nodepool": [
            {"id": "n0", "name": "lab-abc234-system", "status": "READY", "desiredNodes": 1},
            {"id": "n1", "name": "lab-abc234-gpu", "status": "USER_QUOTA_ERROR", "desiredNodes": 2},
        ],
        f"{kube}/nodepool/n1/nodes": [
            {"id": "a", "name": name, "status": "READY", "instanceId": "i1", "flavor": "h100-760"},
            {"id": "b", "name": None, "status": "INSTALLING", "instanceId": None},
        ],
        f"{kube}/ipRestrictions": ["203.0.113.0/24"],
        f"{kube}/kubeconfig": {"content": "kind: Config\n"},
        f"{V1}/instance": [server_named("i0", "other"), server_named("i1", name)],
    }
    machine = Machine("GRA9", "h100-760", "H100", 2)
    node = Node(name, "i1", "203.0.113.5", user="ubuntu", machine=machine)
    problem = "The node pool is in state USER_QUOTA_ERROR."
    assert api.list_nodes(spec) == Inventory((node,), 2, problem, failed_pool="lab-abc234-gpu")
    assert api.list_resources(spec) == [
        CloudResource(types.CLUSTER, "lab-abc234", "k1"),
        CloudResource(types.POOL, "lab-abc234-system", "n0"),
        CloudResource(types.POOL, "lab-abc234-gpu", "n1"),
        CloudResource(types.API_ACCESS, "k1", "k1"),
        CloudResource(types.INSTANCE, name, "i1"),
    ]
    assert api.kubeconfig(spec) == "kind: Config\n"


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("This application key is invalid: app-key", "auth"),
        ("This call has not been granted", "permission"),
    ],
)
def test_known_errors_are_explained(ovh, message, kind):
    ovh.routes[INSTANCES] = Answer(403, {"class": "Client::Forbidden", "message": message})
    with pytest.raises(Failed) as caught:
        CLOUD.connect().list_nodes(fleet())
    assert caught.value.failure.kind == kind
    assert "app-key" not in everything_said(caught.value)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "no OVHcloud credentials"),
        ({"APPLICATION_KEY": "k1"}, "lack OVH_APPLICATION_SECRET and OVH_CONSUMER_KEY"),
        (KEYS | {"ACCESS_TOKEN": "t1"}, "More than one kind"),
        (KEYS | {"ENDPOINT": "ovh-mars"}, "OVH_ENDPOINT is missing or wrong"),
        ({"CLIENT_ID": "i1", "CLIENT_SECRET": "s1"}, "does not work with a URL"),
    ],
)
def test_bad_credentials_fail_before_any_call(logged_out, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(f"OVH_{name}", value)
    (check,) = CLOUD.connect().preflight(None)
    assert check.result == "failed" and words in check.detail
    assert logged_out.calls == []


def test_files_hold_a_client_and_the_nearest_file_wins(logged_out, monkeypatch, tmp_path):
    monkeypatch.delenv("OVH_ENDPOINT")
    monkeypatch.setattr(client, "ENDPOINTS", {"ovh-ca": f"{logged_out.url}/1.0"})
    monkeypatch.setattr(client, "TOKEN_URLS", {"ovh-ca": f"{logged_out.url}/token"})
    logged_out.routes["/token"] = {"access_token": "granted"}
    (tmp_path / "etc.conf").write_text("[default]\nendpoint=ovh-ca\n")
    (tmp_path / "user/.ovh.conf").write_text("[ovh-ca]\nclient_id=far\nclient_secret=s3cret\n")
    (tmp_path / "ovh.conf").write_text("[ovh-ca]\nclient_id=near\n")
    assert CLOUD.connect().preflight(None)[0].detail == "ab123-ovh at ovh-ca; no project is set"
    login, call = logged_out.calls
    assert dict(parse_qsl(login.body))["client_id"] == "near"
    assert call.headers["Authorization"] == "Bearer granted"


def put_quota(ovh, available=True):
    flavor = {
        "id": "l4-90",
        "name": "l4-90",
        "region": "GRA11",
        "vcpus": 22,
        "available": available,
    }
    ovh.routes[f"{V1}/flavor"] = [flavor]
    used = {"usedCores": 22, "usedRAM": 90000, "usedInstances": 1}
    limits = {"maxCores": 66, "maxRam": 270000, "maxInstances": 20}
    ovh.routes[f"{V1}/region/GRA11/quota"] = {"instance": used | limits}


@pytest.mark.parametrize(("user", "result"), [("lab-abc234-0", "ok"), ("other", "failed")])
def test_quota_is_for_the_maximum_and_counts_own_nodes_once(ovh, user, result):
    put_quota(ovh)
    ovh.routes[f"{V1}/instance"] = [server_named("i0", user)]
    assert {check.title: check.result for check in CLOUD.connect().preflight(fleet("group"))} == {
        **dict.fromkeys(("Credentials", "Project", "Flavor", "Quota: instances in GRA11"), "ok"),
        "Quota: cores in GRA11": result,
        "Quota: MB of RAM in GRA11": result,
    }


def test_preflight_names_a_missing_project_region_flavor_or_stock(ovh):
    def check(title, kind="instances"):
        found = by_title(CLOUD.connect().preflight(fleet(kind)))[title]
        return found.result, found.detail

    ovh.routes[V1] = {"status": "suspended"}
    assert check("Project") == ("failed", "p1 is suspended.")
    del ovh.routes[V1]
    assert check("Project") == ("failed", "OVHcloud cannot find the project p1.")
    assert check("Region") == ("failed", "The project has no region GRA11.")
    put_quota(ovh, available=False)
    assert check("Flavor") == ("unknown", "l4-90 is out of stock in GRA11 just now.")
    assert check("Flavor", "kubernetes")[1] == "OVHcloud offers this project no b3-8 in GRA11."


IN_FILE = {
    "OVH_ENDPOINT": "ovh-ca",
    "OVH_APPLICATION_KEY": "filed-app-key",
    "OVH_APPLICATION_SECRET": "filed-s3cret",
    "OVH_CONSUMER_KEY": "filed-user-key",
}


@pytest.fixture
def local_file(logged_out, monkeypatch, tmp_path):
    monkeypatch.delenv("OVH_ENDPOINT")
    (tmp_path / "ovh.conf").write_text(
        "[default]\nendpoint=ovh-ca\n[ovh-ca]\napplication_key=filed-app-key\n"
        'application_secret="filed-s3cret"\nconsumer_key=filed-user-key ; until June\n'
    )
    return tmp_path / "ovh.conf"


def engines_variables(folder, sandbox=False):
    home = Home(folder / "home", folder / "home", folder / "cache", sandbox)
    return {name: v for name, v in engine_environment(home, None).items() if "OVH_" in name}


def test_the_engine_gets_the_working_folders_credentials_and_shows_none(local_file, tmp_path):
    scrub = Scrubber()
    assert engines_variables(tmp_path) == IN_FILE
    assert scrub(" ".join(IN_FILE.values())) == "ovh-ca [secret] [secret] [secret]"
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in written if b"filed-" in path.read_bytes()] == [local_file]


def test_a_variable_wins_for_the_engine_too(local_file, tmp_path, monkeypatch):
    monkeypatch.setenv("OVH_CONSUMER_KEY", "exported")
    assert engines_variables(tmp_path) == IN_FILE | {"OVH_CONSUMER_KEY": "exported"}


def test_the_sandboxs_engine_gets_no_credentials(local_file, tmp_path):
    assert engines_variables(tmp_path, sandbox=True) == {}


@pytest.mark.parametrize("text", ["s3cret", "[ovh-eu]\naccess_token=s3cret\0\n"])
def test_a_damaged_file_fails_preflight_and_stops_no_other_cloud(local_file, tmp_path, text):
    local_file.write_text(text)
    assert engines_variables(tmp_path) == {}
    (check,) = CLOUD.connect().preflight(None)
    assert check.result == "failed" and "s3cret" not in repr(check)


def test_review_says_that_the_watcher_may_lack_the_working_folders_file(local_file):
    limits = {"expires_after": "1h"}
    (check,) = watcher_checks(fleet(limits=limits))
    assert check.result == "unknown" and "~/.ovh.conf" in check.hint
    assert list(watcher_checks(spec_of("linode", limits=limits))) == []


def test_the_login_hint_has_each_endpoints_token_page(logged_out):
    (check,) = CLOUD.connect().preflight(None)
    pages = ["www.ovh.com/auth/api", "ca.api.ovh.com", "api.us.ovhcloud.com"]
    assert [page for page in pages if f"https://{page}/createToken" in check.hint] == pages


def test_a_quota_that_is_reached_is_explained():
    failure = CLOUD.explain('OVHcloud API error (status code 409): "ram quota 44000 reached"')
    assert failure.kind == "quota" and "ram" in failure.message and "44000" in failure.message


@pytest.mark.parametrize(
    ("power", "status", "bills"),
    [
        ("SHUTOFF", "OUT_OF_SYNC", True),
        ("SHELVED", "READY", False),
        ("SHELVED_OFFLOADED", "ERROR", False),  # after a failed start, and so never to be replaced
    ],
)
def test_an_instance_that_is_off_bills_unless_it_is_shelved(ovh, power, status, bills):
    current = {"powerState": power}
    ovh.routes[INSTANCES] = [resource("i0", "lab-abc234-0", status, currentState=current)]
    outputs = {"id": "i0", "name": "lab-abc234-0", "powerState": "ACTIVE", "resourceStatus": status}
    (listed,) = CLOUD.connect().list_nodes(fleet()).nodes
    assert listed == CLOUD.node(fleet(), outputs | {"currentState": current})
    assert (listed.state, listed.bills_while_off) == ("stopped", bills)
