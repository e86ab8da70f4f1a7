"""The keys that ssh would offer to a node. Nothing is connected to."""

import base64
import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from gpu_tui.nodes.ssh import identity_settings
from gpu_tui.profiles.ssh_config import host_settings, run_openssh

_ANY_NODE = "192.0.2.1"  # a documentation address: a new node's own is not known yet


class Identities(Struct, frozen=True):
    """ssh's key files and agent socket, if any. With `files_only`, it uses no other agent key."""

    files: tuple[Path, ...]
    agent: str
    files_only: bool

    def unlocked_file(self, keys: Collection[str]) -> Path | None:
        """Return a private key file for one of `keys` that has no passphrase."""
        return next((path for path in self.files if public_key_of(path) in keys), None)

    def matching_file(self, keys: Collection[str]) -> Path | None:
        """Return a key file that matches one of `keys`, whether or not ssh can sign with it."""
        wanted = set(map(_fingerprint, keys))
        return next((path for path in self.files if wanted & _file_fingerprints(path)), None)

    def agent_offers(self, keys: Collection[str]) -> bool:
        if not self.agent:
            return False
        listed = run_openssh(["ssh-add", "-l", "-E", "sha256"], {"SSH_AUTH_SOCK": self.agent})
        held = _fingerprints_in(listed.stdout)
        if self.files_only:
            held &= {found for path in self.files for found in _file_fingerprints(path)}
        return not held.isdisjoint(map(_fingerprint, keys))


def find_identities(identity_file: str | None) -> Identities:
    """Ask ssh which key files and agent it would use, its default keys included."""
    options = [f"-o{name}={value}" for name, value in identity_settings(identity_file).items()]
    settings = host_settings(_ANY_NODE, options)
    files = (Path(_expanded(value)) for value in settings.get("identityfile", ()))
    (agent,) = settings.get("identityagent", ["SSH_AUTH_SOCK"])
    if agent == "SSH_AUTH_SOCK":
        agent = os.environ.get("SSH_AUTH_SOCK", "")
    return Identities(
        tuple(files),
        "" if agent == "none" else _expanded(agent),
        settings.get("identitiesonly") == ["yes"],
    )


def public_key_of(private_key: Path) -> str:
    """Return the public key, or "" if the file is missing or has a passphrase."""
    if not os.access(private_key, os.R_OK):
        return ""
    derived = run_openssh(["ssh-keygen", "-y", "-P", "", "-f", str(private_key)])
    return " ".join(derived.stdout.split()[:2])


def _expanded(path: str) -> str:
    """Expand ~, variables and the tokens that do not depend on the host."""
    tokens = re.sub(r"%[%d]", lambda found: "%" if found[0] == "%%" else str(Path.home()), path)
    return os.path.expanduser(os.path.expandvars(tokens))  # noqa: PTH111 (Path's can raise)


def _file_fingerprints(path: Path) -> set[str]:
    for candidate in (str(path), f"{path}.pub"):  # the private key may be only in the agent
        if os.access(candidate, os.R_OK):
            return _fingerprints_in(run_openssh(["ssh-keygen", "-l", "-f", candidate]).stdout)
    return set()


def _fingerprints_in(listing: str) -> set[str]:
    return set(re.findall(r"(?m)^\d+ SHA256:(\S+)", listing))


def _fingerprint(public_key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(public_key.split()[1])).digest()
    return base64.b64encode(digest).decode().rstrip("=")
