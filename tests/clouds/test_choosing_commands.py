"""`offers`, `validate` and `plan`, as scripts depend on them."""

import math
import re

import pytest

from gpu_tui.fleets.saved import samples
from tests.specs import need_text, profile_text
from tests.user import User


def test_offers_cover_four_clouds_and_put_unknown_prices_last(user):
    offers = user.json("offers")
    assert {offer["provider"] for offer in offers} == {"gcp", "linode", "ovh", "hetzner"}
    keys = {"provider", "location", "machine", "gpu", "gpus", "hourly", "currency"}
    assert all(keys <= offer.keys() for offer in offers)
    prices = [offer["hourly"] for offer in offers if offer["currency"] == "USD"]
    assert prices[-1] is None
    assert prices == sorted(prices, key=lambda price: price or float("inf"))


def test_offers_filter_by_any_spelling(user):
    wanted = ("--provider", "Google", "--gpu", "NVIDIA L4", "--location", "US-central1")
    offers = user.json("offers", *wanted)
    assert {(o["provider"], o["gpu"], o["location"][:-2]) for o in offers} == {
        ("gcp", "L4", "us-central1")
    }
    assert user.json("offers", "--provider", "linode", "--gpu", "L4") == []
    assert "Nearest: us-ord" in user.run("offers", "--location", "us-ort").stderr
    assert "Nearest: L40S" in user.run("offers", "--gpu", "L40", status=2).stderr
    assert {o["gpu"] for o in user.json("offers", "--gpu", "H100-80GB")} == {"H100"}
    assert "Nearest: H100." in user.run("offers", "--gpu", "H100-40GB", status=2).stderr


def test_validate_goes_on_past_a_broken_profile(user):
    broken = user.save("broken", node={"gpus": 0}, scale={"cuont": 1})
    done = user.run("validate", "broken", "nowhere", *samples(), status=2)
    assert f"{broken}: node.gpus: 0 is not allowed. Nearest: 1." in done.stderr
    assert f"{broken}: scale.cuont: is not a known key. Nearest: count." in done.stderr
    assert "no fleet named 'nowhere'" in done.stderr
    assert done.stdout.count(": valid.") == len(samples())


def test_two_profiles_with_one_name_are_both_named(user):
    first, second = user.save("lab"), user.home.profiles / "other.toml"
    second.write_text(profile_text(name="lab"))
    said = user.run("validate", "lab", status=2).stderr
    assert str(first) in said
    assert str(second) in said


@pytest.mark.slow
def test_plan_needs_no_engine_account_or_key(tmp_path):
    user = User(tmp_path / "home", sandbox=False, PATH="")
    user.save("lab", "gcp", "group", node={"gpus": 2})
    plan = user.json("plan", "lab")
    assert {"machine": "g2-standard-24", "gpu": "L4", "gpus": 2}.items() <= plan["offer"].items()
    cost = plan["cost"]
    assert (cost["currency"], round(cost["max_hourly"] / cost["min_hourly"])) == ("USD", 3)
    assert "No Google Cloud project is set" in plan["warnings"][0]
    inputs = {resource["type"]: resource["inputs"] for resource in plan["resources"]}
    policy = inputs["gcp:compute/autoscaler:Autoscaler"]["autoscalingPolicy"]
    assert policy == {
        "minReplicas": 1,
        "maxReplicas": 3,
        "cooldownPeriod": 300,
        "cpuUtilization": {"target": 0.6},
    }
    assert not user.home.fleets.exists()


def test_plan_in_words_says_what_the_cost_leaves_out(user):
    user.save("lab")
    shown = user.run("plan", "lab").stdout
    assert "$1.04 per hour, $759.20 per month" in shown
    assert "Left out: traffic" in shown
    assert user.run("plan", "nowhere", "--json", status=2).stdout == ""


def test_offers_take_a_needs_filters_and_rank_euros_among_dollars(user):
    need = ("--min-gpu-memory", 40, "--gpus", 2, "--location", "Europe")
    offers = user.json("offers", *need, "--pricing", "spot,on-demand")
    assert {(o["area"], o["gpus"], o["gpu_memory_gb"] >= 40) for o in offers} == {
        ("europe", 2, True)
    }
    assert {(o["provider"], o["pricing"]) for o in offers} == {
        ("gcp", "spot"),
        ("gcp", "on-demand"),
        ("ovh", "on-demand"),
    }
    rate = {"USD": 1, "EUR": 1.0939}
    ranks = [(o["hourly"] or math.inf) * rate[o["currency"]] for o in offers]
    assert ranks == sorted(ranks)
    assert "$1.0939, the ECB's rate of 2026-11-23" in user.run("offers", *need).stderr


def test_offers_that_match_nothing_say_what_ruled_them_out(user):
    done = user.run("offers", "--gpu", "H100", "--gpus", 3, "--json")
    assert done.stdout.strip() == "[]"
    assert re.search(r"--gpu ruled out \d+, then --gpus ruled out \d+. Nearest.*H100", done.stderr)
    assert "Nearest: spot" in user.run("offers", "--pricing", "spto", status=2).stderr


def test_a_second_hand_price_says_so(user):
    flex = ("--gpu", "H100", "--gpus", 8, "--pricing", "flex-start")
    first = user.json("offers", *flex)[0]
    assert (first["hourly"], first["second_hand"]) == (38.32, True)
    assert "Third-party" in user.run("offers", *flex).stderr
    user.save("lab", "gcp")
    assert "third-party prices of" in user.run("plan", "lab").stdout


def test_plan_lists_a_needs_candidates_and_the_dearest_outcome(user):
    places = ["us-east4-a", "GRA11"]
    user.save("lab").write_text(need_text(location=places, scale={"gpus": 2}))
    candidates = user.json("plan", "lab")["candidates"]
    assert {(c["location"], c["nodes"], c["gpus"]) for c in candidates} == {
        (place, *size) for place in places for size in ((1, 2), (2, 1))
    }
    assert (candidates[0]["provider"], candidates[0]["nodes"]) == ("gcp", 2)
    assert {(c["hourly"], c["currency"]) for c in candidates[1:3]} == {(1.5, "EUR")}
    assert f"Highest price: ${candidates[-1]['hourly']:.2f}" in user.run("plan", "lab").stdout
