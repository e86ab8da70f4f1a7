"""`export --as pulumi` as a user meets it: what it writes, says and refuses."""

import base64
import tomllib

import pytest
import yaml

from gpu_tui.base.masking import lines_with_secrets
from gpu_tui.codegen.folder import write_files
from gpu_tui.fleets.overview import Fleets
from gpu_tui.operations.export import export_project
from gpu_tui.planning.resolve import STAND_IN_KEY
from tests.exported import asked_for, assert_passes_ruff, comparable, read
from tests.released import RELEASES, restore
from tests.screen import opened
from tests.specs import EIGHT_LARGE, need_text
from tests.user import ROOT, User


def export(user, name, folder, **options):
    return user.run("export", name, "--as", "pulumi", "--to", folder, **options).text


def everything_in(folder):
    return "".join(path.read_text() for path in folder.iterdir())


def test_a_profile_needs_no_engine_account_or_key(tmp_path):
    user, folder = User(tmp_path / "home", sandbox=False), tmp_path / "new folder" / "infra"
    user.save("lab", "ovh", node={"startup_script": "echo hello"}, limits={"expires_after": "8h"})
    said = export(user, "lab", folder)
    assert "limits, repair and scaling by gpu-tui are not exported" in said
    assert "startup.sh is your own script" in said
    assert read(folder, "startup.sh") == "#!/bin/bash\necho hello"
    assert "nvidia-smi -L" in read(folder, "cloud-init.yaml")
    assert "expiry of 8h does not apply" in " ".join(read(folder, "README.md").split())
    assert asked_for(folder) == {"project": False, "ssh_key": False}
    assert STAND_IN_KEY not in everything_in(folder)
    assert yaml.safe_load(read(folder, "Pulumi.yaml"))["runtime"]["name"] == "python"
    pinned = tomllib.loads(read(ROOT, "pyproject.toml"))["project"]["dependencies"]
    wanted = [each for each in pinned if each.startswith(("pulumi=", "pulumi-ovh="))]
    assert read(folder, "requirements.txt").split() == wanted


def test_a_search_gives_the_candidate_that_up_would_try_first(user, tmp_path):
    (tmp_path / "need.toml").write_text(need_text(**EIGHT_LARGE))
    first, *others = user.json("plan", tmp_path / "need.toml")["candidates"]
    said = export(user, tmp_path / "need.toml", tmp_path / "infra")
    assert f"{len(others)} other candidates" in said
    assert "not in the sandbox" in said
    program = read(tmp_path / "infra", "__main__.py")
    assert f'= "{first["location"]}"\nMACHINE_TYPE = "{first["machine"]}"' in program


def test_no_secret_is_written(user, tmp_path):
    secrets = {"LAB_ROOT": "root's own password", "LINODE_TOKEN": "0123456789abcdef"}
    own = {"root_pass_env": "LAB_ROOT", "stackscript_id": 7, "stackscript_data": {"db": "tiger123"}}
    user.save("lab", node={"startup_script": "linode-login 0123456789abcdef"}, linode=own)
    said = export(user, "lab", folder := tmp_path / "infra", **secrets)
    assert "The startup script was left out: 1 line" in said
    keys = {key for key, is_secret in asked_for(folder).items() if is_secret}
    assert keys == {"lab_root", "stackscript_data_db", "startup_script"}
    encoded = base64.b64encode(b"#!/bin/bash\nlinode-login").decode()
    for secret in (*secrets.values(), "tiger123", encoded):
        assert secret not in everything_in(folder) + said


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ("export WANDB_API_KEY='0123456789abcdef'", True),
        (f"huggingface-cli login --token hf_{'a' * 34}", True),
        ("docker login -u me --password hunter22", True),
        ("git clone https://me:hunter22@example.com/x", True),
        ("curl -H 'Authorization: Bearer abcdef012345' example.com", True),
        ("-----BEGIN OPENSSH PRIVATE KEY-----", True),
        ("echo root:hunter22 | chpasswd", True),
        ('{"client_secret": "abcdef012345"}', True),
        ('export HF_TOKEN="$(cat /run/token)"', False),
        ("export HF_TOKEN=$TOKEN GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json", False),
        ("docker login --password-stdin example.com:5000/x", False),
        ("pip install tokenizers==0.21.0 && vllm serve --max-num-batched-tokens 131072", False),
    ],
)
def test_what_looks_like_a_secret(line, is_secret):
    assert bool(lines_with_secrets(f"set -e\n{line}\n", str)) == is_secret


