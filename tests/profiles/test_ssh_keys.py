"""A public key is taken if, and only if, OpenSSH reads it."""

import base64
import subprocess

import pytest
from msgspec.structs import replace

from gpu_tui.profiles.ssh_keys import public_keys
from gpu_tui.profiles.values import BadValue
from tests.profiles.reading import mistakes, read
from tests.specs import profile_text, public_key, spec_of
from tests.sshd import required


def line_of(key_type, blob):
    return f"{key_type} {base64.b64encode(blob).decode()}"


def field(content):
    return len(content).to_bytes(4) + content


def is_taken(line):
    try:
        return public_keys(f"{line} me@laptop") == [line]
    except BadValue:
        return False


def read_by_openssh(lines, folder):
    (folder / "keys").write_text("".join(f"{line} <{n}>\n" for n, line in enumerate(lines)))
    command = [required("ssh-keygen"), "-l", "-f", folder / "keys"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    return [line for n, line in enumerate(lines) if f"<{n}>" in listing]


@pytest.mark.parametrize(
    "kind",
    [
        "ed25519",
        "rsa -b 1024",
        "ecdsa -b 256",
        "ecdsa -b 384",
        "ecdsa -b 521",
        "sk-ed25519",
        "sk-ecdsa",
    ],
)
def test_a_key_that_is_cut_or_damaged_is_refused(tmp_path, kind):
    options = f"-q -t {kind.removeprefix('sk-')}".split()
    subprocess.run([required("ssh-keygen"), *options, "-N", "", "-f", tmp_path / "k"], check=True)
    key_type, encoded, *_ = (tmp_path / "k.pub").read_text().split()
    blob = base64.b64decode(encoded)
    if kind.startswith("sk-"):  # making one takes a hardware token
        rest, key_type = blob[4 + len(key_type) :], f"sk-{key_type}@openssh.com"
        blob = field(key_type.encode()) + rest + field(b"ssh:")
    whole = line_of(key_type, blob)
    start = len(key_type) + 1
    damaged = [
        *(whole[:end] for end in range(start + 1, len(whole))),
        *(whole[:at] + whole[at + 4 :] for at in range(start, len(whole) - 8, 4)),
        *(line_of(key_type, blob[:end]) for end in range(1, len(blob))),
        line_of(key_type, blob + b"\0"),
        line_of(key_type, blob + field(b"more")),
        line_of("ssh-dss", blob),
        f"{whole}=",
    ]
    if "ecdsa" in kind:
        damaged.append(line_of(key_type, blob[:-20] + bytes([blob[-20] ^ 1]) + blob[-19:]))
    lines = [whole, *damaged]
    assert list(filter(is_taken, lines)) == read_by_openssh(lines, tmp_path) == [whole]


def test_a_fleet_deployed_with_a_cut_key_can_still_be_read(tmp_path):
    cut, spec = public_key(1)[:-4], spec_of()
    text = profile_text(access={"ssh_keys": [cut]})
    assert "cut short" in mistakes(tmp_path, text)["access.ssh_keys[0]"]
    profile = replace(spec.profile, access=replace(spec.profile.access, ssh_keys=(cut,)))
    assert read(tmp_path, text, deployed=replace(spec, profile=profile, keys=(cut,))) == profile
