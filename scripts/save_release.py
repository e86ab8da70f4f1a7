"""Saves what a release promises under tests/releases/NAME/, for every later one to be held to.

Run once per release, on the released commit: `python -m scripts.save_release NAME`.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from gpu_tui.base.files import locked
from gpu_tui.fleets.record import this_host
from gpu_tui.fleets.saved import samples
from gpu_tui.operations.worker.actions.base import author
from gpu_tui.operations.worker.engine.snapshot import Snapshot
from tests.interface import commands, json_keys, profile_keys, urns
from tests.released import HOME_MARK, HOST_MARK, RELEASES
from tests.specs import SHAPES, profile_text, public_key
from tests.trouble import Gate, crash, fails
from tests.user import User, wait_until

NOT_STATE = (
    "cache", "*.lock", "lock", "*.log", "*.pid", "*.bak", "*.attrs", "backups", "*.checkpoint.json",
    "reserve", "state.last", "*.tmp", "watch.release", "followed",
)  # fmt: skip
ACCESS = {"allow_from": ["203.0.113.0/24"]}
LOGINS = {"ssh_keys": [public_key(1)], "ports": [{"port": 8888, "from": ["0.0.0.0/0"]}]}


def deploy_healthy_fleets(user: User) -> None:
    for sample in samples():
        user.save(sample.stem).write_text(sample.read_text())
        user.run("up", sample.stem, "--yes")
        if user.record(sample.stem).deadline:  # or it would be overdue in tomorrow's tests
            user.run("extend", sample.stem, "3650d")
    for cloud, kind in SHAPES:
        access = ACCESS if kind == "kubernetes" and cloud != "gcp" else ACCESS | LOGINS
        node = {"data_disk_gb": 20} if kind == "instances" else {}
        user.up(f"{cloud}-{kind}-plain", cloud, kind, node=node, access=access, labels={"a": "b"})
    for kind in ("instances", "kubernetes"):
        user.up(f"h100-{kind}", "gcp", kind, node={"gpu": "H100", "gpus": 8})
    user.up("linode-single", "linode", scale={"count": 1})
    user.up("watched", "linode", "group", limits={"expires_after": "3650d"})
    user.run("extend", "watched", "3650d")
    wait_until((user.home.fleets / "watched" / "watch.json").exists)


def deploy_other_states(user: User) -> None:
    user.run("stop", "gcp-workbench", "--yes")
    for gpus in (4, 1):  # its node outlasts the change
        user.up("resized", "gcp", "group", node={"gpus": gpus}, scale={"count": 1})
    user.up("regional", "gcp", "group", location="us-central1")
    user.up("searched", "gcp", location="europe", node={"pricing": ["spot", "on-demand"]})
    for name, action in (("parked", "park"), ("shelved", "stop")):
        user.up(name, "ovh", node={"data_disk_gb": 20})
        user.run(action, name, "--yes")
    user.up("gone")
    user.run("destroy", "gone", "--yes")
    user.save("never-deployed", "gcp")
    user.save("half-done", "gcp", scale={"count": 3})
    machines = len(user.things(":Instance")) + len(user.things(":CloudInstance"))
    fails(user, "quota", "up", "half-done", allow=machines + 2)
    user.save("killed", "ovh")
    Gate(user).reach("up", "killed")
    crash(user, "killed")


def deploy_from_a_repository(user: User) -> None:
    """Leave a linked profile with its script in a file, a copied one, and a job that has ended."""
    (repository := user.home.data / "repository").mkdir()
    (repository / "setup.sh").write_text("#!/bin/sh\necho ready\n")
    (repository / "linked.toml").write_text(profile_text(node={"startup_script_file": "setup.sh"}))
    (repository / "copied.toml").write_text(profile_text("ovh"))
    user.run("up", repository / "linked.toml", "--link", "--yes")
    (link := user.home.profiles / "linked.link").unlink()
    link.symlink_to("../repository/linked.toml")  # so that the home can be moved
    user.run("up", repository / "copied.toml", "--yes")
    user.run("run", "copied", "--yes", "--", "true")


def deploy_unwatched_fleets(user: User) -> None:
    """Leave one fleet to expire, and put one in a shared backend."""
    user.up("overdue", limits={"expires_after": "1s"})
    backend = user.home.data / "team"
    backend.mkdir()
    user.home.config_file.write_text(f'[sandbox]\nbackend = "file://{backend}"\n')
    user.up("shared", "gcp")


def revision(stack: Path) -> str:
    return Snapshot(
        True, 3, json.loads(stack.read_text())["checkpoint"].get("latest") or {}
    ).revision


def anonymise(home: Path, made_in: Path) -> None:
    """Take out the login, the host and the paths of the machine that made the home."""

    def without_paths(table: dict) -> dict:
        private = ("sourcePosition", "stackTrace", "environment", "username")
        return {key: value for key, value in table.items() if key not in private}

    stacks = list(home.glob("**/.pulumi/stacks/*/*.json"))
    before = [revision(stack) for stack in stacks]
    for path in home.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".toml"):
            text = path.read_text().replace(author(), "user@host").replace(str(made_in), HOME_MARK)
            text = text.replace(f'"{this_host()}"', f'"{HOST_MARK}"')
            text = text.replace(sys.prefix, "venv").replace(sys.base_prefix, "python")
            text = text.replace(str(Path.cwd()), HOME_MARK)  # where a job's results would go
            if path.suffix == ".json":
                text = json.dumps(json.loads(text, object_hook=without_paths))
            path.write_text(text)
    with closing(sqlite3.connect(home / "sandbox/cloud/cloud.sqlite", isolation_level=None)) as db:
        renaming = "UPDATE settings SET value = replace(value, ?1, ?2) WHERE instr(value, ?1)"
        db.execute(renaming, (author(), "user@host"))
        db.execute("VACUUM")
    for stack, old in zip(stacks, before, strict=True):  # a record names the state that it is of
        record = home / "sandbox" / "fleets" / stack.stem / "record.json"
        record.write_text(record.read_text().replace(old, revision(stack)))


def main() -> None:
    target = RELEASES / sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch, "home"), GPU_TUI_SANDBOX_DELAY="0")
        try:
            deploy_healthy_fleets(user)
            deploy_from_a_repository(user)
            deploy_other_states(user)
            user.end_background_processes()
            with locked(user.home.state / "watch.lock"):  # so that no watcher starts
                deploy_unwatched_fleets(user)
        finally:
            user.end_background_processes()
        left_out = shutil.ignore_patterns(*NOT_STATE)
        shutil.copytree(user.home.data, target, symlinks=True, ignore=left_out)
        anonymise(target, user.home.data)
        promised = {
            "states": {f["name"]: f["state"] for f in user.json("--read-only", "list")},
            "urns": urns(user),
            "commands": commands(),
            "json": json_keys(user),
            "profile": profile_keys(),
        }
        user.end_background_processes()
    (target / "promised.json").write_text(json.dumps(promised, indent=1) + "\n")


if __name__ == "__main__":
    main()
