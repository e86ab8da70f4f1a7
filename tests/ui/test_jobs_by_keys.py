"""Starting, following, cancelling, fetching and repeating a job in the app, at 80x24."""

import asyncio
from unittest.mock import Mock

import pytest

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.fleets import daemon
from gpu_tui.jobs.store import JobStore
from gpu_tui.ui import background, job_launch
from tests.screen import opened
from tests.user import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_worker")]
FLEET = "linode-instances-plain"


@pytest.fixture
def store(user, deployed):
    deployed(FLEET)
    return JobStore(user.home, FLEET)


@pytest.fixture
def gate(monkeypatch):
    """Holds a start until it is given a result: None, or an error to raise."""
    answers, start_job = asyncio.Queue(), job_launch.start_job

    async def held(jobs, review, say, warn):
        say("The job waits: 1 of 2 nodes can take it.")
        if error := await answers.get():
            raise error
        return await start_job(jobs, review, say, warn)

    monkeypatch.setattr(job_launch, "start_job", held)
    return answers


def detach(user, *words, **variables):
    return user.run("run", FLEET, "--yes", "--detach", *words, **variables).stdout.strip()


def toasts(screen):
    return [each.message for each in screen.app._notifications]


async def test_a_job_is_started_followed_and_announced_once(user, store, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "train.py").write_text("")
    async with opened(user.home) as screen:
        screen.app.bell = Mock()
        await screen.step("J", f"New job on {FLEET}")
        await screen.step("enter", "✗ Give the command")
        await screen.press(*"sleep 1000", "down", *f"{code}x", "down", "down", *"TOKEN=hunter2")
        await screen.press("down", "down", "down", *"soon")
        await screen.step("enter", "is not a duration")
        await screen.press("ctrl+u", *"2h")
        await screen.step("enter", "is not a folder", "sleep 1000", "TOKEN=hunter2")
        await screen.press(*["up"] * 5, "end", "backspace")
        await screen.step("enter", "Sends 1 file", "Passes TOKEN.", "needs this computer")
        assert "hunter2" not in screen.text
        await screen.press("enter")
        assert not store.all()
        await screen.step("y", "rank 0 running · rank 1 running", "1: Attempt 1 is simulated")
        (job,) = store.all()
        await screen.until(lambda: daemon.is_alive(user.home))
        user.let_pass(150)
        await screen.sees("0: loss 2.6200", "0: epoch 2: 50%", "1: epoch 2: 50%")
        assert screen.text.count("epoch") == 4
        await screen.step("o", f"Log of {job.runs[0].node}", "loss 2.6200")
        assert screen.text.count("┃ loss 2.6200") == 1
        await screen.press("O", "G")
        await screen.step("enter", f"Log of {job.runs[1].node}", "loss 2.6200")
        await screen.step("o", "Log of all nodes")
        await screen.step("escape", "Time left Job", f"Job {job.id} is running: sleep 1000")
        user.let_pass(900)
        await screen.sees("succeeded after", "Estimated cost: $")
        await screen.step("L", "1: Finished.")
        assert screen.app.bell.call_count == 1
        assert len([text for text in toasts(screen) if "Estimated cost" in text]) == 1


async def test_cancel_asks_first_and_then_calls_off_what_was_to_follow(user, store):
    options = ("--then", "destroy", "--delete-data", "--fetch", "out/")
    job_id = detach(user, *options, "--", "sleep 1000")
    async with opened(user.home) as screen:
        await screen.press("enter")
        await screen.step("6", f"{job_id} running", f"Afterwards {FLEET} is destroyed.")
        await screen.step("F", "Which paths?", "out")
        await screen.step("enter", "Into which folder")
        await screen.step("enter", "Fetched 0 files")
        screen.app.clear_notifications()
        await screen.step("K", f"Cancel job {job_id}", "still destroyed afterwards")
        await screen.press("enter")
        assert store.running()
        await screen.press("K")
        await screen.step("y", f"{job_id} cancelled", f"! After job {job_id}")
        await screen.step("enter", "Log of all nodes")
        await screen.step("K", "has ended. Keep")
        await screen.step("y", "--then destroy is off")
        await screen.stops_seeing("K cancel")
        assert not store.pending()


