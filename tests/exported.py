"""Running an exported Pulumi project, and comparing its resources with a fleet's."""

import base64
import gzip
import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import yaml

from gpu_tui.nodes.plugin import serving
from gpu_tui.sandbox.cloud import SimulatedCloud
from tests.sshd import required


def _make_venv(project):
    """Give a project our installed SDKs, as `pulumi install` would, but not gpu_tui."""
    venv.create(project / "venv", symlinks=True)
    (packages,) = project.glob("venv/lib/*/site-packages")
    (packages / "sdks.pth").write_text(sysconfig.get_path("purelib"))
    command = [project / "venv/bin/python", "-c", "import gpu_tui.base"]
    tried = subprocess.run(command, cwd=project, env={}, capture_output=True, text=True)
    assert "No module named 'gpu_tui" in tried.stderr


def pulumi_up(project, cloud_folder, config):
    """Deploy a project as its README says, but to the simulated cloud.

    Return its state's resources, and its outputs.
    """
    required("pulumi-language-python")
    state = project.parent / "backend"
    with serving(SimulatedCloud(cloud_folder)) as port:
        variables = os.environ | {
            "PULUMI_BACKEND_URL": state.as_uri(),
            "PULUMI_DEBUG_PROVIDERS": f"gcp:{port},linode:{port},ovh:{port}",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PYTHONPATH": "",
        }

        def pulumi(*words):
            streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
            done = subprocess.run(["pulumi", *words], cwd=project, env=variables, **streams)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        if not state.exists():
            state.mkdir()
            _make_venv(project)
            pulumi("stack", "init", "dev", "--secrets-provider=hashivault://tests")
        for key, (value, is_secret) in config.items():
            pulumi("config", "set", *(["--secret"] if is_secret else []), key, "--", value)
        pulumi("up", "--yes", "--skip-preview")
        exported = json.loads(pulumi("stack", "export", "--show-secrets"))
        outputs = json.loads(pulumi("stack", "output", "--json", "--show-secrets"))
    return exported["deployment"]["resources"], outputs


def asked_for(project):
    """Return the configuration that the README tells its reader to set, and if each is secret."""
    found = re.findall(r"(?m)^pulumi config set (--secret )?(\w+) +#", read(project, "README.md"))
    return {key: bool(flag) for flag, key in found}


def read(project, name):
    return (project / name).read_bytes().decode()


def assert_passes_ruff(*projects):
    ruff, options = Path(sys.executable).with_name("ruff"), ["--isolated", "--no-cache"]
    rules = "--select=E4,E7,E9,F,W,I,B,UP,SIM,C4,PTH,BLE,RET"
    for words in (["check", rules], ["format", "--diff", "--line-length=100"]):
        programs = [project / "__main__.py" for project in projects]
        command = [ruff, *words, *options, "--target-version=py311", *programs]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def as_in_the_copy(value, spec):
    """Return a fleet's value with the two changes that an export makes: its names and its label."""
    text = json.dumps(value).replace(spec.prefix, spec.prefix.removesuffix(spec.id) + "copy")
    return json.loads(re.sub(rf'gpu-tui-id(": "|[:=]){spec.id}', r"managed-by\1pulumi", text))


def comparable(value, key=""):
    """Return inputs without what makes no difference: the order of labels, and packing."""
    if isinstance(value, dict):
        if "plaintext" in value:
            return {"secret": comparable(json.loads(value["plaintext"]), key)}
        return {name: comparable(item, name) for name, item in value.items()}
    if key == "tags":
        return sorted(value)
    if isinstance(value, list):
        return [comparable(item, key) for item in value]
    if key in ("userData", "user-data"):
        return _on_the_node(base64.b64decode(value).decode() if key == "userData" else value)
    is_labels = isinstance(value, str) and "managed-by=" in value
    return sorted(re.split("[ ,]", value)) if is_labels else value


def _on_the_node(user_data):
    """Return a cloud-init document, with each file as cloud-init would write it."""
    assert user_data.startswith("#cloud-config\n")
    document = yaml.safe_load(user_data)
    for file in document["write_files"]:
        if encoding := file.pop("encoding", ""):
            packed = base64.b64decode(file["content"], validate=True)
            file["content"] = (gzip.decompress(packed) if "gz" in encoding else packed).decode()
    return document
