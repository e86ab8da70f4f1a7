"""A screen's readings over sessions that stay open, with real ssh and sshd."""

import asyncio
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from msgspec.structs import replace

from gpu_tui.fleets.record import FleetFolder, Record
from gpu_tui.fleets.store import FleetStore
from gpu_tui.model.inventory import Inventory, Probe
from gpu_tui.nodes import poller
from gpu_tui.nodes import probe as probing
from gpu_tui.nodes.probe import SCRIPT_FOLDER, probe
from gpu_tui.nodes.session import SHELL_COMMAND
from gpu_tui.operations.telemetry import Telemetry
from tests.nodes.gpu_node import GPUS, install_busy_gpus
from tests.specs import spec_of
from tests.sshd import USER, make_key, required, wait_for, write_script
from tests.user import ROOT

HANG = "touch hanging; sleep 600"
XID = "[ 1.0] NVRM: Xid (PCI:0000:13:00): 79, GPU has fallen off the bus."


@pytest.fixture
def spec(lab):
    access, node = {"identity_file": str(lab.identity_file)}, {"gpu": "H100", "gpus": GPUS}
    return spec_of("hetzner", "servers", servers=[{"host": "127.0.0.1"}], access=access, node=node)


@pytest.fixture
def folder(home, spec, sshd):
    folder, inventory = FleetFolder(home, "lab"), Inventory((sshd.node(),))
    with folder.locked():
        record = Record(name="lab", state="deployed", spec=spec, inventory=inventory)
        FleetStore(folder).save(folder.stored(), record)
    return folder


@pytest.fixture
async def telemetry(home, sshd, monkeypatch):
    install_busy_gpus(sshd)
    write_script(sshd.bin / "systemctl", "echo active")
    monkeypatch.setattr(poller, "COMPLETE_EVERY_S", 1e9)
    yield (opened := Telemetry(home))
    await opened.close()


@pytest.fixture
def read_all(telemetry, folder):
    async def readings(nodes):
        return [reading async for reading in telemetry.read(folder.stored(), nodes)]

    return readings


@pytest.fixture
def read(read_all, sshd):
    async def reading(name="lab-0"):
        (only,) = await read_all([sshd.node(name)])
        return only

    return reading


def sessions(sshd):
    """Return the ssh processes here and the shells on the node."""
    listener = psutil.Process(int((sshd.folder / "pid").read_text()))
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            is_client = SHELL_COMMAND in words and f"-oPort={sshd.port}" in words
            if is_client or (words == SHELL_COMMAND.split()[1:] and listener in process.parents()):
                found.append(process)
    return found


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


async def until(condition):
    return await asyncio.to_thread(wait_for, condition)


@pytest.mark.parametrize("shell", ["sh", "bash", "tcsh", "fish"])
async def test_one_login_gives_fresh_figures_in_every_round(read, sshd, shell):
    sshd.set_login_shell(shell, start_up="printf Welcome; echo noise >&2")
    for use in (100, 0, 37):
        (sshd.home / "use").write_text(f"{use}\n")
        reading = await read()
        assert (reading.state, reading.detail, reading.unread) == ("ready", "", ())
        assert [gpu.utilization for gpu in reading.gpus] == [use] * GPUS
        seen = [(each.gpu, each.memory, each.user) for each in reading.processes]
        assert seen == [(index, 19800 + use, USER) for index in range(GPUS)]
        assert reading.ram and reading.disks and reading.is_complete == (use == 100)
    assert sshd.logins() == 1


async def test_it_runs_where_sh_is_bash(read, sshd):
    (sshd.bin / "sh").symlink_to(required("bash"))
    (sshd.bin / "sleep").unlink()
    for reading in (await read(), await read()):
        assert (reading.state, reading.processes[-1].user) == ("ready", USER)
        assert 0 <= reading.cpu <= 100 and reading.ram and reading.disks


async def test_the_session_is_neither_a_login_nor_work(read, ssh, spec, sshd):
    await read()
    assert (await probe(ssh, spec, sshd.node())).logged_in is False
    assert not any("GPU_TUI_WORK" in process.environ() for process in sessions(sshd))


