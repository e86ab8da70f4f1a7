import asyncio
import os
from pathlib import Path

import psutil
import pytest

from gpu_tui.base.errors import UsageError
from gpu_tui.model.inventory import Node
from gpu_tui.nodes.execute import MAX_LINE, execute, remote_command
from gpu_tui.nodes.transport import sh
from tests.sshd import free_port, required, wait_for, write_script


async def run(ssh, nodes, *argv, **options):
    lines = []
    outcomes = await execute(
        ssh, nodes, argv, lambda node, *line: lines.append((node.name, *line)), **options
    )
    return outcomes, lines


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_arguments_arrive_as_given(ssh, sshd):
    given = ["a b", "", "$HOME", "`id`", "it's", '"', "*", "-n", "a\\nb", "a\nb", ";", "~", "é"]
    await run(ssh, [sshd.node()], "sh", "-c", 'printf "%s\\0" "$@" >got', "sh", *given)
    assert (sshd.home / "got").read_text().split("\0")[:-1] == given


async def test_ranks_follow_natural_order_and_all_run_at_once(ssh, sshd):
    nodes = [sshd.node("lab-10"), sshd.node("lab-2", private_address="10.0.0.2")]
    script = """touch $NODE_RANK; until [ -e 0 -a -e 1 ]; do sleep 0.01; done
    echo $NODE_RANK $NNODES $MASTER_ADDR; exit $NODE_RANK"""
    async with asyncio.timeout(20):
        outcomes, lines = await run(ssh, nodes, "sh", "-c", script)
    assert sorted(lines) == [("lab-10", "1 2 10.0.0.2", False), ("lab-2", "0 2 10.0.0.2", False)]
    assert [(o.node.name, o.status) for o in outcomes] == [("lab-2", 0), ("lab-10", 1)]


async def test_lines(ssh, local):
    script = r"printf '1%%\r2%%\r\n\033[2J\377\nlast'; head -c 300000 /dev/zero | tr '\0' x >&2"
    _, lines = await run(ssh, [local.node()], "sh", "-c", script)
    assert [text for _, text, error in lines if not error] == ["1%", "2%", "\\x1b[2J\ufffd", "last"]
    pieces = [len(text) for _, text, error in lines if error]
    assert sum(pieces) == 300000 and max(pieces) <= 2 * MAX_LINE


async def test_a_node_that_fails_stops_no_other(ssh, sshd):
    nodes = [sshd.node("a"), sshd.node("b", port=free_port()), Node("c", state="stopped")]
    (a, b, c), _ = await run(ssh, nodes, "true")
    assert (a.status, a.problem, b.status, c.status) == (0, "", 255, 255)
    assert "Connection refused" in b.problem and "no address" in c.problem


async def test_a_missing_command(ssh, sshd):
    (outcome,), lines = await run(ssh, [sshd.node()], "no-such-program")
    assert outcome.status == 127 and "no-such-program" in lines[0][1]
    with pytest.raises(UsageError):
        await run(ssh, [sshd.node()])


async def test_cancelling_ends_the_command_on_the_node(ssh, sshd):
    pids = asyncio.Queue()
    argv = ["sh", "-c", "echo $$; exec sleep 60"]
    task = asyncio.create_task(
        execute(ssh, [sshd.node()], argv, lambda _node, line, _: pids.put_nowait(int(line)))
    )
    pid = await asyncio.wait_for(pids.get(), 20)
    task.cancel()
    await asyncio.wait([task])
    wait_for(lambda: has_ended(pid))


