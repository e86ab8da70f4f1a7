import tomllib

import pytest
from msgspec.structs import replace

from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import keys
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
        if screen.app.screen._fields.path == key:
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
        pulled = WRITTEN.replace("count = 2", "count = 7")
        path.write_text(pulled.replace("us-ord", "fr-par"))
        await screen.step("y", "Yours replace theirs in location")
        await screen.step("y", "Fleets")
    assert path.read_text() == pulled.replace("us-ord", "us-sea")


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


async def test_the_form_has_every_key_that_applies_under_its_table(user, path):
    own = [
        name for cloud in clouds().values() for name, _ in keys(cloud.settings, f"{cloud.name}.")
    ]
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab", "profiles/lab.toml", "[node] What each node is")
        fields = screen.app.screen._fields
        assert {"version", *fields.texts} == {*dict(keys(Profile)), *own}
        assert "linode.tags" in fields.shown
        assert not {"gcp.tags", "scale.min"} & set(fields.shown)
        await screen.press("pagedown")
        await screen.step("pagedown", "[scale] How many nodes › count 2")
        await screen.press("pageup", "pageup")
        await screen.step("pageup", "[linode] Only on Linode › tags")


async def test_a_mistake_is_said_once_and_stays_in_view(user, path):
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "location")
        await screen.press(*"mars")
        await screen.sees("Correct location first.")
        assert screen.words.count("sells no RTX4000-Ada") == 1
        await go_to(screen, "limits.max_hourly")
        await screen.sees("✗ location: Linode sells no RTX4000-Ada")


async def test_a_linked_file_is_named_and_not_written_anew_unasked(user, tmp_path):
    linked = tmp_path / "repo" / "lab.toml"
    linked.parent.mkdir()
    linked.write_text(WRITTEN)
    async with opened(user.home, size=(200, 50)) as screen:
        fleet = replace(screen.app.fleets.find(str(linked)), linked_to=linked)
        await screen.app.run_flow("edit", fleet)
        await screen.sees("Linked file", "repo/lab.toml")
        linked.unlink()
        await screen.step("ctrl+s", "Write it again?")
        await screen.step("n", "Linked file")
    assert not linked.exists()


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
