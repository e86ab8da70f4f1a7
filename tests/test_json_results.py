"""`--json` on the changing commands: one document, and a kind that a script can branch on."""

import json
import re
import signal
import subprocess
from typing import get_args

import msgspec
import pytest

from gpu_tui.base.errors import Failure
from gpu_tui.cli.failure_kinds import Kind, kind_of
from gpu_tui.clouds.failures import FINAL_KINDS
from gpu_tui.clouds.registry import clouds
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.worker.engine.diagnosis import diagnose
from tests.specs import PLACES, need_text
from tests.trouble import Gate, crash, serials, settled
from tests.user import ROOT

COMMANDS = {
    **dict.fromkeys(("up", "stop", "start", "park", "refresh", "destroy", "recover"), ()),
    **dict.fromkeys(("cancel", "preview", "job wait", "job cancel", "job fetch"), ()),
    **dict.fromkeys(("reboot", "replace", "remove"), ("0",)),
    "scale": ("--count", 1),
    "extend": ("1h",),
    "run": ("--detach", "true"),
}


def outcome(user, *words, **variables):
    """Return a command's exit status, and its document's state and kind."""
    done = user.run(*words, "--json", status=None, **variables)
    result = json.loads(done.stdout)
    failure = result["failure"]
    assert bool(failure) == bool(done.returncode), done.text
    assert not failure or failure.keys() == {"kind", "message", "hint"}
    return done.returncode, result["state"], failure and failure["kind"]


def test_the_manual_lists_exactly_the_kinds():
    table = (ROOT / "docs/commands.md").read_text().split("| Kind | Means |")[1].split("\n\n")[0]
    assert re.findall(r"(?m)^\| `(.+?)`", table) == list(get_args(Kind))


def test_every_error_that_a_cloud_explains_has_a_kind():
    causes = {known.kind for cloud in clouds().values() for known in cloud.known_errors}
    assert [c for c in causes | FINAL_KINDS if kind_of(Failure("", kind=c)) == "other"] == []


@pytest.mark.parametrize(
    ("cloud", "text", "kind"),
    [
        ("linode", "[400] A limit on your account is preventing the deployment", "quota"),
        ("hetzner", "Hetzner answered 403 to GET /server: RATE_LIMIT_EXCEEDED", "unavailable"),
        ("linode", 'Post "https://api.linode.com/v4/x": dial tcp: i/o timeout', "unavailable"),
        ("hetzner", 'The setup failed: Get "https://example.com/": dial tcp: refused', "other"),
        ("ovh", "The moon is in the wrong phase", "other"),
    ],
)
def test_the_engines_errors_have_a_kind_only_if_it_is_certain(user, cloud, text, kind):
    failed = diagnose(FleetFolder(user.home, "lab"), clouds()[cloud], [text], "")
    assert kind_of(failed.failure) == kind


@pytest.mark.parametrize("stored", ['{"message": "x"}', '{"message": "x", "kind": "a later one"}'])
def test_a_failure_that_another_release_stored_has_a_kind(stored):
    assert kind_of(msgspec.json.decode(stored, type=Failure)) == "other"


@pytest.mark.slow
def test_every_command_reports_an_unknown_fleet(engine, user):
    for action, rest in COMMANDS.items():
        done = user.run(*action.split(), "nope", *rest, "--json", status=2)
        result = json.loads(done.stdout)
        assert (result["name"], result["action"], result["state"]) == ("nope", action, None)
        assert result["failure"]["kind"] == "unknown-fleet"
        assert result["failure"]["message"] in done.stderr


@pytest.mark.slow
def test_what_fails_before_the_engine_starts(engine, user):
    user.save("lab")
    user.save("broken", node={"gpu": "no such"})
    for words, expected in {
        "up lab": (2, "saved", "refused"),
        "stop lab --yes": (1, "saved", "refused"),
        "cancel lab": (1, "saved", "refused"),
        "up broken --yes": (2, "saved", "invalid"),
        "up missing.toml --yes": (2, None, "invalid"),
        "scale lab --count 0": (2, None, "invalid"),
        "up lab --no-such-flag": (2, None, "invalid"),
        "up": (2, None, "invalid"),
        "--read-only up lab --yes": (2, "saved", "invalid"),
    }.items():
        assert outcome(user, *words.split()) == expected, words
    assert "Usage:" in user.run("up", "--json", "--help").stdout
    assert user.run("run", "nope", "--", "tool", "--json", status=2).stdout == ""


@pytest.mark.slow
def test_an_unreadable_backend_is_not_taken_for_a_missing_fleet(engine, user, tmp_path):
    path = user.save("lab").rename(tmp_path / "lab.toml")
    user.home.config_file.write_text(f'[sandbox]\nbackend = "file://{tmp_path}/no/such"\n')
    assert outcome(user, "destroy", "lab", "--yes") == (2, None, "backend")
    assert outcome(user, "scale", path, "--count", 1, "--yes") == (1, None, "backend")
    assert outcome(user, "up", path, "--yes") == (1, None, "backend")


