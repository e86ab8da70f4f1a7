"""Records the README's film from the running app and the real engine, in a scratch sandbox.

    python -m scripts.recording

It needs what scripts/pictures.py needs. Waits are shortened; nothing else is edited.
"""

import asyncio
import io
import os
import time

from PIL import Image

from scripts.pictures import as_png, deploy_large_fleet, go_to, scratch_user, screenshot
from tests.screen import Screen, opened
from tests.user import ROOT, User

FRAME_S = 0.25
LONGEST_WAIT_S = 0.4  # for a frame during which the script only waits


class Film:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.frames: list[tuple[str, float]] = []  # each picture, and how long it stays
        self._text = ""

    def _take(self, seconds: float) -> None:
        self.screen.app.clear_notifications()
        self._text = self.screen.text
        self.frames.append((screenshot(self.screen), seconds))

    async def until(self, *texts: str, hold: float = 0.9) -> None:
        """Film each change until the texts are on the screen, and then hold that frame."""
        deadline = time.monotonic() + 120
        while not all(text in self.screen.words for text in texts):
            assert time.monotonic() < deadline, f"never saw {texts}:\n{self.screen.text}"
            await asyncio.sleep(FRAME_S)
            if self.screen.text != self._text:
                self._take(LONGEST_WAIT_S / 2)
        await self.screen.pilot.pause()
        self._take(hold)

    async def step(self, keys: str, *texts: str, hold: float = 0.9) -> None:
        await self.screen.press(*keys.split())
        await self.until(*texts, hold=hold)

    async def watch(self, seconds: int) -> None:
        for _ in range(seconds):
            await asyncio.sleep(1)
            self._take(LONGEST_WAIT_S)


async def record(user: User) -> list[tuple[str, float]]:
    async with opened(user.home) as screen:
        film = Film(screen)
        await screen.sees("64/64/64", "straggler")
        await film.until("Recent events", hold=2)
        await film.step("n", "What do you need?", "Cheapest")
        await film.step("down", hold=0.6)
        await film.step("enter 8", "How many GPUs")
        await film.step("enter down", "part of the world")
        await film.step("enter down", "Spot or on demand")
        await film.step("enter", "cheapest first", hold=2.5)
        await screen.press("a", *["enter"] * 4, *"tune")
        await film.step("enter", "y apply", hold=3)
        await film.step("y", "is ready", hold=3)
        await film.step("J", "New job on tune", hold=0.4)
        await screen.press(*"torchrun train.py")
        await film.until("train.py")
        await film.step("enter", "y start")
        await film.step("y", "epoch 2")
        await screen.press("q")
        await film.step("i", "python", hold=0.4)
        await film.watch(7)
        await film.step("q", "Fleets", "Job", hold=2.5)
        await go_to(screen, "pretrain")
        await film.step("enter", "▼▼▼", hold=1.5)
        await film.step("n", "straggler", hold=4)
    return film.frames


def main() -> None:
    with scratch_user() as user:
        deploy_large_fleet(user)
        os.environ["GPU_TUI_SANDBOX_DELAY"] = "1"
        frames = asyncio.run(record(user))
    pictures = [Image.open(io.BytesIO(as_png(svg))).convert("RGB") for svg, _ in frames]
    # One palette for all, so that a frame need hold only what has changed.
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width, height * len(pictures)))
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (0, number * height))
    palette = sheet.quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    durations = [round(seconds * 1000) for _, seconds in frames]
    target = ROOT / "docs" / "pictures" / "tour.gif"
    first.save(target, save_all=True, append_images=rest, duration=durations, loop=0)
    print(f"{len(frames)} frames, {sum(durations) / 1000:.0f} s, {target.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
