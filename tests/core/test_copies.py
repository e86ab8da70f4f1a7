"""A saved copy's comments on its origin."""

from pathlib import Path

import pytest

from gpu_tui.fleets import saved
from gpu_tui.fleets.copies import origin_of, with_origin, without_origin
from gpu_tui.fleets.overview import Fleets
from tests.specs import profile_text


@pytest.mark.parametrize("path", ["/a b/größe.toml", '/it\'s/"x"\\\n.toml', "/\udcff/🙂.toml"])
def test_any_path_is_read_back(path):
    text = with_origin(with_origin("a = 1\n", Path("/first.toml"), {}), Path(path), {})
    assert origin_of(text).path == Path(path)
    assert without_origin(text) == "a = 1\n"


@pytest.mark.parametrize(
    "text",
    [
        "script = '''\n# Copied from '/etc/motd'\n'''\n",
        "# Copied from the wiki\n",
        "# Copied from '/a' and '/b'\n",
        "# Copied from '/a\\x00'\n",
    ],
)
def test_a_users_own_words_are_no_origin(text):
    assert origin_of(text) is None
    assert without_origin(text) == text


def test_a_copy_of_release_0_1_0_differs_with_no_guess_at_which_side_changed(user, tmp_path):
    origin, copy, fleets = tmp_path / "lab.toml", user.save("lab"), Fleets(user.home)
    copy.write_text(f"{copy.read_text()}\n# Copied from {str(origin)!a}\n")
    assert fleets.find("lab").source_note == ""
    origin.write_text("# only a comment\n" + profile_text())
    assert fleets.find("lab").source_note == ""
    origin.write_text(profile_text(scale={"count": 1}))
    assert fleets.find("lab").source_note == (
        f"The saved copy differs from {origin}, and `up` with that path replaces it: "
        "scale.count 2 → 1."
    )
    assert origin_of(saved.duplicate(fleets, fleets.find("lab"), "twin").read_text()) is None
    origin.write_text('name = "other"\n' + origin.read_text())
    assert fleets.find("lab").source_note == ""