async def test_a_closed_output_ends_the_run(ssh, sshd):
    def closed(*_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        await execute(ssh, [sshd.node()], ["yes"], closed)


async def test_detached_outlives_the_connection(ssh, sshd):
    os.mkfifo(sshd.home / "go")
    script = 'read word <go; echo "$word $NNODES $1" >&2'
    (outcome,), lines = await run(ssh, [sshd.node()], "sh", "-c", script, "sh", "a b", detach=True)
    assert (outcome.status, lines) == (0, [])
    sshd.stop()
    (sshd.home / "go").write_text("late\n")
    assert wait_for(Path(outcome.log).read_text) == "late 1 a b\n"


async def test_a_missing_command_is_not_reported_as_detached(ssh, local):
    (outcome,), _ = await run(ssh, [local.node()], "no-such-program", detach=True)
    assert outcome.status == 127 and "no-such-program" in outcome.problem


SHOW_INTERFACES = ("sh", "-c", "echo ${NCCL_SOCKET_IFNAME-unset} ${GLOO_SOCKET_IFNAME-unset}")


@pytest.mark.parametrize(
    ("private_address", "assignments", "seen"),
    [
        ("127.0.0.1", [], "lo lo"),
        ("127.0.0.1", ["NCCL_SOCKET_IFNAME=ib0"], "ib0 lo"),
        ("192.0.2.77", [], "unset unset"),
        (None, [], "unset unset"),
    ],
)
async def test_collectives_use_the_interface_of_the_private_address(
    ssh, sshd, private_address, assignments, seen
):
    required("ip")
    node = sshd.node(private_address=private_address)
    _, lines = await run(ssh, [node], *assignments, *SHOW_INTERFACES)
    assert lines == [("lab-0", seen, False)]


async def test_a_detached_command_gets_the_interface_unless_the_node_sets_one(ssh, sshd):
    required("ip")
    login = sshd.folder / "login"
    login.write_text(login.read_text().replace("cd &&", "export GLOO_SOCKET_IFNAME=ib1; cd &&"))
    node = sshd.node(private_address="127.0.0.1")
    (outcome,), _ = await run(ssh, [node], *SHOW_INTERFACES, detach=True)
    assert wait_for(Path(outcome.log).read_text) == "lo ib1\n"


@pytest.mark.parametrize("shell", ["sh", "tcsh"])
@pytest.mark.parametrize("detach", [False, True])
async def test_one_argument_is_a_shell_line(ssh, sshd, shell, detach):
    sshd.set_login_shell(shell)
    (sshd.home / "proj/out").mkdir(parents=True)
    (sshd.home / "proj/train").write_text('echo "trained $NODE_RANK $GPU_TUI_WORK!"')
    line = "rm -rf proj/out && source ~/proj/tr* | tr a-z A-Z >part; mv part done"
    (outcome,), lines = await run(ssh, [sshd.node()], line, detach=detach)
    assert (outcome.status, lines) == (0, [])
    wait_for((sshd.home / "done").exists)
    assert (sshd.home / "done").read_text() == "TRAINED 0 1!\n"
    assert [path.name for path in (sshd.home / "proj").iterdir()] == ["train"]


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["no-such-program --epochs 3"], "no-such-program is not found"),
        (["A=1", "no-such-program"], "no-such-program is not found"),
        (["touch ran; echo 'open"], "unexpected EOF"),
        (["no-such-program || true"], ""),
        (["source /dev/null"], ""),
        (["A=1 true"], ""),
        (["PATH=.", "mine"], ""),
    ],
)
async def test_only_what_cannot_start_is_refused_for_detaching(ssh, local, argv, said):
    write_script(local.home / "mine", "true")
    (outcome,), _ = await run(ssh, [local.node()], *argv, detach=True)
    assert said in outcome.problem and bool(outcome.status) == bool(said)
    assert not (local.home / "ran").exists()


async def test_the_users_commands_are_marked_as_work_and_ours_are_not(ssh, sshd):
    show = ("printenv", "GPU_TUI_WORK")
    assert (await run(ssh, [sshd.node()], *show))[1] == [("lab-0", "1", False)]
    (outcome,), _ = await run(ssh, [sshd.node()], *show, detach=True)
    assert wait_for(Path(outcome.log).read_text) == "1\n"
    assert (await ssh.run(sshd.node(), remote_command(show), timeout=20)).stdout == ""  # a tmux
    assert (await ssh.run(sshd.node(), sh('"$@"', *show), timeout=20)).stdout == ""


async def test_a_command_that_clears_its_environment_still_has_a_marked_parent(ssh, sshd):
    show = ("env", "-i", "sh", "-c", "grep -czx GPU_TUI_WORK=1 /proc/$PPID/environ")
    assert (await run(ssh, [sshd.node()], *show))[1] == [("lab-0", "1", False)]
    (outcome,), _ = await run(ssh, [sshd.node()], *show, detach=True)
    assert wait_for(Path(outcome.log).read_text) == "1\n"
    assert (await ssh.run(sshd.node(), remote_command(show), timeout=20)).stdout == "1\n"


@pytest.mark.parametrize("line", ["", " \n", "a\0"])
async def test_an_empty_line_is_refused(ssh, line):
    with pytest.raises(UsageError, match="no command"):
        await run(ssh, [Node("a", address="127.0.0.1")], line)