@pytest.mark.slow
@pytest.mark.parametrize("cloud", PLACES)
def test_a_fault_has_one_kind_on_every_cloud_and_in_a_search(engine, user, cloud):
    user.save("named", cloud)
    location, gpu = PLACES[cloud]
    need = need_text(cloud, location=location, node={"gpu": [gpu]}, search={"order": "cheapest"})
    (user.home.profiles / "need.toml").write_text(need.replace("count = 2", "gpus = 1"))
    for fault, kind in {"auth": "credentials", "quota": "quota", "stockout": "stockout"}.items():
        user.run("sandbox", "fault", fault)
        for name in ("named", "need"):
            assert outcome(user, "up", name, "--yes")[::2] == (1, kind), name
        user.run("sandbox", "fault", "none")


@pytest.mark.slow
def test_a_fleets_life(engine, user):
    user.save("lab", "gcp", node={"data_disk_gb": 50}, limits={"max_hourly": 3})
    done = user.run("up", "lab", "--yes", "--json")
    expected = {"name": "lab", "action": "up", "state": "deployed", "failure": None}
    assert json.loads(done.stdout) == expected
    assert "to create" in done.stderr and "ADDRESS" in done.stderr
    assert outcome(user, "up", "lab", "--yes") == (0, "deployed", None)
    assert outcome(user, "scale", "lab", "--count", 9, "--yes") == (1, "deployed", "cap")
    assert outcome(user, "destroy", "lab", "--yes") == (2, "deployed", "refused")
    user.run("sandbox", "fault", "ssh")
    waiting = ("--yes", "--wait", "--timeout", "1s")
    assert outcome(user, "up", "lab", *waiting) == (1, "deployed", "not-ready")
    user.run("sandbox", "fault", "none")

    job = json.loads(user.run("run", "lab", "--detach", "--json", "--", "exit 7").stdout)
    assert (job["action"], job["fleet"], job["failure"]) == ("run", "lab", None)
    assert outcome(user, "job", "wait", "lab", job["id"]) == (7, "deployed", "job-failed")
    user.run("run", "lab", "--detach", "--", "sleep 3000")
    assert user.json("job", "cancel", "lab")["job"]["state"] == "cancelled"
    assert outcome(user, "job", "wait", "lab")[2] == "cancelled"

    assert outcome(user, "stop", "lab", "--yes") == (0, "stopped", None)
    assert outcome(user, "destroy", "lab", "--yes", "--delete-data") == (0, "destroyed", None)


@pytest.mark.slow
def test_leaving_cancelling_and_crashing(engine, user):
    user.save("lab")

    def begin(gate):
        command = user.command("up", "lab", "--yes", "--json")
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, env=user.environment(), text=True, **pipes)
        gate.wait_for(1)
        return process

    def end(process):
        result = json.loads(process.communicate(timeout=90)[0])
        return process.returncode, result["state"], result["failure"]["kind"]

    process = begin(gate := Gate(user, "Firewall"))
    assert outcome(user, "destroy", "lab", "--yes") == (1, "busy", "busy")
    assert outcome(user, "cancel", "lab") == (0, "busy", None)
    gate.open()
    assert end(process) == (1, "failed", "cancelled")
    user.run("destroy", "lab", "--yes")

    process = begin(gate := Gate(user))
    process.send_signal(signal.SIGINT)
    assert end(process) == (130, "busy", "aborted")
    crash(user)
    gate.open()
    assert outcome(user, "up", "lab", "--yes") == (1, "interrupted", "interrupted")
    assert outcome(user, "recover", "lab", "--yes")[::2] == (0, None)

    gate = Gate(user, "Firewall", "delete")
    assert outcome(user, "destroy", "lab", "--yes", "--detach") == (0, "busy", None)
    gate.open()
    assert settled(user) == "destroyed"


@pytest.mark.slow
def test_the_check_tells_drift_and_edits_from_a_failure_and_changes_nothing(engine, user):
    user.save("lab")
    assert outcome(user, "preview", "lab", "--check") == (3, "saved", "drift")
    user.run("up", "lab", "--yes")
    assert outcome(user, "preview", "lab", "--check") == (0, "deployed", None)
    user.save("lab", limits={"max_hourly": 99})
    assert "change no resource" in user.run("preview", "lab", "--check", status=3).stderr
    user.save("lab")
    user.run("sandbox", "fault", "auth")
    assert outcome(user, "preview", "lab", "--check") == (1, "deployed", "credentials")
    user.run("sandbox", "fault", "none")
    user.run("sandbox", "rm", user.things("Instance")[0].id)
    (state,) = user.home.data.glob("**/.pulumi/stacks/*/lab.json")
    before = state.read_bytes(), serials(user)
    assert outcome(user, "preview", "lab", "--check") == (3, "deployed", "drift")
    assert (state.read_bytes(), serials(user)) == before
