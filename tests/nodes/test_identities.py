"""Whether ssh will offer a key that the nodes accept, as preflight reports it."""

import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from gpu_tui.operations import preflight
from tests.specs import public_key, spec_of
from tests.sshd import make_key, required, wait_for, write_script


@pytest.fixture
def key(tmp_path):
    return make_key(tmp_path / "the key")


@pytest.fixture
def checked(lab, home, key, monkeypatch):
    monkeypatch.setattr(preflight, "cloud_checks", lambda *_: [])

    def check(title="SSH key", limits=None, **access):
        access = {"ssh_keys": [public_key(1), f"{key}.pub"], **access}
        spec = spec_of(access=access, limits=limits or {})
        return {check.title: check for check in preflight.preflight(home, spec)}[title]

    return check


@pytest.fixture
def agent(lab, key, tmp_path_factory, monkeypatch):
    """An agent that holds the key."""
    socket = tmp_path_factory.mktemp("agent") / "socket"
    command = [required("ssh-agent"), "-D", "-a", socket]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(socket.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
            subprocess.run(["ssh-add", "-q", key], check=True)
            yield socket
        finally:
            process.terminate()


def configure(lab, line):
    lab.config.write_text(f"{lab.config.read_text()}{line}\n")


def lock(key):
    command = ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "passphrase", "-f", key]
    subprocess.run(command, check=True)


def test_a_key_that_ssh_does_not_know_of_is_a_warning(checked):
    check = checked()
    assert check.result == "unknown" and "access.identity_file" in check.hint


def test_the_identity_file(checked, key, lab):
    assert checked(identity_file=str(key)).result == "ok"
    assert checked(identity_file=str(lab.identity_file)).result == "unknown"


def test_a_default_key(checked, key, lab):
    lab.config.write_text("")
    (Path.home() / ".ssh").mkdir()
    key.rename(Path.home() / ".ssh/id_ed25519")
    assert checked().result == "ok"


@pytest.mark.parametrize("home_as", ["~", "%d", "${HOME}"])
def test_a_key_in_sshs_configuration_serves_the_watcher_too(checked, key, lab, home_as):
    key.rename(Path.home() / "work key")
    configure(lab, f'IdentityFile "{home_as}/work key"')
    assert checked(identity_file="/a/teammates/key").result == "ok"
    assert checked("Watcher's SSH key", {"idle_after": "1h"}).result == "ok"


def test_a_passphrase_needs_the_agent(checked, key):
    lock(key)
    check = checked(identity_file=str(key))
    assert check.result == "unknown" and "ssh-add" in check.hint and "passphrase" in check.detail


def test_the_agents_keys_count_unless_another_identity_is_chosen(checked, key, lab, agent):
    lock(key)
    assert checked().result == checked(identity_file=str(key)).result == "ok"
    assert checked(identity_file=str(lab.identity_file)).result == "unknown"


def test_the_agent_that_sshs_configuration_names(checked, lab, agent, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK")
    assert checked().result == "unknown"
    configure(lab, f"IdentityAgent {agent}")
    assert checked().result == "ok"


def test_a_broken_configuration_is_named_and_refuses_nothing(checked, lab):
    configure(lab, "Nonsense yes")
    check = checked()
    assert check.result == "unknown" and "bad configuration" in check.detail.lower()


def test_ssh_is_not_run_for_the_sandbox_or_a_fleet_without_keys(lab, home, spec, monkeypatch):
    monkeypatch.setattr(preflight, "cloud_checks", lambda *_: [])
    write_script(lab.bin / "ssh", f"touch {lab.folder}/ran")
    assert preflight.preflight(replace(home, sandbox=True), spec_of()) == []
    for keyless in (spec, spec_of("linode", "kubernetes")):
        assert preflight.preflight(home, keyless) == []
    assert not (lab.folder / "ran").exists()
