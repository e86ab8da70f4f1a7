"""What the clouds rule out before a search, asked of loopback servers."""

import threading
from collections import Counter
from pathlib import Path

import pytest
import tomlkit

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds import obstacles, preflight
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT
from gpu_tui.clouds.gcp.sources import LOGIN
from gpu_tui.clouds.ovh import credentials
from gpu_tui.clouds.registry import cloud_of, clouds
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import candidates_of, resolve
from gpu_tui.planning.validate import read_profile
from tests.clouds.api_server import SILENCE, Answer, linode_pages, serving
from tests.clouds.google_project import (
    COMPUTE,
    PROJECT,
    TOKEN_INFO,
    api_off,
    fleet,
    open_project,
    refusal,
)
from tests.specs import spec_of

OVH = "/1.0/cloud/project/p1"
STOCK, ACCESS = "/v4/regions/availability", "/v4/account/availability"
SMALL = "g2-gpu-rtx4000a1-s"
CAPABILITIES = ["Linodes", "GPU Linodes", "Cloud Firewall", "Vlans", "Metadata", "Kubernetes"]


def specs_of(provider, location, node, **tables):
    profile = {"provider": provider, "kind": "instances", "location": location, "node": node}
    text = tomlkit.dumps({**profile, "scale": {"count": 2}, **tables})
    context = Context(Catalog(), sandbox=True)
    written = read_profile(text, Path("lab.toml"), context)
    candidates = candidates_of(written, context).candidates
    return [resolve(written, context, "abc234", each) for each in candidates]


def on_google(location, gpu="T4"):
    return specs_of("gcp", location, {"gpu": gpu}, gcp={"project": "proj"})


def on_linode(*regions):
    return specs_of("linode", list(regions), {"gpu": "RTX4000-Ada"})


def on_ovh(*regions):
    return specs_of("ovh", list(regions), {"gpu": "V100S"}, ovh={"project": "p1"})


def ask(specs):
    return cloud_of(specs[0]).connect().obstacles(specs)


def ruled_out(specs):
    found = list(ask(specs))
    assert len(found) == len(dict(found))
    assert all(failure.hint and "\n" not in failure.message for _, failure in found)
    return {specs[index].location: failure for index, failure in found}


def kinds(specs):
    return {location: failure.kind for location, failure in ruled_out(specs).items()}


def for_all(specs):
    found = dict(ask(specs))
    assert sorted(found) == list(range(len(specs)))
    (failure,) = set(found.values())
    return failure


def repeated(server):
    return [target for target, n in Counter(c.target for c in server.calls).items() if n > 1]


def t4_quota(limit):
    return {"quotas": [{"metric": "NVIDIA_T4_GPUS", "limit": limit, "usage": 0.0}]}


def flavor(region, available=True):
    shape = {"name": "t2-le-45", "vcpus": 15, "ram": 45, "disk": 300, "osType": "linux"}
    return {"id": f"id-{region}", "region": region, "available": available, "quota": 3, **shape}


def ovh_quota(cores):
    used = {"usedCores": 0, "usedInstances": 0, "usedRAM": 0}
    return {"instance": {"maxCores": cores, "maxInstances": 20, "maxRam": 500_000, **used}}


def linode_refusal(status, reason):
    return Answer(status, {"errors": [{"reason": reason}]})


