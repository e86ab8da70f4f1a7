import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.export import ansible_inventory, hostfile, ssh_config
from gpu_tui.nodes.ssh import Ssh
from tests.specs import spec_of
from tests.sshd import L40S, make_key, required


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


@pytest.mark.slow
def test_ansible_logs_in_and_pins_in_our_folder(ssh, home, spec, sshd, ansible, tmp_path):
    (tmp_path / "hosts").write_text(ansible_inventory(ssh, spec, [sshd.node()]))
    output("ansible", "-i", tmp_path / "hosts", "lab", "-m", "raw", "-a", "touch here")
    assert (sshd.home / "here").exists()
    assert len(list((home.state / "known_hosts" / spec.id).iterdir())) == 1


async def test_a_hostfile_has_private_addresses_in_rank_order(ssh):
    nodes = [Node("a-10", "", "192.0.2.1"), Node("a-9", "", "192.0.2.2", "10.0.0.2"), Node("b\nc")]
    assert await hostfile(None, ssh, spec_of(node={"gpus": 2}), nodes) == (
        "10.0.0.2 slots=2\n192.0.2.1 slots=2\n# 'b\\nc' has no address\n"
    )


async def test_servers_are_asked_for_their_slots(ssh, spec, sshd):
    sshd.set_nvidia_smi(f"{L40S}1{L40S[1:]}")
    assert await hostfile(ssh, ssh, spec, [sshd.node()]) == "127.0.0.1 slots=2\n"
    sshd.set_nvidia_smi("No devices were found", 6)
    with pytest.raises(GpuTuiError, match="number of GPUs is unknown"):
        await hostfile(ssh, ssh, spec, [sshd.node()])


def test_a_name_cannot_add_a_line(ssh, spec):
    nodes = [Node("a\n  ProxyCommand id", address="127.0.0.1")]
    with pytest.raises(GpuTuiError, match="is refused"):
        ssh_config(ssh, nodes)
    with pytest.raises(GpuTuiError, match="is refused"):
        ansible_inventory(ssh, spec, nodes)


ODD_NAMES = ["a b", "100%h", "it's", '"q"', "{{ 7*7 }}", "{% raw %}{#", "a\\{{", "#a;=b ", "é\\n$x"]


@pytest.fixture
def odd_key(lab, tmp_path):
    key = tmp_path / " ".join(ODD_NAMES)
    shutil.copy(lab.identity_file, key)
    return key


@pytest.mark.slow
def test_an_odd_key_path_works_in_both_formats(home, spec, sshd, odd_key, ansible, tmp_path):
    ssh = Ssh(home, spec.id, str(odd_key))
    (tmp_path / "config").write_text(ssh_config(ssh, [sshd.node()]))
    assert output("ssh", "-F", tmp_path / "config", "lab-0", "echo in") == "in\n"
    (tmp_path / "hosts").write_text(ansible_inventory(ssh, spec, [sshd.node()]))
    output("ansible", "-i", tmp_path / "hosts", "lab", "-m", "raw", "-a", "touch here")
    assert (sshd.home / "here").exists()


def test_a_relative_key_path_is_exported_whole(home, lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    exported = ssh_config(Ssh(home, "a", "client_key"), [Node("a", address="127.0.0.1")])
    assert f'IdentityFile "{lab.identity_file}"' in exported


@pytest.mark.parametrize("name", ["a\n  ProxyCommand id", "${HOME}"])
def test_a_path_that_ssh_cannot_spell_is_refused(home, spec, lab, tmp_path, name):
    (tmp_path / name).touch()
    ssh, nodes = Ssh(home, "a", str(tmp_path / name)), [Node("a", address="127.0.0.1")]
    with pytest.raises(GpuTuiError, match="cannot be given the path"):
        ssh_config(ssh, nodes)
    with pytest.raises(GpuTuiError, match="cannot be given the path"):
        ansible_inventory(ssh, spec, nodes)


@pytest.mark.slow
@pytest.mark.parametrize(("fleet", "group"), [("all", "all"), ("1.5-x", "_1_5_x")])
def test_any_fleet_name_makes_a_group(ssh, spec, ansible, tmp_path, fleet, group):
    spec = replace(spec, profile=replace(spec.profile, name=fleet))
    node = Node(f"{fleet}-0", address="127.0.0.1", user="ada@example.com")
    (tmp_path / "hosts").write_text(ansible_inventory(ssh, spec, [node]))
    listed = json.loads(output("ansible-inventory", "-i", tmp_path / "hosts", "--list"))
    assert listed[group.replace("all", "ungrouped")]["hosts"] == [node.name]
    assert listed["_meta"]["hostvars"][node.name]["ansible_user"] == node.user


async def test_an_alias_is_exported_with_its_route(home, spec, lab, sshd, tmp_path):
    jump, key = lab(), tmp_path / "gpubox 100% key"
    sshd.authorize(make_key(key))
    way = f'ssh -i "{lab.identity_file}" -oStrictHostKeyChecking=no -p {jump.port} -W %h:%p'
    lab.config.write_text(
        f"{lab.config.read_text()}Host gpubox\n HostName 127.0.0.1\n LocalForward 1 localhost:1\n"
        f' IdentityFile "{tmp_path}/%n 100%% key"\n ProxyCommand {way} 127.0.0.1\n'
    )
    ssh, nodes = Ssh(home, spec.id), [sshd.node(address="gpubox")]
    exported = ssh_config(ssh, nodes)
    (tmp_path / "config").write_text(exported)
    assert output("ssh", "-F", tmp_path / "config", "lab-0", "echo in") == "in\n"
    assert jump.logins() == 1 and "forward" not in exported.lower()
    assert await hostfile(ssh, ssh, spec, nodes) == "127.0.0.1 slots=1\n"
