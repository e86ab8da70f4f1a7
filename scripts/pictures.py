"""Makes the manual's pictures from the running app, in a scratch sandbox.

    python -m scripts.pictures             the manual's, into docs/pictures/
    python -m scripts.pictures --all DIR   every screen, light and dark, at both sizes

Needs Debian's librsvg2-bin, fonts-firacode and fonts-dejavu-core.
"""

import argparse
import asyncio
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_tui.fleets.saved import samples
from gpu_tui.sandbox import console
from tests.screen import Screen, opened
from tests.user import ROOT, User

IN_THE_MANUAL = {
    "deployed", "fleets", "wizard", "review", "fleet", "map", "job", "offers", "editor", "search",
}  # fmt: skip
SCRIPT = "#!/bin/sh\npip install torch==2.12.0\nmkdir -p /data/runs\n"
THEMES = ("light", "dark")
SIZES = ((80, 24), (200, 50))


def screenshot(screen: Screen) -> str:
    return screen.app.export_screenshot(title="gpu-tui --sandbox")


def as_png(svg: str) -> bytes:
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # they name remote files
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return subprocess.check_output(["rsvg-convert"], input=svg.encode())


@contextmanager
def scratch_user() -> Iterator[User]:
    os.environ.pop("NO_COLOR", None)
    os.environ |= {"COLORTERM": "truecolor", "GPU_TUI_SANDBOX_DELAY": "0"}
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch))
        try:
            yield user
        finally:
            user.end_background_processes()


def deploy_large_fleet(user: User) -> None:
    """Deploy 64 busy nodes of 8 GPUs, one of them a straggler."""
    large = {"node": {"gpu": "H100", "gpus": 8}, "scale": {"count": 64}}
    user.up("pretrain", "gcp", limits={"expires_after": "12h"}, **large)
    console.set_load(user.cloud_folder, "pretrain", 97)
    console.set_node_load(user.cloud_folder, "pretrain", user.record("pretrain").nodes[27].name, 41)


class Camera:
    def __init__(self, screen: Screen, folder: Path, everything: bool) -> None:
        self._screen, self._folder, self._everything = screen, folder, everything

    async def take(self, name: str) -> None:
        app, pilot = self._screen.app, self._screen.pilot
        app.clear_notifications()
        if not self._everything:
            await pilot.pause()
            if name in IN_THE_MANUAL:
                self._save(name)
            return
        for size in reversed(SIZES):
            await pilot.resize_terminal(*size)
            for theme in THEMES:
                app.theme = theme
                await pilot.pause(0.1)
                self._save(f"{name}-{size[0]}-{theme}")

    def _save(self, name: str) -> None:
        (self._folder / f"{name}.png").write_bytes(as_png(screenshot(self._screen)))


async def first_start(user: User, folder: Path, everything: bool) -> None:
    async with opened(user.home) as screen:
        await screen.sees("First steps")
        await Camera(screen, folder, everything).take("empty")


async def go_to(screen: Screen, name: str) -> None:
    """Put the list's cursor on a fleet."""
    await screen.press("/", *f"{name} ", "enter", "escape")


async def tour_of_sizes(screen: Screen, camera: Camera) -> None:
    for name, ready, picture in (("solo", "1 ready", "one-node"), ("pretrain", "▼▼▼", "map")):
        await go_to(screen, name)
        await screen.sees("Recent events")
        await camera.take(f"{picture}-list")
        await screen.step("enter", ready, "GPU 0")
        await screen.press("n")
        await camera.take(picture)
        await screen.press("escape")


