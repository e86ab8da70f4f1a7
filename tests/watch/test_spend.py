"""The ledger and the caps, on a fake clock and with no engine."""

import calendar
from unittest import mock

import pytest
from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.pricing import current_hourly, format_total_hourly
from gpu_tui.fleets.record import Clock, FleetFolder, Operation, Record
from gpu_tui.fleets.spend import (
    all_spend,
    caveats,
    spend,
    totals,
)
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.inventory import Inventory, Node
from gpu_tui.operations.caps import over_cap
from tests.specs import spec_of

HOUR = 3600
START = calendar.timegm((2026, 1, 31, 0, 0, 0))


def price(spec, running=1, stopped=0):
    return cloud_of(spec).cost(spec).hourly(running, stopped)


def unpriced(spec):
    return replace(spec, offer=replace(spec.offer, hourly=None))


def operation(action, hour):
    return Operation("id", action, START + hour * HOUR, 1, "host", "marker")


class Story:
    """Times are in hours. A node is written `name:id`."""

    def __init__(self, home, spec):
        self.folder, self.spec = FleetFolder(home, spec.name), spec
        self.record = Record(name=spec.name)

    def becomes(self, nodes, began, ended=None, *, power="running", from_cloud=False, **fields):
        since, now = START + began * HOUR, START + (ended or began) * HOUR
        machine = self.spec.template.machine
        listed = tuple(
            Node(*node.split(":"), state=power, machine=machine) for node in nodes.split()
        )
        source, wanted = "cloud" if from_cloud else "state", fields.pop("wanted", len(listed))
        inventory = Inventory(listed, wanted, source=source, seen=fields.pop("seen", now))
        inventory = replace(inventory, resources=fields.pop("resources", ()))
        given = {"state": "deployed", "inventory": inventory}
        after = Record(name=self.spec.name, spec=self.spec, **given | fields)
        with mock.patch("time.time", return_value=now):
            assert FleetStore(self.folder).save(self.record, after, since) == []
        self.record = after
        return self

    def at(self, hour):
        (found,) = spend(self.folder, self.record, START + hour * HOUR)
        return found

    def node_hours(self, hour):
        return round(self.at(hour).accrued / price(self.spec), 3)


@pytest.fixture
def ovh(user):
    return Story(user.home, spec_of("ovh"))


@pytest.fixture
def linode(user):
    return Story(user.home, spec_of("linode", name="other"))


def test_spend_follows_scaling_a_failure_and_destruction(ovh):
    ovh.becomes("a:1 b:2", 0, 0.1).becomes("a:1 b:2 c:3", 2, 2.1, state="failed")
    assert ovh.node_hours(3) == 7
    ovh.becomes("a:1", 3.9, 4).becomes("", 4.9, 5, state="destroyed")
    assert (ovh.node_hours(900), ovh.at(900).hourly, ovh.at(900).blind) == (11, 0, [])


@pytest.mark.parametrize("successor", ["a:2", "b:2"])
def test_a_replaced_node_is_billed_neither_twice_nor_not_at_all(ovh, successor):
    assert ovh.becomes("a:1", 0).becomes(successor, 1, 2).node_hours(3) == 3


def test_linode_bills_each_started_hour_and_machines_that_are_off(linode):
    assert linode.becomes("a:1 b:2", 0).node_hours(0.01) == 2
    linode.becomes("a:1", 1.1, power="stopped")
    assert linode.node_hours(2.5) == 5


def test_stopped_google_machines_bill_for_their_disks(user):
    story = Story(user.home, spec_of("gcp"))
    story.becomes("a:1", 0).becomes("a:1", 1.9, 2, power="stopped", state="stopped")
    disk = price(story.spec, 0, 1)
    assert 0 < story.at(12).hourly == disk
    assert story.at(12).accrued == pytest.approx(2 * price(story.spec) + 10 * disk)


def test_a_node_deleted_in_the_console_is_not_billed_again_from_pulumis_state(linode):
    linode.becomes("a:1 b:2", 0).becomes("a:1", 0.2, from_cloud=True).becomes("a:1 b:2", 0.3, 0.4)
    assert linode.node_hours(1.5) == 3


def test_a_node_that_the_cloud_left_out_once_was_there_all_along(linode):
    linode.becomes("a:1", 0).becomes("", 0.1, from_cloud=True).becomes("a:1", 0.2, from_cloud=True)
    assert linode.node_hours(0.5) == 1


