import pytest

from gpu_tui.base.errors import UsageError
from gpu_tui.nodes.copy import Transfer, copy
from tests.sshd import free_port, required

ODD = "-it's a $file; `id`"


@pytest.fixture
def here(tmp_path, monkeypatch):
    required("rsync")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


async def problems(ssh, nodes, source, destination):
    return [o.problem for o in await copy(ssh, nodes, Transfer.parse(source, destination))]


async def test_to_all_nodes_and_back_into_a_folder_each(ssh, lab, here):
    servers = {"lab-0": lab(), "lab-1": lab()}
    nodes = [sshd.node(name) for name, sshd in servers.items()]
    (here / ODD).write_text("sent")
    assert await problems(ssh, nodes, ODD, "lab:-in box/") == ["", ""]
    for name, sshd in servers.items():
        assert (sshd.home / "-in box" / ODD).read_text() == "sent"
        (sshd.home / "-in box" / ODD).write_text(name)
    assert await problems(ssh, nodes, f"lab:~/-in box/{ODD}", "out/new") == ["", ""]
    assert [(here / "out/new" / name / ODD).read_text() for name in servers] == list(servers)
    assert await problems(ssh, nodes, f"lab/1:-in box/{ODD}", "./a:b") == [""]
    assert (here / "a:b").read_text() == "lab-1"


async def test_a_trailing_slash_means_a_folders_content(ssh, sshd, here):
    (here / "code").mkdir()
    (here / "code/train.py").touch()
    await problems(ssh, [sshd.node()], "code", "lab:")
    await problems(ssh, [sshd.node()], "code/", "lab:~")
    assert (sshd.home / "code/train.py").exists() and (sshd.home / "train.py").exists()


async def test_failures_name_their_cause(ssh, sshd, here):
    nodes = [sshd.node("a"), sshd.node("b", port=free_port())]
    missing, closed = await problems(ssh, nodes, "lab:nothing", ".")
    assert "No such file" in missing and "Connection refused" in closed
    with pytest.raises(UsageError, match="does not exist"):
        await problems(ssh, nodes, "nothing", "lab:")


@pytest.mark.parametrize("ends", [("a", "b"), ("lab:a", "lab:b"), ("./a:b", "/c:d"), ("lab:a", "")])
def test_exactly_one_side_is_a_fleet(ends):
    with pytest.raises(UsageError, match="One side"):
        Transfer.parse(*ends)


async def test_a_copy_leaves_the_home_folders_mode_and_keeps_scripts_runnable(ssh, lab, here):
    sshd = lab()
    (here / "train.sh").touch(0o755)
    here.chmod(0o777)
    before = sshd.home.stat().st_mode
    assert await problems(ssh, [sshd.node("lab-0")], "./", "lab:") == [""]
    assert sshd.home.stat().st_mode == before
    assert (sshd.home / "train.sh").stat().st_mode & 0o100
