"""Profiles that live in a repository: linked, or copied."""

import codecs
import shutil

import pytest
from msgspec.structs import replace

from gpu_tui.fleets.overview import Fleets, files_to_watch
from tests.specs import profile_text, public_key
from tests.user import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]
WRITTEN = """\
# Why this fleet exists
provider = "linode"
kind = "instances"
location = "us-ord"

[node]
gpu = "RTX4000-Ada"
startup_script_file = "../scripts/setup.sh"

[scale]
count = 2  # one each

[access]
ssh_keys = "team.pub"
"""


@pytest.fixture
def path(tmp_path):
    root = tmp_path / "my repo"
    for folder in ("fleets", "scripts"):
        (root / folder).mkdir(parents=True)
    (root / "scripts/setup.sh").write_text("echo one\n")
    (root / "fleets/team.pub").write_text(public_key(1))
    (root / "fleets/lab.toml").write_text(WRITTEN)
    return root / "fleets/lab.toml"


def script_of(path):
    return path.parent.parent / "scripts/setup.sh"


def sized(count):
    return WRITTEN.replace("count = 2", f"count = {count}")


def listed(user):
    return {row["name"]: row for row in user.json("list")}["lab"]


def saved_names(user):
    return sorted(each.name for each in user.home.profiles.glob("*"))


def test_a_linked_file_is_the_profile_and_keeps_its_comments_line_ends_and_mode(user, path):
    def as_saved_on_windows(text):
        return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()

    path.write_bytes(as_saved_on_windows(WRITTEN))
    path.chmod(0o664)
    terminal = user.terminal("up", path, "--link")
    terminal.answer("Apply this?", "n\n")
    assert terminal.status() == 1
    assert saved_names(user) == []

    assert f"lab is linked to {path}" in user.run("up", path, "--link", "--yes").stderr
    assert (saved_names(user), listed(user)["linked_to"]) == (["lab.link"], str(path))
    assert f"written to {path}" in user.run("scale", "lab", "--count", 3, "--yes").stdout
    assert path.read_bytes() == as_saved_on_windows(sized(3))
    user.run("remove", "lab", "0", "--yes")
    assert path.read_bytes() == as_saved_on_windows(WRITTEN)
    assert path.stat().st_mode & 0o777 == 0o664
    assert "Nothing to do" in user.run("up", path, "--yes").stdout
    assert saved_names(user) == ["lab.link"]

    script_of(path).write_text("echo two\n")
    fleet = Fleets(user.home).find("lab")
    assert fleet.has_unapplied_edits
    assert {path, script_of(path)} <= set(files_to_watch(user.home, [fleet]))
    terminal = user.terminal("up", "lab")
    terminal.answer("Apply this?")
    script_of(path).write_text("echo never reviewed\n")
    terminal.answer("[y/N]", "y\n")
    assert terminal.status() == 0
    assert user.record("lab").spec.boot.startup_script == "echo two\n"


def test_whatever_a_checkout_does_to_the_file_the_fleet_stays_in_hand(user, path):
    path.write_text(original := profile_text("gcp"))
    user.run("up", path, "--link", "--yes")
    branches = {
        f'name = "other"\n{original}': "is now the profile of other",
        f"<<<<<<< HEAD\n{original}": "not valid TOML",
        profile_text("gcp", "group"): "cannot change while the fleet is deployed",
    }
    for count, (text, said) in zip((1, 2, 1), branches.items(), strict=True):
        path.write_text(text)
        assert said in listed(user)["problem"]
        assert said in user.run("up", "lab", "--yes", status=2).stderr
        assert said in user.run("scale", "lab", "--count", count, "--yes").stderr
        assert (path.read_text(), len(user.cloud(":Instance"))) == (text, count)
    path.write_text(next(iter(branches)))
    assert "linked as lab, which stays deployed" in user.run("destroy", path, "--yes").stderr

    shutil.rmtree(path.parent)
    assert user.run("list").stderr.count(f"{path}, which has moved or is gone") == 1
    assert "is gone" in user.json("status", "lab")["source_note"]
    assert "Host " in user.run("export", "lab", "--as", "ssh-config").stdout
    user.run("stop", "lab", "--yes")
    user.run("start", "lab", "--yes")
    user.run("destroy", path, "--yes")
    assert user.things() == []
    assert not path.parent.exists()


def test_the_watcher_follows_what_is_deployed_and_leaves_the_file_alone(user, path):
    path.write_text(profile_text(limits={"expires_after": "1h"}))
    user.run("up", path, "--link", "--yes")
    path.write_text(branch := profile_text(scale={"count": 5}))
    user.let_pass(3700)
    wait_until(lambda: user.record("lab").state == "destroyed", "the expiry")
    assert path.read_text() == branch