def test_adopted_nodes_count_from_the_interruption_even_after_a_failed_recovery(ovh):
    ovh.record = Record(
        name="lab", spec=ovh.spec, state="interrupted", operation=operation("up", 0)
    )
    assert current_hourly(ovh.record) is None
    assert format_total_hourly([ovh.record]) == "1 of unknown price"
    ovh.becomes("", 0, 2.1, state="interrupted", operation=operation("recover", 2))
    ovh.becomes("a:1", 2, 5, state="failed")
    assert ovh.node_hours(6) == 6
    assert "lab's size was not seen" in caveats([ovh.at(6)])[1]


def test_times_when_the_size_was_not_seen_are_told(user, ovh):
    group = Story(user.home, spec_of("gcp", "group", name="web")).becomes("a:1", 0)
    assert (group.at(0.2).blind, group.at(3).blind) == ([], [(START, START + 3 * HOUR)])
    ovh.becomes("a:1", 4, clock=Clock(START))  # a teammate's, first heard of now
    assert ovh.at(9).blind == [(START, START + 4 * HOUR)]


def test_months_add_up_and_currencies_stay_apart(user, ovh, linode):
    ovh.becomes("a:1", 20)
    linode.becomes("a:1", 23.5).becomes("", 23.6, state="destroyed")
    spends, problems = all_spend(user.home, START + 26 * HOUR)
    euros, dollars = totals(spends)
    hourly = price(ovh.spec)
    assert euros.months == pytest.approx({"2026-01": 4 * hourly, "2026-02": 2 * hourly})
    assert (dollars.currency, dollars.months) == ("USD", {"2026-01": price(linode.spec)})
    assert problems == []


def test_an_unknown_price_is_never_nothing(user):
    story = Story(user.home, unpriced(spec_of("ovh"))).becomes("a:1", 0)
    (total,) = totals([story.at(1)])
    assert (total.hourly, total.accrued, total.months) == (None, None, {"2026-01": None})


def test_a_group_that_is_being_resized_burns_at_its_new_size():
    spec = replace(spec_of("ovh", "group"), slots=(0, 1, 2))
    record = Record(name="lab", spec=spec, state="busy", operation=operation("scale", 0))
    assert current_hourly(record) == price(spec, 3)


def test_cost_leaves_out_only_the_fleet_whose_ledger_is_damaged(user, ovh, linode):
    ovh.becomes("a:1", 0)
    linode.becomes("a:1", 0)
    (linode.folder.path / "spend.json").write_text("{")
    done = user.run("cost")
    assert "all in EUR" in done.stdout
    assert "An estimate at list prices of 20" in done.stderr
    assert "other is left out" in done.stderr


def refusal(user, spec, deployed):
    return over_cap(user.home, spec, deployed, FleetFolder(user.home, spec.name).stored())


def test_a_profiles_cap_is_held_against_its_maximum_even_on_the_way_down(user):
    cap = {"max_hourly": price(spec_of(), 3)}
    fits, over = (
        spec_of("linode", "group", limits=cap, scale={"min": 1, "max": n}) for n in (3, 4)
    )
    assert refusal(user, fits, None) is None
    assert refusal(user, over, spec_of(scale={"count": 9})).kind == "cap"
    assert "unknown" in refusal(user, unpriced(fits), None).message


def test_the_shared_cap_adds_up_one_currency_and_never_bars_the_way_down(user, ovh, linode):
    ovh.becomes("a:1", 0)
    linode.becomes("a:1 b:2", 0)
    one, two, three = (spec_of(name="new", scale={"count": n}) for n in (1, 2, 3))
    user.home.config_file.write_text(f"max_hourly = {price(one, 3)}")
    assert refusal(user, one, None) is None
    assert "All fleets together" in refusal(user, two, one).message
    assert "the price of new is unknown" in refusal(user, unpriced(one), None).message
    assert refusal(user, two, three) is None
    assert refusal(user, unpriced(two), unpriced(three)) is None
    assert refusal(user, unpriced(three), unpriced(two)).kind == "cap"
    google = unpriced(spec_of("gcp"))
    assert refusal(user, replace(google, stopped=True), google) is None
    assert refusal(user, google, replace(google, stopped=True)).kind == "cap"
