"""The keys that ssh would offer to a node. Nothing is connected to."""

import base64
import hashlib
import os
import re
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, from_os_error
from gpu_tui.nodes.ssh import identity_settings
from gpu_tui.nodes.transport import last_line

_ANY_NODE = "192.0.2.1"  # a documentation address: a new node's own is not known yet
_TIMEOUT_S = 10


class Identities(Struct, frozen=True):
    """`agent` is a socket, or empty. With `files_only`, it signs only for the keys in `files`."""

    files: tuple[Path, ...]
    agent: str
    files_only: bool

    def unlocked_file(self, keys: Collection[str]) -> Path | None:
        """Return a file that holds the private half of one of `keys`, with no passphrase."""
        return next((path for path in self.files if public_half(path) in keys), None)

    def matching_file(self, keys: Collection[str]) -> Path | None:
        """Return a file that stands for one of `keys`, whether or not ssh can sign with it."""
        wanted = set(map(_fingerprint, keys))
        return next((path for path in self.files if wanted & _file_fingerprints(path)), None)

    def agent_offers(self, keys: Collection[str]) -> bool:
        if not self.agent:
            return False
        listed = _run(["ssh-add", "-l", "-E", "sha256"], {"SSH_AUTH_SOCK": self.agent})
        held = _fingerprints_in(listed.stdout)
        if self.files_only:
            held &= {found for path in self.files for found in _file_fingerprints(path)}
        return not held.isdisjoint(map(_fingerprint, keys))


def find_identities(identity_file: str | None) -> Identities:
    """Ask ssh which key files and agent it would use, its default keys included."""
    options = [f"-o{name}={value}" for name, value in identity_settings(identity_file).items()]
    done = _run(["ssh", "-G", *options, _ANY_NODE])
    if done.returncode:
        raise GpuTuiError(
            f"ssh cannot read its configuration: {last_line(done.stderr)}.", "Check ~/.ssh/config."
        )
    settings = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    files = (Path(_expanded(value)) for name, value in settings if name == "identityfile")
    agent = dict(settings).get("identityagent", "SSH_AUTH_SOCK")
    if agent == "SSH_AUTH_SOCK":
        agent = os.environ.get("SSH_AUTH_SOCK", "")
    return Identities(
        tuple(files),
        "" if agent == "none" else _expanded(agent),
        ("identitiesonly", "yes") in settings,
    )


def public_half(private_key: Path) -> str:
    """Return the public key, or nothing if the file is missing or has a passphrase."""
    if not os.access(private_key, os.R_OK):
        return ""
    return " ".join(_run(["ssh-keygen", "-y", "-P", "", "-f", str(private_key)]).stdout.split()[:2])


def _expanded(path: str) -> str:
    """Expand ~, variables and the tokens that do not depend on the host."""
    tokens = re.sub(r"%[%d]", lambda found: "%" if found[0] == "%%" else str(Path.home()), path)
    return os.path.expanduser(os.path.expandvars(tokens))  # noqa: PTH111 (Path's can raise)


def _file_fingerprints(path: Path) -> set[str]:
    for candidate in (str(path), f"{path}.pub"):  # an agent may hold the only private half
        if os.access(candidate, os.R_OK):
            return _fingerprints_in(_run(["ssh-keygen", "-l", "-f", candidate]).stdout)
    return set()


def _fingerprints_in(listing: str) -> set[str]:
    return set(re.findall(r"(?m)^\d+ SHA256:(\S+)", listing))


def _fingerprint(public_key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(public_key.split()[1])).digest()
    return base64.b64encode(digest).decode().rstrip("=")


def _run(argv: list[str], variables: Mapping[str, str] = {}) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env={**os.environ, **variables},
            timeout=_TIMEOUT_S,
            start_new_session=True,  # so that nothing can prompt over the app's screen
        )
    except FileNotFoundError as error:
        raise GpuTuiError(f"{argv[0]} is not installed.", "Install OpenSSH's client.") from error
    except subprocess.TimeoutExpired as error:
        raise GpuTuiError(f"{argv[0]} gave no answer within {_TIMEOUT_S} s.") from error
    except OSError as error:
        raise from_os_error(error) from error
