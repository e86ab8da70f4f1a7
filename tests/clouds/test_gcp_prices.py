"""Google's prices, from a loopback Cloud Billing.

The SKUs have the API's documented shape. Their names and us-central1's rates are as public projects
read them from the real list; the expected totals are Google's published ones.
"""

import json
import tracemalloc

import pytest

from gpu_tui.catalog.offers import Catalog, read_bundled
from gpu_tui.cli.offers import _refresh
from gpu_tui.clouds import refresh
from gpu_tui.clouds.gcp.provider import CLOUD
from gpu_tui.clouds.gcp.sources import LOGIN
from tests.clouds.api_server import Answer, in_turn, serving
from tests.clouds.google_project import TOKEN, TOKENS, USER, api_off, open_project, refusal

SKUS = "/cloudbilling.googleapis.com/v1/services/6F81-5844-456A/skus"
AMERICAS = ("us-central1", "us-east1", "us-west1")
SPOT, FLEX = "Spot Preemptible", "DWS Defined Duration"
SSD = "SSD backed Local Storage"
NO_QUOTA_PROJECT = refusal(
    403,
    "Your application is authenticating by using local Application Default Credentials. The "
    "cloudbilling.googleapis.com API requires a quota project, which is not set by default.",
    "SERVICE_DISABLED",
)


def sku(description, dollars, unit="h", usage=None, regions=AMERICAS, currency="USD"):
    units, nanos = divmod(round(dollars * 1e9), 10**9)
    price = {"currencyCode": currency, "units": str(units), "nanos": nanos}
    expression = {"usageUnit": unit, "tieredRates": [{"startUsageAmount": 0, "unitPrice": price}]}
    usage = usage or ("Preemptible" if SPOT in description else "OnDemand")
    return {
        "name": "services/6F81-5844-456A/skus/0000-0000-0000",
        "description": description,
        "category": {"serviceDisplayName": "Compute Engine", "usageType": usage},
        "serviceRegions": list(regions),
        "pricingInfo": [{"effectiveTime": "2026-09-13T07:00:00Z", "pricingExpression": expression}],
        "geoTaxonomy": {"type": "MULTI_REGIONAL", "regions": list(regions)},
    }


def host(name, core, ram, ram_unit="GiBy.h"):
    return [
        sku(f"{name} Core running in Americas", core),
        sku(f"{name} Ram running in Americas", ram, ram_unit),
    ]


def gpu(name, dollars, terms="", **more):
    attached = f" attached to {terms} VMs" if terms else ""
    return sku(f"{name}{attached} running in Americas", dollars, **more)


MEGA = gpu("Nvidia H100 80GB Plus GPU", 10.344275712)
LISTED = [
    *host("G4 Instance", 0.04891, 0.00587),
    *host(f"{FLEX} G4", 0.024455, 0.002935),
    gpu("RTX 6000 96GB", 1.09565),
    gpu("RTX 6000 96GB", 0.54783, FLEX),
    *host("A2 Instance", 0.03161, 0.00424),
    *host(f"{SPOT} A2 Instance", 0.01659, 0.00222),
    *host(f"{FLEX} A2", 0.01739, 0.00233),
    gpu("Nvidia Tesla A100 GPU", 2.93391),
    gpu("Nvidia Tesla A100 GPU", 1.5399, SPOT),
    gpu("Nvidia Tesla A100 GPU", 1.61365, FLEX),
    gpu("Nvidia Tesla A100 80GB GPU", 3.92808),
    *host("A3 Instance", 0.025498003, 0.00222034),
    *host(f"{FLEX} A3", 0.010934, 0.000952, "GBy.h"),
    gpu("Nvidia H100 80GB GPU", 9.796550569),
    gpu("Nvidia H100 80GB GPU", 4.200761, FLEX),
    *host("A3Plus Instance", 0.026923, 0.002344),
    MEGA,
    sku(f"{SPOT} A4 Nvidia B200 (1 gpu slice) running in Americas", 4.9542, usage="OnDemand"),
    sku(f"{FLEX} A4 Nvidia B200 (1 gpu slice) running in Americas", 8.055),
    sku("A4 Nvidia B200 (1 gpu slice) running in Americas", 16.11),
    *host("N1 Predefined Instance", 0.031611, 0.004237),
    gpu("Nvidia Tesla T4 GPU", 0.35),
    sku(SSD, 0.08, "GiBy.mo"),
    sku(f"{FLEX} {SSD} running in Americas", 0.08, "GiBy.mo"),
]


