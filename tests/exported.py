"""Running an exported Pulumi project, and comparing its resources with a fleet's."""

import base64
import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from gpu_tui.nodes.plugin import serving
from gpu_tui.sandbox.cloud import SimulatedCloud

# The engine that we build has no language plugin, so the Automation API hosts the program.
_DRIVER = """
import sys
sys.modules["gpu_tui"] = None  # importing it, or any part of it, now fails
import json, runpy
from pulumi import automation

def program():
    runpy.run_path("__main__.py", run_name="__main__")

workspace = automation.LocalWorkspace(work_dir=".", program=program, secrets_provider=sys.argv[1])
stack = automation.Stack.create_or_select("dev", workspace)
for key, (value, is_secret) in json.loads(sys.argv[2]).items():
    stack.set_config(key, automation.ConfigValue(value, is_secret))
result = stack.up()
outputs = {name: output.value for name, output in result.outputs.items()}
print(json.dumps([stack.export_stack().deployment["resources"], outputs]))
"""


def pulumi_up(project, cloud_folder, config):
    """Deploy a project to the simulated cloud. Return its state's resources, and its outputs."""
    state = project.parent / "backend"
    state.mkdir(exist_ok=True)
    with serving(SimulatedCloud(cloud_folder)) as port:
        variables = {
            "PULUMI_BACKEND_URL": state.as_uri(),
            "PULUMI_DEBUG_PROVIDERS": f"gcp:{port},linode:{port},ovh:{port}",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }
        command = [sys.executable, "-I", "-c", _DRIVER, "hashivault://tests", json.dumps(config)]
        done = subprocess.run(
            command, cwd=project, env=os.environ | variables, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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
