import json
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gpu_tui.clouds import preflight
from gpu_tui.clouds.gcp.provider import CLOUD
from gpu_tui.clouds.gcp.sources import LOGIN
from tests.clouds.api_server import SILENCE, Answer, by_title, serving
from tests.clouds.google_project import (
    ACCOUNTS,
    CLUSTERS,
    COMPUTE,
    PROJECT,
    TOKEN,
    TOKEN_INFO,
    TOKENS,
    USER,
    api_off,
    fleet,
    open_project,
    put_everywhere,
    refusal,
    vm,
)
from tests.specs import spec_of

METRICS = (
    "/serviceusage.googleapis.com/v1beta1/projects/proj/services/compute.googleapis.com"
    "/consumerQuotaMetrics/compute.googleapis.com%2F"
)
L4 = "Quota: NVIDIA_L4_GPUS in us-central1"


@pytest.fixture
def google(monkeypatch):
    with serving(monkeypatch) as server:
        open_project(server, monkeypatch)
        server.routes[TOKENS] = {"access_token": "granted", "expires_in": 3600}
        yield server


@pytest.fixture
def logged_out(google, monkeypatch):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GCE_METADATA_HOST", google.url.removeprefix("http://"))
    return google


def checked(spec=None):
    return by_title(CLOUD.connect().preflight(spec))


def set_quotas(google, path, **quotas):
    rows = [{"metric": name, "limit": most, "usage": used} for name, (most, used) in quotas.items()]
    google.routes[COMPUTE + path] = {"quotas": rows}


def test_credentials_name_the_identity_and_the_project(google, monkeypatch):
    monkeypatch.setenv("GOOGLE_PROJECT", "proj")
    (check,) = checked().values()
    assert check.result == "ok"
    assert check.detail == "ada@example.org, from GOOGLE_OAUTH_ACCESS_TOKEN; project proj"
    assert not any(TOKEN in call.target for call in google.calls)


def test_the_stand_in_project_is_never_asked_about(google):
    assert "no project is set" in checked(spec_of("gcp"))["Credentials"].detail
    assert [call.path for call in google.calls] == [TOKEN_INFO]


def test_without_credentials_nothing_is_called_and_the_login_is_spelt_out(logged_out):
    login, *others = checked(fleet()).values()
    assert login.result == "failed"
    assert LOGIN in login.hint and "GPU_TUI_GCP_METADATA=1" in login.hint
    assert {check.result for check in others} == {"unknown"}
    assert logged_out.calls == []


def test_the_metadata_server_is_used_on_request(logged_out, monkeypatch):
    monkeypatch.setenv("GPU_TUI_GCP_METADATA", "1")
    path = "/computeMetadata/v1/instance/service-accounts/default/token"
    logged_out.routes[path] = {"access_token": "of-the-vm"}
    assert "this VM's service account" in checked()["Credentials"].detail
    assert logged_out.calls[0].headers["Metadata-Flavor"] == "Google"
    assert logged_out.calls[1].headers["Authorization"] == "Bearer of-the-vm"


def test_sources_are_tried_in_the_providers_order(logged_out, monkeypatch, tmp_path):
    login = tmp_path / "user/.config/gcloud/application_default_credentials.json"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps(USER))
    assert "from ~/.config/gcloud/" in checked()["Credentials"].detail
    for name, value in [
        ("GOOGLE_APPLICATION_CREDENTIALS", str(login)),
        ("GCLOUD_KEYFILE_JSON", str(login)),
        ("GOOGLE_CLOUD_KEYFILE_JSON", json.dumps(USER)),
        ("GOOGLE_CREDENTIALS", json.dumps(USER)),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", TOKEN),
    ]:
        monkeypatch.setenv(name, value)
        assert f"from {name};" in checked()["Credentials"].detail


def test_a_service_account_key_logs_in_once_for_many_questions(logged_out, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    info = {"client_email": "ci@proj.example", "token_uri": f"https:/{TOKENS}"}
    info |= {"type": "service_account", "private_key": key.decode()}
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(info))
    api = CLOUD.connect()
    assert (api.list_resources(fleet()), api.list_nodes(fleet()).nodes) == ([], ())
    assert len(logged_out.asked(TOKENS)) == 1
    assert logged_out.calls[-1].headers["Authorization"] == "Bearer granted"


def test_a_federated_login_can_act_as_a_service_account(logged_out, monkeypatch, tmp_path):
    (tmp_path / "oidc").write_text("from-ci")
    info = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"https:/{TOKENS}",
        "credential_source": {"file": str(tmp_path / "oidc")},
    }
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(info))
    monkeypatch.setenv("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", "ci@proj.example")
    path = "/iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/ci@proj.example"
    granted = {"accessToken": "as-ci", "expireTime": "2099-01-01T00:00:00Z"}
    logged_out.routes[f"{path}:generateAccessToken"] = granted
    assert checked()["Credentials"].result == "ok"
    assert logged_out.calls[-1].headers["Authorization"] == "Bearer as-ci"


