import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds.api import Node
from gpu_tui.nodes.export import ansible_inventory, hostfile, ssh_config
from tests.specs import spec_of
from tests.sshd import L40S, required


def output(*argv):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def ansible(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("ANSIBLE_SSH_ARGS", "-o ControlPath=none")
    required("ansible-inventory")


async def test_ssh_reads_the_config_and_shares_our_pins(ssh, lab, sshd):
    exported = ssh_config(ssh, [sshd.node(), Node("lab-1")])
    lab.config.write_text(f"{exported}Host *\n{lab.config.read_text()}")
    settings = output("ssh", "-G", "lab-0").splitlines()
    assert {"hostname 127.0.0.1", f"port {sshd.port}", f"user {sshd.user}"} <= set(settings)
    assert output("ssh", "lab-0", "echo in") == "in\n"
    sshd.change_host_key()
    assert "has changed" in (await ssh.run(sshd.node(), "true", timeout=20)).stderr


def test_ansible_reads_text_as_text(ssh, spec, ansible, tmp_path):
    nodes = [Node("lab-0", address="::1", user="007"), Node("lab-1", address="1.5", user="True")]
    (tmp_path / "hosts").write_text(ansible_inventory(ssh, spec, [*nodes, Node("lab-2")]))
    listed = json.loads(output("ansible-inventory", "-i", tmp_path / "hosts", "--list"))
    assert listed["lab"]["hosts"] == ["lab-0", "lab-1"]
    found = [(v["ansible_host"], v["ansible_user"]) for v in listed["_meta"]["hostvars"].values()]
    assert found == [("::1", "007"), ("1.5", "True")]


def test_ansible_logs_in_and_pins_in_our_folder(ssh, home, spec, sshd, ansible, tmp_path):
    (tmp_path / "hosts").write_text(ansible_inventory(ssh, spec, [sshd.node()]))
    output("ansible", "-i", tmp_path / "hosts", "lab", "-m", "raw", "-a", "touch here")
    assert (sshd.home / "here").exists()
    assert len(list((home.state / "known_hosts" / spec.id).iterdir())) == 1


async def test_a_hostfile_has_private_addresses_in_rank_order():
    nodes = [Node("a-10", "", "192.0.2.1"), Node("a-9", "", "192.0.2.2", "10.0.0.2"), Node("b\nc")]
    assert await hostfile(None, spec_of(node={"gpus": 2}), nodes) == (
        "10.0.0.2 slots=2\n192.0.2.1 slots=2\n# 'b\\nc' has no address\n"
    )


async def test_servers_are_asked_for_their_slots(ssh, spec, sshd):
    sshd.set_nvidia_smi(f"{L40S}1{L40S[1:]}")
    assert await hostfile(ssh, spec, [sshd.node()]) == "127.0.0.1 slots=2\n"
    sshd.set_nvidia_smi("No devices were found", 6)
    with pytest.raises(GpuTuiError, match="number of GPUs is unknown"):
        await hostfile(ssh, spec, [sshd.node()])


def test_a_name_cannot_add_a_line(ssh, spec):
    nodes = [Node("a\n  ProxyCommand id", address="127.0.0.1")]
    with pytest.raises(GpuTuiError, match="is refused"):
        ssh_config(ssh, nodes)
    with pytest.raises(GpuTuiError, match="is refused"):
        ansible_inventory(ssh, spec, nodes)
