"""docs/ci.md: its steps as they are written, in the sandbox, each from a fresh home."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.specs import profile_text, public_key
from tests.sshd import required, write_script
from tests.test_teams import backend  # noqa: F401
from tests.trouble import serials
from tests.user import ROOT, User

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("passphrase")]
MANUAL = (ROOT / "docs/ci.md").read_text()


def script(heading):
    return re.search(rf"(?s)# {heading}.*?```sh\n(.*?)```", MANUAL)[1]


class Pipeline:
    def __init__(self, folder, url):
        required("jq")
        self.folder, self.checkout = folder, None
        self.cloud = User(folder / "console", GPU_TUI_SANDBOX_CLOUD=str(folder / "cloud"))
        (folder / "bin").mkdir()
        # The sandbox reads its backend from a table of its own.
        write_script(
            folder / "bin/gpu-tui",
            """sed -i '1s/^backend/[sandbox]\\nbackend/' "$GPU_TUI_HOME/config.toml"\n"""
            f'exec "{sys.executable}" -m gpu_tui --sandbox "$@"',
        )
        self._variables = {
            "BACKEND": url,
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PULUMI_CONFIG_PASSPHRASE": "the team's passphrase",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._runs = 0

    def commit(self, version, **limits):
        self._profile = profile_text(
            node={"startup_script": f"pip install vllm=={version}\n"},
            access={"ssh_keys": [public_key(1)]},
            limits={"expires_after": "8h"} | limits,
        )

    def step(self, heading, status=0):
        """Run a step on a new runner, end all that it leaves running, and return its JSON."""
        self._runs += 1
        runner = self.folder / f"runner-{self._runs}"
        runner.mkdir()
        (runner / "fleet.toml").write_text(self._profile)
        done = subprocess.run(
            ["sh", "-ec", script("The steps") + script(heading)],
            cwd=runner,
            env=self.cloud.environment(TMPDIR=str(runner), **self._variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        (config,) = runner.glob("*/config.toml")
        User(config.parent).end_background_processes()
        assert done.returncode == status, done.stdout + done.stderr
        return next((json.loads(path.read_text()) for path in runner.glob("*.json")), None)


@pytest.fixture
def ci(tmp_path, backend):  # noqa: F811
    return Pipeline(tmp_path, backend)


def test_a_fleet_lives_by_pull_requests_merges_and_schedules(ci):
    cloud = ci.cloud
    ci.commit("0.9.1", max_hourly=0.01)
    assert ci.step("On a pull request", status=1)["refusal"]["kind"] == "cap"
    ci.commit("0.9.1")
    cloud.run("sandbox", "fault", "stockout")
    assert ci.step("On merge", status=75)["failure"]["kind"] == "stockout"
    cloud.run("sandbox", "fault", "none")
    assert ci.step("On merge")["state"] == "deployed"
    assert ci.step("Each night")["drift"] == []

    first = serials(cloud)
    ci.commit("0.9.2")
    (diff,) = ci.step("On a pull request")["diffs"]
    assert diff["lines"][1:] == ["-pip install vllm==0.9.1", "+pip install vllm==0.9.2"]
    assert ci.step("On merge")["failure"] is None
    assert len(serials(cloud) - first) == 2

    cloud.run("sandbox", "rm", cloud.things("Instance")[0].id)
    cloud.let_pass(9 * 3600)
    found = ci.step("Each night", status=3)
    assert (found["failure"]["kind"], [each["op"] for each in found["drift"]]) == (
        "drift",
        ["delete"],
    )
    assert len(serials(cloud)) == 1  # a check ends no fleet, overdue though it is
    ci.step("Each hour")
    assert cloud.cloud() == {}