@pytest.mark.parametrize(
    "value",
    ["s3cret", '{"s3cret', '{"type": "s3cret"}', '{"type": "service_account", "x": "s3cret"}'],
)
def test_damaged_credentials_are_named_but_not_quoted(logged_out, monkeypatch, value):
    monkeypatch.setenv("GOOGLE_CREDENTIALS", value)
    check = checked()["Credentials"]
    assert (check.result, check.detail.split()[0]) == ("failed", "GOOGLE_CREDENTIALS")
    assert "s3cret" not in repr(check)


@pytest.mark.parametrize("more", [{}, {"error_subtype": "invalid_rapt"}])
def test_an_expired_login_gives_the_command(logged_out, tmp_path, more):
    login = tmp_path / "user/.config/gcloud/application_default_credentials.json"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps(USER))
    logged_out.routes[TOKENS] = Answer(400, {"error": "invalid_grant", **more})
    check = checked()["Credentials"]
    assert (check.result, check.hint) == ("failed", f"Log in again: {LOGIN}")


def test_all_apis_that_are_off_are_named_at_once(google):
    google.routes[COMPUTE] = api_off("compute.googleapis.com")
    google.routes[CLUSTERS.format("us-central1-a")] = api_off("container.googleapis.com")
    google.routes[ACCOUNTS] = api_off("iam.googleapis.com", "4711")
    check = checked(fleet("kubernetes"))["APIs"]
    assert check.result == "failed"
    assert check.hint.splitlines() == [
        "gcloud services enable compute.googleapis.com container.googleapis.com --project proj",
        "gcloud services enable iam.googleapis.com --project 4711",
    ]


@pytest.mark.parametrize(
    ("reply", "result", "words"),
    [
        ({}, "ok", "On: compute"),
        (refusal(404, "The resource 'projects/proj' was not found"), "failed", "the project proj"),
        (refusal(403, "This API method requires billing to be enabled"), "failed", "Billing"),
        (refusal(403, "Required 'compute.projects.get' permission for"), "unknown", "lacks"),
    ],
)
def test_other_answers_about_the_project(google, reply, result, words):
    google.routes[COMPUTE] = reply
    check = checked(fleet())["APIs"]
    assert check.result == result and words in check.detail


def test_the_right_to_grant_roles_is_needed_only_with_roles_to_grant(google):
    google.routes[f"{PROJECT}:testIamPermissions"] = lambda call: {
        "permissions": [p for p in json.loads(call.body)["permissions"] if "setIamPolicy" not in p]
    }
    assert checked(fleet())["Permissions"].result == "ok"
    check = checked(fleet("kubernetes"))["Permissions"]
    assert check.result == "failed" and "projectIamAdmin" in check.hint


@pytest.mark.parametrize(
    ("machines", "result"),
    [
        ([vm("lab-abc234-a"), vm("lab-abc234-b")], "ok"),
        ([vm("lab-abc234-a"), vm("other")], "failed"),
        ([vm("lab-abc234-a"), vm("lab-abc234-b", "TERMINATED")], "failed"),
        ([vm("lab-abc234-a"), vm("lab-abc234-b", zone="us-east1-b")], "failed"),
        ([vm("lab-abc234-a"), vm("lab-abc234-b", gpu="nvidia-tesla-t4")], "failed"),
    ],
)
def test_quota_is_for_the_maximum_and_counts_own_nodes_once(google, machines, result):
    set_quotas(google, "/regions/us-central1", NVIDIA_L4_GPUS=(3, 2))
    put_everywhere(google, "instances", *machines)
    assert checked(fleet("group"))[L4].result == result


def test_global_address_and_disk_quotas_count_and_a_missing_one_is_unknown(google):
    assert {c.result for t, c in checked(fleet()).items() if "Quota" in t} == {"unknown"}
    set_quotas(google, "", GPUS_ALL_REGIONS=(0, 0))
    set_quotas(google, "/regions/us-central1", IN_USE_ADDRESSES=(8, 6), SSD_TOTAL_GB=(500, 0))
    checks = checked(fleet(node={"data_disk_gb": 200}))
    assert {title: check.result for title, check in checks.items() if "Quota" in title} == {
        L4: "unknown",
        "Quota: GPUS_ALL_REGIONS": "failed",
        "Quota: IN_USE_ADDRESSES in us-central1": "ok",
        "Quota: SSD_TOTAL_GB in us-central1": "failed",
    }


@pytest.mark.parametrize(
    ("spot_limit", "title"), [(2, L4.replace("NVIDIA", "PREEMPTIBLE_NVIDIA")), (0, L4)]
)
def test_spot_uses_its_own_quota_or_else_the_standard_one(google, spot_limit, title):
    quotas = {"NVIDIA_L4_GPUS": (2, 0), "PREEMPTIBLE_NVIDIA_L4_GPUS": (spot_limit, 0)}
    set_quotas(google, "/regions/us-central1", **quotas)
    assert checked(fleet(node={"spot": True}))[title].result == "ok"


