"""From created to working: adopted servers over real sshd, and the sandbox's nodes."""

import json
import subprocess

import pytest

from gpu_tui.clouds.gcp.api import gke_kubeconfig
from tests.released import released_code
from tests.sshd import USER, free_port, required, ssh_lab
from tests.user import User

pytestmark = pytest.mark.usefixtures("engine")
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\n"


@pytest.fixture
def lab(engine, tmp_path):
    with ssh_lab(tmp_path / "lab") as started:
        yield started


@pytest.fixture
def owner(lab, tmp_path):
    """Somebody outside the sandbox."""
    person = User(tmp_path / "home", sandbox=False)
    yield person
    person.end_background_processes()


def save_servers(owner, lab, servers, **tables):
    access = {"identity_file": str(lab.identity_file)}
    owner.save("rack", "hetzner", "servers", servers=servers, access=access, **tables)


@pytest.mark.slow
def test_servers_are_adopted_used_and_released(owner, lab, tmp_path):
    required("rsync")
    first, second = lab(), lab()
    save_servers(owner, lab, [first.server(), second.server()], hetzner={"hourly": 1.5})
    assert "2 wanted, 2 running, 2 ready" in owner.run("up", "rack", "--yes", "--wait").stdout
    status = owner.json("status", "rack")
    assert (status["hourly"], status["currency"]) == (3, "EUR")
    assert [[gpu["utilization"] for gpu in n["gpus"]] for n in status["nodes"]] == [[9], [9]]
    names = [node["name"] for node in status["nodes"]]

    script = 'echo "$NODE_RANK/$NNODES $MASTER_ADDR $0"; exit $NODE_RANK'
    done = owner.run("exec", "rack", "--", "sh", "-c", script, "it's --as $given", status=1)
    assert sorted(done.stdout.splitlines()) == sorted(
        f"{name}: {rank}/2 127.0.0.1 it's --as $given" for rank, name in enumerate(names)
    )
    assert names[1] in done.stderr
    alone = owner.run("exec", "rack", "--node", names[1], "--", "echo $NODE_RANK/$NNODES")
    assert alone.stdout == f"{names[1]}: 0/1\n"

    (tmp_path / "code.py").write_text("train()")
    owner.run("cp", tmp_path / "code.py", "rack:")
    assert (first.home / "code.py").read_text() == (second.home / "code.py").read_text()
    owner.run("cp", "rack:code.py", tmp_path / "back")
    assert (tmp_path / "back" / names[1] / "code.py").read_text() == "train()"

    shell = subprocess.run(
        owner.command("ssh", "rack", names[0]),
        env=owner.environment(),
        input="cat code.py; exit 7",
        capture_output=True,
        text=True,
    )
    assert (shell.returncode, shell.stdout) == (7, "train()")

    line = "cat code.py | tr a-z A-Z; exit 4"
    assert owner.run("ssh", "rack", "--", line, status=4).stdout == "TRAIN()"
    assert owner.run("ssh", "rack", names[1], "--", "echo", "-n", "$a  b").stdout == "$a  b"
    assert owner.run("ssh", "rack", "--", "echo", "0").stdout == "0\n"
    owner.run("ssh", "rack", "--", "0")  # a node, as in 0.1.0, and not a command that is not found
    assert owner.terminal("ssh", "rack", "--", "test -t 0").status() == 0

    config = tmp_path / "exported"
    config.write_text(owner.run("export", "rack", "--as", "ssh-config").stdout)
    subprocess.run(["ssh", "-F", config, "-oBatchMode=yes", names[1], "true"], check=True)
    assert owner.run("export", "rack", "--as", "hostfile").stdout == "127.0.0.1 slots=1\n" * 2

    files = sorted(first.home.rglob("*"))
    assert "Hetzner goes on billing" in owner.run("destroy", "rack", "--yes").stdout
    assert sorted(first.home.rglob("*")) == files
    assert "not deployed" in owner.run("exec", "rack", "--", "true", status=1).stderr
    (owner.home.profiles / "rack.toml").write_text("provider = 7")
    assert owner.json("status", "rack")["state"] == "destroyed"


@pytest.mark.slow
def test_a_server_that_is_not_ready_says_where_it_is_stuck(owner, lab):
    server = lab()
    server.set_nvidia_smi(MISMATCH, 18)
    save_servers(owner, lab, [server.server()], node={"startup_script": "echo set up"})
    done = owner.run("up", "rack", "--yes", "--wait", "--timeout", "1s", status=1)
    assert "not ready after 1s" in done.stderr
    assert "driver mismatch" in done.stderr
    assert "set up" in owner.run("boot-log", "rack").stdout
    assert "logging to" in owner.run("exec", "rack", "--detach", "--", "true").stdout
    assert owner.json("cost")[0]["accrued"] is None
    assert "gputui:index:Server" in owner.run("pulumi", "rack", "--", "stack", "export").stdout
    server.change_host_key()
    assert owner.json("status", "rack")["nodes"][0]["state"] == "host key changed"
    server.stop()
    assert owner.json("status", "rack")["nodes"][0]["state"] == "unreachable"
    owner.run("destroy", "rack", "--yes")


