"""Stored formats: an earlier version is migrated, and a later one refused."""

import json

import pytest
from msgspec import Struct

from gpu_tui.base.errors import Damaged, GpuTuiError
from gpu_tui.base.formats import Format
from gpu_tui.fleets import journal
from gpu_tui.fleets.record import FleetFolder
from tests.released import RELEASES, restore


class Ticket(Struct):
    version: int
    seconds: int = 0


class Envelope(Struct):
    version: int
    ticket: Ticket | None = None


TICKET = Format(
    (
        lambda old: {"minutes": old["hours"] * 60},
        lambda old: {"seconds": old["minutes"] * 60},
    )
)


def decode(document, stored=TICKET, model=Ticket):
    return stored.decode(json.dumps(document), model, "ticket.json", "Move it away.")


@pytest.mark.parametrize(
    "document",
    [{"version": 1, "hours": 2}, {"version": 2, "minutes": 120}, {"version": 3, "seconds": 7200}],
)
def test_a_renamed_field_survives_from_any_version(document):
    assert decode(document) == Ticket(3, 7200)


def test_a_part_is_migrated_by_its_own_version():
    stored = {"version": 1, "ticket": {"version": 2, "minutes": 1}}
    assert decode(stored, Format(parts={"ticket": TICKET}), Envelope).ticket == Ticket(3, 60)


@pytest.mark.parametrize("document", [[], {}, {"version": "one"}, {"version": 3, "seconds": "x"}])
def test_damage_is_named(document):
    with pytest.raises(Damaged, match=r"ticket\.json is damaged"):
        decode(document)


def test_a_record_that_holds_a_later_spec_is_refused(user):
    restore(RELEASES / "0.1.0", user)
    path = user.home.fleets / "watched" / "record.json"
    record = json.loads(path.read_text())
    record["spec"]["version"] = 99
    path.write_text(json.dumps(record))
    with pytest.raises(GpuTuiError, match="version 99, from a later release"):
        FleetFolder(user.home, "watched").load()


def test_each_line_of_an_earlier_journal_is_migrated(tmp_path, monkeypatch):
    def to_notes(line):
        return {"note": {"message": line["said"]}} if "said" in line else line

    monkeypatch.setattr(journal, "JOURNAL_FORMAT", Format((to_notes,)))
    path = tmp_path / "journal.jsonl"
    path.write_text('{"version": 1}\n{"said": "hello"}\n')
    assert journal.JournalReader(path).read()[1].note.message == "hello"
