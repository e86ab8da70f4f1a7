"""`node.startup_script_file`: its text stands for `startup_script`, and goes no further."""

import codecs
import os

import pytest

from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import resolve
from gpu_tui.profiles.toml_in import MAX_BYTES
from tests.profiles.reading import CATALOG, mistakes, read
from tests.specs import need_text, profile_text, spec_of

KEY = "node.startup_script_file"
SCRIPT = "#!/bin/sh\necho größe\n"


def naming(path, *shape, **tables):
    return profile_text(*shape, node={"startup_script_file": path}, **tables)


@pytest.mark.parametrize(
    "content",
    [
        SCRIPT.encode(),
        codecs.BOM_UTF8 + SCRIPT.encode(),
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_file_gives_the_spec_that_its_text_would(tmp_path, content):
    (tmp_path / "set up.sh").write_bytes(content)
    profile = read(tmp_path, naming("set up.sh"), sandbox=True)
    stored = resolve(profile, Context(CATALOG, sandbox=True), "abc234").encode()
    assert stored == spec_of(node={"startup_script": SCRIPT}).encode()
    assert stored.startswith('{"version":1,')


@pytest.mark.parametrize("written", ["../user/setup.sh", "~/setup.sh", "{home}/setup.sh"])
def test_the_path_starts_from_the_profile_or_the_users_home(tmp_path, written):
    (tmp_path / "user/setup.sh").write_text(SCRIPT)
    (tmp_path / "fleets").mkdir()
    text = naming(written.format(home=tmp_path / "user"))
    assert read(tmp_path / "fleets", text).node.startup_script == SCRIPT


@pytest.mark.parametrize(
    ("content", "is_same"),
    [("echo hi\n", True), ("#!/bin/bash\necho hi\n", True), ("#!/bin/sh\necho hi\n", False)],
)
def test_a_last_line_break_or_the_default_shebang_changes_no_deployed_script(
    tmp_path, content, is_same
):
    deployed = spec_of(node={"startup_script": "echo hi"})
    (tmp_path / "setup.sh").write_text(content)
    profile = read(tmp_path, naming("setup.sh"), sandbox=True, deployed=deployed)
    assert (resolve(profile, Context(CATALOG, True, deployed), "abc234") == deployed) == is_same


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\x7fELF\x02\x01\x01\0\0", "is a binary file"),
        (b"echo gr\xf6\xdfe\n", "line 1 is not UTF-8"),
        (b" \n", "is empty"),
        (b"#" * (MAX_BYTES + 1), "is too large"),
        (b"echo hi\n" * 3000, "bytes of user data"),
        (b"#cloud-config\n", "cloud-init"),
        (b"-----BEGIN OPENSSH PRIVATE KEY-----\n", "private key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_script_is_refused(tmp_path, content, said):
    (tmp_path / "setup.sh").write_bytes(content)
    found = mistakes(tmp_path, naming("setup.sh"))
    assert list(found) == [KEY]
    assert said in found[KEY]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("gone.sh", "gone.sh cannot be read: No such file"),
        ("~nobody-at-all/setup.sh", "No such file"),
        ("user", "Is a directory"),
        ("pipe", "not a file"),
        ("/dev/stdin", "not a file"),
        ("loop", "symbolic links"),
        ("#!/bin/sh\necho hi", "use startup_script"),
    ],
)
def test_a_path_that_is_no_file_is_refused_beside_the_other_mistakes(tmp_path, written, said):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    found = mistakes(tmp_path, naming(written, scale={"count": 0}))
    assert found.keys() == {KEY, "scale.count"}
    assert said in found[KEY]


def test_it_stands_instead_of_the_text_and_only_where_a_script_runs(tmp_path):
    (tmp_path / "setup.sh").write_text(SCRIPT)
    both = profile_text(node={"startup_script": "echo hi", "startup_script_file": "setup.sh"})
    assert "Remove one" in mistakes(tmp_path, both)[KEY]
    assert "cannot be used" in mistakes(tmp_path, naming("setup.sh", "gcp", "kubernetes"))[KEY]
    servers = naming("setup.sh", "hetzner", "servers", servers=[{"host": "203.0.113.7"}])
    need = need_text(node={"gpu": "L4", "startup_script_file": "setup.sh"})
    for text in (servers, need):
        assert read(tmp_path, text).node.startup_script == SCRIPT
