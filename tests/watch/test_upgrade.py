"""A watcher that the first release started, still running when gpu-tui is upgraded."""

import pytest

from gpu_tui.fleets import daemon
from gpu_tui.fleets.record import FleetFolder
from tests.released import released_code
from tests.trouble import is_gone
from tests.user import wait_until
from tests.watch.watching import watchers

pytestmark = pytest.mark.usefixtures("engine")


def watcher_of(user):
    def announced():
        found = daemon.find(user.home)
        return found and watchers(user) == [found[0]] and found[0]

    return wait_until(announced, "one watcher")


@pytest.fixture
def old_watcher(user, tmp_path):
    user.save("lab", limits={"expires_after": "8h"})
    user.run("up", "lab", "--yes", TEAM_SECRET="theirs", **released_code(tmp_path / "released"))
    return watcher_of(user)


@pytest.mark.slow
def test_any_command_replaces_it_once_and_keeps_its_credentials(user, old_watcher):
    user.run("list", TEAM_SECRET="ours")
    assert is_gone(old_watcher)
    successor = watcher_of(user)
    assert successor.environ()["TEAM_SECRET"] == "theirs"
    user.run("list")
    assert watcher_of(user) == successor


@pytest.mark.slow
def test_it_is_gone_before_a_record_can_be_written(user, old_watcher):
    with FleetFolder(user.home, "lab").locked():
        assert is_gone(old_watcher) or not old_watcher.open_files()
    assert watcher_of(user) != old_watcher


@pytest.mark.parametrize(
    ("release", "is_replaced"), [("0.1.9", True), ("0.2.0", False), ("0.10.0.dev0", False)]
)
def test_only_an_earlier_release_is_replaced(user, monkeypatch, release, is_replaced):
    restarted = []
    monkeypatch.setattr(daemon, "restart", lambda *arguments: restarted.append(arguments))
    monkeypatch.setattr(daemon, "__version__", release)
    with daemon.try_lock(daemon.lock_file(user.home)):
        daemon.announce(user.home)
        monkeypatch.setattr(daemon, "__version__", "0.2.0")
        daemon.replace_if_older(user.home)
    assert bool(restarted) == is_replaced
