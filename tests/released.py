"""What releases have left behind: their saved homes, and their code."""

import io
import json
import shutil
import subprocess
import tarfile
import types

import pytest

from gpu_tui.fleets.record import this_host
from tests.user import ROOT

RELEASES = ROOT / "tests" / "releases"
FIRST_RELEASE = "ff65a2c"
HOME_MARK, HOST_MARK = "@HOME@", "@HOST@"
_RENAMED_SINCE = {
    "ovh.rules ": "ovh.resources ",
    ".rules ": ".provider ",
    ".clouds.spec ": ".model.spec ",
    "fleet.may_make_nodes": "any(map(fleet.may_make_node, spec.slots))",
    "Fleet": "FleetComponent",
}


def restore(release, user):
    """Copy a saved home to the user's, as if it had been made there."""
    shutil.copytree(release, user.home.data, symlinks=True)
    for path in user.home.data.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".toml"):
            text = path.read_text().replace(HOME_MARK, str(user.home.data))
            path.write_text(text.replace(HOST_MARK, this_host()))


def promises(release):
    return json.loads((release / "promised.json").read_text())


def _from_git(*arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.skip(f"NO COMMIT {FIRST_RELEASE}: clone the repository with its history.")
    return done.stdout


def released_code(folder):
    """Unpack the first release into a folder. Returns the variables under which it is what runs."""
    archive = _from_git("archive", FIRST_RELEASE, "gpu_tui", "themes", "sample_fleets")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def released_program(provider):
    """Return the first release's Pulumi program for a cloud, as a module."""
    module = types.ModuleType("released_program")
    source = _from_git("show", f"{FIRST_RELEASE}:gpu_tui/clouds/{provider}/program.py").decode()
    for old, new in _RENAMED_SINCE.items():
        source = source.replace(old, new)
    exec(source, vars(module))
    return module
