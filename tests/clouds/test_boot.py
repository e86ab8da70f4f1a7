"""What a node is given to boot with, read by the programs that would read it there."""

import base64
import re
import shutil
import subprocess

import pytest

from gpu_tui.operations.plan import planned_resources
from tests.clouds.drawing import AWKWARD_SCRIPT
from tests.clouds.machine import ARMORED_KEY, DRIVER, KEY, Machine, files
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


EVERYTHING = {
    "node": {"startup_script": AWKWARD_SCRIPT, "data_disk_gb": 50},
    "access": {"ssh_keys": [public_key(1), public_key(2)]},
}


@pytest.mark.slow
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
    assert len(scripts) == 3
    for script in scripts:
        done = subprocess.run([tool("shellcheck"), "-"], input=script.encode(), capture_output=True)
        assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
@pytest.mark.parametrize("first_line", ["", "#!/usr/bin/env python3\n"])
def test_a_script_arrives_unchanged(provider, first_line):
    written = files(user_data(provider, node={"startup_script": first_line + AWKWARD_SCRIPT}))
    assert written["/etc/gpu-tui/startup"] == (first_line or "#!/bin/bash\n") + AWKWARD_SCRIPT


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def boot(machine):
    """Runs one of a node's scripts, and returns the set-up's stage and the recorded calls."""

    def run(document, script="setup", blkid=0):
        machine.write(document)
        machine.run(script, blkid)
        stage = machine.path("/var/lib/gpu-tui/stage")
        return stage.exists() and stage.read_text().strip(), machine.calls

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


@pytest.mark.parametrize(
    ("provider", "kind", "bytes_in_0_1_0"),
    [
        ("gcp", "instances", 6191),
        ("gcp", "group", 5068),
        ("linode", "instances", 6137),
        ("linode", "group", 4982),
        ("ovh", "instances", 6253),
        ("ovh", "group", 5100),
    ],
)
def test_user_data_is_no_longer_than_in_the_first_release(provider, kind, bytes_in_0_1_0):
    spec = spec_of(provider, kind, node={"startup_script": "true"})
    assert len(spec.user_data.encode()) <= bytes_in_0_1_0


@pytest.mark.parametrize(("kind", "longest_in_0_1_0"), [("instances", 7689), ("group", 8556)])
def test_the_longest_script_that_linode_took_still_fits(kind, longest_in_0_1_0):
    document = user_data("linode", kind, node={"startup_script": "#" * longest_in_0_1_0})
    assert len(document.encode()) <= 16384


@pytest.mark.parametrize("has_driver", [False, True])
def test_persistence_mode_is_on_now_and_after_a_reboot(boot, machine, has_driver):
    if has_driver:
        machine.put("/loaded", "")
    stage, calls = boot(user_data("gcp"))
    assert stage == "done" and "nvidia-smi -pm 1" in calls
    assert "systemctl enable --no-reload gpu-tui-persistence.service" in calls
    unit = machine.path("/etc/systemd/system/gpu-tui-persistence.service")
    assert "nvidia-smi -pm 1\n" in unit.read_text()
    verified = subprocess.run([tool("systemd-analyze"), "verify", unit], capture_output=True)
    assert (verified.returncode, b"gpu-tui" in verified.stderr) == (0, False), verified.stderr
    assert "fabricmanager" not in calls


def test_unattended_upgrades_leave_the_kernel_and_the_driver_alone(boot, machine):
    machine.stub("apt-get", "false")  # the hold is in place before anything is installed
    boot(user_data("gcp"))
    (settings,) = machine.path("/etc/apt/apt.conf.d").iterdir()
    command = [tool("apt-config"), "-c", settings, "dump", "--format", "%v%n"]
    listed = subprocess.check_output([*command, "Unattended-Upgrade::Package-Blacklist"], text=True)
    packages = ["linux-image-gcp", "linux-generic", "libnvidia-compute-580", "nvidia-utils", "sudo"]
    free = [name for name in packages if not any(re.match(held, name) for held in listed.split())]
    assert free == ["sudo"]


MATCHING = ("nvidia-fabricmanager-580", f"{DRIVER}-0ubuntu1")
NEWER = ("nvidia-fabricmanager-580", "580.178.04-0ubuntu1")


