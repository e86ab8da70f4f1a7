"""The real ssh is made to fail, and the cause must survive in what the user is told."""

import re
import shlex
import subprocess

import pytest

from gpu_tui.model.inventory import Node
from gpu_tui.nodes.probe import probe
from gpu_tui.nodes.ssh import Ssh
from gpu_tui.nodes.ssh_errors import error_summary
from gpu_tui.nodes.transport import connection_fault
from tests.sshd import free_port, make_key


def configure(lab, text):
    lab.config.write_text(f"{text}\nHost *\n{lab.config.read_text()}")


async def test_a_key_that_others_can_read(home, lab, spec, sshd):
    key = lab.identity_file.rename(lab.folder / "it's my clé")
    key.chmod(0o644)
    ssh = Ssh(home, spec.id, str(key))
    detail = (await probe(ssh, spec, sshd.node())).detail
    assert "others on this computer can read it" in detail
    subprocess.run(shlex.split(detail.partition("Run: ")[2]), check=True)
    assert (await probe(ssh, spec, sshd.node())).state == "ready"


async def test_a_damaged_key(ssh, lab, spec, sshd):
    lab.identity_file.write_text(lab.identity_file.read_text()[:200])
    detail = (await probe(ssh, spec, sshd.node())).detail
    assert "cannot use a key on this computer" in detail and str(lab.identity_file) in detail


@pytest.mark.parametrize(
    ("config", "state", "said"),
    [
        ("Mistake here", "unknown", "on this computer: .*Bad configuration option: mistake"),
        ("Include {loose}", "unknown", "Bad owner or permissions on .*loose.*chmod"),
        ("ProxyCommand no-such-proxy %h", "unreachable", "no-such-proxy.*not found.*ProxyCommand"),
        ("Host 127.0.0.1\n ProxyJump jump", "unreachable", "port {closed}: Connection refused"),
        ("HostKeyAlgorithms rsa-sha2-256", "unreachable", "no algorithm in common.*ssh-ed25519"),
    ],
)
async def test_faults_of_this_computer(ssh, lab, spec, sshd, config, state, said):
    parts = {"loose": lab.folder / "loose", "closed": free_port()}
    parts["loose"].touch()
    parts["loose"].chmod(0o666)
    configure(lab, f"{config}\nHost jump\n HostName 127.0.0.1\n Port {{closed}}".format(**parts))
    reading = await probe(ssh, spec, sshd.node())
    assert reading.state == state and re.search(said.format(**parts), reading.detail), reading
    assert "new machine" not in reading.detail and "is open" not in reading.detail


async def test_a_jump_host_that_refuses(ssh, lab, spec, sshd):
    jump = lab()
    jump.authorize(make_key(lab.folder / "other"))
    configure(
        lab,
        f"Host jump\n HostName 127.0.0.1\n Port {jump.port}\n StrictHostKeyChecking accept-new\n"
        "Host 127.0.0.1\n ProxyJump jump",
    )
    assert "The jump host on the way" in (await probe(ssh, spec, sshd.node())).detail


@pytest.mark.parametrize(
    ("stderr", "is_the_nodes"),
    [
        ("ssh: Could not resolve hostname gpubox: Name or service not known", False),
        ("ssh: connect to host 192.0.2.1 port 22: Network is unreachable", False),
        ("No user exists for uid 1234", False),
        ("something new\nand its consequence", False),
        ("ssh: connect to host 192.0.2.1 port 22: Connection timed out", True),
        ("kex_exchange_identification: read: Connection reset by peer", True),
    ],
)
def test_only_silence_is_put_down_to_a_new_machine(stderr, is_the_nodes):
    fault = connection_fault(Node("a"), stderr)
    assert all(line in fault.message for line in stderr.split("\n"))
    assert ("new machine" in fault.hint) == is_the_nodes


def test_a_long_complaint_keeps_both_ends():
    assert error_summary("".join(f"{n}.\r\n" for n in range(10))) == "0; 1; 2; (4 more); 7; 8; 9"
