"""Saving a record with its ledger, and opening the records of version 1."""

import json

import pytest

from gpu_tui.base.errors import Damaged
from gpu_tui.fleets.pricing import current_hourly
from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.spend import ledger_file, load_ledger
from gpu_tui.fleets.store import FleetStore
from tests.core.fleets import BIG, machine, price, record_of
from tests.released import RELEASES, restore
from tests.specs import spec_of

NEW, DEPLOYED = Record(name="lab"), record_of(spec_of("gcp"), machine(BIG))


def test_the_ledger_is_written_first_and_a_second_try_bills_nothing_twice(user):
    folder = FleetFolder(user.home, "lab")
    folder.record_file.mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        FleetStore(folder).save(NEW, DEPLOYED)
    (usage,) = load_ledger(folder).usage
    assert usage.hourly == price(BIG)
    folder.record_file.rmdir()
    assert FleetStore(folder).save(NEW, DEPLOYED) == []
    assert (folder.stored(), load_ledger(folder).usage) == (DEPLOYED, [usage])


def test_a_damaged_ledger_is_left_as_it_is_and_costs_no_record(user):
    folder = FleetFolder(user.home, "lab")
    folder.path.mkdir(parents=True)
    ledger_file(folder).write_text("{")
    (problem,) = FleetStore(folder).save(NEW, DEPLOYED)
    assert "spend.json is damaged" in problem
    assert (folder.stored(), ledger_file(folder).read_text()) == (DEPLOYED, "{")


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_a_released_record_keeps_its_nodes_and_the_price_in_its_ledger(user, release):
    restore(release, user)
    for path in user.home.fleets.glob("*/record.json"):
        folder, old = FleetFolder(user.home, path.parent.name), json.loads(path.read_text())
        inventory = folder.stored().inventory
        old |= old.get("inventory", {})  # version 1 has these keys at the top
        assert [node.id for node in inventory.nodes] == [node["id"] for node in old["nodes"]]
        assert [each.id for each in inventory.resources] == [r["id"] for r in old["resources"]]
        kept = (inventory.wanted, inventory.seen, inventory.has_run)
        assert kept == (old["wanted"], old["seen"], old["has_run"])
        if old["state"] != "busy":
            billed = [usage.hourly for usage in load_ledger(folder).usage if usage.end is None]
            expected = None if None in billed else pytest.approx(sum(billed))
            assert current_hourly(folder.stored()) == expected, folder.name


def test_a_damaged_record_of_version_1_is_named_as_damaged(user):
    folder = FleetFolder(user.home, "lab")
    folder.path.mkdir(parents=True)
    folder.record_file.write_text('{"version": 1, "name": "lab", "spec": {"profile": 3}}')
    with pytest.raises(Damaged, match="recover lab"):
        folder.stored()
