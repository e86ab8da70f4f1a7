"""The command line on streams that are full, closed or not UTF-8, and what it prints there."""

import json
import shutil
import subprocess

import pytest

from tests.specs import SHAPES


def in_shell(user, redirection, *words, **variables):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *user.command(*words)]
    environment = user.environment(**variables)
    return subprocess.run(command, env=environment, capture_output=True, encoding="latin-1")


@pytest.mark.parametrize("words", [["offers"], ["list", "--json"], ["up", "--help"], ["--version"]])
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space"), (">&-", "closed")])
def test_output_that_cannot_be_written_gives_one_line(user, words, redirection, cause):
    done = in_shell(user, redirection, *words)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("standard output: ") and cause in line


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&-"])
def test_a_command_needs_neither_stderr_nor_stdin(user, redirection):
    assert in_shell(user, redirection, "list").returncode == 0
    assert in_shell(user, redirection, "status", "nobody").returncode == 2


@pytest.mark.slow
def test_a_deploy_whose_review_cannot_be_shown_changes_nothing(engine, user):
    user.save("lab")
    assert in_shell(user, ">/dev/full", "up", "lab", "--yes").returncode == 1
    assert not user.things()


@pytest.mark.parametrize("encoding", ["latin-1", "koi8-r"])
def test_tables_line_up_in_any_encoding(user, encoding):
    user.save("euros", "ovh")
    user.save("dollars", "linode", "group")
    heading, *rows = in_shell(user, "", "list", PYTHONIOENCODING=encoding).stdout.splitlines()
    assert "EUR " in rows[1] and "\\" not in "".join(rows)
    assert {row.index("saved") for row in rows} == {heading.index("STATE")}
    offers = in_shell(user, "", "offers", PYTHONIOENCODING=encoding)
    assert offers.returncode == 0 and "EUR " in offers.stdout and "\\" not in offers.stdout


@pytest.mark.slow
def test_a_deploy_needs_no_utf8(engine, user):
    user.save("lab", "ovh", scale={"count": 1})
    done = in_shell(user, "", "up", "lab", "--yes", PYTHONIOENCODING="latin-1")
    assert done.returncode == 0, done.stderr
    assert "->" in done.stdout and "\\u" not in done.stdout + done.stderr


@pytest.mark.parametrize("words", [["list", "\x1b]0;x\x07"], ["--\x1b[2J"], ["replay", "\x1b[2J"]])
def test_a_usage_error_cannot_drive_the_terminal(user, words):
    terminal = user.terminal(*words)
    assert terminal.status() == 2
    assert "Error" in terminal.text and "\x1b" not in terminal.text


def test_a_systemd_unit_holds_odd_values_as_text(user, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("NO SYSTEMD: the unit was not checked.")
    odd = '/bin:/usr/bin:/a"b\\%h\nExecStartPre=/no/such/program\n'
    unit = tmp_path / "watch.service"
    unit.write_text(user.run("watch", "--systemd", PATH=odd).stdout)
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and "watch.service" not in checked.stderr
    assert "\nExecStartPre" not in unit.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[5]])
def test_a_plan_is_the_same_each_time(user, shape):
    user.save("lab", *shape)
    first, second = (user.run("plan", "lab", "--json", PYTHONHASHSEED=n).stdout for n in "12")
    assert first == second
    for resource in json.loads(first)["resources"]:
        assert json.dumps(resource["inputs"]) == json.dumps(resource["inputs"], sort_keys=True)
