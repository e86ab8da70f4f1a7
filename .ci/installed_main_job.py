"""The main job on an installed copy: its samples, catalog, themes, boot scripts and commands."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

from screen import opened

import gpu_tui
from gpu_tui.base.paths import Home
from gpu_tui.fleets.saved import samples


def run(*words):
    command = ["gpu-tui", "--sandbox", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


async def by_keys():
    async with opened(Home.locate(sandbox=True)) as screen:
        assert len(screen.app.available_themes) == 4
        await screen.step("N", "From a sample")
        await screen.press("G", "enter", "/", *"group-cpu", "enter")
        await screen.press(*["enter"] * 10)
        await screen.sees("y apply", "Highest price")
        await screen.step("l", "7 to create")
        await screen.step("y", "succeeded")
        await screen.step("escape", "deployed")
        await screen.step("e", "Edit gcp-group-cpu")


assert "site-packages" in gpu_tui.__file__
assert os.getuid() != 0
assert gpu_tui.__version__ in run("--version")
assert run("validate", *samples()).count("valid.") == len(samples()) >= 10
asyncio.run(by_keys())
run("scale", "gcp-group-cpu", "--min", 2, "--max", 4, "--yes")
nodes = json.loads(run("status", "gcp-group-cpu", "--json"))["nodes"]
assert [node["state"] for node in nodes] == ["ready", "ready"]
run("destroy", "gcp-group-cpu", "--yes")
assert json.loads(run("sandbox", "ls", "--json")) == []
assert (Path.home() / ".config/gpu-tui/profiles/gcp-group-cpu.toml").exists()