@pytest.mark.parametrize(
    ("region", "limit", "result"),
    [
        ("us-central1", "17", "ok"),
        ("us-central1", "16", "failed"),
        ("us-central1", "-1", "ok"),
        ("us-east1", "17", "failed"),
    ],
)
def test_a_family_quota_comes_from_service_usage(google, region, limit, result):
    place = {"region": region, "gpu_family": "NVIDIA_H100"}
    buckets = [{}, {"effectiveLimit": limit, "dimensions": place}]
    google.routes[f"{METRICS}gpus_per_gpu_family"] = {
        "consumerQuotaLimits": [
            {"unit": "1/{project}/{zone}/{gpu_family}", "quotaBuckets": [{"effectiveLimit": "-1"}]},
            {"unit": "1/{project}/{region}/{gpu_family}", "quotaBuckets": buckets},
        ]
    }
    put_everywhere(google, "instances", vm("other", gpu="nvidia-h100-80gb"))
    checks = checked(fleet(node={"gpu": "H100", "gpus": 8, "machine": "a3-highgpu-8g"}))
    assert checks["Quota: GPUS_PER_GPU_FAMILY (NVIDIA_H100) in us-central1"].result == result


def test_a_silent_api_is_unknown_and_holds_up_no_other_check(google, monkeypatch):
    monkeypatch.setattr(preflight, "TIMEOUT_S", 1)
    google.routes[COMPUTE] = SILENCE
    spec, started = fleet(), time.monotonic()
    results = {title: check.result for title, check in checked(spec).items()}
    assert time.monotonic() - started < 5
    assert results == {
        "Credentials": "ok",
        "APIs": "unknown",
        "Permissions": "ok",
        "Quota": "unknown",
    }


def test_a_network_needs_quota_only_while_it_has_yet_to_be_made(google):
    set_quotas(google, "", NETWORKS=(5, 2), SUBNETWORKS=(100, 90))
    checks = checked(fleet())
    assert [checks[f"Quota: {n}NETWORKS"].result for n in ("", "SUB")] == ["ok", "failed"]
    assert "Quota: NETWORKS" not in checked(fleet(gcp={"network": "shared"}))
    google.routes[f"{COMPUTE}/global/networks/lab-abc234"] = {}
    assert "Quota: NETWORKS" not in checked(fleet())


CPUS = "Quota: CPUS_ALL_REGIONS"
N1 = {"gpu": "T4", "machine": "n1-standard-8"}


@pytest.mark.parametrize(
    ("node", "limit", "result"),
    [(N1, 16, "ok"), (N1, 15, "failed"), ({}, 32, "ok"), ({}, 1, "unknown")],
)
def test_the_global_cpu_quota_counts_in_a_project_that_has_one(google, node, limit, result):
    assert CPUS not in checked(fleet(node=node))
    set_quotas(google, "", CPUS_ALL_REGIONS=(limit, 0))
    assert checked(fleet(node=node))[CPUS].result == result


@pytest.mark.parametrize(("name", "result"), [("lab-abc234-0", "ok"), ("other", "unknown")])
def test_the_global_cpu_quota_counts_own_nodes_once(google, name, result):
    set_quotas(google, "", CPUS_ALL_REGIONS=(24, 12))
    put_everywhere(google, "instances", vm(name, machineType="types/a2-highgpu-1g"))
    assert checked(fleet(node={"gpu": "A100-40GB"}))[CPUS].result == result


@pytest.mark.parametrize(
    ("older", "family", "result"),
    [(2, 2, "ok"), (1, 1, "failed"), (2, 0, "unknown"), (0, 2, "unknown")],
)
def test_l4_is_held_to_both_of_its_quotas(google, older, family, result):
    set_quotas(google, "/regions/us-central1", NVIDIA_L4_GPUS=(older, 0))
    bucket = {"effectiveLimit": str(family), "dimensions": {"gpu_family": "NVIDIA_L4"}}
    google.routes[f"{METRICS}gpus_per_gpu_family"] = {
        "consumerQuotaLimits": [{"unit": "1/{project}/{region}", "quotaBuckets": [bucket]}]
    }
    check = checked(fleet())[L4]
    assert check.result == result
    assert ("GPUS_PER_GPU_FAMILY" in check.detail) == (result == "unknown")


@pytest.mark.parametrize(
    "reply",
    [
        api_off("serviceusage.googleapis.com"),
        {"consumerQuotaLimits": [{"unit": "1/{project}/{region}", "quotaBuckets": [{}]}]},
    ],
)
def test_the_older_quota_stands_where_no_family_quota_names_l4(google, reply):
    set_quotas(google, "/regions/us-central1", NVIDIA_L4_GPUS=(2, 0))
    google.routes[f"{METRICS}gpus_per_gpu_family"] = reply
    assert checked(fleet())[L4].result == "ok"
