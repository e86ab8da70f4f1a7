"""The app's keys on a linked profile."""

import pytest

from gpu_tui.fleets.links import linked_files, set_link
from gpu_tui.fleets.overview import Fleets
from tests.screen import opened
from tests.specs import profile_text

pytestmark = pytest.mark.usefixtures("no_worker")
WRITTEN = "# Why this fleet exists\n" + profile_text(node={"startup_script_file": "setup.sh"})


@pytest.fixture
def path(user, tmp_path):
    (tmp_path / "setup.sh").write_text("echo hi\n")
    (tmp_path / "lab.toml").write_text(WRITTEN)
    set_link(user.home, "lab", tmp_path / "lab.toml")
    return tmp_path / "lab.toml"


async def test_a_rename_edits_the_file_and_a_delete_only_unlinks_it(user, path):
    async with opened(user.home) as screen:
        await screen.step("m", "This sets `name` in")
        await screen.press(*"serve", "enter")
        await screen.until(lambda: linked_files(user.home) == {"serve": path}, "the new link")
        await screen.stops_seeing("Rename")
        await screen.sees("serve")
        renamed = path.read_text()
        await screen.step("X", "Unlink serve")
        await screen.press("y")
        await screen.until(lambda: not linked_files(user.home), "the link to go")
    assert path.read_text() == renamed
    assert renamed.replace('name = "serve"\n', "") == WRITTEN != renamed


async def test_a_duplicate_is_a_saved_profile_with_the_same_script_file(user, path):
    async with opened(user.home) as screen:
        await screen.step("y", "is not linked")
        await screen.press("enter")
        await screen.until((user.home.profiles / "lab-copy.toml").exists, "the copy")
    copy = Fleets(user.home).find("lab-copy")
    assert (copy.linked_to, copy.profile.node.startup_script) == (None, "echo hi\n")
    assert path.read_text() == WRITTEN


async def test_the_app_notices_what_a_checkout_does(user, path):
    async with opened(user.home) as screen:
        await screen.sees("$1.04")
        path.write_text(WRITTEN.replace("count = 2", "count = 5"))
        await screen.sees("$2.60")
        path.with_name("setup.sh").unlink()
        await screen.sees("invalid")
        path.with_name("setup.sh").write_text("echo back\n")
        await screen.stops_seeing("invalid")
        path.unlink()
        await screen.sees("has moved or is gone")


@pytest.mark.parametrize("key", ["e", "E", "u"])
async def test_a_file_that_is_gone_is_not_made_anew(user, path, key):
    path.unlink()
    async with opened(user.home) as screen:
        await screen.step(key, "Put it back")
    assert not path.exists()
