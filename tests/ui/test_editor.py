import tomllib
from unittest.mock import Mock

import pytest

from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import keys
from gpu_tui.ui.screens import editor
from tests.screen import opened

pytestmark = pytest.mark.usefixtures("no_worker")
WRITTEN = """\
# Why this fleet exists
kind = "instances"
provider = "linode"   # cheap
location = "us-ord"

[scale]
count = 2  # one each

[node]
gpu = "RTX4000-Ada"
"""


@pytest.fixture
def path(user):
    saved = user.save("lab")
    saved.write_text(WRITTEN)
    return saved


async def go_to(screen, key):
    for _ in range(60):
        if screen.app.focused is screen.app.screen._fields[key].entry:
            return
        await screen.press("down")
    pytest.fail(f"the arrow keys never reach {key}")


async def test_saving_keeps_comments_and_order_and_the_price_change_is_in_view(user, path):
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "scale.count")
        await screen.step("0", "A fixed number of nodes", "✗ 0 is not allowed. Nearest: 1.")
        await screen.step("ctrl+s", "Not saved")
        assert path.read_text() == WRITTEN
        await screen.press("escape", "backspace")
        await screen.step("5", "$2.60/h", "+$1.56/h")
        await screen.step("ctrl+s", "Fleets", "$2.60")
    assert path.read_text() == WRITTEN.replace("count = 2", "count = 5")


async def test_leaving_or_quitting_with_unsaved_changes_asks(user, path):
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "location")
        await screen.press(*"us-sea")
        await screen.step("ctrl+c", "Quit, and lose the unsaved changes?")
        await screen.press("n")
        await screen.step("escape", "Leave, and lose the unsaved changes?")
        await screen.step("enter", "us-sea")
        await screen.step("escape", "Leave, and lose")
        await screen.step("y", "Fleets")
    assert path.read_text() == WRITTEN


async def test_a_change_on_disk_meanwhile_is_noticed_and_kept(user, path):
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "location")
        await screen.press(*"us-sea")
        path.write_text(WRITTEN.replace("count = 2", "count = 9"))
        await screen.step("ctrl+s", "changed on disk meanwhile")
        await screen.step("y", "Fleets")
    assert path.read_text() == WRITTEN.replace("count = 2", "count = 9").replace("us-ord", "us-sea")


async def test_duplicate_rename_and_delete(user, path):
    async with opened(user.home) as screen:
        await screen.step("y", "The copy's name")
        await screen.step("enter", "›lab-copy linode")
        await screen.step("m", "The new name")
        await screen.press(*"a/b")
        await screen.step("enter", "Nearest: a-b")
        await screen.press("ctrl+u", *"second")
        await screen.step("enter", "›second linode")
        assert "# one each" in path.with_stem("second").read_text()
        await screen.step("X", "Are you sure?")
        await screen.press("y")
        await screen.stops_seeing("second")
    (left,) = user.home.profiles.iterdir()
    assert left == path


async def test_the_form_has_every_key_that_applies_and_checks_once_a_change(
    user, path, monkeypatch
):
    own = [
        name for cloud in clouds().values() for name, _ in keys(cloud.settings, f"{cloud.name}.")
    ]
    checks = Mock(wraps=editor.profile_from_table)
    monkeypatch.setattr(editor, "profile_from_table", checks)
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        fields = screen.app.screen._fields
        assert {"version", *fields} == {*dict(keys(Profile)), *own}
        assert fields["linode.tags"].display
        assert not any(fields[key].display for key in ("gcp.tags", "scale.min"))
        await go_to(screen, "location")
        assert checks.call_count == 1
        await screen.press(*"us-sea")
        assert checks.call_count == 2


async def test_editing_one_part_of_a_field_leaves_the_others_as_written(user, path):
    own = """
[linode]
stackscript_id = 7
stackscript_data = { flags = 'a=1,b=2', motd = " hi\\n", none = "", user = "bob" }
"""
    script = "startup_script = \"printf '\\u001b[1m\\r\\n'\\necho one\"\n"
    path.write_text(WRITTEN + script + own)
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "node.startup_script")
        await screen.press("down", "down", "down", "home", *"#")
        await go_to(screen, "linode.stackscript_data")
        await screen.press("end", *["backspace"] * 3, *"eve")
        await screen.step("ctrl+s", "Fleets")
    assert path.read_text().endswith(own.replace("bob", "eve"))
    saved = tomllib.loads(path.read_text())["node"]["startup_script"]
    assert saved == "printf '\x1b[1m\r\n'\n#echo one"
