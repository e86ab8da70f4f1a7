"""Public keys: from a profile's entries, from ~/.ssh, or newly made."""

import base64
import binascii
import os
import re
from pathlib import Path

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import private_folder
from gpu_tui.profiles.toml_in import NotAFile, encoding_of, read_file
from gpu_tui.profiles.values import BadValue, shown

_DEFAULT_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")
_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)\s+([A-Za-z0-9+/]+=*)(\s.*)?")
MAX_KEY_FILE = 64 * 1024


_RSA_BITS = range(1024, 16384 + 1)
# The prime p, and b in hexadecimal, of y^2 = x^3 - 3x + b (mod p).
_CURVES = {
    b"nistp256": (
        2**256 - 2**224 + 2**192 + 2**96 - 1,
        "5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604b",
    ),
    b"nistp384": (
        2**384 - 2**128 - 2**96 + 2**32 - 1,
        "b3312fa7e23ee7e4988e056be3f82d19181d9c6efe8141120314088f5013875ac6"
        "56398d8a2ed19d2a85c8edd3ec2aef",
    ),
    b"nistp521": (
        2**521 - 1,
        "51953eb9618e1c9a1f929a21a0b68540eea2da725b99b315f3b8b489918ef109e1"
        "56193951ec7e937b1652c0bd3bb1bf073573df883d2c34f1ef451fd46b503f00",
    ),
}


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


def is_valid_key(key_type: str, encoded: str) -> bool:
    """Return whether the base64 text holds exactly one key of this type.

    The formats are those of RFC 4253, 5656 and 8709, and of OpenSSH's PROTOCOL.u2f.
    """
    try:
        blob = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        return False
    name, *fields = _fields(blob) or [b""]
    if name != key_type.encode() or base64.b64encode(blob).decode() != encoded:
        return False
    match key_type, fields:
        case ("ssh-ed25519", [point]) | ("sk-ssh-ed25519@openssh.com", [point, _]):
            return len(point) == 32
        case "sk-ecdsa-sha2-nistp256@openssh.com", [b"nistp256", point, _]:
            return _is_on_curve(b"nistp256", point)
        case _, [curve, point] if name == b"ecdsa-sha2-" + curve and curve in _CURVES:
            return _is_on_curve(curve, point)
        case "ssh-rsa", [_, _]:
            exponent, modulus = (int.from_bytes(field, signed=True) for field in fields)
            are_odd = all(number > 1 and number % 2 for number in (exponent, modulus))
            return are_odd and modulus.bit_length() in _RSA_BITS
        case "ssh-dss", [_, _, _, _]:
            return all(int.from_bytes(field, signed=True) > 1 for field in fields)
    return False


def _fields(blob: bytes) -> list[bytes]:
    """Split length-prefixed fields. Return none if the last is truncated."""
    fields, end = [], 0
    while end < len(blob):
        start = end + 4
        end = start + int.from_bytes(blob[end:start])
        fields.append(blob[start:end])
    return fields if end == len(blob) else []


def _is_on_curve(curve: bytes, point: bytes) -> bool:
    prime, b = _CURVES[curve]
    size = (prime.bit_length() + 7) // 8
    if len(point) != 1 + 2 * size or point[0] != 4:  # 4 marks a point with both coordinates
        return False
    x, y = int.from_bytes(point[1 : 1 + size]), int.from_bytes(point[1 + size :])
    return max(x, y) < prime and (x**3 - 3 * x + int(b, 16) - y**2) % prime == 0
