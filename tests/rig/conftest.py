"""Each test gets a project of its own in the one stand-in, so that many can run side by side."""

import os
import signal
import subprocess

import pytest

from tests.rig.launch import (
    adapter_command,
    google_variables,
    install_plugin,
    make_ssh_key,
    require_no_network,
)
from tests.rig.view import GoogleProject
from tests.user import User

RIG_URL = os.environ.get("RIG_URL")


@pytest.fixture(scope="session")
def running_plugin():
    """The port of a provider that this process's tests share: each start takes some seconds."""
    if not RIG_URL:
        pytest.skip("NO RIG: run these with `make test-rig`.")
    require_no_network()
    with subprocess.Popen(adapter_command(), stdout=subprocess.PIPE, process_group=0) as adapter:
        yield int(adapter.stdout.readline())
        os.killpg(adapter.pid, signal.SIGKILL)


@pytest.fixture
def google(running_plugin, in_process, tmp_path, monkeypatch):
    project = GoogleProject(RIG_URL, f"rig-{os.urandom(4).hex()}")
    for name, value in (google_variables(RIG_URL) | {"GOOGLE_PROJECT": project.name}).items():
        monkeypatch.setenv(name, value)
    install_plugin(tmp_path / "home", running_plugin)
    make_ssh_key(tmp_path / "user")
    return project


@pytest.fixture
def user(google, tmp_path):
    """Somebody at a shell, without --sandbox."""
    person = User(tmp_path / "home", sandbox=False)
    yield person
    person.end_background_processes()


@pytest.fixture
def own_plugin(user):
    """The engine starts its own provider, which then dies with it."""
    install_plugin(user.home.data)