@pytest.mark.slow
def test_a_server_that_cannot_be_logged_in_to_is_not_adopted(owner, lab):
    save_servers(owner, lab, [{"host": "127.0.0.1", "port": free_port()}])
    assert "refused" in owner.run("up", "rack", "--yes", status=1).stderr
    assert owner.record("rack").nodes == ()


@pytest.mark.slow
def test_an_alias_is_adopted_and_followed(lab, tmp_path):
    owner, server = User(tmp_path / "hôme \u202a", sandbox=False), lab()
    defaults = lab.config.read_text()
    lab.config.write_text(f"{defaults}Host gpubox\n HostName 127.0.0.1\n Port {server.port}\n")
    save_servers(owner, lab, [{"host": "gpubox"}])
    try:
        assert "1 ready" in owner.run("up", "rack", "--yes", "--wait").stdout
        assert [node.port for node in owner.record("rack").nodes] == [server.port]
        done = owner.run("exec", "rack", "--", "echo $MASTER_ADDR")
        assert done.stdout == "rack-gpubox: 127.0.0.1\n"
        config = tmp_path / "exported"
        config.write_text(owner.run("export", "rack", "--as", "ssh-config").stdout)
        pinned = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes"]
        subprocess.run(["ssh", "-F", config, *pinned, "rack-gpubox", "true"], check=True)

        server.stop()
        was, server.port = server.port, None
        server.start()
        lab.config.write_text(lab.config.read_text().replace(str(was), str(server.port)))
        assert owner.json("status", "rack")["ready"] == 1
        lab.config.write_text("Mistake here\n")
        assert "Bad configuration option: mistake" in owner.run("status", "rack").text
        owner.run("destroy", "rack", "--yes")
    finally:
        owner.end_background_processes()


@pytest.mark.slow
def test_a_server_that_the_first_release_adopted_keeps_its_login(owner, lab, tmp_path):
    server = lab()
    user = {} if USER == "root" else {"user": USER}  # only root can log in as root here
    save_servers(owner, lab, [{"host": server.host, "port": server.port} | user])
    owner.run("up", "rack", "--yes", **released_code(tmp_path / "released"))
    lab.config.write_text(f"{lab.config.read_text()}User somebody-else\n")
    assert "Nothing to do." in owner.run("up", "rack", "--yes").stdout
    assert owner.json("status", "rack")["ready"] == 1


def test_sandbox_nodes_boot_and_report_and_are_never_connected_to(user):
    user.up("lab", scale={"count": 1})
    (node,) = user.json("status", "lab", GPU_TUI_SANDBOX_DELAY="600")["nodes"]
    assert (node["state"], node["gpus"]) == ("driver installing", [])
    user.run("sandbox", "load", "lab", 73)
    assert "73%" in user.run("status", "lab").stdout
    assert "simulated" in user.run("boot-log", "lab").stdout
    for words in (("ssh", "lab"), ("exec", "lab", "--", "true"), ("cp", "lab:file", ".")):
        assert "nothing to connect to" in user.run(*words, status=1).stderr


def current_server(tmp_path, kubeconfig):
    (tmp_path / "kubeconfig").write_text(kubeconfig)
    view = ["config", "view", "--minify", "-ojson", f"--kubeconfig={tmp_path}/kubeconfig"]
    (cluster,) = json.loads(subprocess.check_output([required("kubectl"), *view]))["clusters"]
    return cluster["cluster"]["server"]


def test_kubectl_accepts_a_gke_kubeconfig(tmp_path):
    kubeconfig = gke_kubeconfig("lab", "203.0.113.7", "Y2VydA==")
    assert current_server(tmp_path, kubeconfig) == "https://203.0.113.7"


@pytest.mark.slow
def test_a_sandbox_cluster_becomes_ready_and_exports_a_kubeconfig(user, tmp_path):
    user.save("lab", "linode", "kubernetes")
    assert "1 ready" in user.run("up", "lab", "--yes", "--wait").stdout
    exported = user.run("export", "lab", "--as", "kubeconfig").stdout
    assert current_server(tmp_path, exported).endswith(".invalid")


@pytest.mark.slow
def test_waiting_outlasts_a_set_up_whose_gpus_already_answer(owner, lab):
    server = lab()
    save_servers(owner, lab, [server.server()])
    stage = server.home / ".gpu-tui" / "setup" / "stage"
    stage.parent.mkdir(parents=True)
    stage.write_text("containers")
    done = owner.run("up", "rack", "--yes", "--wait", "--timeout", "1s", status=1)
    assert "still installing Docker" in done.stderr
    stage.write_text("failed")
    assert "The set-up failed" in owner.run("up", "rack", "--yes", "--wait").stdout
