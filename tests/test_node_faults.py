"""What commands and the app show of a faulty or slow node, over real sshd."""

import shlex

import pytest

from tests.screen import opened
from tests.sshd import L40S, ssh_lab, write_script
from tests.user import User

pytestmark = pytest.mark.slow
WITHOUT_GPU_0 = (
    f"Unable to determine the device handle for GPU0: 0000:2A:00.0: Unknown Error\n1{L40S[1:]}"
)


@pytest.fixture
def adopted(engine, tmp_path):
    owner = User(tmp_path / "home", sandbox=False)
    with ssh_lab(tmp_path / "lab") as lab:
        sshd, access = lab(), {"identity_file": str(lab.identity_file)}
        owner.up("box", "hetzner", "servers", servers=[sshd.server()], access=access)
        yield owner, sshd
    owner.end_background_processes()


def test_status_names_a_lost_gpu_and_a_running_command(adopted):
    owner, sshd = adopted
    sshd.set_nvidia_smi(WITHOUT_GPU_0, 15)
    (node,) = owner.json("status", "box")["nodes"]
    assert (node["state"], [gpu["index"] for gpu in node["gpus"]]) == ("GPU missing", [1])
    try:
        owner.run("exec", "box", "--detach", "--", "until [ -e stop ]; do sleep 0.1; done")
        shown = owner.run("status", "box").stdout
    finally:
        (sshd.home / "stop").touch()
    assert all(text in shown for text in ("9%", "GPU 0 at 0000:2A:00.0", "in use by `exec`"))
    sshd.set_login_shell("sh", start_up="echo 'This account is not available.'; exit 1")
    owner.run("status", "box")
    assert "account is not available" in owner.run("boot-log", "box", status=1).stderr


def test_status_reads_the_kernels_log_or_says_that_it_cannot(adopted):
    owner, sshd = adopted
    write_script(sshd.bin / "dmesg", "exit 1")
    assert "Xid errors on box-127" in owner.run("status", "box", "--check").stdout
    assert "kernel log" in owner.json("status", "box")["nodes"][0]["unread"]
    write_script(sshd.bin / "dmesg", "echo 'NVRM: Xid (PCI:0000:2a:00): 95, Uncontained'")
    shown = owner.run("status", "box", "--check", status=1).stdout
    assert all(text in shown for text in ("unhealthy", "0000:2a:00", "`gpu-tui reboot box box-"))
    assert "are unknown" not in shown


async def test_the_app_takes_keys_while_a_node_is_slow_and_keeps_a_lost_gpus_row(adopted):
    owner, sshd = adopted
    answer = f"until [ -e go ]; do sleep 0.05; done; printf %s {shlex.quote(WITHOUT_GPU_0)}"
    write_script(sshd.bin / "nvidia-smi", answer)
    async with opened(owner.home, size=(120, 24)) as screen:
        await screen.sees("box")
        await screen.step("enter", "1 being asked", "asking")
        await screen.step("4", "Prices per hour leave out")
        await screen.press("1")
        (sshd.home / "go").touch()
        await screen.sees("GPU missing", "GPU 0 not listed", "GPU 1 ■■", "9%", "0000:2A:00.0")