@pytest.fixture
def server(monkeypatch, tmp_path):
    """All three clouds, with nothing in the way."""
    with serving(monkeypatch) as server:
        open_project(server, monkeypatch)
        monkeypatch.setenv("GCE_METADATA_HOST", server.url.removeprefix("http://"))
        monkeypatch.setenv("LINODE_URL", server.url)
        monkeypatch.setenv("LINODE_TOKEN", "s3cret")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(credentials, "SYSTEM_FILE", tmp_path / "etc.conf")
        monkeypatch.setenv("OVH_ENDPOINT", f"{server.url}/1.0")
        monkeypatch.setenv("OVH_ACCESS_TOKEN", "s3cret")
        server.routes |= {
            "/v4/profile": Answer(200, {"username": "ada"}, {"X-OAuth-Scopes": "*"}),
            **dict.fromkeys((STOCK, ACCESS, "/v4/networking/vlans"), linode_pages([])),
            "/1.0/auth/details": {"account": "ab123-ovh", "user": None},
            OVH: {"status": "ok", "description": "Research"},
            f"{OVH}/instance": [],
            f"{OVH}/flavor": lambda call: [flavor(call.query["region"])],
        }
        for region in {offer.location for offer in Catalog().offers("linode")}:
            server.routes[f"/v4/regions/{region}"] = {"id": region, "capabilities": CAPABILITIES}
        for region in {offer.location for offer in Catalog().offers("ovh")}:
            server.routes[f"{OVH}/region/{region}/quota"] = ovh_quota(100)
        for zone in {offer.location for offer in Catalog().offers("gcp")}:
            server.routes[f"{COMPUTE}/regions/{zone[:-2]}"] = t4_quota(8)
        yield server


NEEDS = {
    "gcp": lambda: on_google(["us-central1", "europe-west4"]),
    "linode": lambda: on_linode("us-ord", "fr-par"),
    "ovh": lambda: on_ovh("GRA11", "DE1"),
}
LOGINS = {"gcp": TOKEN_INFO, "linode": "/v4/profile", "ovh": "/1.0/auth/details"}


@pytest.mark.parametrize("cloud", NEEDS)
def test_with_nothing_in_the_way_nothing_is_yielded_or_asked_twice(server, cloud):
    assert ruled_out(NEEDS[cloud]()) == {}
    assert server.calls and not repeated(server)


def test_no_specs_and_adopted_servers_need_no_call(server):
    assert [found for cloud in clouds().values() for found in cloud.connect().obstacles([])] == []
    adopted = spec_of("hetzner", "servers", servers=[{"host": "203.0.113.5"}])
    assert (list(ask([adopted])), server.calls) == ([], [])


@pytest.mark.parametrize(
    ("cloud", "variable", "step"),
    [
        ("gcp", "GOOGLE_OAUTH_ACCESS_TOKEN", LOGIN),
        ("linode", "LINODE_TOKEN", "LINODE_TOKEN"),
        ("ovh", "OVH_ACCESS_TOKEN", "OVH_APPLICATION_KEY"),
    ],
)
def test_without_credentials_nothing_is_called(server, monkeypatch, cloud, variable, step):
    monkeypatch.delenv(variable)
    failure = for_all(NEEDS[cloud]())
    assert (failure.kind, server.calls) == ("auth", []) and step in failure.hint


@pytest.mark.parametrize(
    ("cloud", "reply"),
    [
        ("gcp", Answer(400, {"error": "invalid_token", "error_description": "Invalid Value"})),
        ("linode", linode_refusal(401, "Invalid Token")),
        ("ovh", Answer(401, {"class": "Client::Unauthorized", "message": "You must login first"})),
    ],
)
def test_refused_credentials_cost_one_call(server, cloud, reply):
    server.routes[LOGINS[cloud]] = reply
    assert (for_all(NEEDS[cloud]()).kind, len(server.calls)) == ("auth", 1)


@pytest.mark.parametrize("cloud", NEEDS)
@pytest.mark.parametrize("reply", [SILENCE, Answer(503, {}), b"<html>"])
def test_a_cloud_that_cannot_be_asked_raises(server, monkeypatch, cloud, reply):
    specs = NEEDS[cloud]()
    monkeypatch.setattr(preflight, "TIMEOUT_S", 0.1 if reply is SILENCE else 15)
    server.routes[LOGINS[cloud]] = reply
    with pytest.raises(GpuTuiError, match=clouds()[cloud].title):
        list(ask(specs))


@pytest.mark.parametrize("cloud", ["gcp", "ovh"])
def test_without_a_project_the_stand_in_is_not_asked_about(server, cloud):
    failure = for_all([spec_of(cloud)])
    assert failure.kind == "account" and "project is set" in failure.message
    assert [call.path for call in server.calls] == [LOGINS[cloud]]