@pytest.mark.parametrize("package", [MATCHING, ("nvidia-fabricmanager", f"{DRIVER}-1")])
@pytest.mark.parametrize("installed", [None, "580.178.04"])
def test_an_image_with_a_driver_gets_the_fabric_manager_of_its_version(
    boot, machine, package, installed
):
    machine.put("/loaded", "")
    machine.add_nvswitch(NEWER, package)
    if installed:
        machine.stub("nv-fabricmanager", f"echo Fabric Manager version is : {installed}")
    stage, calls = boot(user_data("gcp"))
    steps = ["=".join(package), "enable --no-reload nvidia-fabricmanager", "start nvidia-fabric"]
    assert stage == "done" and "nvidia-headless" not in calls
    assert sorted(steps, key=calls.index) == steps


def test_a_board_whose_switches_are_behind_a_bridge_starts_its_fabric_manager(boot, machine):
    machine.put("/sys/class/infiniband/mlx5_0/device/vpd", "\0SMDL=SW_MNG\0")
    machine.stub("nv-fabricmanager", f"echo Fabric Manager version is : {DRIVER}")
    stage, calls = boot(user_data("gcp"))
    assert stage == "done" and "start nvidia-fabricmanager" in calls
    assert "apt-cache" not in calls


def test_no_fabric_manager_of_the_drivers_version_is_a_failed_set_up(boot, machine):
    machine.add_nvswitch(NEWER)
    assert boot(user_data("gcp"))[0] == "failed"
    assert f"no fabric manager for driver {DRIVER}" in machine.log


def test_a_fabric_manager_that_does_not_start_is_a_failed_set_up(boot, machine):
    machine.add_nvswitch(MATCHING)
    machine.stub("systemctl", 'test "$1" != start')
    assert boot(user_data("gcp"))[0] == "failed"
    assert "fabric manager does not start" in machine.log


SOURCES = "/etc/apt/sources.list.d"
KEYRING = "/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg"
REPOSITORY = "https://nvidia.github.io/libnvidia-container/stable/deb"


def sources(machine):
    """Each file's text by its name, with paths as the node would have them."""
    found = machine.path(SOURCES).iterdir()
    return {path.name: path.read_text().replace(str(machine.root), "") for path in found}


NVIDIAS_SOURCE = {
    "nvidia-container-toolkit.list": f"deb [signed-by={KEYRING}] {REPOSITORY}/$(ARCH) /\n"
}


def test_the_toolkits_repository_has_nvidias_own_names(boot, machine):
    stage, calls = boot(user_data("gcp"))
    assert stage == "done" and "install nvidia-container-toolkit" in calls
    assert sources(machine) == NVIDIAS_SOURCE
    assert machine.path(KEYRING).read_bytes() == KEY


THEIR_SOURCE = {"theirs.list": f"deb [signed-by=/their.gpg] {REPOSITORY}/amd64 /\n"}


def test_a_repository_that_the_image_lists_is_not_listed_again(boot, machine):
    machine.put(f"{SOURCES}/theirs.list", THEIR_SOURCE["theirs.list"])
    assert boot(user_data("gcp"))[0] == "done"
    assert sources(machine) == THEIR_SOURCE


@pytest.mark.parametrize("others", [{}, NVIDIAS_SOURCE, THEIR_SOURCE])
def test_tuning_moves_a_node_off_our_former_names(machine, others):
    old_key = "/etc/apt/keyrings/nvidia-ctk.asc"
    machine.put("/loaded", "")
    machine.put(old_key, ARMORED_KEY)
    machine.put(f"{SOURCES}/gpu-tui.list", f"deb [signed-by={old_key}] {REPOSITORY}/amd64 /\n")
    for name, text in others.items():
        machine.put(f"{SOURCES}/{name}", text)
    machine.write(user_data("gcp"))
    assert [machine.run("tune").returncode for _ in range(2)] == [0, 0]
    assert sources(machine) == (others or NVIDIAS_SOURCE)
    assert not machine.path(old_key).exists() and "curl" not in machine.calls
    assert others or machine.path(KEYRING).read_bytes() == KEY


def test_tuning_a_working_node_installs_restarts_and_reloads_nothing(machine):
    machine.add_nvswitch(NEWER)
    for name in ("/loaded", "/fabric-running"):
        machine.put(name, "")
    machine.write(user_data("gcp"))
    assert machine.run("tune").returncode == 0
    assert "apt-get" not in machine.calls and sources(machine) == {}
    assert set(re.findall(r"(?m)^systemctl (\S+ \S+)", machine.calls)) == {"enable --no-reload"}
