import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from gpu_tui.catalog.offers import Catalog, read_bundled
from gpu_tui.clouds import http
from gpu_tui.clouds.ovh import credentials
from gpu_tui.clouds.refresh import refresh_prices
from tests.clouds.api_server import SILENCE, Answer, linode_pages, serving

SCRIPT = Path(__file__).parents[2] / "scripts/rebuild_catalog.py"
TYPES, CATALOG = "/v4/linode/types", "/1.0/order/catalog/public/cloud"
SMALL, NEW = "g2-gpu-rtx4000a1-s", "g2-gpu-rtx4000a8-s"
HEADER = (
    "provider,region,zone,machine_type,gpu,accelerator_type,gpu_count,gpu_memory_gb,vcpus,"
    "memory_gb,price_hour,spot_price_hour,currency\n"
)


def plan(name, hourly, gpus=1, **more):
    price = {"hourly": hourly, "monthly": None}
    return {"id": name, "price": price, "gpus": gpus, "vcpus": 4, "memory": 16384, **more}


def ovh_catalog(prices, currency="EUR"):
    addons = [{"planCode": code, "pricings": [{"price": price}]} for code, price in prices.items()]
    return {"locale": {"currencyCode": currency}, "addons": addons}


@pytest.fixture
def shops(monkeypatch, tmp_path):
    with serving(monkeypatch) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(credentials, "SYSTEM_FILE", tmp_path / "etc.conf")
        monkeypatch.setenv("LINODE_URL", server.url)
        monkeypatch.setenv("OVH_ENDPOINT", f"{server.url}/1.0")
        small = plan(SMALL, 0.6, region_prices=[{"id": "fr-par", "hourly": 0.7}])
        plans = [plan("g6-nanode-1", 0.0075, 0), small, plan(NEW, 5, 8), plan("g9-gpu-x1-1", 9)]
        regions = [
            {"id": name, "capabilities": ["GPU Linodes"] if name != "jp-osa" else []}
            for name in ("us-ord", "us-sea", "fr-par", "jp-osa", "it-mil")
        ]
        stock = [("us-ord", SMALL, True), ("fr-par", SMALL, False), ("it-mil", SMALL, False)]
        stock += [("it-mil", NEW, True), ("it-mil", "g9-gpu-x1-1", True)]
        rows = [dict(zip(("region", "plan", "available"), row, strict=True)) for row in stock]
        server.routes = {
            TYPES: linode_pages(plans),
            "/v4/regions": linode_pages(regions),
            "/v4/regions/availability": linode_pages(rows),
            CATALOG: ovh_catalog(
                {
                    "l4-90.consumption": 80_000_000,
                    "l4-90.monthly.postpaid": 54_000_000_000,
                    "win-l4-90.consumption": 150_000_000,
                    "a10-45.consumption": 76_000_000,
                    "h200-1920.consumption": 4_200_000_000,
                    "h200-1920.consumption.3AZ": 4_400_000_000,
                }
            ),
        }
        yield server


def refreshed(tmp_path, provider):
    catalog = Catalog(tmp_path / "cache")
    report = {entry.provider: entry for entry in refresh_prices(catalog)}
    return report, {(o.location, o.machine): o for o in catalog.offers(provider)}


def test_linode_gives_regional_prices_and_three_kinds_of_stock(shops, tmp_path):
    report, offers = refreshed(tmp_path, "linode")
    assert {at: (o.hourly, o.in_stock) for at, o in offers.items() if o.hourly} == {
        ("us-ord", SMALL): (0.6, True),
        ("fr-par", SMALL): (0.7, False),
        ("us-sea", SMALL): (0.6, None),
        ("it-mil", NEW): (5, True),
    }
    assert (offers["it-mil", NEW].gpu, offers["it-mil", NEW].gpus) == ("RTX4000-Ada", 8)
    assert offers["us-sea", "g3-gpu-rtxpro6000-blackwell-1"].hourly is None
    assert (report["linode"].date, report["linode"].count) == (str(date.today()), len(offers))
    assert "Price unknown for" in report["linode"].note
    assert (tmp_path / "cache/offers/linode.json").exists()
    assert not any("Authorization" in call.headers for call in shops.calls)


def test_with_no_price_api_or_no_login_a_list_stays_bundled(shops, tmp_path):
    report, _ = refreshed(tmp_path, "gcp")
    assert not any(entry.problem for entry in report.values())
    assert report["gcp"].date == read_bundled("gcp").date
    assert "no Google credentials" in report["gcp"].note and "not fetched" in report["hetzner"].note


