"""Real sshd processes on loopback that stand in for GPU nodes, and a client kept from ~/.ssh."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from gpu_tui.model.inventory import Node
from gpu_tui.nodes.ssh import close_connections

USER = pwd.getpwuid(os.getuid()).pw_name
L40S = "0, GPU-0000, NVIDIA L40S, 595.80, 9, 1235, 46068, 54, 110.23, 350.00, [N/A]\n"
# Only this sshd's descendants, as on a machine of its own.
_PS = """[ "$1" != -o ] || exec {ps} "$@"
{ps} -e -o pid=,ppid=,args= | awk -v top="$(cat {pid_file})" '
{{ parent[$1] = $2; pid = $1; $1 = $2 = ""; args[pid] = substr($0, 3) }}
END {{ for (p in args) {{
  for (q = p; q > 1 && q != top;) q = parent[q]
  if (q == top) print args[p]
}} }}'
"""


def required(program):
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{program} is not installed, so this is NOT TESTED")


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path):
    path.unlink(missing_ok=True)
    subprocess.run(
        [required("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True
    )
    return path


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Sshd:
    """`home` is the login's home on the node, and `bin` comes first on its PATH."""

    def __init__(self, folder, identity_file):
        self.folder, self.identity_file = folder, identity_file
        self.home, self.bin = folder / "home", folder / "bin"
        self.host, self.user, self.port = "127.0.0.1", USER, None
        self._process = None
        self.home.mkdir(parents=True)
        self.bin.mkdir()
        make_key(folder / "host_key")
        self.authorize(identity_file)
        self.set_nvidia_smi(L40S)
        pid_file = shlex.quote(str(folder / "pid"))
        write_script(self.bin / "ps", _PS.format(ps=required("ps"), pid_file=pid_file))
        write_script(self.bin / "who", "")
        write_script(self.bin / "dmesg", "")
        # The node is this machine, so nothing may become root through it.
        write_script(self.bin / "sudo", "echo 'sudo: a password is required' >&2; exit 1")
        for program in ("systemd-run", "loginctl"):  # nor may a job reach its service manager
            write_script(self.bin / program, "exit 1")
        self.set_login_shell("sh")

    def node(self, name="lab-0", **fields):
        given = {"id": name, "address": self.host, "user": self.user, "port": self.port}
        return Node(name, **given | fields)

    def server(self):
        """An entry for a profile's [[servers]]."""
        return {"host": self.host, "user": self.user, "port": self.port}

    def set_login_shell(self, shell, start_up=""):
        """`start_up` is POSIX shell text that runs first, as a start-up file would."""
        # sshd starts in the home that passwd names, whatever HOME is.
        login = f'cd && exec {required(shell)} -c "${{SSH_ORIGINAL_COMMAND:-exec sh}}"'
        write_script(self.folder / "login", f"{start_up}\n{login}")

    def set_nvidia_smi(self, output, status=0):
        write_script(self.bin / "nvidia-smi", f"printf %s {shlex.quote(output)}; exit {status}")

    def authorize(self, identity_file):
        """Accept this key and no other, from the next connection on."""
        shutil.copy(f"{identity_file}.pub", self.folder / "authorized_keys")

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def change_host_key(self):
        self.stop()
        make_key(self.folder / "host_key")
        self.start()

    def start(self):
        """On the same port as before, if it has run."""
        sshd, log, pid_file = required("sshd"), self.folder / "log", self.folder / "pid"
        if os.geteuid() == 0:  # as root, sshd needs the empty folder that its service would make
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        for _ in range(3):  # another process may take the port first
            port = self.port or free_port()
            (self.folder / "config").write_text(self._config(port))
            pid_file.unlink(missing_ok=True)
            command = [sshd, "-D", "-f", self.folder / "config", "-E", log]
            self._process = psutil.Popen(command, stdin=subprocess.DEVNULL)
            wait_for(lambda: pid_file.exists() or self._process.poll() is not None)
            if pid_file.exists():
                self.port = port
                return
        pytest.fail(f"sshd did not start: {log.read_text()}")

    def stop(self):
        """Drops open connections too, as a reboot would."""
        if self._process and self._process.poll() is None:
            for process in [*self._process.children(recursive=True), self._process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()

    def _config(self, port):
        return f"""
ListenAddress {self.host}:{port}
HostKey "{self.folder}/host_key"
PidFile "{self.folder}/pid"
AuthorizedKeysFile "{self.folder}/authorized_keys"
ForceCommand {shlex.quote(str(self.folder / "login"))}
SetEnv "HOME={self.home}" "PATH={self.bin}:/usr/bin:/bin"
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
MaxStartups 500
"""


class Lab:
    """Call it for a new node. `config` is the client's ~/.ssh/config, to append to."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self._count = folder, stack, 0
        self.bin, self.config = folder / "bin", folder / "ssh_config"
        self.bin.mkdir(parents=True)
        self.identity_file = make_key(folder / "client_key")
        # ssh finds ~ through passwd, so HOME alone would not keep it from the user's files.
        self.config.write_text(
            f'IdentityFile "{folder}/no_default_key"\nUserKnownHostsFile "{folder}/known_hosts"\n'
            "KexAlgorithms curve25519-sha256\n"  # the default takes ten times as long
        )
        ssh = shlex.join([required("ssh"), "-F", str(self.config)])
        write_script(self.bin / "ssh", f'exec {ssh} "$@"')

    def __call__(self):
        self._count += 1
        sshd = Sshd(self.folder / f"node-{self._count}", self.identity_file)
        self._stack.callback(sshd.stop)
        sshd.start()
        return sshd


@contextmanager
def ssh_lab(folder):
    """While it lasts, `ssh` on PATH reads only the lab's configuration, and has no agent."""
    with ExitStack() as stack:
        lab = Lab(folder, stack)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PATH", str(lab.bin), prepend=os.pathsep)
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        try:
            yield lab
        finally:
            close_connections()


@contextmanager
def silent_port():
    """A port that takes connections and never says a word."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        yield listener.getsockname()[1]
