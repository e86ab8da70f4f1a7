"""Which GPUs stand out, and how nodes are drawn at any size."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import Inventory, Node
from gpu_tui.nodes.nvidia import Gpu
from gpu_tui.nodes.probe import Reading
from gpu_tui.nodes.usage import GpuProcess, Space
from gpu_tui.ui.live.gauges import bar, columns
from gpu_tui.ui.live.gpu_map import Grid, gpu_map
from gpu_tui.ui.live.node_card import card
from gpu_tui.ui.live.node_view import boot_stage, node_views
from gpu_tui.ui.monitor import FleetMonitor
from gpu_tui.ui.widgets.lines import length
from tests.specs import spec_of

SPEC = spec_of("gcp", node={"gpu": "H100", "gpus": 8}, scale={"count": 64})
NODES = tuple(Node(f"lab-abc234-{rank}", str(rank), f"192.0.2.{rank}") for rank in range(64))


def reading(node, uses=(95,) * 8, **facts):
    gpus = (
        Gpu(i, "H100", "", "580", use, 70_000, 81_920, 71, 612, 700) for i, use in enumerate(uses)
    )
    return replace(Reading(node, "ready", gpus=tuple(gpus)), **facts)


def text(lines):
    return "\n".join("".join(piece for piece, _ in line) for line in lines)


@pytest.fixture
def monitor(user):
    record = Record(name="lab", state="deployed", spec=SPEC, inventory=Inventory(NODES, 64))
    made = FleetMonitor(user.home, record, lambda: None)
    made.inventory = record.inventory
    return made


async def answer(monitor, **by_rank):
    async def read(record, nodes):
        for node in nodes:
            yield by_rank.get(f"n{node.id}") or reading(node)

    monitor._answered.clear()
    await monitor._ask_nodes(0, read)
    return node_views(monitor)


async def test_512_gpus_fit_80x24_and_a_straggler_and_a_lost_gpu_stand_out(monitor):
    slow = reading(NODES[17], (95, 95, 95, 40, 95, 95, 95, 95))
    short = reading(NODES[40], (95,) * 7, state="GPU missing")
    views = await answer(monitor, n17=slow, n40=short, n63=Reading(NODES[63], "unknown"))
    lines = gpu_map(views, Grid.of(views, 77))
    drawn = text(lines)
    assert len(lines) <= 13
    assert max(length(line) for line in lines) <= 78  # the last cell is a space
    assert "17 ■■■▼■■■■" in drawn
    assert "40 ■■■■■■■✗" in drawn
    assert "63 ????????" in drawn
    assert drawn.count("■") == 512 - 1 - 1 - 8
    assert [view.state for view in views if view.needs_attention] == [
        "ready, straggler",
        "GPU missing",
    ]


async def test_one_low_sample_is_no_straggler_and_an_idle_fleet_has_none(monitor):
    await answer(monitor)
    dip = reading(NODES[3], (0,) * 8)
    assert (await answer(monitor, n3=dip))[3].state == "ready"
    assert (await answer(monitor, n3=dip))[3].state == "ready, straggler"
    idle = {f"n{node.id}": reading(node, (0,) * 8) for node in NODES[1:]}
    await answer(monitor, **idle)
    assert not any(view.needs_attention for view in await answer(monitor, **idle))


async def test_a_node_that_stops_answering_does_not_pass_for_live(monitor, monkeypatch):
    await answer(monitor)
    now, asked = time.monotonic(), asyncio.Event()

    async def all_but_one(record, nodes):
        for node in (*nodes[:5], *nodes[6:]):
            yield reading(node, (0,) * 8)
        asked.set()
        await asyncio.Event().wait()

    clock = SimpleNamespace(monotonic=lambda: now + 20)  # as after a shell
    monkeypatch.setattr("gpu_tui.ui.monitor.time", clock)
    asking = asyncio.create_task(monitor._ask_nodes(3, all_but_one))
    await asked.wait()
    assert node_views(monitor)[5].state == "ready"
    clock.monotonic = lambda: now + 23
    views = node_views(monitor)
    assert (monitor.use, monitor.tally) == (0, "64 wanted, 64 running, 63 ready, 1 being asked")
    asking.cancel()
    assert views[5].state == "ready, no answer for 20s"
    assert " 5 ????????" in text(gpu_map(views, Grid.of(views, 77)))


async def test_a_card_has_every_figure_and_keeps_the_slow_gpu_where_room_is_short(monitor):
    facts = {
        "cpu": 12.0,
        "ram": Space("RAM", 1024, 4096),
        "disks": (Space("/", 95, 100), Space("/data", 10, 100)),
        "processes": (GpuProcess(6, 4121, "/usr/bin/python\x1b[2J", "bob", 2048),),
    }
    view = (await answer(monitor, n0=reading(NODES[0], (95,) * 6 + (10, None), **facts)))[0]
    for width in (69, 77, 96, 140):
        lines = card(view, width, 9, has_cursor=True, is_selected=False)
        assert [length(line) for line in lines] == [width] * 9
    narrow = " ".join(text(card(view, 77, 3, has_cursor=False, is_selected=False)).split())
    assert "CPU 12% RAM 25% disk 95% data 10%" in narrow
    assert "GPU 6 ■······ 10% ■■■■■■· 68/80 GiB 71°C 612 W" in narrow
    assert "GPU 7 ? " in narrow
    wide = text(card(view, 140, 9, has_cursor=False, is_selected=False))
    assert r"python\x1b[2J 4121 bob 2.0 GiB" in wide
    assert "612/700 W" in wide


@pytest.mark.parametrize(
    ("facts", "stage"),
    [
        ({"state": "unreachable"}, "waiting for SSH"),
        (
            {"state": "driver installing", "stage": "driver", "installing": True},
            "installing the driver",
        ),
        ({"stage": "containers", "installing": True}, "installing Docker"),
        ({"stage": "startup-script"}, "ready, running the start-up script"),
        ({"state": "GPU missing", "stage": "done"}, "GPU missing"),
    ],
)
async def test_boot_stages(monitor, facts, stage):
    assert boot_stage((await answer(monitor, n0=reading(NODES[0], **facts)))[0]) == stage


def test_bars_and_charts_tell_unknown_from_zero_and_zero_from_little():
    drawn = [text([bar(percent, 4)]) for percent in (None, 0, 1, 50, 100)]
    assert drawn == ["    ", "····", "■···", "■■··", "■■■■"]
    assert columns([None, 0, 1, 50, 100], 100, 1) == [" ▁▂▅█"]