def in_pages(skus, size=7):
    def page(call):
        start = int(call.query.get("pageToken", 0))
        more = str(start + size) if start + size < len(skus) else ""
        return {"skus": skus[start : start + size], "nextPageToken": more}

    return page


@pytest.fixture
def billing(monkeypatch):
    with serving(monkeypatch) as server:
        open_project(server, monkeypatch)
        monkeypatch.setenv("GCE_METADATA_HOST", server.url.removeprefix("http://"))
        monkeypatch.setattr(refresh, "clouds", lambda: {"gcp": CLOUD})
        server.routes[SKUS] = in_pages(LISTED)
        yield server


def fetched(billing, skus=LISTED, region="us-central1"):
    """Return the on-demand, Spot and flex-start prices by machine. N1's are with one T4."""
    billing.routes[SKUS] = in_pages(skus, 20)
    return {
        offer.machine: (offer.hourly, offer.spot_hourly, offer.flex_hourly)
        for offer in CLOUD.fetch_prices(read_bundled("gcp")).offers
        if offer.location.startswith(f"{region}-")
        and (not offer.machine.startswith("n1-") or (offer.gpu, offer.gpus) == ("T4", 1))
    }


def test_machines_add_up_to_googles_own_figures(billing):
    prices = fetched(billing)
    assert prices["g4-standard-48"] == (4.49993, None, 2.24997)
    assert prices["a2-highgpu-1g"] == (3.67363, 1.92768, 2.02038)
    published = {
        "a2-ultragpu-1g": (5.0688, None, None),
        "a3-highgpu-8g": (88.49, None, 38.32),
        "a3-highgpu-1g": (None, None, 4.79),
        "a3-megagpu-8g": (93.4007, None, None),
        "a4-highgpu-8g": (None, 39.6336, 64.44),
        "n1-standard-4": (0.54, None, None),
    }
    for machine, figures in published.items():  # a rounded rate counts 1,872 times in A3
        assert prices[machine] == pytest.approx(figures, abs=0.002), machine


@pytest.mark.parametrize(
    ("name", "accelerator", "machine", "ssd_gb"),
    [
        ("G2", "Nvidia L4 GPU", "g2-standard-24", 0),
        ("A3Ultra", "H200 141GB GPU", "a3-ultragpu-8g", 12_000),
        ("A3Plus", "Nvidia H100 80GB Mega GPU", "a3-megagpu-8g", 6000),
        ("A3Plus", "Nvidia H100 Mega 80GB GPU", "a3-megagpu-8g", 6000),
    ],
)
def test_spot_has_its_own_parts_under_each_spelling(billing, name, accelerator, machine, ssd_gb):
    ssd = sku(f"{SSD} attached to {SPOT} VMs", 0.073, "GiBy.mo", "OnDemand")
    skus = [*LISTED, *host(f"{SPOT} {name} Instance", 0.01, 0.001), gpu(accelerator, 2, SPOT), ssd]
    offer = next(each for each in read_bundled("gcp").offers if each.machine == machine)
    total = offer.vcpus / 100 + offer.memory_gb / 1000 + 2 * offer.gpus + ssd_gb / 10_000
    assert fetched(billing, skus)[machine][1] == pytest.approx(total)


