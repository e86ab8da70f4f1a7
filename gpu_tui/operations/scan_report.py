"""What a scan found, with prices and next steps, for the command line and the app alike."""

import shlex
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from gpu_tui.base.paths import Home
from gpu_tui.base.text import money, pluralize
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.registry import cloud_named
from gpu_tui.clouds.scan import Labelled, Scanner
from gpu_tui.fleets.pricing import add
from gpu_tui.operations.backends import scanner
from gpu_tui.operations.scan import Scan, place_title
from gpu_tui.planning.lost import LostFleet
from gpu_tui.profiles.toml_out import edited

Tone = Literal["", "bold", "muted", "warning", "error"]
Line = tuple[str, Tone]


class Row(Struct, frozen=True):
    """A lost resource, as `scan --json` prints it."""

    provider: str
    location: str
    name: str
    hourly: float | None
    currency: str
    type: str
    id: str
    project: str | None
    fleet_id: str
    machine: str | None
    size_gb: int | None
    stopped: bool
    by_name_only: bool


def _scanner(home: Home, fleet: LostFleet) -> Scanner:
    found = scanner(home, cloud_named(fleet.provider))
    assert found
    return found


def rows(home: Home, catalog: Catalog, fleet: LostFleet) -> list[Row]:
    offers, hourly = catalog.offers(fleet.provider), _scanner(home, fleet).hourly
    return [
        Row(
            provider=fleet.provider,
            location=item.location,
            name=item.name,
            hourly=hourly(item, offers),
            currency=offers[0].currency,
            type=item.role,
            id=item.id,
            project=fleet.project or None,
            fleet_id=fleet.id,
            machine=item.machine.type if item.machine else None,
            size_gb=item.size_gb,
            stopped=item.is_off,
            by_name_only=item.by_name_only,
        )
        for item in fleet.items
    ]


def coverage(scan: Scan) -> Iterator[Line]:
    """Yield what was scanned, and what was not."""
    if scan.scanned:
        yield f"Scanned: {', '.join(scan.scanned)}.", "muted"
    if scan.skipped:
        yield f"Not scanned, no credentials: {', '.join(scan.skipped)}.", "warning"
    yield from ((problem, "error") for problem in scan.problems)
    if scan.problems:
        yield "INCOMPLETE: more may be billing than is listed.", "error"
    elif not scan.scanned:
        yield "NOTHING WAS SCANNED. `gpu-tui doctor` says how to log in.", "error"


def findings(home: Home, catalog: Catalog, scan: Scan) -> Iterator[Line]:
    """Yield each lost fleet with its resources, and how to adopt it or delete it."""
    if scan.is_complete and not scan.lost:
        yield "No lost fleet in what was scanned.", ""
    taken = set(scan.deployed)
    for fleet in scan.lost:
        # The printed `destroy` must not reach a namesake. A final _ changes no resource's name.
        name = fleet.name
        while name in taken:
            name += "_"
        taken.add(name)
        yield from _resources(fleet, rows(home, catalog, fleet))
        yield from _adoption(home, fleet, name)
        yield from _deletion(home, fleet)
        yield "", ""
    if scan.lost:
        count = pluralize(len(scan.lost), "fleet")
        yield (
            f"{count} not tracked on this computer. Nothing was changed. Prices are estimates.",
            "bold",
        )
        yield "A teammate may be using one, with its state on their computer: ask first.", "warning"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _resources(fleet: LostFleet, priced: list[Row]) -> Iterator[Line]:
    currency, where = priced[0].currency, place_title(cloud_named(fleet.provider), fleet.project)
    known = [row.hourly for row in priced if row.hourly is not None]
    total = money(add(row.hourly for row in priced), currency)
    if len(known) < len(priced) and any(known):
        total = f"more than {money(add(known), currency)}"
    yield _one_line(f"{fleet.name} (id {fleet.id}) on {where}, per hour: {total}"), "bold"
    cells = [
        [
            _one_line(cell)
            for cell in (i.role, i.name, i.location, _about(i), money(r.hourly, currency))
        ]
        for i, r in zip(fleet.items, priced, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield from ((f"  {'  '.join(map(str.ljust, row, widths))}".rstrip(), "") for row in cells)
    if any(item.by_name_only for item in fleet.items):
        yield "  Only the names suggest a fleet: no label confirms it.", "warning"


def _about(item: Labelled) -> str:
    if item.role == "disk":
        return f"{item.size_gb} GB" if item.size_gb else ""
    if item.role != "machine":
        return "remakes its machines"
    machine = item.machine
    said = [machine.type, machine.gpu_label if machine.gpu else ""] if machine else ["unknown"]
    said += [machine.pricing] if machine and machine.pricing != "on-demand" else []
    return " ".join([*said, "stopped" if item.is_off else ""])


def _profile_text(fleet: LostFleet, name: str) -> str:
    """Return a profile with all that the cloud tells of the fleet. It may lack the GPU."""
    maker, disks = fleet.maker, fleet.by_slot("disk").values()
    first = maker or next(iter(fleet.by_slot("machine").values()), None) or next(iter(disks))
    keys: dict[str, Any] = {"name": name, "provider": fleet.provider, "kind": fleet.kind}
    keys["location"] = first.location
    if machine := first.machine:
        keys |= {"node.gpu": machine.gpu, "node.gpus": machine.gpus, "node.machine": machine.type}
        keys["node.pricing"] = None if machine.pricing == "on-demand" else [machine.pricing]
        keys["node.disk_gb"] = machine.disk_gb
    keys["node.data_disk_gb"] = max((disk.size_gb or 0 for disk in disks), default=None)
    if maker and maker.bounds:
        keys["scale.min"], keys["scale.max"] = maker.bounds
    else:
        keys["scale.count"] = len(fleet.slots) or (maker and maker.size) or len(fleet.machines) or 1
    keys[f"{fleet.provider}.project"] = fleet.project
    return edited("", {key: value for key, value in keys.items() if value not in (None, "")})


def _adoption(home: Home, fleet: LostFleet, name: str) -> Iterator[Line]:
    if not fleet.prefix:
        yield "  It cannot be adopted: no profile would make resources of these names.", ""
        return
    path, text = f"{name}.toml", _profile_text(fleet, name)
    lacking = "" if "\ngpu = " in text else ", with a node.gpu that is sold there"
    if name != fleet.name:
        yield f"  Another fleet is named {fleet.name}, so this one must be {name}.", "warning"
    yield f"  To adopt it, take its own profile, or save this as {path}{lacking}:", ""
    yield from ((f"    {line}", "muted") for line in text.splitlines() if line)
    yield "  Then run:", ""
    yield f"    {home.command(shlex.join(['recover', path, '--adopt', fleet.id]))}", ""
    data = " --delete-data" if fleet.by_slot("disk") else ""
    yield "  To delete all of it, adopt it and run:", ""
    yield f"    {home.command(shlex.join(['destroy', name]))}{data}", ""


def _deletion(home: Home, fleet: LostFleet) -> Iterator[Line]:
    """Yield the cloud's own commands. A group's or cluster's machines go with it."""
    if any(item.by_name_only for item in fleet.items):
        return
    lead = "Or delete only what bills" if fleet.prefix else "To delete it"
    yield f"  {lead}, with all that is on its disks:", ""
    command = _scanner(home, fleet).delete_command
    for item in fleet.items:
        if not (fleet.maker and item.role == "machine"):
            yield f"    {shlex.join(command(fleet.project, item))}", ""
