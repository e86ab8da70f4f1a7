"""sshd hands every command to the login's own shell, which need not be a POSIX one."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from gpu_tui.model.spec import SERVER_TYPE
from gpu_tui.nodes.copy import Transfer, copy
from gpu_tui.nodes.execute import execute
from gpu_tui.nodes.probe import boot_log, probe
from gpu_tui.nodes.servers import Servers
from gpu_tui.nodes.transport import sh
from tests.sshd import required, wait_for

SHELLS = ["tcsh", "fish", "zsh", "bash", "dash"]
AWKWARD = [
    "a\nb",
    "\n",
    "a\\",
    "\\\\n",
    "\\'",
    "!!",
    "a!b",
    "",
    "$HOME",
    "`id`",
    "é",
    "\udcff",
    ".",
]
SAVE = ("sh", "-c", 'printf "%s\\0" "$@" >part && mv part got', "sh")


def saved(folder):
    return [os.fsdecode(word) for word in (folder / "got").read_bytes().split(b"\0")[:-1]]


@pytest.mark.parametrize("shell", SHELLS)
def test_any_bytes_pass_the_login_shell(shell, tmp_path):
    rng = random.Random(shell)
    words = [
        os.fsdecode(bytes(rng.choices(range(1, 256), k=rng.randrange(400)))) for _ in range(50)
    ]
    command = sh(SAVE[2], *words, *AWKWARD)
    assert command.isascii() and not set(command) & set("\n\\!")
    login = [required(shell), "-c", f"{command} --appended ."]
    subprocess.run(login, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, check=True)
    assert saved(tmp_path) == [*words, *AWKWARD, "--appended", "."]


def test_a_command_that_cannot_be_decoded_fails(tmp_path):
    (tmp_path / "sh").symlink_to(required("sh"))
    done = subprocess.run(sh("true"), shell=True, env={"PATH": tmp_path}, capture_output=True)
    assert done.returncode == 127 and b"base64" in done.stderr


@pytest.mark.parametrize(
    "shell", [SHELLS[0], *(pytest.param(shell, marks=pytest.mark.slow) for shell in SHELLS[1:])]
)
async def test_commands_and_copies(shell, ssh, spec, sshd, tmp_path):
    required("rsync")
    sshd.set_login_shell(shell)
    node, lines = sshd.node(), []

    async def run(*argv, **options):
        (outcome,) = await execute(ssh, [node], argv, lambda *line: lines.append(line), **options)
        return outcome

    assert (await probe(ssh, spec, node)).state == "ready"
    assert (await run("sh", "-c", "exit 7")).status == 7
    assert (await run(*SAVE, *AWKWARD)).status == 0
    assert saved(sshd.home) == AWKWARD and not lines
    (sshd.home / "got").unlink()
    log = Path((await run(*SAVE, *AWKWARD, detach=True)).log)
    wait_for((sshd.home / "got").exists)
    assert saved(sshd.home) == AWKWARD and log.read_text() == ""

    (sshd.home / ".gpu-tui/setup").mkdir()
    (sshd.home / ".gpu-tui/setup/log").write_text("set up\n")
    assert (await boot_log(ssh, node)).endswith("set up\n")

    (tmp_path / "sent").write_text("data")
    for ends in [(f"{tmp_path}/sent", "lab:it's $a!"), ("lab:it's $a!", f"{tmp_path}/back")]:
        assert [o.problem for o in await copy(ssh, [node], Transfer.parse(*ends))] == [""]
    assert (tmp_path / "back").read_text() == "data"


@pytest.mark.parametrize("shell", ["tcsh", "fish"])
def test_a_server_is_adopted_and_set_up(shell, home, sshd):
    sshd.set_login_shell(shell)
    boot = {"image": "", "open_module": True, "startup_script": "echo 'done!' >ran"}
    inputs = sshd.server() | {"name": "a", "nodeId": "abc234-a", "setup": {"boot": boot}}
    inputs["identityFile"] = str(sshd.identity_file)
    assert Servers(home).create(SERVER_TYPE, inputs, "lab")[1]["gpus"] == ["NVIDIA L40S"]
    assert (sshd.home / "ran").read_text() == "done!\n"
