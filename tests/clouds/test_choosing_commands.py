"""`offers`, `validate` and `plan`, as scripts depend on them."""

import pytest

from gpu_tui.fleets.saved import samples
from tests.specs import profile_text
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
