"""From a need to its ranked candidates."""

import json
from pathlib import Path

import pytest

from gpu_tui.base.errors import InvalidFile
from gpu_tui.catalog.exchange import DOLLARS_PER_EURO
from gpu_tui.catalog.offers import Catalog, read_bundled
from gpu_tui.catalog.places import AREAS, place_of
from gpu_tui.clouds.registry import cloud_of, clouds
from gpu_tui.model.spec import SPEC_FORMAT, Spec
from gpu_tui.planning.context import Context
from gpu_tui.planning.validate import read_profile
from gpu_tui.profiles.toml_out import as_toml
from tests.specs import EIGHT_LARGE, landed_on, shortlist_of, spec_of


def candidates(*shape, **tables):
    return shortlist_of(*shape, **tables).candidates


def refusal(*shape, **tables):
    with pytest.raises(InvalidFile) as caught:
        shortlist_of(*shape, **tables)
    return "\n".join(map(str, caught.value.mistakes))


def in_turn(values):
    """Return the values without those that repeat their neighbour."""
    values = list(values)
    return [
        value for value, before in zip(values, [None, *values], strict=False) if value != before
    ]


def test_every_bundled_location_has_a_city_and_an_area():
    places = {place_of(o.provider, o.location) for c in clouds() for o in read_bundled(c).offers}
    assert [
        place for place in places if place.location and not (place.city and place.area in AREAS)
    ] == []


def test_a_need_is_met_across_clouds_gpus_node_sizes_and_pricing_cheapest_first():
    found = candidates(**EIGHT_LARGE)
    assert {each.provider for each in found} == {"gcp", "ovh", "linode"} - _without_large_gpus()
    assert {each.offer.gpus for each in found} == {1, 2, 4, 8}
    assert {each.pricing for each in found} == {"spot", "on-demand"}
    assert all(each.nodes * each.offer.gpus == 8 for each in found)
    assert all(each.offer.gpu_memory_gb >= 40 and each.place.area == "europe" for each in found)
    assert not [each for each in found if each.pricing == "spot" and each.provider != "gcp"]
    rates = {"USD": 1, "EUR": DOLLARS_PER_EURO}
    dollars = [c.hourly * rates[c.offer.currency] for c in found if c.hourly is not None]
    assert dollars == sorted(dollars)
    assert [c.hourly for c in found[len(dollars) :]] == [None] * (len(found) - len(dollars)) != []


def _without_large_gpus():
    large = (o for o in read_bundled("linode").offers if o.gpu_memory_gb >= 40)
    return (
        set() if any(place_of("linode", o.location).area == "europe" for o in large) else {"linode"}
    )


def test_a_candidates_price_is_that_of_the_whole_fleet_that_it_becomes():
    for index in (0, 7, 40):
        spec, candidate = landed_on(index, **EIGHT_LARGE), candidates(**EIGHT_LARGE)[index]
        assert cloud_of(spec).cost(spec).max_hourly == candidate.hourly
        assert (len(spec.slots), spec.pricing) == (candidate.nodes, candidate.pricing)


def test_as_written_goes_by_provider_then_location_gpu_and_pricing():
    node = {"gpu": ["H100", "L4"], "pricing": ["on-demand", "spot"]}
    shape = (["ovh", "gcp"], "instances", ["GRA11", "us-east4-a", "us-central1-a"])
    found = candidates(*shape, node=node, search={"order": "as-written"})
    assert [(c.offer.location, c.offer.gpu, c.pricing) for c in found][:5] == [
        ("GRA11", "H100", "on-demand"),
        ("GRA11", "L4", "on-demand"),
        ("us-east4-a", "H100", "spot"),  # one H100 is not sold on demand
        ("us-east4-a", "L4", "on-demand"),
        ("us-east4-a", "L4", "spot"),
    ]
    assert found[-1].offer.location == "us-central1-a"


def test_fallback_locations_keep_their_order_whatever_they_cost():
    places = ["asia-east1-a", "us-central1", "europe-west4-a"]
    found = candidates("gcp", "instances", "europe-west2-a", fallback_locations=places)
    regions = in_turn(each.place.region for each in found)
    assert regions == ["europe-west2", "asia-east1", "us-central1", "europe-west4"]


def test_a_region_is_its_zones_but_for_a_group_one_place():
    zones = [each.offer.location for each in candidates("gcp", "instances", "US-Central1")]
    (regional,) = candidates("gcp", "group", "us-central1")
    assert (regional.offer.location, list(regional.zones)) == ("us-central1", zones)
    assert len(zones) > 1


def test_what_a_cloud_cannot_honour_is_skipped_with_the_reason():
    listed = shortlist_of(node={"gpu": "L4", "disk_gb": 200})
    assert {each.provider for each in listed.candidates} == {"gcp"}
    assert {each.candidate.provider for each in listed.skipped} == {"ovh"}
    assert "flavor fixes its disk" in listed.skipped[0].reason
    assert "flavor fixes its disk" in refusal("ovh", node={"gpu": "L4", "disk_gb": 200})


def test_with_no_match_each_condition_is_counted_and_the_nearest_offer_named():
    said = refusal("linode", "instances", "asia", node={"gpu_memory_gb": 100})
    assert said.startswith("node.gpu_memory_gb: no offer matches.")
    linodes = len(read_bundled("linode").offers)
    assert f"then node.gpu_memory_gb ruled out {linodes}." in said
    assert "×H200 of 141 GB) in " in said
    assert "(8×B200 of 180 GB)" in refusal(node={"gpu_memory_gb": 200}, scale={"gpus": 8})
    in_eights = refusal(node={"gpu": "B200", "spot": True})
    assert "(8×B200 of 180 GB) in europe-" in in_eights
    assert "it misses node.gpus (1 by default)." in in_eights
    assert "it misses location." in refusal("gcp", "instances", "africa")
    assert "scale.gpus ruled out" in refusal(node={"gpu": "H200"}, scale={"gpus": 12})


