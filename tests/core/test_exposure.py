"""What is said to enforce each limit, and the most that a fleet is said to cost unattended."""

import pytest
from msgspec.structs import replace

from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets import exposure
from gpu_tui.fleets.record import Record
from gpu_tui.model.backstop import Backstop
from gpu_tui.model.inventory import Inventory, Node
from gpu_tui.operations.worker.notes import limit_notes
from tests.specs import spec_of

NOW, HOUR = 1_800_000_000, 3600
EXPIRES = {"expires_after": "2h"}
CONFIRMED = Backstop("us-central1", NOW + 2 * HOUR - 60, is_complete=True, is_tested=True)
FLEX = {"gpu": "H100", "pricing": ["flex-start"]}


def deployed(*shape, backstop=None, ends=None, **tables):
    spec = spec_of(*shape, **tables)
    node = Node("", "1", None, None, machine=spec.template.machine, ends=ends)
    nodes = tuple(replace(node, name=spec.node_name(n)) for n in range(spec.profile.scale.fewest))
    inventory, held = Inventory(nodes, len(nodes)), backstop or Backstop()
    return Record(name="lab", state="deployed", spec=spec, inventory=inventory, backstop=held)


def enforcers(record):
    return {each.limit: each.enforced_by for each in exposure.of_record(record, NOW)[0]}


def worst(record):
    return exposure.of_record(record, NOW)[1]


def most_hourly(record):
    return cloud_of(record.spec).cost(record.spec).max_hourly


def test_each_limit_has_its_enforcer():
    limits = EXPIRES | {"idle_after": "1h", "max_hourly": 9}
    assert enforcers(
        deployed("gcp", limits=limits, gcp={"run_limit": "3h"}, backstop=CONFIRMED)
    ) == {
        "limits.expires_after": "cloud",
        "limits.idle_after": "watcher",
        "limits.max_hourly": "review",
        "gcp.run_limit": "cloud",
    }


@pytest.mark.parametrize(
    ("shape", "backstop"),
    [
        (("linode",), None),
        (("ovh", "group"), None),
        (("gcp", "kubernetes"), None),
        (("gcp",), replace(CONFIRMED, is_tested=False)),
        (("gcp",), replace(CONFIRMED, is_complete=False)),
    ],
)
def test_an_expiry_that_no_cloud_has_confirmed_is_no_limit(shape, backstop):
    record = deployed(*shape, limits=EXPIRES, backstop=backstop)
    (limit,), case = exposure.of_record(record, NOW)
    assert limit.enforced_by == "watcher" and "only the background watcher" in limit.text
    assert (case.is_limited, case.amount) == (False, None) and "no limit" in case.text
    assert case.monthly_after == pytest.approx(most_hourly(record) * 730)


def test_stopped_vms_leave_their_disks_and_the_jobs():
    node, limits = {"disk_gb": 100, "data_disk_gb": 200}, EXPIRES | {"action": "park"}
    record = deployed("gcp", node=node, limits=limits, backstop=CONFIRMED)
    assert worst(record).amount == pytest.approx(2 * most_hourly(record))
    assert worst(record).monthly_after == pytest.approx(2 * (300 * 0.10 + 0.10), abs=0.01)


def test_a_group_counts_at_its_maximum_and_leaves_no_disk():
    record = deployed("gcp", "group", limits=EXPIRES, backstop=CONFIRMED)
    assert worst(record).amount == pytest.approx(2 * most_hourly(record))
    assert worst(record).monthly_after == pytest.approx(0.20)


def test_the_earliest_end_counts():
    record = deployed("gcp", limits=EXPIRES, gcp={"run_limit": "1h"}, backstop=CONFIRMED)
    assert worst(record).amount == pytest.approx(most_hourly(record))
    flex = deployed("gcp", node=FLEX, ends=NOW + HOUR / 2)
    assert worst(flex).amount == pytest.approx(most_hourly(flex) / 2)
    assert worst(flex).text.endswith("then nothing.")


def test_a_run_limit_is_no_limit_for_a_cluster_or_after_a_failed_change():
    cluster = deployed("gcp", "kubernetes", node=FLEX, ends=NOW + HOUR)
    assert enforcers(cluster) == {"flex-start": "cloud"} and not worst(cluster).is_limited
    assert not worst(replace(deployed("gcp", gcp={"run_limit": "1h"}), state="failed")).is_limited


def test_an_unknown_price_is_said_to_be_unknown():
    record = replace(deployed("gcp", limits=EXPIRES, backstop=CONFIRMED), state="interrupted")
    assert worst(record).amount is None and "an unknown amount" in worst(record).text


def test_repair_is_announced_only_for_a_fleet_that_runs():
    spec = spec_of("gcp", node={"auto_repair": True})
    said = " ".join(limit_notes(spec, None, NOW))
    assert "without asking, and only while this computer is on" in said
    assert "wipes the boot disk" in said and "It has no expiry" in said
    assert not list(limit_notes(replace(spec, stopped=True), None, NOW))
