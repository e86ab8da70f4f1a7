"""How nodes are asked things, and what a failure to reach one means. The sandbox answers too."""

import base64
import os
import re
import shlex
from typing import Literal, Protocol

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.text import printable
from gpu_tui.clouds.api import Node

NO_CONNECTION = 255  # ssh's own status; a time-out gets it too

_WORD_LENGTH = 800  # csh refuses long words
# Joins the words up to a dot, and runs the shell text that they encode.
_DECODE = (
    "_text=; until [ $1 = . ]; do _text=$_text$1; shift; done; shift; "
    '_text=$(echo $_text | base64 -d) && eval "$_text"'
)

State = Literal[
    "ready",
    "booting",
    "unreachable",
    "key refused",
    "host key changed",
    "driver installing",
    "driver mismatch",
    "GPU missing",
    "stopped",
    "unknown",
]


class Reply(Struct, frozen=True):
    status: int
    stdout: str = ""
    stderr: str = ""


class Transport(Protocol):
    async def run(self, node: Node, command: str, *, timeout: float, stdin: bytes = b"") -> Reply:
        """Run a shell command. A failed connection or a time-out has status `NO_CONNECTION`."""

    async def kubernetes_nodes(self, kubeconfig: str) -> str:
        """The cluster's node list as JSON, or a `GpuTuiError`."""


class NodeFault(GpuTuiError):
    """Why a node is not ready, with the state that this puts it in."""

    def __init__(self, state: State, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.state: State = state


def sh(script: str, *arguments: str) -> str:
    """Return a command that runs a POSIX script, whichever shell the login has.

    sshd hands a command to that shell, and shells agree on no way to quote a newline, a backslash
    or a `!`. So the script and its arguments travel as base64. Words that are appended to the
    command, as rsync does, become further arguments.
    """
    run = shlex.join(["exec", "sh", "-c", script, "sh", *arguments])
    encoded = base64.b64encode(os.fsencode(f'{run} "$@"')).decode()
    words = [encoded[at : at + _WORD_LENGTH] for at in range(0, len(encoded), _WORD_LENGTH)]
    return shlex.join(["sh", "-c", _DECODE, "sh", *words, "."])


def last_line(text: str) -> str:
    return printable(text.strip().rpartition("\n")[2].strip()[:300]).rstrip(".")


def _unescaped(text: str) -> str:
    """ssh's messages double a backslash, and give bytes beyond ASCII in octal."""

    def byte(found: re.Match[bytes]) -> bytes:
        return b"\\" if found[1] == b"\\" else bytes([int(found[1], 8)])

    return re.sub(rb"\\(\\|[0-3][0-7]{2})", byte, text.encode()).decode(errors="replace")


def connection_fault(node: Node, stderr: str) -> NodeFault:
    """Read ssh's complaint."""
    if changed := re.search(
        r"Offending \S+ key in ([^\r\n]+):\d+\s.*Host key for (\S+) has changed", stderr, re.DOTALL
    ):
        # Taken from ssh's words, since the key may be a jump host's, kept in another file.
        forget = printable(
            shlex.join(["ssh-keygen", "-f", _unescaped(changed[1]), "-R", changed[2]])
        )
        return NodeFault(
            "host key changed",
            f"A host key on the way to {node.name} is not the one that was pinned: "
            "the machine was reinstalled, or someone is intercepting the connection.",
            f"If you expected this, forget the old key: {forget}",
        )
    if re.search(r"Permission denied \(|Too many authentication failures", stderr):
        return NodeFault(
            "key refused",
            f"{node.name} refused the login: {last_line(stderr)}.",
            f"Check that access.identity_file is a key on this computer that {node.user} may use. "
            "A key with a passphrase must be in the SSH agent.",
        )
    return NodeFault(
        "unreachable",
        f"{node.name} cannot be reached: {last_line(stderr) or 'the connection closed'}.",
        f"A new machine needs a minute or two. Otherwise check that port {node.port} "
        "is open to your address.",
    )
