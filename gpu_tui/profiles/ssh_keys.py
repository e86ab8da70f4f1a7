"""Public keys: from a profile's entries, from ~/.ssh, or newly made."""

import os
import re
from pathlib import Path

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import private_folder
from gpu_tui.profiles.key_format import is_valid_key
from gpu_tui.profiles.toml_in import NotAFile, encoding_of, read_file
from gpu_tui.profiles.values import BadValue, shown

_DEFAULT_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")
_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)\s+([A-Za-z0-9+/]+=*)(\s.*)?")
MAX_KEY_FILE = 64 * 1024


class MissingKeyFile(BadValue):
    """A .pub file that is not on this computer. The sandbox tolerates that."""


def is_key_text(entry: str) -> bool:
    return re.match(r"(ssh-(rsa|dss|ed25519)|ecdsa-sha2-|sk-(ssh|ecdsa)-)\S*\s", entry) is not None


def _parse(line: str) -> str:
    """Return the key without its comment, so that editing the comment replaces no machine."""
    found = _KEY.fullmatch(line.strip())
    if found and is_valid_key(found[1], found[2]):
        return f"{found[1]} {found[2]}"
    raise BadValue(
        f"{shown(line[:24])} is not a whole public key: it is cut short or damaged. Allowed: one "
        "line from a .pub file, starting with ssh-ed25519, ssh-rsa or ecdsa-."
    )


def public_keys(entry: str) -> list[str]:
    """Return the keys in one entry of `ssh_keys`, which is a key's text or a file's path."""
    if is_key_text(entry):
        return [_parse(entry)]
    if re.fullmatch(r"SHA256:.*|(.*/)?([0-9]+|([0-9a-f]{2}:){15}..|[0-9a-f-]{36})", entry):
        raise BadValue(
            f"{shown(Path(entry).name)} looks like a key's id or fingerprint. "
            "Give the public key's text or the path of its .pub file."
        )
    try:
        content = read_file(Path(entry).expanduser(), MAX_KEY_FILE)
    except (OSError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        is_missing = entry.endswith(".pub") and not isinstance(error, NotAFile)
        raise (MissingKeyFile if is_missing else BadValue)(
            f"{entry[:200]} cannot be read: {reason}. Give a public key's text or its .pub file."
        ) from error
    if len(content) > MAX_KEY_FILE:
        raise BadValue(f"{entry} is too large for a key file. Allowed: {MAX_KEY_FILE // 1024} KiB.")
    text = content.decode(encoding_of(content), "replace")
    if "PRIVATE KEY" in text:
        raise BadValue(f"{entry} is a private key, which must stay secret. Use {entry}.pub.")
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if not lines or not all(is_key_text(line.strip()) for line in lines):
        raise BadValue(f"{entry} is not a public key file. Give a .pub file.")
    return [_parse(line) for line in lines]


def default_key_files() -> list[Path]:
    candidates = (Path.home() / ".ssh" / f"{name}.pub" for name in _DEFAULT_NAMES)
    return [path for path in candidates if path.is_file()]


def make_default_key() -> Path:
    """Make ~/.ssh/id_ed25519, with no passphrase so that the watcher can use it unattended."""
    from gpu_tui.profiles.ssh_config import run_openssh  # only here: subprocess is slow to load

    path = private_folder(Path.home() / ".ssh") / "id_ed25519"
    if path.exists():
        raise GpuTuiError(
            f"{path} exists, but its .pub file is missing.",
            f"Restore it: ssh-keygen -y -f {path} > {path}.pub",
        )
    made = run_openssh(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(path)])
    if made.returncode:
        raise GpuTuiError("ssh-keygen failed.", made.stderr)
    return path.with_suffix(".pub")


def existing_key_file(written: str | None) -> Path | None:
    """Return the profile's private key if it is on this computer. A teammate's may not be."""
    path = os.path.expanduser(written or "")  # noqa: PTH111 (Path's can raise)
    return Path(path).absolute() if os.access(path, os.F_OK) else None