async def test_health_is_read_when_due_and_only_then_recorded(
    read, folder, ssh, spec, sshd, monkeypatch
):
    await read()
    assert folder.stored().inventory.probes["lab-0"].state == "ready"
    write_script(sshd.bin / "dmesg", f"echo '{XID}'")
    assert (await probe(ssh, spec, sshd.node())).state == "unhealthy"
    record = folder.stored()
    watchers = replace(record.inventory, probes={"lab-0": Probe("unhealthy", 1)})
    FleetStore(folder).save_progress(replace(record, inventory=watchers))
    assert not (await read()).is_complete
    assert folder.stored().inventory == watchers

    clock = poller.time.monotonic
    monkeypatch.setattr(poller, "time", type("Later", (), {"monotonic": lambda: clock() + 1e9}))
    sick = await read()
    assert (sick.state, sick.findings[0].gpu) == ("unhealthy", 3)
    assert folder.stored().inventory.probes["lab-0"].time > 1
    write_script(sshd.bin / "dmesg", "")
    assert (await read()).state == "ready"


async def test_a_warning_stays_between_complete_probes(read, sshd):
    write_script(sshd.bin / "dmesg", "echo 'NVRM: Xid (PCI:0000:13:00): 31, pid=1, name=train,'")
    first, second = await read(), await read()
    assert first.findings and not second.is_complete
    assert (second.findings, second.detail) == (first.findings, first.detail)


async def test_a_lost_gpu_or_a_new_stage_shows_at_once_and_is_looked_into(read, sshd):
    await read()
    (sshd.home / "first").write_text("echo Unable to determine the device handle for GPU1; exit 15")
    assert (await read()).state == "GPU missing"
    (sshd.home / "first").unlink()
    assert (await read()).is_complete
    (sshd.home / SCRIPT_FOLDER).mkdir(parents=True)
    (sshd.home / SCRIPT_FOLDER / "stage").write_text("failed\n")
    assert "set-up failed" in (await read()).detail
    assert (await read()).is_complete


async def test_no_nvidia_smi_is_added_to_one_that_hangs(read, sshd, monkeypatch):
    await read()
    (sshd.home / "first").write_text(HANG)
    with monkeypatch.context() as patch:
        patch.setattr(probing, "TIMEOUT_S", 1)
        late = await read()
    assert (late.state, late.gpus, late.processes) == ("unknown", (), None)
    (sshd.home / "first").write_text("touch asked")
    write_script(sshd.bin / "ps", "echo '900 [nvidia-smi]'")
    for _ in range(2):
        assert "nvidia-smi does not answer" in (await read()).detail
    assert not (sshd.home / "asked").exists()
    end_hung(sshd)


