import pytest

from gpu_tui.base.paths import Home
from gpu_tui.nodes.ssh import Ssh
from tests.nodes.local_node import LocalNode, skip_cpu_sample
from tests.specs import spec_of
from tests.sshd import ssh_lab


@pytest.fixture
def lab(tmp_path):
    with ssh_lab(tmp_path / "lab") as started:
        yield started


@pytest.fixture
def sshd(lab):
    started = lab()
    skip_cpu_sample(started.bin)
    return started


@pytest.fixture
def local(lab):
    return LocalNode(lab.folder / "local", lab.bin)


@pytest.fixture
def home(tmp_path):
    """Too long for a socket, and named to trip each layer of quoting."""
    root = tmp_path / ('it\'s 100%d "a" {{ 7 }} \\ #hôme' + "x" * 80)
    return Home(root, root, root / "cache")


@pytest.fixture
def spec(lab):
    access = {"identity_file": str(lab.identity_file)}
    return spec_of("hetzner", "servers", servers=[{"host": "127.0.0.1"}], access=access)


@pytest.fixture
def ssh(home, spec):
    return Ssh.of(home, spec)
