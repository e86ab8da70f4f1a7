"""Saves a sandbox home under tests/releases/, for every later release to open. Run once per
release: `python -m scripts.save_release_home`."""

import json
import shutil
import tempfile
from pathlib import Path

from gpu_tui import __version__
from gpu_tui.fleets.saved import samples
from gpu_tui.operations.worker.specs import author
from tests.user import ROOT, User, wait_until

NOT_STATE = ("cache", "*.lock", "lock", "*.log", "*.pid", "*.bak", "*.attrs", "backups", "history")


def fill(user: User) -> None:
    for sample in samples():
        user.save(sample.stem).write_text(sample.read_text())
        user.run("up", sample.stem, "--yes")
    user.run("stop", "gcp-workbench", "--yes")
    for cloud in ("linode", "ovh"):
        user.up(f"{cloud}-data", cloud, scale={"count": 1}, node={"data_disk_gb": 20})
    for gpus in (4, 1):  # its node outlasts the change
        user.up("resized", "gcp", "group", node={"gpus": gpus}, scale={"count": 1})
    user.up("watched", "linode", "group", limits={"expires_after": "3650d"})
    user.run("extend", "watched", "3650d")
    wait_until((user.home.fleets / "watched" / "watch.json").exists)
    user.up("gone")
    user.run("destroy", "gone", "--yes")
    user.save("never-deployed", "gcp")


def anonymous(text: str) -> str:
    """Without the login and the source paths of the machine that made it."""

    def without_paths(table: dict) -> dict:
        return {k: v for k, v in table.items() if k not in ("sourcePosition", "stackTrace")}

    return json.dumps(json.loads(text.replace(author(), "user@host"), object_hook=without_paths))


def main() -> None:
    target = ROOT / "tests" / "releases" / __version__
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch), GPU_TUI_SANDBOX_DELAY="0")
        try:
            fill(user)
        finally:
            user.end_background_processes()
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns(*NOT_STATE))
    for path in target.rglob("*.json"):
        path.write_text(anonymous(path.read_text()))


if __name__ == "__main__":
    main()