def test_skus_on_other_terms_change_nothing(billing):
    iowa = {"regions": ["us-central1"]}  # so that each would override the true one
    decoys = [
        sku("DWS Calendar Mode A4 Nvidia B200 (1 gpu slice) running in Americas", 11, **iowa),
        gpu("Nvidia H100 80GB GPU", 5, "DWS Calendar Mode", **iowa),
        sku("Nvidia H100 80GB GPU in Americas in Calendar Mode", 5, **iowa),
        sku("Reserved Nvidia Tesla A100 GPU in Americas", 1, **iowa),
        sku("Commitment v1: Nvidia Tesla T4 GPU running in Americas for 1 Year", 0.2, **iowa),
        gpu("Nvidia Tesla T4 GPU", 0.2, usage="Commit1Yr", **iowa),
        gpu("Nvidia Tesla T4 GPU", 0.4, "Sole Tenancy", **iowa),
        gpu("Nvidia Tesla T4 Virtual Workstation GPU", 0.55, **iowa),
        sku("A2 Sole Tenancy Instance Core running in Americas", 0.05, **iowa),
        sku("Sole Tenancy Premium for A2 Instance Core running in Americas", 0.003, **iowa),
        sku("G4 Custom Instance Core running in Americas", 0.06, **iowa),
        sku("A2 Instance Ram running in Americas for suspended VMs", 0.001, "GiBy.h", **iowa),
        sku(f"{SSD} in Iowa for suspended VMs", 0.17, "GiBy.mo", **iowa),
        sku("G4 Instance Local SSD running in Americas", 0.1, "GiBy.mo", **iowa),
        gpu("RTX 6000 96GB", 0, **iowa),
        gpu("RTX 6000 96GB", 800, unit="mo", **iowa),
        gpu("RTX 6000 96GB", 170, currency="JPY", **iowa),
        gpu("RTX 6000 96GB", 1, **iowa) | {"pricingInfo": []},
        {},
    ]
    assert fetched(billing, [*decoys, *LISTED, *decoys]) == fetched(billing)


@pytest.mark.parametrize(
    "start", [SSD, "A2 Instance Core", "A2 Instance Ram", "Nvidia Tesla A100 8"]
)
def test_a_machine_with_a_part_missing_is_unknown(billing, start):
    prices = fetched(
        billing, [each for each in LISTED if not each["description"].startswith(start)]
    )
    assert prices["a2-ultragpu-1g"][0] is None and prices["g4-standard-48"][0] == 4.49993


def test_a_price_holds_only_in_its_regions(billing):
    skus = [*LISTED, sku("RTX 6000 96GB running in Oregon", 2.09565, regions=["us-west1"])]
    assert fetched(billing, skus, "us-west1")["g4-standard-48"][0] == 5.49993
    assert fetched(billing, skus)["g4-standard-48"][0] == 4.49993
    assert set(fetched(billing, skus, "europe-west4").values()) == {(None, None, None)}


@pytest.mark.parametrize(("dollars", "is_known"), [(10.344276, True), (5, False)])
def test_two_spellings_must_agree(billing, dollars, is_known):
    prices = fetched(billing, [*LISTED, gpu("Nvidia H100 80GB Mega GPU", dollars)])
    assert (prices["a3-megagpu-8g"][0] is not None) == is_known