async def test_running_again_repeats_the_words_and_asks_for_lost_values(user, store):
    command = ("python", "-c", "print(1)\nprint('sleep 0')")
    options = ("--env", "SHELLS", "--env", "TYPED=hunter2", "--timeout", "1h", "--restart")
    first = detach(user, *options, "--", *command, SHELLS="x")
    user.run("job", "wait", FLEET)
    async with opened(user.home) as screen:
        await screen.step("L", f"Job {first}", "succeeded")
        await screen.step("a", "SHELLS TYPED=", "Type that of TYPED again")
        await screen.step("enter", "✗ Values are not stored")
        await screen.press("end", *"other")
        await screen.step("enter", "'SHELLS' is not set here")
        await screen.press("home", *["delete"] * 7)
        await screen.step("enter", "y start")
        await screen.step("y", "attempt 1 of 4")
    again = store.all()[0]
    assert again.id != first
    assert (again.command, again.timeout, again.variables) == (command, 3600, ("TYPED",))


async def test_a_start_goes_on_after_its_screen_is_left(user, store, gate):
    async with opened(user.home) as screen:
        await screen.press("J")
        await screen.sees("New job")
        await screen.press(*"sleep 1000")
        await screen.step("enter", "y start")
        await screen.step("y", "1 of 2 nodes can take it")
        await screen.step("escape", "Fleets", "» A job is starting")
        await screen.step("q", "Quit, and interrupt that?")
        await screen.press("n")
        gate.put_nowait(GpuTuiError("No job was started."))
        await screen.sees("No job was started.", "brings its form back")
        await screen.press("escape")
        await screen.step("J", "New job", "sleep 1000")
        await screen.step("enter", "y start")
        await screen.press("y", "K")
        await screen.sees("Cancel the start")
        await screen.step("y", "was cancelled")
        await screen.step("y", "1 of 2 nodes")
        await screen.step("escape", "Fleets")
        await screen.step("J", "1 of 2 nodes")
        await screen.step("escape", "Fleets")
        gate.put_nowait(None)
        await screen.sees("has started on")
        assert store.running()
        await screen.until(lambda: daemon.is_alive(user.home))


async def test_a_dead_watcher_is_started_again_for_a_job(user, store):
    detach(user, "--", "sleep 1000")
    user.end_background_processes()
    wait_until(lambda: not daemon.is_alive(user.home))
    async with opened(user.home) as screen:
        await screen.sees("watcher on")


async def test_a_teammates_job_shows_and_read_only_can_only_follow_it(user, store, monkeypatch):
    monkeypatch.setattr(background, "OBSERVE_EVERY_S", 0)
    job_id = detach(user, "--", "sleep 1000; exit 3")
    user.end_background_processes()
    store.path.rename(user.home.data / "another-computer")
    async with opened(user.home, read_only=True) as screen:
        await screen.sees(f"Job {job_id} is running")
        await screen.step("?", "Open the running job")
        assert "Start a job" not in screen.words
        await screen.press("escape")
        await screen.step("L", "rank 1 running")
        await screen.step("?", "Keys")
        assert not any(text in screen.words for text in ("Cancel the job", "Fetch", "job again"))
        await screen.press("escape")
        user.let_pass(700)
        await screen.sees("rank 1 failed (3)", "1: RuntimeError")


async def test_a_fleet_that_cannot_take_a_job_says_what_to_do(user):
    user.save("a-lab")
    user.save("cluster", "gcp", "kubernetes")
    async with opened(user.home) as screen:
        await screen.step("J", "a-lab is not up.", "press u")
        await screen.press("escape", "j")
        await screen.step("J", "is a Kubernetes cluster", "Use kubectl")
