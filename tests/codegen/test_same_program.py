"""Under the SDK's mocks, an exported program asks for what ours does, whatever the profile."""

import json
import runpy
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
import tomlkit
from hypothesis import given, settings
from msgspec.structs import replace
from pulumi.runtime.mocks import MockMonitor

from gpu_tui.base.errors import InvalidFile
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.ownership import DISK_ENDING, NODE_ENDING, named_for, prefix_in
from gpu_tui.codegen.folder import write_files
from gpu_tui.codegen.project import project_for
from gpu_tui.operations import plan
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import resolve
from gpu_tui.planning.validate import read_profile
from tests.clouds.drawing import profiles
from tests.every_key import PASSWORD_VARIABLE, cases, examples
from tests.exported import as_in_the_copy, asked_for, assert_passes_ruff, comparable
from tests.lab import Lab
from tests.specs import SHAPES, public_key, spec_of

pytestmark = pytest.mark.slow
CONTEXT = Context(Catalog(), sandbox=True)
PASSWORD = "correct horse battery"
HOSTILE = '"""\'\'\' \\" {NAME} {0} \\N{x} @SSH_KEY@ $(id) `id`\n\x1b[2J\u202e\u2028 # größe\n'
_OPTIONS = ("deleteBeforeReplace", "deleteBeforeReplaceDefined", "version", "pluginDownloadURL")
_LISTS = ("ignoreChanges", "replaceOnChanges", "additionalSecretOutputs")


def spec_from(text):
    return resolve(read_profile(text, Path("lab.toml"), CONTEXT), CONTEXT, "abc234")


def requested(spec):
    """Return the resources of whichever program `plan` runs, each with its options."""
    options, register = {}, MockMonitor.RegisterResource

    def noting(monitor, request):
        options[request.name] = [
            *(getattr(request, name) for name in _OPTIONS),
            *(sorted(getattr(request, name)) for name in _LISTS),
            sorted(urn.rpartition("::")[2] for urn in request.dependencies),
        ]
        return register(monitor, request)

    with patch.object(MockMonitor, "RegisterResource", noting):
        return [each | {"options": options[each["name"]]} for each in plan.planned_resources(spec)]


def run_project(folder, spec, **more):
    fields = iter(spec.profile.settings.get("stackscript_data", {}).values())
    known = {"startup_script": spec.profile.node.startup_script}
    known |= {"project": spec.project, "ssh_key": "".join(spec.keys), "lab_root_password": PASSWORD}
    config = {f"gpu-tui:{key}": known.get(key) or next(fields) for key in asked_for(folder)}
    config |= {f"gpu-tui:{key}": value for key, value in more.items()}
    with (
        patch.dict("os.environ", PULUMI_CONFIG=json.dumps(config)),
        patch.object(
            plan, "program_for", lambda *_: lambda: runpy.run_path(folder / "__main__.py")
        ),
    ):
        return requested(spec)


def assert_same(spec, folder):
    write_files(folder, project_for(spec, str).files)
    made = run_project(folder, spec)
    assert comparable(made) == comparable(as_in_the_copy(requested(spec), spec))
    assert spec.id not in json.dumps(made)
    for name in filter(None, (each["inputs"].get("name") for each in made)):
        assert not named_for(spec, name)
    return made


@pytest.mark.parametrize(("provider", "kind"), SHAPES)
def test_every_key(monkeypatch, tmp_path, provider, kind):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    known, seen, refused = examples(provider, kind), {}, set()
    for key in (key for group in cases(provider, kind).values() for key in group):
        edit = known[key].needs | known[key].beside | {key: known[key].values[0]}
        try:
            spec = spec_from(Lab(None, None, provider, kind, edit).text())
        except InvalidFile:
            refused.add(key)
        else:
            assert_same(spec, seen.setdefault(key, tmp_path / key))
    assert refused <= {"provider", "gcp.run_limit", "node.startup_script_file"}  # these need more
    assert_passes_ruff(*seen.values())


@settings(max_examples=40)
@given(profiles())
def test_any_profile(table):
    with tempfile.TemporaryDirectory() as folder:
        assert_same(spec_from(tomlkit.dumps(table)), Path(folder))
        assert_passes_ruff(Path(folder))


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
def test_hostile_text_stays_text(tmp_path, provider):
    own = {"stackscript_id": 7, "stackscript_data": {'a"); import os #': "x", "A import/os": "y"}}
    spec = spec_of(
        provider,
        node={"startup_script": f"echo {HOSTILE}"},
        access={"ssh_keys": [public_key(1), public_key(2)]},
        **({"linode": own} if provider == "linode" else {}),
    )
    # A teammate's stack can hold a spec that no check of ours has seen.
    spec = replace(spec, project=HOSTILE, image=HOSTILE) if provider == "gcp" else spec
    assert_same(replace(spec, profile=replace(spec.profile, labels={"a": '"{x}\\'})), tmp_path)
    assert (tmp_path / "startup.sh").read_text().endswith(HOSTILE)
    assert all(line.isprintable() for line in (tmp_path / "__main__.py").read_text().split("\n"))


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
def test_a_script_with_a_secret_comes_from_the_configuration(tmp_path, provider):
    assert_same(
        spec_of(provider, node={"startup_script": "#!/bin/sh\nPASSWORD=hunter22"}), tmp_path
    )
    assert asked_for(tmp_path)["startup_script"]
    assert_passes_ruff(tmp_path)


def test_the_constants_are_what_to_edit(tmp_path):
    def lab(count, location, key):
        node, access = {"data_disk_gb": 10 * count}, {"ssh_keys": [public_key(key)]}
        return spec_of(scale={"count": count}, location=location, node=node, access=access)

    write_files(tmp_path, project_for(lab(2, "us-ord", 1), str).files)
    text = (tmp_path / "__main__.py").read_text()
    edits = {"COUNT = 2": "COUNT = 252", "GB = 20": "GB = 2520", '"us-ord"': '"us-sea"'}
    for old, new in (edits | {public_key(1): public_key(2)}).items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (tmp_path / "__main__.py").write_text(text)
    edited = lab(252, "us-sea", 2)
    expected = as_in_the_copy(requested(edited), edited)
    assert comparable(run_project(tmp_path, edited)) == comparable(expected)


def test_a_second_stack_can_have_names_of_its_own(tmp_path):
    assert_same(spec := spec_of("gcp", "group", gcp={"roles": ["roles/user.data"]}), tmp_path)
    second = json.dumps(run_project(tmp_path, spec, name="second"))
    assert "second-peers" in second
    assert "lab-copy" not in second


def test_no_name_at_ovhcloud_has_the_form_of_a_fleets(tmp_path):
    """Its instances and volumes take no labels, so `scan` goes by their names."""
    spec = spec_of("ovh", name="web-server", node={"data_disk_gb": 10})
    endings = f"{NODE_ENDING}|{DISK_ENDING}|-members|-[0-9a-f]{{6}}"
    names = [each["inputs"]["name"] for each in assert_same(spec, tmp_path)]
    assert len(names) == 7
    assert not any(prefix_in(name, endings) for name in names)


def test_a_script_that_fills_linodes_user_data_still_fits(tmp_path):
    spec = spec_of(node={"startup_script": "echo hello\n" * 600})
    assert 14_000 < len(spec.user_data) <= 16_384
    node = next(each for each in assert_same(spec, tmp_path) if each["name"] == "node-0")
    assert len(node["inputs"]["metadatas"][0]["userData"]) * 3 / 4 <= 16_384
