"""No secret reaches a file, an output or a command line."""

import base64
import stat
import zlib

import pytest

from tests.trouble import Gate, crash, serials

pytestmark = pytest.mark.usefixtures("passphrase")

SECRETS = {
    "LINODE_TOKEN": "token-0123456789abcdef",
    "LAB_ROOT": "root-password-0123456789",
    "PULUMI_CONFIG_PASSPHRASE": "passphrase-0123456789",
}
KUBECONFIG = "token: sandbox-cluster-secret"


def _unpacked(path):
    """The engine compresses the logs that it does not encrypt."""
    content = path.read_bytes()
    return zlib.decompressobj(31).decompress(content) if content[:2] == b"\x1f\x8b" else content


def _leaks(user, shown, secrets):
    """The simulated cloud stands for the far end, which may know them."""
    files = (p for p in user.home.data.rglob("*") if p.is_file() and p.name != "cloud.sqlite")
    texts = {"the output": shown.encode(), **{path: _unpacked(path) for path in files}}
    forms = [form for s in secrets for form in (s.encode(), base64.b64encode(s.encode()))]
    return [(place, form) for place, text in texts.items() for form in forms if form in text]


@pytest.mark.slow
def test_passwords_stay_out_of_files_output_and_command_lines(user, engine, unforked, tmp_path):
    noted, spy = user.home.data / "command-lines", tmp_path / "pulumi"
    spy.write_text(f'#!/bin/sh\necho "$@" >>"{noted}"\nexec "{engine.path}" "$@"\n')
    spy.chmod(0o700)
    user.variables |= SECRETS | {"GPU_TUI_PULUMI": str(spy)}
    shown = user.up("lab", linode={"root_pass_env": "LAB_ROOT"}).text
    assert " up " in noted.read_text()
    Gate(user, error=f"the cloud dislikes {SECRETS['LAB_ROOT']}")
    shown += user.run("scale", "lab", "--count", 3, "--yes", status=1).text
    assert "the cloud dislikes [secret]" in shown
    assert _leaks(user, shown, SECRETS.values()) == []

    for top in (user.home.state, user.home.cache):
        modes = {path: stat.S_IMODE(path.stat().st_mode) for path in (top, *top.rglob("*"))}
        assert [path for path, mode in modes.items() if mode & 0o077] == []


@pytest.mark.slow
@pytest.mark.parametrize(("cloud", "cluster"), [("linode", "LkeCluster"), ("ovh", ":Kube")])
def test_an_adopted_clusters_kubeconfig_is_encrypted_too(user, cloud, cluster):
    user.save("lab", cloud, "kubernetes")
    Gate(user, cluster).reach("up", "lab", held=1)
    crash(user)
    shown = user.run("recover", "lab", "--yes").text + user.run("up", "lab", "--yes").text
    assert "adopted" in shown
    passphrase = (user.home.state / "passphrase").read_text().strip()
    leaks = _leaks(user, shown, [KUBECONFIG, passphrase])
    assert [place for place, _ in leaks] == [user.home.state / "passphrase"]


@pytest.mark.slow
def test_a_mistyped_passphrase_does_no_lasting_harm(user):
    user.variables |= SECRETS
    typo = {"PULUMI_CONFIG_PASSPHRASE": "a typo"}
    user.save("lab", linode={"root_pass_env": "LAB_ROOT"})
    user.run("preview", "lab", **typo)  # which makes the stack
    Gate(user).reach("up", "lab")
    crash(user)
    assert "passphrase" in user.run("recover", "lab", "--yes", status=1, **typo).stderr
    user.run("recover", "lab", "--yes")
    before = serials(user)
    for command in ("up", "destroy"):
        assert "passphrase" in user.run(command, "lab", "--yes", status=1, **typo).stderr
    user.run("up", "lab", "--yes")
    assert (user.record("lab").state, serials(user)) == ("deployed", before)