def end_hung(sshd):
    """End the stand-in's `sleep`, which sshd no longer counts among its descendants."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[-2:] == ["sleep", "600"] and process.cwd() == str(sshd.home):
                process.kill()


async def test_a_cancelled_round_leaves_no_answer_for_the_next(read, sshd):
    await read()
    (sshd.home / "first").write_text("touch hanging; until [ -e go ]; do sleep 0.01; done")
    round_ = asyncio.create_task(read())
    await until((sshd.home / "hanging").exists)
    round_.cancel()
    await asyncio.wait([round_])
    (sshd.home / "go").touch()
    for use in (1, 2):
        (sshd.home / "use").write_text(f"{use}\n")
        assert (await read()).gpus[0].utilization == use


async def test_a_link_that_drops_in_a_round_is_made_anew(read, sshd):
    await read()
    (sshd.home / "first").write_text(HANG)
    round_ = asyncio.create_task(read())
    await until((sshd.home / "hanging").exists)
    (sshd.home / "first").unlink()
    sshd.stop()
    sshd.start()
    reading = await round_
    assert (reading.state, reading.is_complete) == ("ready", True)


async def test_failures_are_told_as_status_tells_them(read, ssh, spec, sshd, tmp_path):
    async def state():
        reading = await read()
        assert reading == await probe(ssh, spec, sshd.node())
        return reading.state

    await read()
    sshd.stop()
    assert await state() == "unreachable"
    sshd.authorize(make_key(tmp_path / "other"))
    sshd.start()
    assert await state() == "key refused"
    sshd.authorize(sshd.identity_file)
    sshd.set_login_shell("sh", start_up="echo 'Please login as ubuntu'; exit 142")
    assert "Please login as ubuntu" in (await read()).detail
    sshd.change_host_key()
    assert await state() == "host key changed"


@pytest.mark.slow
async def test_a_node_that_falls_silent_is_unreachable_within_seconds(read, sshd, monkeypatch):
    monkeypatch.setattr("gpu_tui.nodes.ssh._WATCHED_CLOSELY", {"ServerAliveInterval": "1"})
    await read()
    listener = psutil.Process(int((sshd.folder / "pid").read_text()))
    frozen = listener.children(recursive=True)
    for process in frozen:
        process.suspend()
    listener.kill()
    try:
        async with asyncio.timeout(30):
            assert (await read()).state == "unreachable"
    finally:
        for process in frozen:
            process.kill()


async def test_reads_at_once_share_a_nodes_session_and_a_hung_node_delays_no_other(
    read, read_all, telemetry, sshd
):
    assert {each.state for each in await asyncio.gather(read(), read(), read("b"))} == {"ready"}
    assert sshd.logins() == 2
    (sshd.home / "first").write_text(HANG)
    hung = asyncio.create_task(read_all([sshd.node()]))
    await until((sshd.home / "hanging").exists)
    (sshd.home / "first").unlink()
    assert (await read("b")).state == "ready"
    await telemetry.close()
    assert await hung == []
    assert sshd.logins() == 2
    end_hung(sshd)


@pytest.mark.parametrize("is_forgotten", [False, True])
async def test_nothing_is_left_once_it_is_closed_or_not_asked(
    read, telemetry, sshd, monkeypatch, is_forgotten
):
    monkeypatch.setattr(poller, "CLOSE_AFTER_S", 1 if is_forgotten else 600)
    await read()
    started = sessions(sshd)
    assert len(started) == 2
    if not is_forgotten:
        await telemetry.close()
    await until(lambda: all(map(is_gone, started)))
    assert (await read()).state == "ready"


SCREEN = """
import asyncio, signal, sys, pickle
from gpu_tui.operations.telemetry import Telemetry
from gpu_tui.ui.app import _hang_up

async def main(home, record, nodes):
    signal.signal(signal.SIGHUP, _hang_up)
    telemetry = Telemetry(home)
    for _ in range(2):
        print(*{each.state async for each in telemetry.read(record, nodes)}, flush=True)
    await asyncio.Event().wait()

asyncio.run(main(*pickle.load(sys.stdin.buffer)))
"""


def start_screen(home, record, nodes, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    screen = subprocess.Popen([sys.executable, "-c", SCREEN], cwd=ROOT, **pipes, **options)
    screen.stdin.write(pickle.dumps((home, record, nodes)))
    screen.stdin.flush()
    return screen


@pytest.mark.slow
@pytest.mark.usefixtures("telemetry")
@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
async def test_nothing_is_left_when_the_process_ends(home, folder, sshd, ending):
    with start_screen(home, folder.stored(), [sshd.node()]) as screen:
        try:
            assert [screen.stdout.readline() for _ in range(2)] == [b"ready\n"] * 2
            started = sessions(sshd)
            assert len(started) == 2
            if ending == signal.SIGHUP:  # as on a dead link, which never confirms the end
                next(each for each in started if each.name() == "ssh").suspend()
        finally:
            screen.send_signal(ending)
    wait_for(lambda: all(map(is_gone, started)))


@pytest.mark.slow
@pytest.mark.usefixtures("telemetry")
@pytest.mark.parametrize(("hard", "kept"), [(1024, 12), (272, 4)])
async def test_a_low_limit_on_open_files_costs_no_reading(home, folder, sshd, hard, kept):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (24, hard))

    nodes = [sshd.node(f"lab-{number}") for number in range(12)]
    with start_screen(home, folder.stored(), nodes, preexec_fn=limit) as screen:
        try:
            assert [screen.stdout.readline() for _ in range(2)] == [b"ready\n"] * 2
            assert len(sessions(sshd)) == 2 * kept
        finally:
            screen.send_signal(signal.SIGHUP)