def test_refusals_write_nothing(user, tmp_path):
    user.save("lab")
    user.save("box", "hetzner", "servers", servers=[{"host": "203.0.113.7"}])
    (used := tmp_path / "used").mkdir()
    (used / "__main__.py").write_text("mine")
    (tmp_path / "link").symlink_to(new := tmp_path / "new")
    for words, message in (
        (["lab", "--as=pulumi"], "Add --to DIR"),
        (["lab", "--as=ansible", "--to", new], "--to is only for --as pulumi"),
        (["lab", "--as=pulumi", "--to", ""], "not a folder's name"),
        (["lab", "--as=pulumi", "--to", used], "is not empty"),
        (["lab", "--as=pulumi", "--to", used / "__main__.py"], "is not a folder"),
        (["lab", "--as=pulumi", "--to", tmp_path / "link"], "is not a folder"),
        (["lob", "--as=pulumi", "--to", new], "Did you mean lab?"),
        (["box", "--as=pulumi", "--to", new], "adopted servers"),
    ):
        assert message in user.run("export", *words, status=2).stderr
    assert "Not a directory" in export(user, "lab", used / "__main__.py" / "below", status=1)
    assert everything_in(used) == "mine"
    assert not new.exists()


def test_a_failed_write_removes_only_its_own_files(tmp_path):
    (folder := tmp_path / "infra").mkdir()
    (folder / "second").write_text("made meanwhile")
    with pytest.raises(FileExistsError):
        write_files(folder, {"first": "1", "second": "2"})
    assert everything_in(folder) == "made meanwhile"


@pytest.mark.slow
def test_the_fleets_of_the_first_release(user, tmp_path):
    restore(RELEASES / "0.1.0-ff65a2c", user)
    fleets = [each for each in Fleets(user.home).all() if each.spec.kind != "servers"]
    assert len(fleets) > 20
    for fleet in fleets:
        spec, _ = export_project(user.home, fleet, folder := tmp_path / "out" / fleet.name)
        assert spec.id not in everything_in(folder) or not fleet.record.live_spec
        if spec.user_data and not spec.boot.startup_script and not spec.boot.keys:
            unpacked = read(folder, "cloud-init.yaml")
            assert comparable(unpacked, "user-data") == comparable(spec.user_data, "user-data")
    assert_passes_ruff(*(tmp_path / "out").iterdir())


@pytest.mark.slow
def test_a_fleet_that_is_off_and_edited_is_exported_running_as_deployed(user, engine, tmp_path):
    user.up("lab", "gcp", node={"data_disk_gb": 50})
    export(user, "lab", tmp_path / "running")
    user.save("lab", "gcp", node={"data_disk_gb": 60})
    for action, state in (("stop", "stopped"), ("park", "parked")):
        user.run(action, "lab", "--yes")
        said = export(user, "lab", tmp_path / state)
        assert f"lab is {state}, but the copy's nodes run" in said
        assert "without the profile's later edits" in said
        for path in (tmp_path / "running").iterdir():
            assert read(tmp_path / state, path.name) == path.read_text()


@pytest.mark.slow
async def test_the_app_asks_for_a_folder(user, tmp_path, monkeypatch):
    user.save("lab")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab-pulumi").write_text("mine")
    async with opened(user.home) as screen:
        await screen.step("x", "Export lab as a Pulumi project")
        await screen.step("enter", "lab-pulumi exists, and is not a folder")
        await screen.press("end", "2")
        await screen.step("enter", "Wrote a Pulumi project", "real machines")
    assert "linode.Instance(" in read(tmp_path / "lab-pulumi2", "__main__.py")
