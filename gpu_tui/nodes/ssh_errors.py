"""Reads what ssh printed when it failed. The cause is often not in its last line."""

import re
import shlex
from typing import Literal

from gpu_tui.base.text import printable
from gpu_tui.model.inventory import Node
from gpu_tui.profiles.ssh_config import unescaped

# The node's state, the cause and the next step.
Diagnosis = tuple[Literal["unreachable", "key refused", "host key changed", "unknown"], str, str]

_MAX_LINES, _MAX_LINE_LENGTH = 6, 300
_REFUSED = r"Permission denied \(|Too many authentication failures"
_NO_RESPONSE = r"(?m)^(ssh: connect to host|no answer within|Connection timed out|Timeout, server)"

# Patterns at the start of a line, each with its state, its lead-in and the next step.
_KNOWN: dict[str, Diagnosis] = {
    r"Bad owner or permissions on ": (
        "unknown",
        "ssh refuses its configuration on this computer",
        "Make that file your own, and writable only by you: chmod 600.",
    ),
    r".*: terminating, \d+ bad configuration options|Can't open user config file "
    r"|(vdollar_)?percent_expand: ": (
        "unknown",
        "ssh cannot read its configuration on this computer",
        "Fix that file.",
    ),
    r"No user exists for uid |unix_listener: |ControlPath too long|muxserver_listen: "
    r"|(ssh: .*|socket): Too many open files": (
        "unknown",
        "ssh cannot run on this computer",
        "Fix that here, and try again.",
    ),
    r"ssh: Could not resolve hostname ": (
        "unreachable",
        "This computer cannot look up a host name on the way to {name}",
        "Check its spelling, your DNS or VPN, and the Host entry in your ssh configuration.",
    ),
    r"ssh: connect to host \S+ port \d+: (Network is (unreachable|down)|Operation not permitted"
    r"|Permission denied|Cannot assign requested address|Address family not supported)"
    r"|bind \S+: |getaddrinfo: ": (
        "unreachable",
        "This computer cannot open a connection to {name}",
        "Check its network, VPN and firewall.",
    ),
    r"Unable to negotiate with ": (
        "unreachable",
        "ssh and {name} have no algorithm in common",
        "Allow one that it offers in your ssh configuration, or upgrade the older side.",
    ),
    r"Host key verification failed": (
        "unreachable",
        "ssh does not trust a host key on the way to {name}",
        "If you use a jump host, log in to it once with ssh, to accept its key.",
    ),
    # Only a connection through a proxy has no address of its own.
    r".* UNKNOWN port 65535|stdio forwarding failed": (
        "unreachable",
        "{name} cannot be reached through its jump host or proxy",
        "Check the ProxyJump or ProxyCommand that your ssh configuration gives this host.",
    ),
}


def error_summary(stderr: str) -> str:
    """Join a program's distinct error lines into one, keeping only the first and last few."""
    stripped = (line.strip("@ \t\r.") for line in stderr.split("\n"))
    lines = [line[:_MAX_LINE_LENGTH] for line in dict.fromkeys(stripped) if line]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = [f"({len(lines) - _MAX_LINES} more)"]
    return printable("; ".join(lines))


def has_known_cause(node: Node, stderr: str) -> bool:
    """Return whether ssh has said why it failed, so that asking again would only take time."""
    return bool(re.search(_NO_RESPONSE, stderr) or diagnose(node, stderr))


def diagnose(node: Node, stderr: str) -> Diagnosis | None:
    """Return the state, cause and next step for a known ssh error, or None."""
    if changed := re.search(
        r"Offending \S+ key in ([^\r\n]+):\d+\s.*Host key for (\S+) has changed", stderr, re.DOTALL
    ):
        # Taken from ssh's message, since the key may be a jump host's, kept in another file.
        forget = _command("ssh-keygen", "-f", unescaped(changed[1]), "-R", changed[2])
        return (
            "host key changed",
            f"A host key on the way to {node.name} is not the one that was pinned: "
            "the machine was reinstalled, or someone is intercepting the connection.",
            f"If you expected this, forget the old key: {forget}",
        )
    if re.search(_REFUSED, stderr):
        return _refused_login(node, stderr)
    for pattern, (state, lead_in, hint) in _KNOWN.items():
        if re.search(f"(?m)^(?:{pattern})", stderr):
            return state, f"{lead_in.format(name=node.name)}: {error_summary(stderr)}.", hint
    return None


def _refused_login(node: Node, stderr: str) -> Diagnosis:
    if exposed := re.search(r"(?m)^Permissions \d+ for '(.*)' are too open", stderr):
        path = unescaped(exposed[1])
        return (
            "key refused",
            f"ssh ignores the key {printable(path)}, because others on this computer can read it.",
            f"Run: {_command('chmod', '600', path)}",
        )
    if unusable := re.findall(r'(?m)^(?:Load key "|sign_and_send_pubkey: ).*', stderr):
        summary = error_summary("\n".join(map(unescaped, unusable)))
        return (
            "key refused",
            f"ssh cannot use a key on this computer: {summary}.",
            "Check that the file is a whole private key that you can read, "
            "and that your SSH agent is unlocked.",
        )
    if " UNKNOWN port 65535" in stderr and "Too many auth" not in stderr:
        return (
            "key refused",
            f"The jump host on the way to {node.name} refused the login: {error_summary(stderr)}.",
            "Its user and key come from your ssh configuration, not from access.identity_file.",
        )
    return (
        "key refused",
        f"{node.name} refused the login: {error_summary(stderr)}.",
        f"Check that access.identity_file is a key on this computer that {node.user} may use. "
        "A key with a passphrase must be in the SSH agent.",
    )


def _command(*words: str) -> str:
    return printable(shlex.join(words))
