import os

import pytest

from gpu_tui.base.errors import UsageError
from gpu_tui.nodes.copy import Transfer, copy, upload_warning
from tests.sshd import free_port, required, write_script

ODD = "-it's a $file; `id`"


@pytest.fixture
def here(tmp_path, monkeypatch):
    required("rsync")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


async def problems(ssh, nodes, source, destination, *excludes):
    transfer = Transfer.parse(source, destination, excludes)
    return [outcome.problem for outcome in await copy(ssh, nodes, transfer)]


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


async def test_a_trailing_slash_means_a_folders_content(ssh, local, here):
    (here / "code").mkdir()
    (here / "code/train.py").touch()
    await problems(ssh, [local.node()], "code", "lab:")
    await problems(ssh, [local.node()], "code/", "lab:~")
    assert (local.home / "code/train.py").exists() and (local.home / "train.py").exists()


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


def write(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Direction:
    """Copies from the folder `source` to the folder `target`, one of which is on the node."""

    def __init__(self, ssh, sshd, here, upload):
        self._ssh, self._node, self._upload = ssh, sshd.node(), upload
        self.source, self.target = (here, sshd.home) if upload else (sshd.home, here)

    async def __call__(self, source, destination=".", *excludes):
        ends = (source, f"lab:{destination}") if self._upload else (f"lab:{source}", destination)
        (problem,) = await problems(self._ssh, [self._node], *ends, *excludes)
        return problem

    def arrived(self):
        return {str(p.relative_to(self.target)) for p in self.target.rglob("*") if p.is_file()}


@pytest.fixture(params=["up", "down"])
def cp(request, ssh, local, here):
    return Direction(ssh, local, here, request.param == "up")


@pytest.fixture(params=["up", "down"])
def cp_over_ssh(request, ssh, sshd, here):
    return Direction(ssh, sshd, here, request.param == "up")


async def test_a_link_that_is_named_is_followed(cp, tmp_path):
    write(tmp_path / "sets/birds/1.jpg")
    write(cp.source / "run7/model.pt")
    links = {"data": tmp_path / "sets/birds", "latest": "run7", "best.pt": "run7/model.pt"}
    for name, target in links.items():
        (cp.source / name).symlink_to(target)
        assert await cp(name) == ""
    assert cp.arrived() == {"data/1.jpg", "latest/model.pt", "best.pt"}
    assert not any(path.is_symlink() for path in cp.target.iterdir())


@pytest.mark.parametrize(
    ("source", "folder"), [("cache/rev/", "model"), ("cache/rev", "model/rev")]
)
async def test_links_that_lead_out_are_followed_and_others_stay(cp, source, folder):
    write(cp.source / "cache/blobs/9f", "weights")
    write(cp.source / "cache/rev/config")
    for name, target in {"w": "../blobs/9f", "all": "../blobs", "in": "config", "top": "."}.items():
        (cp.source / "cache/rev" / name).symlink_to(target)
    assert await cp(source, "model/") == ""
    copied = cp.target / folder
    assert (copied / "w").read_text() == (copied / "all/9f").read_text() == "weights"
    assert {path.name for path in copied.iterdir() if path.is_symlink()} == {"in", "top"}


async def test_links_in_a_followed_folder_lead_to_the_same_data(cp):
    write(cp.source / "hub/blobs/9f", "weights")
    write(cp.source / "code/models/notes")
    write(cp.source / "hub/snapshots/rev/log")
    (cp.source / "hub/snapshots/rev/w").symlink_to("../../blobs/9f")
    (cp.source / "code/models/[b]ert").symlink_to("../../hub/snapshots/rev")
    (cp.source / "code/inside").symlink_to("models")
    for _ in range(2):
        assert await cp("code", ".", "log") == ""
        assert (cp.target / "code/models/[b]ert/w").read_text() == "weights"
    assert cp.arrived() == {"code/models/notes", "code/models/[b]ert/w"}
    assert (cp.target / "code/inside").is_symlink()


async def test_a_link_to_a_folder_at_the_destination_is_kept(cp, tmp_path):
    write(cp.source / "out/a")
    for disk in ("one", "two"):
        (tmp_path / disk).mkdir()
    (cp.target / "out").symlink_to(tmp_path / "one")
    assert await cp("./out") == ""
    assert (cp.target / "out").is_symlink() and (tmp_path / "one/a").exists()

    write(cp.source / "out/deep/b")
    (tmp_path / "one/deep").symlink_to(tmp_path / "two")
    problem = await cp("./out")
    assert (tmp_path / "one/deep").is_symlink()
    if problem:  # rsync 3.5 refuses to leave the destination on its own
        assert "copy that folder by itself" in problem
        assert await cp("out/deep", "out") == ""
    assert (tmp_path / "two/b").exists()


async def test_a_link_to_nothing_outside_fails_the_copy(cp):
    write(cp.source / "code/a")
    (cp.source / "code/data").symlink_to("../gone")
    assert "code/data" in await cp("code") and cp.arrived() == {"code/a"}
    assert await cp("code", ".", "data") == ""


async def test_parent_folders_are_made(cp):
    write(cp.source / "code/a")
    for ends in [
        ("code/a", "b/c d/new"),
        ("code/a", "e/[f]/g/"),
        ("code", "h/i"),
        ("code/", "j/k"),
    ]:
        assert await cp(*ends) == ""
    assert cp.arrived() == {"b/c d/new", "e/[f]/g/a", "h/i/code/a", "j/k/a"}


async def test_excludes(cp):
    for name in ("a.py", "a.pyc", ".git/HEAD", "data/x", "src/data/y", "!", "+ z"):
        write(cp.source / "code" / name)
    assert await cp("code", ".", ".git", "*.pyc", "/data", "!", "+ z") == ""
    assert cp.arrived() == {"code/a.py", "code/src/data/y"}


@pytest.mark.parametrize("name", ["[ab]*", "a\\b", " é\n\\#101 ", os.fsdecode(b"\xff")])
async def test_a_folder_of_any_name(cp, name):
    write(cp.source / "top" / name / "f")
    write(cp.target / "a/other")
    assert await cp(f"top/{name}" if cp._upload else "top/*") == ""
    assert cp.arrived() == {f"{name}/f", "a/other"}


async def test_a_wildcard_brings_files_and_folders(ssh, sshd, here):
    for name in ("one/f", ".two/f", "tmp/f", "file"):
        write(sshd.home / "runs" / name)
    (sshd.home / "runs/one/up").symlink_to("../file")
    cp = Direction(ssh, sshd, here, upload=False)
    assert await cp("runs/*", "new/all", "tmp") == ""
    assert cp.arrived() == {f"new/all/{name}" for name in ("one/f", "one/up", ".two/f", "file")}
    assert sshd.logins() == 1


async def test_secrets_and_history_are_remarked_on_and_still_copied(ssh, local, here):
    for name in (".git/HEAD", "app/.env", ".env.example"):
        write(here / "code" / name)

    async def warning(source, *excludes):
        return await upload_warning(Transfer.parse(source, "lab:", excludes))

    assert (await warning("code")).endswith("add: --exclude .env --exclude .git")
    assert await warning("code", ".git", ".env") == await warning("code/app/.env") == ""
    assert await problems(ssh, [local.node()], "code", "lab:") == [""]
    assert (local.home / "code/app/.env").exists() and (local.home / "code/.git/HEAD").exists()


async def test_a_login_that_prints_is_named_as_the_cause(cp_over_ssh, sshd):
    sshd.set_login_shell("sh", "echo Welcome")
    write(cp_over_ssh.source / "notes")
    problem = await cp_over_ssh("notes")
    assert "login prints text" in problem and "start-up file" in problem


async def test_the_remote_rsync_is_marked_as_work(cp, local):
    marks = local.folder / "marks"
    write_script(
        local.bin / "rsync", f'echo "$GPU_TUI_WORK" >>{marks}; exec {required("rsync")} "$@"'
    )
    write(cp.source / "notes")
    assert await cp("notes") == ""
    assert set(marks.read_text().splitlines()) == {"1"}


async def test_a_node_without_rsync(cp_over_ssh, sshd):
    for program in ("sh", "base64", "mkdir", "env"):
        (sshd.bin / program).symlink_to(required(program))
    sshd.set_login_shell("sh", f"PATH={sshd.bin}")
    write(cp_over_ssh.source / "notes")
    assert (await cp_over_ssh("notes")).endswith("Install rsync on the node.")


async def test_a_local_fault_is_not_put_down_to_the_node(ssh, sshd, lab, here):
    write(here / "file")
    write(sshd.home / "notes")
    (problem,) = await problems(ssh, [sshd.node()], "lab:notes", "file/sub/")
    assert "file" in problem and "node" not in problem
    lab.identity_file.chmod(0o644)
    (problem,) = await problems(ssh, [sshd.node()], "file", "lab:")
    assert problem.endswith(f"chmod 600 {lab.identity_file}")


@pytest.mark.parametrize("upload", [True, False])
@pytest.mark.parametrize("target", ["", "model.pt"])
async def test_a_named_file_is_written_through_a_link(ssh, local, here, upload, target):
    sender, receiver = (here, local.home) if upload else (local.home, here)
    (sender / "model.pt").write_text("the new weights")
    (receiver / "disk").mkdir()
    (receiver / "disk/kept.pt").write_text("old")
    (receiver / "model.pt").symlink_to("disk/kept.pt")
    ends = ("model.pt", f"lab:{target}") if upload else ("lab:model.pt", target or ".")
    assert await problems(ssh, [local.node()], *ends) == [""]
    assert (receiver / "model.pt").is_symlink()
    assert (receiver / "disk/kept.pt").read_text() == "the new weights"
