"""The system's OpenSSH, under the user's own configuration and with host keys that we pin."""

import atexit
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpu_tui.base.errors import GpuTuiError, UsageError, explaining
from gpu_tui.base.files import private_folder
from gpu_tui.base.paths import Home
from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.names import checked_address
from gpu_tui.nodes.process import MAX_OUTPUT_BYTES, Input, Listener, kill_residents, run_process
from gpu_tui.nodes.ssh_errors import error_summary, has_known_cause
from gpu_tui.nodes.transport import NO_CONNECTION, Reply
from gpu_tui.profiles.ssh_config import Settings, host_settings
from gpu_tui.profiles.ssh_keys import existing_key_file
from gpu_tui.profiles.values import shown

_LIST_NODES = ("get", "--raw=/api/v1/nodes")  # --raw skips the slow discovery of the API
_KUBECTL_TIMEOUT_S = 30
_RETRY_TIMEOUT_S = 10
_MAX_NODE_LIST_BYTES = 64 * 1024 * 1024
_KEEPALIVE = {"ConnectTimeout": "10", "ServerAliveInterval": "15", "ServerAliveCountMax": "3"}
_BATCH = {
    "BatchMode": "yes",
    "LogLevel": "ERROR",
    # Turn off what the user's configuration may set up for interactive shells.
    "RequestTTY": "no",
    "RemoteCommand": "none",
    "ClearAllForwardings": "yes",
    "PermitLocalCommand": "no",
}
# A reused connection would keep forwards open, and keep the groups of a login made while booting.
_OWN_CONNECTION = {"ControlPath": "none"}
_WATCHED_CLOSELY = {"ServerAliveInterval": "5"}  # a screen shows old figures until ssh gives up


class Ssh:
    """A `Transport` to one fleet."""

    def __init__(self, home: Home, fleet_id: str, identity_file: str | None = None) -> None:
        self._sandbox = home.sandbox
        # A file per machine, so that forgetting one never races with ssh pinning another.
        self._pins = home.state / "known_hosts" / fleet_id
        self._identity_file = identity_file

    @classmethod
    def of(cls, home: Home, spec: Spec) -> "Ssh":
        return cls(home, spec.id, spec.profile.access.identity_file)

    async def run(
        self,
        node: Node,
        command: str,
        *,
        timeout: float | None,
        stdin: Input = b"",
        listener: Listener | None = None,
        limit: int = MAX_OUTPUT_BYTES,
    ) -> Reply:
        argv = [*self.batch_command(node, reuse=True), checked_address(node), command]
        reply = await run_process(
            argv, timeout=timeout, stdin=stdin, listener=listener, limit=limit
        )
        return await self.with_cause(node, reply)

    async def with_cause(self, node: Node, reply: Reply) -> Reply:
        """Return the reply, with all that ssh has to say if the connection failed."""
        if reply.status == NO_CONNECTION and (cause := await self.failure(node, reply.stderr)):
            return Reply(reply.status, reply.stdout, cause)
        return reply

    async def failure(self, node: Node, stderr: str) -> str:
        """Return ssh's error output for a failed call, or "" if the node can be logged in to.

        Our calls are quiet, to keep banners out of a command's output, and a reused connection
        hides its jump host's errors. So if `stderr` names no cause, this retries verbosely.
        """
        if has_known_cause(node, stderr):
            return stderr
        verbose = self._command(node, _BATCH | _OWN_CONNECTION | {"LogLevel": "INFO"})
        again = await run_process(
            [*verbose, checked_address(node), "true"], timeout=_RETRY_TIMEOUT_S
        )
        return (again.stderr or "the connection closed") if again.status == NO_CONNECTION else ""

    async def kubernetes_nodes(self, kubeconfig: str) -> str:
        self.refuse_sandbox()
        with tempfile.TemporaryFile() as file:
            file.write(kubeconfig.encode())
            file.seek(0)
            reply = await run_process(
                ["kubectl", f"--kubeconfig=/dev/fd/{file.fileno()}", *_LIST_NODES],
                timeout=_KUBECTL_TIMEOUT_S,
                pass_fds=[file.fileno()],
                limit=_MAX_NODE_LIST_BYTES,
            )
        if reply.status:
            raise GpuTuiError(
                f"kubectl cannot list the cluster's nodes: {error_summary(reply.stderr)}.",
                "Check that access.allow_from holds your address.",
            )
        return reply.stdout

    def shell_command(
        self, node: Node, forwards: Sequence[str] = (), command: str = "", *, terminal: bool = False
    ) -> list[str]:
        """Return the argv for a shell, or for `command`. A forward is `PORT` or `LOCAL:REMOTE`."""
        options = _OWN_CONNECTION | ({"ExitOnForwardFailure": "yes"} if forwards else {})
        if command:
            options |= {"RemoteCommand": "none", "RequestTTY": "yes" if terminal else "no"}
        tunnels = [f"-L{_forward(text)}" for text in forwards]
        login = [*self._command(node, options), *tunnels, checked_address(node)]
        return [*login, command] if command else login

    def batch_command(self, node: Node, *, reuse: bool = False) -> list[str]:
        """Return ssh and its options, to be followed by the node's address and a command."""
        if not reuse:
            return self._command(node, _BATCH | _OWN_CONNECTION)
        with explaining():
            socket = socket_path(repr((node, self._pins, self._identity_file)))
        shared = {"ControlMaster": "auto", "ControlPath": _quoted(socket), "ControlPersist": "120"}
        return self._command(node, _BATCH | shared)

    def session_command(self, node: Node, command: str) -> list[str]:
        """Return the argv for a command that stays, on a connection that ends with it."""
        options = _BATCH | _OWN_CONNECTION | _WATCHED_CLOSELY
        return [*self._command(node, options), checked_address(node), command]

    def configured(self, node: Node) -> Settings:
        """Return the settings that the user's ssh configuration gives the node's address."""
        address = checked_address(node)
        if self._sandbox:
            return {"hostname": [address]}
        return host_settings(address, [f"-l{node.user}", f"-p{node.port}"])

    def peer_address(self, node: Node) -> str:
        """Return the address by which other nodes reach it, which is never an ssh alias."""
        if node.private_address or not node.address:
            return node.private_address or ""
        return self.configured(node)["hostname"][0]

    def settings(self, node: Node) -> dict[str, str]:
        """Return the ssh_config settings for the login and the pinned host key."""
        checked_address(node)
        alias = _alias(node)
        with explaining():
            private_folder(self._pins)  # without it ssh would go on, and pin nothing
        settings = {
            "User": node.user,
            "Port": str(node.port),
            "HostKeyAlias": alias,
            "UserKnownHostsFile": _quoted(self._pins / alias),
            "GlobalKnownHostsFile": os.devnull,
            "StrictHostKeyChecking": "accept-new",
            "CheckHostIP": "no",
            "UpdateHostKeys": "no",
        }
        return settings | identity_settings(self._identity_file)

    def forget_others(self, nodes: Iterable[Node]) -> None:
        """Delete the pinned host keys of this fleet's machines that are not in `nodes`."""
        kept = {_alias(node) for node in nodes}
        for pin in self._pins.glob("*"):
            if pin.name not in kept:
                pin.unlink(missing_ok=True)

    def _command(self, node: Node, options: dict[str, str]) -> list[str]:
        self.refuse_sandbox()
        options = self.settings(node) | _KEEPALIVE | options
        return ["ssh", *(f"-o{name}={value}" for name, value in options.items())]

    def refuse_sandbox(self) -> None:
        if self._sandbox:
            raise GpuTuiError(
                "The sandbox's nodes are simulated: there is nothing to connect to.",
                "Use this on a real fleet, without --sandbox.",
            )


