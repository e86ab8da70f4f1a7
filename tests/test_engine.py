"""Finding and installing the engine, against a loopback mirror and stand-in programs."""

import hashlib
import io
import platform
import subprocess
import tarfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home, engine_folder
from gpu_tui.clouds.cloud import Plugin
from gpu_tui.clouds.registry import cloud_named
from gpu_tui.operations.engine import PINNED, find_engine
from gpu_tui.operations.preflight import has_plugin, plugin_version
from gpu_tui.operations.worker.engine.runner import Runner
from tests.user import wait_until


def _program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def on_path(isolated, tmp_path, monkeypatch):
    """The only folder on PATH."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Release)
        content, script = io.BytesIO(), f"#!/bin/sh\necho v{PINNED}\n".encode()
        with tarfile.open(fileobj=content, mode="w:gz") as tar:
            member = tarfile.TarInfo("pulumi/pulumi")
            member.size = len(script)
            tar.addfile(member, io.BytesIO(script))
        self.archive = content.getvalue()
        self.digest = hashlib.sha256(self.archive).hexdigest()
        self.downloads = 0
        self.flowing = threading.Event()
        self.flowing.set()


class _Release(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, system = self.server, platform.system().lower()
        names = [f"pulumi-v{PINNED}-{system}-{cpu}.tar.gz" for cpu in ("arm64", "x64")]
        listing = "".join(f"{mirror.digest}  {name}\n" for name in names).encode()
        files = {f"pulumi-{PINNED}-checksums.txt": listing} | dict.fromkeys(names, mirror.archive)
        if not (body := files.get(self.path.removeprefix(f"/v{PINNED}/"))):
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body[:20])
        if body is mirror.archive:
            mirror.downloads += 1
            mirror.flowing.wait()
        self.wfile.write(body[20:])

    def log_message(self, *arguments):
        return


@pytest.fixture
def mirror(on_path, monkeypatch):
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("GPU_TUI_PULUMI_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.flowing.set()
        server.shutdown()


def _start_setup(user):
    return subprocess.Popen(
        user.command("setup"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_a_release_is_installed_once_beside_a_pulumi_that_is_too_old(user, mirror, on_path):
    _program(on_path / "pulumi", "echo v3.100.0")
    assert "Downloading Pulumi" in user.run("setup").stderr
    assert str(engine_folder()) in user.run("setup", GPU_TUI_HOME="another").stdout
    assert mirror.downloads == 1


def test_the_tested_engine_comes_before_one_on_path_and_after_one_that_is_named(
    user, mirror, on_path, monkeypatch
):
    _program(on_path / "pulumi", "echo v3.999.0")
    assert find_engine().path == on_path / "pulumi"
    offline = user.run("setup", GPU_TUI_PULUMI_FROM="go")
    assert "3.999.0 is ready" in offline.stdout and "is the tested one" in offline.stderr
    user.run("setup")
    assert find_engine().path.is_relative_to(engine_folder())
    monkeypatch.setenv("GPU_TUI_PULUMI", "pulumi")
    assert find_engine().path == on_path / "pulumi"
    assert "GPU_TUI_PULUMI is" in user.run("setup", status=2, GPU_TUI_PULUMI="/no/such").stderr


def test_a_download_that_does_not_match_its_checksum_is_not_installed(user, mirror):
    mirror.archive += b"\0"
    said = user.run("setup", status=1).stderr
    for words in ("published checksum", "Go is not installed", "pulumi.com/docs/install"):
        assert words in said
    assert find_engine() is None


def test_an_interrupted_setup_leaves_nothing_and_one_that_waited_takes_over(user, mirror):
    mirror.flowing.clear()
    with _start_setup(user) as first:
        wait_until(lambda: mirror.downloads)
        with _start_setup(user) as second:
            assert "Waiting for another" in second.stderr.readline()
            assert find_engine() is None
            first.kill()
            mirror.flowing.set()
            assert "is ready" in second.communicate()[0]
    assert sorted(path.name for path in engine_folder().iterdir()) == [PINNED, "lock"]


def test_two_setups_at_once_download_once(user, mirror):
    mirror.flowing.clear()
    with _start_setup(user) as first:
        wait_until(lambda: mirror.downloads)
        with _start_setup(user) as second:
            assert "Waiting for another" in second.stderr.readline()
            mirror.flowing.set()
            assert "is ready" in first.communicate()[0]
            assert "is ready" in second.communicate()[0]
    assert mirror.downloads == 1


def test_go_is_tried_when_there_is_no_release_unless_a_source_is_chosen(user, mirror, on_path):
    mirror.archive = b""
    _program(on_path / "go", "echo the module proxy is down; exit 1")
    said = user.run("setup", status=1).stderr
    assert "404" in said
    assert "the module proxy is down" in said
    assert "proxy" not in user.run("setup", status=1, GPU_TUI_PULUMI_FROM="release").stderr
    assert "release, go" in user.run("setup", status=2, GPU_TUI_PULUMI_FROM="apt").stderr


def test_a_provider_plugin_is_installed_once_at_its_sdks_version(on_path, tmp_path):
    asked, plugin = tmp_path / "asked", cloud_named("ovh").plugin
    _program(
        on_path / "pulumi",
        f"""[ "$1" = version ] && echo v{PINNED} && exit
        echo "$@" >> {asked}
        [ -e {tmp_path}/online ] && /bin/mkdir -p "$PULUMI_HOME/plugins/resource-$5-v$6" """,
    )
    with Runner(Home.locate()) as runner:
        runner.prepare(print)
        with pytest.raises(GpuTuiError, match="internet access"):
            runner.install_plugin(plugin, print)
        (tmp_path / "online").touch()
        for _ in range(2):
            runner.install_plugin(plugin, print)
    command = (
        f"plugin install resource ovh {plugin_version(plugin)} --exact --server {plugin.server}"
    )
    assert asked.read_text() == f"--non-interactive {command}\n" * 2


def test_the_engine_installs_an_earlier_plugin_beside_a_later_one(engine, tmp_path):
    served, home = tmp_path / "served", Home.locate()
    served.mkdir()
    _program(tmp_path / "pulumi-resource-gcp", "true")
    cpu = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    for version in ("10.2.0", "10.1.0"):
        with tarfile.open(
            served / f"pulumi-resource-gcp-v{version}-linux-{cpu}.tar.gz", "w:gz"
        ) as tar:
            tar.add(tmp_path / "pulumi-resource-gcp", "pulumi-resource-gcp")
    files = partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server, Runner(home) as runner:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        plugin = Plugin("gcp", f"http://127.0.0.1:{server.server_port}")
        runner.prepare(print)
        for version in ("10.2.0", "10.1.0"):
            runner.install_plugin(plugin, print, version)
        server.shutdown()
    assert has_plugin(home, plugin, "10.1.0")