def test_a_link_moves_to_another_clone_and_gives_way_to_a_copy_only_if_asked(user, path, tmp_path):
    user.run("up", path, "--link", "--yes")
    machines = user.cloud(":Instance")
    moved = path.parent.parent.rename(tmp_path / "moved") / "fleets/lab.toml"
    assert "Add --link" in user.run("up", moved, "--yes", status=1).stderr
    assert f"The link moves from {path}" in user.run("up", moved, "--link", "--yes").stderr
    assert (listed(user)["linked_to"], user.cloud(":Instance")) == (str(moved), machines)

    (other := moved.parent.parent / "fleets/other.toml").write_text(f'name = "lab"\n{WRITTEN}')
    assert f"stays linked to {moved}" in user.run("up", other, "--yes").stdout
    other.write_text(f'name = "lab"\n{sized(1)}')
    assert "--overwrite" in user.run("up", other, "--link", "--yes", status=1).stderr
    assert "replaces the link" in user.run("up", other, "--yes", "--overwrite").stderr
    assert (saved_names(user), moved.read_text()) == (["lab.toml"], WRITTEN)


def test_a_copy_says_which_way_it_differs_and_what_up_undoes(user, path):
    user.run("up", path, "--yes")
    assert (listed(user)["source_note"], user.changes("lab")) == (None, {})
    undone = f"edits that are not in {path}, and `up` with that path undoes them: scale.count 3 → 2"
    assert undone in user.run("scale", "lab", "--count", 3, "--yes").stderr
    assert undone in user.run("list").stderr
    assert undone in user.run("preview", "lab").stderr
    assert "undoes that: scale.count 3 → 2" in user.json("preview", path)["warnings"][-1]
    path.write_text(sized(1))
    assert "have both changed" in listed(user)["source_note"]

    path.write_text(sized(3))
    assert "Nothing to do" in user.run("up", path, "--yes").stdout
    path.write_text(sized(1).replace("setup.sh", "boot.sh"))
    assert "is behind" in listed(user)["source_note"]
    script_of(path).rename(script_of(path).with_name("boot.sh"))
    assert "is behind this file" in user.run("up", path, "--yes").stdout
    script_of(path).with_name("boot.sh").write_text("echo two\n")
    assert Fleets(user.home).find("lab").has_unapplied_edits

    shutil.rmtree(path.parent.parent)
    assert "boot.sh cannot be read" in listed(user)["problem"]
    user.run("destroy", "lab", "--yes")
    assert user.things() == []


def test_linking_a_copied_fleet_loses_no_edit_and_changes_no_machine(user, path):
    path.write_text(WRITTEN.replace('_file = "../scripts/setup.sh"', ' = "echo one"'))
    user.run("up", path, "--yes")
    path.write_text(WRITTEN)
    copy = user.home.profiles / "lab.toml"
    copy.write_text(edited := copy.read_text().replace("count = 2", "count = 4"))
    refused = user.run("up", path, "--link", "--yes", status=1).stderr
    assert "scale.count 4 → 2" in refused
    assert saved_names(user) == ["lab.toml"]
    done = user.run("up", path, "--link", "--yes", "--overwrite")
    assert "Nothing to do" in done.stdout
    assert f"kept as {copy}.bak" in done.stderr
    assert saved_names(user) == ["lab.link", "lab.toml.bak"]
    assert copy.with_suffix(".toml.bak").read_text() == edited


def test_only_a_file_from_elsewhere_can_be_linked(user, path):
    saved = user.save("lab")
    path.unlink()
    path.symlink_to(saved)
    for reference in ("lab", saved, path):
        assert "--link needs" in user.run("up", reference, "--link", "--yes", status=2).stderr
    assert saved_names(user) == ["lab.toml"]


def test_releasing_an_adopted_server_takes_it_out_of_the_linked_file(user, path):
    servers = [{"host": f"203.0.113.{number}"} for number in (7, 8)]
    node = {"startup_script_file": "../scripts/setup.sh"}
    path.write_text("# Ours\n" + profile_text("hetzner", "servers", node=node, servers=servers))
    user.run("up", path, "--link", "--yes")
    assert user.record("lab").spec.boot.startup_script == "echo one\n"
    user.run("remove", "lab", user.record("lab").nodes[0].name, "--yes")
    text = path.read_text()
    assert (text.count("[[servers]]"), text.startswith("# Ours\n")) == (1, True)
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout


def test_a_renamed_file_is_not_taken_for_a_second_fleet_without_a_word(user, path):
    user.run("up", path, "--link", "--yes")
    renamed = path.rename(path.with_name("prod.toml"))
    assert 'hold name = "lab"' in user.run("up", "lab", "--yes", status=2).text
    assert "a new fleet beside lab" in user.run("preview", renamed).text


def test_a_scale_names_the_unapplied_size_that_it_overwrites(user, path):
    user.run("up", path, "--link", "--yes")
    path.write_text(sized(8))
    assert "never applied: count = 8" in user.run("scale", "lab", "--count", 1, "--yes").text


def test_a_rehearsal_in_the_sandbox_leaves_a_real_fleets_profile_alone(user, path):
    user.run("up", path, "--link", "--yes")
    shutil.copytree(user.home.fleets, replace(user.home, sandbox=False).fleets)
    assert "No profile is written" in user.run("scale", "lab", "--count", 1, "--yes").text
    assert len(user.record("lab").nodes) == 1
    assert path.read_text() == WRITTEN


def test_a_note_on_a_copy_shows_no_secret(user, path):
    path.write_text(profile_text(node={"startup_script": "export HF_TOKEN=hunter2"}))
    user.run("up", path, "--yes")
    path.write_text(path.read_text().replace("hunter2", "hunter3"))
    said = user.run("list").text + user.run("preview", path).text
    assert "updates it: node.startup_script." in said and "hunter" not in said
