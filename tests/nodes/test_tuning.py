import base64
import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.probe import PROBE_COMMAND
from gpu_tui.nodes.setup import AS_ROOT_COMMAND, lacks_tuning, tune
from gpu_tui.nodes.transport import Reply
from tests.clouds.machine import Machine
from tests.specs import SHAPES, spec_of
from tests.sshd import L40S, free_port

NODE = Node("lab-0", "1", "192.0.2.1")
RELEASED = "#cloud-config\nwrite_files:\n- path: /etc/gpu-tui/setup\n"


class Confined:
    """A transport to a `Machine`."""

    def __init__(self, folder, stage="done"):
        self.machine, self.stage = Machine(folder), stage
        self.machine.put("/loaded", "")
        self.machine.stub("chmod", f'exec {shutil.which("chmod")} "$@"')
        (self.machine.programs / "base64").symlink_to(shutil.which("base64"))

    async def run(self, node, command, *, timeout, stdin=b""):
        if command == PROBE_COMMAND:
            return Reply(0, f"gpu-tui stage={self.stage} cpu= logins=\n{L40S}gpu-tui status=0\n")
        assert command == AS_ROOT_COMMAND
        # The script travels as base64, and its paths must be moved too.
        (encoded,) = re.findall(r"echo (\S+) \| base64 -d", stdin.decode())
        script = self.machine.confined(base64.b64decode(encoded).decode())
        sent = self.machine.confined(stdin.decode().replace(encoded, "SCRIPT"))
        done = subprocess.run(
            ["/bin/sh", "-s"],
            input=sent.replace("SCRIPT", base64.b64encode(script.encode()).decode()),
            env={"PATH": str(self.machine.programs)},
            capture_output=True,
            text=True,
        )
        return Reply(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize(("provider", "kind"), SHAPES)
def test_only_a_fleet_from_before_the_script_lacks_it(provider, kind):
    new = spec_of(provider, kind)
    assert not lacks_tuning(new)
    old = replace(new, user_data=RELEASED if new.user_data else "")
    kept = spec_of(provider, kind, deployed=old)
    assert (kept.user_data, lacks_tuning(kept)) == (old.user_data, kind != "kubernetes")


def test_adopted_servers_are_never_tuned_unasked(spec):
    assert not lacks_tuning(replace(spec, user_data=RELEASED))


@pytest.mark.parametrize("stage", ["done", "failed", "startup-script"])
async def test_a_running_node_is_tuned_without_a_restart(tmp_path, stage):
    node = Confined(tmp_path, stage)
    await tune(node, NODE)
    assert "nvidia-smi -pm 1" in node.machine.calls
    assert not any(word in node.machine.calls for word in ("restart", "reboot", "daemon-reload"))


@pytest.mark.parametrize("stage", ["cloud-init", "driver", "rebooting", "containers"])
async def test_a_node_that_is_setting_up_is_left_alone(tmp_path, stage):
    node = Confined(tmp_path, stage)
    with pytest.raises(GpuTuiError, match="lab-0 is still setting up"):
        await tune(node, NODE)
    assert node.machine.calls == ""


async def test_a_failure_gives_the_scripts_own_cause_and_is_logged(tmp_path):
    node = Confined(tmp_path)
    node.machine.add_nvswitch()
    with pytest.raises(GpuTuiError, match=r"lab-0 .*: apt offers no fabric manager"):
        await tune(node, NODE)
    assert "no fabric manager" in node.machine.log


async def test_a_node_that_cannot_be_reached(ssh):
    with pytest.raises(GpuTuiError, match="cannot be reached"):
        await tune(ssh, Node("a", address="127.0.0.1", port=free_port()))
    with pytest.raises(GpuTuiError, match="has no address"):
        await tune(ssh, Node("a", state="stopped"))
