"""What a node is given to boot with, read by the programs that would read it there."""

import base64
import re
import shutil
import subprocess

import pytest
import yaml

from gpu_tui.operations.plan import planned_resources
from tests.clouds.drawing import AWKWARD_SCRIPT
from tests.specs import public_key, spec_of


def tool(name):
    return shutil.which(name) or pytest.skip(f"NO {name.upper()}: install Debian's package.")


def user_data(provider, kind="instances", **tables):
    """As the cloud receives it."""
    resources = planned_resources(spec_of(provider, kind, **tables))
    node = next(r["inputs"] for r in resources if r["name"] in ("node-0", "template"))
    if provider == "gcp":
        return node["metadata"]["user-data"]
    return base64.b64decode(node.get("metadatas", [node])[0]["userData"]).decode()


def files(document):
    return {
        file["path"]: base64.b64decode(file["content"]).decode()
        if file.get("encoding") == "b64"
        else file["content"]
        for file in yaml.safe_load(document)["write_files"]
    }


EVERYTHING = {
    "node": {"startup_script": AWKWARD_SCRIPT, "data_disk_gb": 50},
    "access": {"ssh_keys": [public_key(1), public_key(2)]},
}


@pytest.mark.parametrize(
    ("provider", "kind", "tables"),
    [
        ("gcp", "group", {"scale": {"min": 1, "max": 2, "metric": "gpu"}}),
        ("linode", "instances", EVERYTHING),
        ("ovh", "instances", EVERYTHING),
    ],
)
def test_cloud_init_accepts_it(tmp_path, provider, kind, tables):
    path = tmp_path / "user-data"
    path.write_text(user_data(provider, kind, **tables))
    command = [tool("cloud-init"), "schema", "--config-file", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Valid" in done.stdout) == (0, True), done.stdout + done.stderr


def test_shellcheck_accepts_its_scripts():
    written = files(user_data("linode", node={"data_disk_gb": 50}))
    scripts = [text for text in written.values() if text.startswith("#!")]
    assert len(scripts) == 2
    for script in scripts:
        done = subprocess.run([tool("shellcheck"), "-"], input=script.encode(), capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
@pytest.mark.parametrize("first_line", ["", "#!/usr/bin/env python3\n"])
def test_a_script_arrives_unchanged(provider, first_line):
    written = files(user_data(provider, node={"startup_script": first_line + AWKWARD_SCRIPT}))
    assert written["/etc/gpu-tui/startup"] == (first_line or "#!/bin/bash\n") + AWKWARD_SCRIPT


@pytest.fixture
def boot(tmp_path):
    """Runs a node's set-up in a folder, with every program that touches a machine recorded."""
    root, programs = tmp_path / "root", tmp_path / "bin"
    programs.mkdir()
    harmless = ("bash", "date", "grep", "mkdir", "sed", "timeout", "touch", "uname")
    recorded = ("apt-get", "chmod", "curl", "id", "lspci", "sleep", "systemctl", "usermod")
    disks = ("blockdev", "mkfs.ext4", "mount", "resize2fs")
    for name in harmless:
        (programs / name).symlink_to(shutil.which(name))
    bodies = dict.fromkeys((*recorded, *disks, "nvidia-ctk"), "") | {
        "modprobe": f"touch {root}/loaded",
        "nvidia-smi": f"test -e {root}/loaded",
        "mountpoint": "false",
        "blkid": 'exit "$BLKID"',
    }
    for name, body in bodies.items():
        (programs / name).write_text(f'#!/bin/sh\necho "{name} $*" >>{root}/calls\n{body}\n')
        (programs / name).chmod(0o755)

    def run(document, script="setup", blkid=0):
        for folder in ("etc/apt/apt.conf.d", "var/log"):
            (root / folder).mkdir(parents=True)
        for path, text in files(document).items():
            text = re.sub(r"/etc/|/var/|/dev/disk/|(?<= )/data\b", rf"{root}\g<0>", text)
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755)
        variables = {"PATH": str(programs), "BLKID": str(blkid)}
        subprocess.run([root / "etc/gpu-tui" / script], env=variables, timeout=60)
        stage = root / "var/lib/gpu-tui/stage"
        return stage.exists() and stage.read_text().strip(), (root / "calls").read_text()

    return run


@pytest.mark.parametrize(("gpu", "package"), [("V100", "580-server "), ("L4", "580-server-open ")])
def test_set_up_installs_the_module_for_the_gpu_then_runs_the_script(boot, gpu, package):
    stage, calls = boot(user_data("gcp", node={"gpu": gpu, "startup_script": "id mine"}))
    steps = [f"nvidia-headless-{package}", "docker.io", "nvidia-ctk runtime configure", "id mine"]
    assert stage == "done"
    assert sorted(steps, key=calls.index) == steps


def test_a_failing_script_shows_as_a_failed_set_up(boot):
    assert boot(user_data("gcp", node={"startup_script": "exit 3"}))[0] == "failed"


def test_a_node_made_after_the_data_disks_were_removed_still_finishes(boot):
    deployed = spec_of("linode", node={"data_disk_gb": 50})
    stage, calls = boot(user_data("linode", deployed=deployed))
    assert stage == "done"
    assert "mountpoint" not in calls


@pytest.mark.parametrize(("blkid", "formats"), [(2, True), (0, False), (4, False), (8, False)])
def test_only_a_blank_data_disk_is_formatted(boot, tmp_path, blkid, formats):
    disk = tmp_path / "root/dev/disk/by-id/google-data"
    disk.parent.mkdir(parents=True)
    disk.touch()
    _, calls = boot(user_data("gcp", node={"data_disk_gb": 50}), "data-disk", blkid)
    assert ("mkfs" in calls) == formats
    assert f"mount {disk} {tmp_path}/root/data" in calls