async def tour(user: User, folder: Path, everything: bool) -> None:
    async with opened(user.home) as screen:
        camera = Camera(screen, folder, everything)
        await screen.step("N", "Where should it run?")
        await screen.step("enter", "What kind")
        await screen.press("down")
        await screen.step("enter", "Which GPU?")
        await camera.take("by-hand")
        await screen.press("enter", "enter", "enter", "2", "enter", "down", "enter")
        await screen.sees("Between which sizes?")
        await camera.take("bounds")
        await screen.press("enter", "enter", "enter", *"trainers")
        await screen.step("enter", "y apply")
        await screen.step("y", "5 of 7", "creating 1s")
        await camera.take("deploy")
        await screen.sees("installing the driver")
        await camera.take("booting")
        await screen.sees("is ready")
        await camera.take("deployed")
        await screen.step("escape", "Fleets", "deployed")
        await tour_of_sizes(screen, camera)
        await screen.step("o", "Per GPU↑")
        await screen.press("/", *"h100", "enter")
        await camera.take("offers")
        await screen.press("escape", "escape")
        await screen.step("$", "Per day")
        await camera.take("costs")
        await screen.press("escape")
        await go_to(screen, "lab")
        await screen.step("enter", "3 ready")
        for load in (20, 35, 55, 80, 90, 97, 62, 94, 96, 97):
            console.set_load(user.home.sandbox_cloud, "lab", load)
            await screen.sees(f"GPU use {load}%")
        await camera.take("fleet")
        await screen.step("escape", "Recent events", "97%")
        await camera.take("fleets")
        await screen.press(":", *"pretrain 2")
        await screen.sees("Node pretrain")
        await camera.take("palette")
        await screen.step("escape", "Fleets")
        await screen.step("enter", "3 ready")
        await tour_of_a_job(screen, camera)
        await screen.step("e", "Edit lab")
        await camera.take("form")
        await screen.press(*["down"] * 8, "enter", "down", "down")
        await screen.sees("+$0.45/h")
        await screen.stops_seeing("…")
        await camera.take("editor")
        await screen.press("escape", "escape")
        profile = user.home.profiles / "lab.toml"
        profile.write_text(profile.read_text().replace("torch==2.12.0", "torch==2.13.0"))
        await screen.step("u", "y apply")
        await camera.take("review")
        await screen.step("escape", "3 wanted")
        await screen.step("ctrl+d", "y apply")
        await screen.step("y", "Type the fleet's name")
        await camera.take("destroy")
        await screen.press("escape")
        await screen.step("escape", "3 wanted")
        console.set_fault(user.home.sandbox_cloud, "quota")
        await screen.step("s", "How many nodes?")
        await screen.press("4")
        await screen.step("enter", "y apply")
        await screen.step("y", "now has 3 nodes")
        await camera.take("failed")
        await screen.step("?", "Keys")
        await camera.take("keys")
        await screen.press("escape", "escape", "escape")
        await tour_of_a_search(user, screen, camera)


async def tour_of_a_job(screen: Screen, camera: Camera) -> None:
    await screen.step("J", "New job on lab")
    await screen.press(*"torchrun train.py", *["down"] * 4, *"out/")
    await camera.take("job-form")
    await screen.step("enter", "y start")
    await camera.take("job-review")
    await screen.step("y", "2: epoch 3: 5")
    await camera.take("job")
    await screen.step("K", "Cancel job")
    await screen.step("y", "was cancelled", "Estimated")  # the toast, or it covers a later picture
    await screen.press("escape")
    await screen.step("6", "cancelled")
    await camera.take("jobs")
    await screen.press("1")


async def tour_of_a_search(user: User, screen: Screen, camera: Camera) -> None:
    console.set_fault(user.home.sandbox_cloud, "none")
    console.set_fault(user.home.sandbox_cloud, "stockout")
    os.environ["GPU_TUI_SANDBOX_DELAY"] = "0"
    await screen.step("n", "What do you need?", "Cheapest")
    await camera.take("need")
    await screen.press("down", "enter", "8", "enter", "down", "enter", "enter")
    await screen.sees("cheapest first", "Price of")
    await camera.take("wizard")
    await screen.press("space", "/", *"west4-a 8×A100-40GB", "enter", "space", "enter")
    await screen.press("down", "down", "down", *["enter"] * 4, *"train")
    await screen.step("enter", "Highest price", "y apply")
    await camera.take("candidates")
    await screen.step("y", "Next round in", "+ $5,668/h")
    await camera.take("search")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="DIR")
    everything = parser.parse_args().all
    folder = everything or ROOT / "docs" / "pictures"
    folder.mkdir(parents=True, exist_ok=True)
    with scratch_user() as user:
        asyncio.run(first_start(user, folder, bool(everything)))
        user.up("lab", scale={"count": 3}, node={"data_disk_gb": 100, "startup_script": SCRIPT})
        user.up("solo", scale={"count": 1})
        for sample in samples():
            if sample.stem in ("gke-spot", "ovh-fleet"):
                (user.home.profiles / sample.name).write_text(sample.read_text())
        user.run("up", "ovh-fleet", "--yes")
        deploy_large_fleet(user)
        os.environ["GPU_TUI_SANDBOX_DELAY"] = "4"
        asyncio.run(tour(user, folder, bool(everything)))


if __name__ == "__main__":
    main()
