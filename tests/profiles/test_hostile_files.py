"""Files under the size limit that could exhaust memory or time, and paths that are not files."""

import os
import resource
import shlex
import subprocess

import pytest

from gpu_tui.base.errors import InvalidFile
from gpu_tui.profiles.config import load_config
from gpu_tui.profiles.schema import MAX_REPORTED
from tests.profiles.reading import mistakes, read
from tests.specs import profile_text

MARKS = "\u0301" * 30000 + "\\\n" + "\u0316" * 30000 + "\\\n"  # sorted one by one when normalised
HOSTILE = {
    "tabs in a key": ("a\t." * 20000 + "a = 1", "nested too deeply"),
    "quoted parts": ('"=,#".' * 10000 + "a = 1", "nested too deeply"),
    "deep heading": ("[" + "'.'." * 15000 + "a]", "nested too deeply"),
    "deep inline key": ("x = { " + "a." * 30000 + "a = 1 }", "nested too deeply"),
    "after a string": ('x = """\n\\"""\n""""\n' + "a." * 30000 + "a = 1", "nested too deeply"),
    "many deep keys": ("".join(f"k{n}{'.a' * 30}=1\n" for n in range(7000)), "too many keys"),
    "38,000 keys": ("".join(f"key{n} = 1\n" for n in range(38000)), "too many keys"),
    "19,000 keys": ("".join(f"key{n} = 1\n" for n in range(19000)), "18980 more unknown keys"),
    "keys in rows": (
        ("[[servers]]\n" + "".join(f"key{n} = 1\n" for n in range(17))) * 1000,
        "is not checked from",
    ),
    "odd spaces": (
        "x = [" + ("1," * 2000 + "\n") * 20 + "]\n" + "".join(f"k{n}\xa0= 1\n" for n in range(99)),
        "not a known key",
    ),
    "open quotes": ('"""\\' * 10000, "not valid TOML"),
    "digits": ('version = """' + ("1" * 60000 + "\\\n") * 8 + 'x"""', "not a number"),
    "marks": (f'kind = """a{MARKS * 2}"""\nprovider = """a{MARKS * 2}"""', "too long"),
}


def with_limits():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.slow
@pytest.mark.parametrize("shape", HOSTILE)
def test_a_hostile_profile_is_refused_in_little_memory_time_and_text(user, tmp_path, shape):
    content, said = HOSTILE[shape]
    (tmp_path / "lab.toml").write_text(content)
    done = subprocess.run(
        user.command("validate", tmp_path / "lab.toml"),
        env=user.environment(),
        preexec_fn=with_limits,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr[-500:]
    assert said in done.stderr
    assert len(done.stderr.splitlines()) < 3 * MAX_REPORTED


def test_dots_and_brackets_in_strings_and_comments_do_not_count(tmp_path):
    script = "echo hi\n" + "a." * 100 + "[" * 100
    text = profile_text(node={"startup_script": script}) + "# " + "a.=[" * 10000
    assert read(tmp_path, text).node.startup_script == script


def test_the_settings_have_the_same_limits(user):
    user.home.config.mkdir()
    user.home.config_file.write_text(HOSTILE["tabs in a key"][0])
    with pytest.raises(InvalidFile, match="nested too deeply"):
        load_config(user.home)


@pytest.mark.parametrize("name", ["pipe.pub", "/dev/zero"])
def test_a_key_file_that_is_a_pipe_or_device_is_refused(tmp_path, name):
    os.mkfifo(tmp_path / "pipe.pub")
    found = mistakes(tmp_path, profile_text(access={"ssh_keys": [name]}), sandbox=True)
    assert "not a file" in found["access.ssh_keys[0]"]


def test_a_named_pipe_is_no_profile_and_no_settings_and_hides_no_fleet(user):
    os.mkfifo(pipe := user.save("good").with_stem("pipe"))
    assert "not a file" in user.run("validate", pipe, status=2).stderr
    assert "good" in user.run("list").stdout
    os.mkfifo(user.home.config_file)
    with pytest.raises(InvalidFile, match="not a file"):
        load_config(user.home)


@pytest.mark.parametrize("line", ["{validate} <(cat {path})", "cat {path} | {validate} /dev/stdin"])
def test_a_profile_can_come_through_the_shells_pipe(user, line):
    validate, path = shlex.join(user.command("validate")), shlex.quote(str(user.save("lab")))
    command = ["bash", "-c", line.format(validate=validate, path=path)]
    done = subprocess.run(command, env=user.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
