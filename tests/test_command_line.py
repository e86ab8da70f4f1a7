"""What holds for the command line as a whole."""

import os
import re
import subprocess
import sys

import click
import pytest

from gpu_tui import __version__
from gpu_tui.cli.commands import main
from tests.user import ROOT


def commands(group=main, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield " ".join((*words, name)), command
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", ["--help", "list", "offers", "validate lab"])
def test_the_quick_commands_load_neither_textual_nor_pulumi(user, words):
    user.save("lab")
    done = user.run(*words.split(), PYTHONPROFILEIMPORTTIME="1")
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in loaded
    assert not loaded & {"textual", "pulumi", "asyncio", "requests"}


def test_no_screen_loads_pulumi():
    every_screen = (
        "import importlib, pkgutil, sys, gpu_tui.ui as ui\n"
        "for m in pkgutil.walk_packages(ui.__path__, 'gpu_tui.ui.'):\n"
        "    importlib.import_module(m.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", every_screen], text=True).split()
    assert "gpu_tui.ui.screens.review" in loaded
    assert not [name for name in loaded if name.startswith("pulumi")]


def test_every_command_has_an_example_and_a_place_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    for name, command in commands():
        assert f"gpu-tui {name}" in command.help
        assert f"`{name}" in manual or name == "sandbox"
        flags = [o.opts[0] for o in command.params if isinstance(o, click.Option)]
        assert [flag for flag in flags if flag not in manual] == []


def test_version(user):
    assert user.run("--version").stdout == f"gpu-tui {__version__}\n"


def test_completion_includes_fleet_names(user):
    user.save("trainers")
    user.save("other")
    asking = {
        "_GPU_TUI_COMPLETE": "bash_complete",
        "COMP_WORDS": "gpu-tui up tr",
        "COMP_CWORD": "2",
    }
    assert user.run(**asking).stdout.split() == ["plain,trainers"]


def test_without_a_terminal_the_app_says_so(user):
    assert "needs a terminal" in user.run(status=2).stderr


def test_read_only_refuses_commands_that_change_things(user):
    user.save("lab")
    assert "--read-only" in user.run("--read-only", "up", "lab", "--yes", status=2).stderr
    assert user.json("--read-only", "list")[0]["state"] == "saved"


def test_the_folders_are_xdg_ones(user, tmp_path):
    xdg = {
        f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "STATE", "CACHE", "DATA")
    }
    printed = user.run("doctor", status=None, GPU_TUI_HOME="", **xdg).stdout
    assert all(f"{folder}{os.sep}gpu-tui" in printed for folder in xdg.values())


@pytest.mark.slow
def test_the_demo_runs_in_plain_lines_without_a_terminal(engine):
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    done = subprocess.run(
        ["sh", "scripts/demo.sh"],
        cwd=ROOT,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    assert re.search(r"(?s)template: created.*1 ready.*network: deleted", done.stdout)
    assert "\x1b" not in done.stdout
