import os
import shlex
import socket
import subprocess

import psutil
import pytest
from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.names import pick_node
from gpu_tui.nodes.probe import probe
from gpu_tui.nodes.process import MAX_OUTPUT_BYTES, run_process
from gpu_tui.nodes.ssh import Ssh, close_connections
from gpu_tui.nodes.transport import Reply
from tests.sshd import free_port, wait_for


async def test_a_connection_is_reused_until_it_is_closed(ssh, home, spec, sshd):
    reply = await ssh.run(sshd.node(), "cat; echo no >&2; exit 3", timeout=20, stdin=b"yes")
    assert reply == Reply(3, "yes", "no\n")
    await Ssh.of(home, spec).run(sshd.node(), "true", timeout=20)
    assert sshd.logins() == 1

    def connected():
        return any(
            c.raddr and c.raddr.port == sshd.port and c.status == "ESTABLISHED"
            for c in psutil.net_connections("tcp")
        )

    assert connected()
    close_connections()
    wait_for(lambda: not connected())


async def test_output_is_bounded(ssh, sshd):
    reply = await ssh.run(sshd.node(), "head -c 3000000 /dev/zero; echo end", timeout=20)
    assert len(reply.stdout) == MAX_OUTPUT_BYTES and reply.stdout.endswith("end\n")


async def test_a_child_that_keeps_the_pipes_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_tui.nodes.process._PIPE_GRACE_S", 0)
    reply = await run_process(
        ["sh", "-c", 'sleep 60 & echo $! >"$0"', tmp_path / "pid"], timeout=20
    )
    child = psutil.Process(int((tmp_path / "pid").read_text()))
    assert child.status() != psutil.STATUS_ZOMBIE
    child.kill()
    assert reply.status == 0


async def test_a_changed_host_key_has_a_way_out(ssh, spec, sshd):
    assert (await probe(ssh, spec, sshd.node())).state == "ready"
    close_connections()
    sshd.change_host_key()
    reading = await probe(ssh, spec, sshd.node())
    assert reading.state == "host key changed"
    assert (await probe(ssh, spec, sshd.node(id="its replacement"))).state == "ready"
    way_out = shlex.split(reading.detail[reading.detail.index("ssh-keygen") :])
    subprocess.run(way_out, check=True, capture_output=True)
    assert (await probe(ssh, spec, sshd.node())).state == "ready"


async def test_only_this_fleets_lost_machines_are_forgotten(ssh, home, lab, sshd):
    other = Ssh(home, "other", str(lab.identity_file))
    kept, lost = sshd.node("kept"), sshd.node("lost")
    asked = [(ssh, kept), (ssh, lost), (other, lost)]
    for transport, node in asked:
        await transport.run(node, "true", timeout=20)
    ssh.forget_others([kept])
    close_connections()
    sshd.change_host_key()
    statuses = [(await transport.run(node, "true", timeout=20)).status for transport, node in asked]
    assert statuses == [255, 0, 255]
    assert not (lab.folder / "known_hosts").exists()


async def test_the_users_configuration_applies(home, lab, sshd):
    jump = lab()
    lab.config.write_text(
        f'{lab.config.read_text()}IdentityFile "{lab.identity_file}"\n'
        f"Host jump\n HostName 127.0.0.1\n Port {jump.port}\n StrictHostKeyChecking accept-new\n"
        "Host 127.0.0.1\n ProxyJump jump\n RemoteCommand tmux\n RequestTTY force\n"
    )
    teammate = Ssh(home, "abc234", "/a/key/on/another/computer")
    assert await teammate.run(sshd.node(), "echo in", timeout=20) == Reply(0, "in\n")
    assert jump.logins() == 1


async def test_the_agent_is_used(home, lab, sshd, monkeypatch):
    monkeypatch.chdir(lab.folder)  # a socket's whole path may be too long
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", lab.identity_file], check=True)
            reply = await Ssh(home, "a").run(sshd.node(), "true", timeout=20)
        finally:
            agent.terminate()
    assert reply.status == 0


def test_a_forwarded_port(ssh, sshd):
    with socket.create_server(("127.0.0.1", 0)) as service:
        service.settimeout(20)
        local = free_port()
        command = ssh.shell_command(sshd.node(), [f"{local}:{service.getsockname()[1]}"])
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            os.write(shell.stdin.fileno(), b"echo here\n")
            assert shell.stdout.readline() == b"here\n"
            with socket.create_connection(("127.0.0.1", local)) as client:
                client.sendall(b"ping")
                with service.accept()[0] as served:
                    assert served.recv(4) == b"ping"
    assert shell.returncode == 0


@pytest.mark.parametrize("text", ["", "0", "65536", "a", "1:2:3", "-1", "80\n", "80:host:80"])
def test_bad_forwards(ssh, text):
    with pytest.raises(UsageError, match="not a port"):
        ssh.shell_command(Node("a", address="127.0.0.1"), [text])


@pytest.mark.parametrize("field", ["address", "user", "name", "private_address"])
@pytest.mark.parametrize("text", ["-oProxyCommand=id", "a\n", "a b", "a\tb", "$(id)", "@b"])
def test_text_that_could_be_an_option_or_a_line_is_refused(home, field, text):
    node = replace(Node("a", address="127.0.0.1"), **{field: text})
    with pytest.raises(GpuTuiError, match="is refused"):
        Ssh(home, "a").shell_command(node)


async def test_the_sandbox_never_connects(home, spec, sshd):
    with pytest.raises(GpuTuiError, match="simulated"):
        await Ssh.of(replace(home, sandbox=True), spec).run(sshd.node(), "true", timeout=20)
    assert sshd.logins() == 0


def test_picking_a_node():
    nodes = [Node(name) for name in ("lab-12", "lab-2", "lab-10", "lab-x7qk", "lab-y7qk")]
    picks = {"": "lab-2", "2": "lab-2", "1": "lab-10", "lab-12": "lab-12", "x7qk": "lab-x7qk"}
    assert {text: pick_node(nodes, text).name for text in picks} == picks
    with pytest.raises(UsageError, match="lab-x7qk or lab-y7qk"):
        pick_node(nodes, "qk")
    with pytest.raises(UsageError, match="Allowed: lab-2, lab-10"):
        pick_node(nodes, "9")
    with pytest.raises(GpuTuiError, match="no nodes"):
        pick_node([], "")