def test_hundreds_of_google_specs_cost_tens_of_calls_and_share_a_message(server):
    node = {"gpu_memory_gb": 16, "pricing": ["spot", "on-demand"]}
    specs = specs_of("gcp", "any", node, gcp={"project": "proj"})
    for region in ("us-west1", "europe-west4"):
        server.routes[f"{COMPUTE}/regions/{region}"] = t4_quota(1)
    found = dict(ask(specs))
    assert set(found) == {
        index
        for index, spec in enumerate(specs)
        if (spec.offer.gpu, spec.pricing) == ("T4", "on-demand")
        and spec.location[:-2] in ("us-west1", "europe-west4")
    }
    said = {(failure.kind, failure.message) for failure in found.values()}
    assert said == {("quota", "The project's quota of NVIDIA_T4_GPUS is too low.")}
    assert len(specs) > 300 and len(server.calls) < 70 and not repeated(server)


@pytest.mark.parametrize(
    ("path", "reply", "kind", "words"),
    [
        (COMPUTE, api_off("compute.googleapis.com"), "api", "compute.googleapis.com"),
        (COMPUTE, refusal(404, "The resource was not found", "notFound"), "account", "cannot find"),
        (
            COMPUTE,
            refusal(403, "This method requires billing to be enabled."),
            "billing",
            "off",
        ),
        (f"{PROJECT}:testIamPermissions", {}, "permission", "compute.instances.create"),
    ],
)
def test_what_is_wrong_with_a_google_project_outranks_quota(server, path, reply, kind, words):
    server.routes |= {path: reply, f"{COMPUTE}/regions/us-central1": t4_quota(0)}
    failure = for_all(NEEDS["gcp"]())
    assert failure.kind == kind and words in failure.message and failure.hint


def test_being_denied_a_look_at_google_is_no_obstacle(server):
    server.routes[f"{PROJECT}:testIamPermissions"] = api_off("cloudresourcemanager.googleapis.com")
    denied = refusal(403, "Required 'compute.regions.get' permission for 'projects/proj'")
    server.routes[f"{COMPUTE}/regions/us-central1"] = denied
    assert ruled_out(on_google("us-central1")) == {}


def test_one_spec_whose_quota_cannot_be_read_raises(server):
    server.routes[f"{COMPUTE}/regions/us-central1"] = refusal(503, "Backend Error", "backendError")
    with pytest.raises(GpuTuiError, match="503"):
        list(ask([fleet()]))


def test_a_silent_region_or_account_check_holds_up_no_other(server, monkeypatch):
    monkeypatch.setattr(obstacles, "HEAD_START_S", 0.01)
    server.routes[f"{PROJECT}:testIamPermissions"] = SILENCE
    server.routes[f"{COMPUTE}/regions/us-central1"] = SILENCE
    server.routes[f"{COMPUTE}/regions/europe-west4"] = t4_quota(0)
    specs = NEEDS["gcp"]()
    index, failure = next(ask(specs))
    assert specs[0].location.startswith("us-central1")
    assert (specs[index].location[:-2], failure.kind) == ("europe-west4", "quota")


def test_only_the_best_few_regions_are_asked_at_once(server, monkeypatch):
    monkeypatch.setattr(obstacles, "REGIONS_AT_ONCE", 3)
    specs = on_google("north-america")
    regions = list(dict.fromkeys(f"{COMPUTE}/regions/{spec.location[:-2]}" for spec in specs))
    first = []
    together = threading.Barrier(3, lambda: first.extend(server.asked("/regions/")), timeout=10)

    def once_all_are_asked(_):
        together.wait()
        return t4_quota(8)

    server.routes |= dict.fromkeys(regions[:3], once_all_are_asked)
    assert ruled_out(specs) == {}
    assert {call.path for call in first} == set(regions[:3])
    assert len(server.asked("/regions/")) == len(regions) > 3