def identity_settings(identity_file: str | None) -> dict[str, str]:
    """Return the ssh_config settings that pick the profile's key, if it is on this computer."""
    key = existing_key_file(identity_file)
    return {"IdentityFile": _quoted(key), "IdentitiesOnly": "yes"} if key else {}


def _alias(node: Node) -> str:
    machine = node.id or f"{node.name} {node.address} {node.port}"
    return f"gpu-tui-{hashlib.sha256(ascii(machine).encode()).hexdigest()[:16]}"


def _quoted(path: Path) -> str:
    """Return a path as the value of a setting in which ssh expands tokens and variables."""
    text = str(path)
    if "${" in text or re.search(r"[\x00-\x1f]", text):  # ssh has no escape for these
        raise GpuTuiError(
            f"ssh cannot be given the path {shown(text)}.",
            "Use one with no ${ and no control character.",
        )
    return config_word(text.replace("%", "%%"))


def config_word(text: str) -> str:
    """Return text as one word of ssh's configuration."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return f'"{escaped}"'


def _forward(text: str) -> str:
    ports = text.split(":")
    if not re.fullmatch(r"[0-9]{1,5}(:[0-9]{1,5})?", text) or not all(
        0 < int(port) < 65536 for port in ports
    ):
        raise UsageError(
            f"{shown(text)} is not a port to forward.",
            "Give PORT or LOCAL:REMOTE, each from 1 to 65535, as in 8888 or 9000:8888.",
        )
    return f"127.0.0.1:{ports[0]}:localhost:{ports[-1]}"


_MAX_PARENT_BYTES = 50  # a socket's path holds 104; we add 34 and ssh another 17
_lock = threading.RLock()  # a signal handler may close them
_folder: Path | None = None


def socket_path(identity: str) -> Path:
    """Return the control socket for `identity`, in a folder that only this user can enter."""
    global _folder
    with _lock:
        # A cleaner may empty /tmp under a watcher that has run for days.
        if not (_folder and _folder.is_dir() and _folder.stat().st_uid == os.geteuid()):
            short = len(tempfile.gettempdirb()) <= _MAX_PARENT_BYTES
            _folder = Path(tempfile.mkdtemp(prefix="gpu-tui-", dir=None if short else "/tmp"))
        return _folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]


@atexit.register
def close_connections() -> None:
    global _folder
    kill_residents()
    with _lock:
        folder, _folder = _folder, None
    if folder and folder.is_dir():
        quiet = subprocess.DEVNULL
        command = ["ssh", "-F", os.devnull, "-O", "exit", "-S"]
        closing = [
            subprocess.Popen([*command, path.name, "node"], cwd=folder, stdin=quiet, stderr=quiet)
            for path in folder.iterdir()
        ]
        for process in closing:
            process.wait()
        shutil.rmtree(folder, ignore_errors=True)  # the masters are removing their sockets too