def test_ovh_stock_is_known_only_with_credentials(shops, tmp_path, monkeypatch):
    _, offers = refreshed(tmp_path, "ovh")
    assert {o.in_stock for o in offers.values()} == {None}
    assert (offers["GRA11", "l4-90"].hourly, offers["EU-WEST-PAR", "h200-1920"].hourly) == (0.8, 44)
    monkeypatch.setenv("OVH_ACCESS_TOKEN", "s3cret")
    monkeypatch.setenv("OVH_CLOUD_PROJECT_SERVICE", "p1")
    shops.routes["/1.0/cloud/project/p1/flavor"] = [
        {"id": name, "name": name, "region": "GRA11", "vcpus": 1, "available": name != "l4-90"}
        for name in ("l4-90", "a10-45", "b3-8")
    ]
    _, offers = refreshed(tmp_path, "ovh")
    assert {at: o.in_stock for at, o in offers.items() if o.in_stock is not None} == {
        ("GRA11", "l4-90"): False,
        ("GRA11", "a10-45"): True,
    }
    assert ("", "a10-45") not in offers


@pytest.mark.parametrize(
    ("provider", "reply", "words"),
    [
        ("linode", linode_pages([]), "no GPU machine has a price"),
        ("linode", linode_pages([plan(SMALL, 0)]), "would cost 0"),
        ("linode", linode_pages([plan(SMALL, -1)]), "would cost -1"),
        ("linode", linode_pages([plan(SMALL, "nan")]), "would cost nan"),
        ("linode", linode_pages([plan(SMALL, 350)]), "would cost 350"),
        ("linode", linode_pages([plan(SMALL, 52)]), "would go from 0.52 to 52"),
        ("linode", linode_pages([plan(SMALL, 0.5, 0)]), "has no GPU"),
        ("linode", {"data": "none"}, "is not valid"),
        ("linode", Answer(429, {}, {"Retry-After": 600}), "Try again in 600s"),
        ("ovh", ovh_catalog({}), "no GPU machine has a price"),
        ("ovh", ovh_catalog({"l4-90.consumption": 75}), "would go from 0.75"),
        ("ovh", ovh_catalog({"l4-90.consumption": 10**8}, "USD"), "not in euros"),
        ("ovh", b"<html>", "is not valid"),
        ("ovh", SILENCE, "did not answer in time"),
    ],
)
def test_a_failure_or_nonsense_keeps_the_old_prices(
    shops, tmp_path, monkeypatch, provider, reply, words
):
    if reply is SILENCE:
        monkeypatch.setattr(http, "TIMEOUT_S", 0.2)
    shops.routes[TYPES if provider == "linode" else CATALOG] = reply
    report, offers = refreshed(tmp_path, provider)
    bundled = read_bundled(provider)
    assert report[provider].problem.startswith(f"The prices of {bundled.date} are kept.")
    assert words in report[provider].problem
    assert tuple(offers.values()) == bundled.offers
    assert not (tmp_path / f"cache/offers/{provider}.json").exists()


def test_a_cache_that_cannot_be_written_is_reported(shops, tmp_path):
    catalog = Catalog(tmp_path / "cache")
    before = catalog.offers("ovh")
    (tmp_path / "cache/offers/ovh.json").mkdir(parents=True)
    report = {entry.provider: entry for entry in refresh_prices(catalog)}
    assert "Is a directory" in report["ovh"].problem
    assert catalog.offers("ovh") == before


def rebuild(tmp_path, *arguments):
    command = [sys.executable, SCRIPT, "--into", tmp_path, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_the_catalog_is_rebuilt_from_the_apis(shops, tmp_path):
    done = rebuild(tmp_path)
    assert done.stderr == "" and "gcp is left as it is" in done.stdout
    assert (tmp_path / "ovh.csv").read_text().startswith(f"# {date.today()}\n")
    assert (
        f"us-ord,{SMALL},RTX4000-Ada,1,20,4,16,0.6,,USD,,,\n"
        in (tmp_path / "linode.csv").read_text()
    )
    assert "GRA11,l4-90,L4,1,24,22,90,0.8,,EUR,,,\n" in (tmp_path / "ovh.csv").read_text()


def test_the_catalog_is_rebuilt_from_a_csv_and_keeps_setup_fees(tmp_path):
    (tmp_path / "in.csv").write_text(
        HEADER
        + "gcp,us-east1,us-east1-b,g2-standard-4,L4,nvidia-l4,1,24,4,16,0.7,,USD\n"
        + "hetzner,hel1,,GEX45,RTX-PRO-4000,,1,24,20,64,0.35,,EUR\n"
    )
    assert rebuild(tmp_path, "--csv", tmp_path / "in.csv", "--date", "2027-01-02").stderr == ""
    dated, _, row = (tmp_path / "gcp.csv").read_text().splitlines()
    assert dated == "# 2027-01-02 second-hand: from public sources"
    assert row == "us-east1-b,g2-standard-4,L4,1,24,4,16,0.7,,USD,nvidia-l4,,"
    assert (tmp_path / "hetzner.csv").read_text().endswith(",209.0,\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("provider\ngcp\n", "has no column"),
        (HEADER + "gcp,r,z,m,L4,,one,24,4,16,0.7,,USD\n", "line 2"),
    ],
)
def test_a_bad_csv_writes_nothing(tmp_path, text, words):
    (tmp_path / "in.csv").write_text(text)
    done = rebuild(tmp_path, "--csv", tmp_path / "in.csv")
    assert done.returncode == 2 and words in done.stderr
    assert not (tmp_path / "gcp.csv").exists()