def test_a_refresh_keeps_every_offer_and_is_first_hand(billing, tmp_path):
    (report,) = refresh.refresh_prices(Catalog(tmp_path))
    catalog, bundled = Catalog(tmp_path), read_bundled("gcp")
    assert (report.problem, report.count) == ("", len(bundled.offers))
    offer = next(each for each in catalog.offers("gcp") if each.flex_hourly == 2.24997)
    assert catalog.source("gcp") == "" and not catalog.is_second_hand(offer, "flex-start")
    assert len(billing.calls) == -(-len(LISTED) // 7)
    for call in billing.calls:
        assert call.headers["Authorization"] == f"Bearer {TOKEN}"
        assert "X-Goog-User-Project" not in call.headers and call.query["currencyCode"] == "USD"


@pytest.mark.slow
def test_the_whole_list_is_read_a_page_at_a_time(billing):
    other = sku("Network Inter Region Data Transfer Out from Americas to Sydney", 0.1, "GiBy")
    filler = json.dumps([other] * 5000)
    pages = [f'{{"skus": {filler}, "nextPageToken": "{n}"}}'.encode() for n in range(1, 7)]
    billing.routes[SKUS] = in_turn(*pages, {"skus": LISTED})
    bundled = read_bundled("gcp")
    tracemalloc.start()
    try:
        offers = CLOUD.fetch_prices(bundled).offers
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert any(offer.hourly == 4.49993 for offer in offers)
    assert peak < sum(map(len, pages))


def test_without_credentials_the_bundled_prices_stay_and_it_is_no_failure(
    billing, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    assert not _refresh(Catalog(tmp_path), sandbox=False)
    said = " ".join(capsys.readouterr().err.split())
    assert "bundled prices are kept" in said and "no Google credentials" in said and LOGIN in said
    assert billing.calls == [] and Catalog(tmp_path).source("gcp")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (api_off("cloudbilling.googleapis.com"), "services enable cloudbilling.googleapis.com"),
        (refusal(401, "Request had invalid authentication credentials."), "refused the credent"),
        (refusal(403, "Request had insufficient authentication scopes."), "cloud-platform scope"),
        (refusal(403, "Caller does not have required permission to use project p."), "project p"),
        (NO_QUOTA_PROJECT, "export GOOGLE_CLOUD_QUOTA_PROJECT="),
    ],
)
def test_an_account_without_access_is_a_note(billing, tmp_path, reply, words):
    billing.routes[SKUS] = reply
    (report,) = refresh.refresh_prices(Catalog(tmp_path))
    assert report.problem == "" and words in report.note and "bundled prices" in report.note


def test_an_expired_login_keeps_the_prices_fetched_before(billing, tmp_path, monkeypatch):
    (before,) = refresh.refresh_prices(Catalog(tmp_path))
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(USER))
    billing.routes[TOKENS] = Answer(400, {"error": "invalid_grant"})
    (report,) = refresh.refresh_prices(Catalog(tmp_path))
    assert report.problem == "" and report.note.startswith(f"The prices of {before.date} are kept")


@pytest.mark.parametrize("named_in", ["login", "GOOGLE_CLOUD_QUOTA_PROJECT", "GOOGLE_PROJECT"])
def test_a_persons_calls_are_counted_against_a_project(billing, tmp_path, monkeypatch, named_in):
    login = USER | ({"quota_project_id": "mine"} if named_in == "login" else {})
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(login))
    monkeypatch.setenv("GOOGLE_PROJECT", "another")
    if named_in != "login":
        monkeypatch.setenv(named_in, "mine")
    billing.routes[TOKENS] = {"access_token": "granted", "expires_in": 3600}
    billing.routes[SKUS] = lambda call: (
        {"skus": LISTED} if call.headers["X-Goog-User-Project"] == "mine" else NO_QUOTA_PROJECT
    )
    refresh.refresh_prices(Catalog(tmp_path))
    assert Catalog(tmp_path).source("gcp") == ""


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (in_turn({"skus": LISTED, "nextPageToken": "2"}, Answer(503, {})), "503"),
        (refusal(403, "Rate Limit Exceeded", "rateLimitExceeded"), "limiting the rate"),
        ({}, "no GPU machine has a price"),
        ({"skus": [*LISTED, gpu("RTX 6000 96GB", 900, FLEX, regions=["us-west1"])]}, "would cost"),
        (b"<html>", "is not valid"),
    ],
)
def test_an_outage_or_nonsense_is_a_problem_and_stores_nothing(billing, tmp_path, reply, words):
    billing.routes[SKUS] = reply
    (report,) = refresh.refresh_prices(Catalog(tmp_path))
    assert words in report.problem and not (tmp_path / "offers").exists()