@pytest.mark.parametrize(
    ("shape", "tables", "words"),
    [
        ((), {"node": {"gpu": "L4", "gpu_memory_gb": 40}}, "conflicts with node.gpu"),
        (
            (),
            {"node": {"gpu": "L4", "spot": True, "pricing": "on-demand"}},
            "combined with spot = true",
        ),
        ((), {"node": {"gpu": "L4", "pricing": ["spot", "reserved"]}}, "Allowed: on-demand, spot"),
        (
            (),
            {"node": {"gpu": ["L4", "H1000"]}},
            "'H1000' is not sold by any cloud. Nearest: H100.",
        ),
        ((), {"node": {"gpu": []}}, "node.gpu: is empty"),
        ((), {"node": {}}, "node.gpu: is missing"),
        ((), {"scale": {"gpus": 8, "count": 1}}, "Keep one size"),
        ((), {"scale": {}}, "scale.count: is missing"),
        ((), {"search": {"wait": 2}}, "has no unit"),
        ((), {"search": {"order": "cheap"}}, "Nearest: cheapest"),
        (("any", "instances", "eurpoe"), {}, "Nearest: europe"),
        (("gcp", "instances", "eurpoe"), {}, "Nearest area: europe."),
        ((["gcp", "aws"],), {}, "'aws' is not a known provider"),
        ((["gcp", "ovh"],), {"linode": {"tags": ["abc"]}}, "another provider than gcp or ovh"),
        (("gcp",), {"gcp": {"network": "n", "subnetwork": "s"}}, "region of gcp.subnetwork"),
        (("any", "servers"), {}, "the one cloud that the servers are on"),
    ],
)
def test_a_mistaken_need_is_told_plainly(shape, tables, words):
    assert words in refusal(*shape, **tables)


def test_any_spelling_of_a_need_gives_the_same_list():
    clean = candidates(["ovh", "gcp"], "instances", "north-america", node={"gpu": ["L4", "V100"]})
    node = {"gpu": ["nvidia l4", "Tesla V100", "l4"], "pricing": "On Demand"}
    assert candidates(["OVHcloud", "Google"], "instances", ["North America"], node=node) == clean


def test_a_fleet_stays_on_what_it_has_although_another_is_cheaper():
    deployed = landed_on(60, **EIGHT_LARGE)
    first = candidates(deployed=deployed, **EIGHT_LARGE)[0]
    assert (first.offer, first.pricing) == (deployed.offer, deployed.pricing)
    wider = candidates("any", "instances", "any", deployed=deployed, **EIGHT_LARGE)[0]
    grown = candidates(deployed=deployed, **EIGHT_LARGE | {"scale": {"gpus": 16}})[0]
    assert wider == first
    assert (grown.offer, grown.pricing, grown.nodes) == (
        first.offer,
        first.pricing,
        2 * first.nodes,
    )


def test_an_edit_moves_a_fleet_only_if_it_names_another_place():
    deployed = spec_of("gcp", location="europe-west6-b")
    assert candidates(deployed=deployed)[0].offer == deployed.offer
    assert candidates("gcp", "instances", "asia", deployed=deployed)[0].place.area == "asia"
    in_europe = landed_on(0, "gcp", "instances", "europe-west6")
    said = refusal("gcp", "instances", "europe-west6", node={"gpu": "T4"}, deployed=in_europe)
    assert "no offer matches" in said
    assert "Destroy the fleet first" in refusal("ovh", deployed=deployed)


def test_another_gpu_is_not_looked_for_outside_the_place_where_the_fleet_landed():
    index = next(n for n, c in enumerate(candidates()) if c.place.region == "europe-west6")
    said = refusal(node={"gpu": "T4"}, deployed=landed_on(index))
    assert "where this fleet landed. To move it, change `location` too." in said


def test_a_landed_need_is_stored_as_an_earlier_release_would_have_it_and_can_be_written_out():
    tables = EIGHT_LARGE | {"gcp": {"project": "mine"}, "search": {"wait": "2h"}}
    spec = landed_on(20, ["gcp", "ovh"], **tables)
    stored = json.loads(spec.encode())
    assert (stored["version"], stored["profile"]["provider"]) == (1, spec.offer.provider)
    assert stored["profile"]["scale"] == {"count": len(spec.slots)}
    assert SPEC_FORMAT.decode(spec.encode(), Spec, "The spec", "") == spec
    text = as_toml(spec.written, {name: cloud.settings for name, cloud in clouds().items()})
    assert read_profile(text, Path("lab.toml"), Context(Catalog(), sandbox=True)) == spec.written


@pytest.mark.parametrize(
    ("before", "after"), [("europe", ["europe", "europe-west4"]), ("europe-west4", "europe")]
)
def test_a_wider_location_leaves_a_zonal_or_a_regional_group_where_it_is(before, after):
    first = shortlist_of("gcp", "group", before).candidates
    index = next(i for i, each in enumerate(first) if each.place.region == "europe-west4")
    deployed = landed_on(index, "gcp", "group", before)
    kept = shortlist_of("gcp", "group", after, deployed=deployed).candidates[0]
    assert (kept.offer.location, kept.zones) == (deployed.location, deployed.zones)


def test_a_reservation_is_looked_for_before_anything_else_is_paid_for():
    listed = shortlist_of(gcp={"reservation": "ours"})
    providers = [each.provider for each in listed.candidates]
    assert providers == sorted(providers) != ["gcp"] * len(providers)


def test_any_provider_means_those_that_have_the_kind():
    assert shortlist_of(node={"gpu_memory_gb": 40}).skipped == ()