def test_linode_tells_lasting_causes_from_stock(server):
    regions = ("us-ord", "us-sea", "fr-par", "de-fra-2", "jp-osa", "in-bom-2", "sg-sin-2")
    stock = [{"region": r, "plan": SMALL, "available": r == "us-ord"} for r in regions[:-1]]
    access = {"region": "de-fra-2", "available": ["NodeBalancers"], "unavailable": ["Linodes"]}
    spare = {"region": "us-ord", "available": ["Linodes"], "unavailable": ["Kubernetes"]}
    vlans = [{"label": f"v{n}", "region": "jp-osa", "linodes": []} for n in range(10)]
    server.routes |= {
        STOCK: linode_pages(stock),
        ACCESS: linode_pages([access, spare]),
        "/v4/regions/fr-par": {"id": "fr-par", "capabilities": CAPABILITIES[:3]},
        "/v4/regions/in-bom-2": linode_refusal(404, "Not found"),
        "/v4/networking/vlans": linode_pages(vlans, 500),
    }
    found = ruled_out(on_linode(*regions))
    assert {region: failure.kind for region, failure in found.items()} == {
        "us-sea": STOCKOUT,
        "jp-osa": "quota",
        **dict.fromkeys(("fr-par", "de-fra-2", "in-bom-2"), NOT_OFFERED),
    }
    assert found["fr-par"].message.endswith("Metadata, Vlans.") and not repeated(server)


def test_a_linode_token_needs_the_fleets_scopes_but_not_the_accounts(server):
    scopes = "linodes:read_write firewall:read_write events:read_only"
    denied = linode_refusal(401, "Your OAuth token is not authorized to use this endpoint.")
    server.routes[ACCESS] = denied
    server.routes[STOCK] = linode_pages([{"region": "fr-par", "plan": SMALL, "available": False}])
    headers = server.routes["/v4/profile"].headers
    headers["X-OAuth-Scopes"] = f"{scopes} volumes:read_only"
    assert kinds(NEEDS["linode"]()) == {"fr-par": STOCKOUT}
    headers["X-OAuth-Scopes"] = scopes
    failure = for_all(NEEDS["linode"]())
    assert (failure.kind, failure.message) == ("permission", "The token lacks volumes:read_only.")


def test_ovh_tells_lasting_causes_from_stock(server):
    flavors = {r: [flavor(r, available=r == "GRA11")] for r in ("GRA11", "DE1", "BHS5")}
    server.routes[f"{OVH}/flavor"] = lambda call: flavors.get(call.query["region"], [])
    server.routes[f"{OVH}/region/BHS5/quota"] = ovh_quota(29)
    del server.routes[f"{OVH}/region/UK1/quota"]
    found = ruled_out(on_ovh("GRA11", "DE1", "UK1", "WAW1", "BHS5"))
    assert {region: failure.kind for region, failure in found.items()} == {
        "DE1": STOCKOUT,
        "UK1": NOT_OFFERED,
        "WAW1": NOT_OFFERED,
        "BHS5": "quota",
    }
    assert "cores" in found["BHS5"].message and "needs 30" in found["BHS5"].detail
    assert not repeated(server)


def test_ovh_stock_is_known_even_where_its_quota_may_not_be_read(server):
    denied = Answer(403, {"message": "This call has not been granted"})
    server.routes[f"{OVH}/region/DE1/quota"] = denied
    server.routes[f"{OVH}/flavor"] = lambda call: [flavor(call.query["region"], available=False)]
    assert kinds(NEEDS["ovh"]()) == {"GRA11": STOCKOUT, "DE1": STOCKOUT}


@pytest.mark.parametrize("reply", [{"status": "suspended"}, Answer(404, {"message": "No service"})])
def test_a_suspended_or_unknown_ovh_project_rules_out_everything(server, reply):
    server.routes[OVH] = reply
    del server.routes[f"{OVH}/region/DE1/quota"]
    assert for_all(NEEDS["ovh"]()).kind == "account"
