"""Journals and Pulumi's event logs: reading, folding and pruning."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_tui.fleets.history import Follower, past_operations, replay
from gpu_tui.fleets.journal import (
    KEPT_JOURNALS,
    Entry,
    Finished,
    JournalReader,
    JournalWriter,
    Started,
    journal_path,
    journals,
)
from gpu_tui.fleets.progress import Progress
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.worker.engine.stack import KEPT_BACKUPS, prune_backups

KINDS = {"pre": "resourcePreEvent", "done": "resOutputsEvent", "failed": "resOpFailedEvent"}


def event(kind, op, name):
    return {KINDS[kind]: {"metadata": {"op": op, "urn": f"urn:pulumi:s::p::a:b:C::{name}"}}}


def lines(events):
    return "".join(json.dumps(each) + "\n" for each in events)


def test_replay_gives_one_step_for_each_start_with_its_starting_op(user, tmp_path):
    replacement = ("create-replacement", "replace", "delete-replaced")
    events = [
        event("pre", "refresh", "drifted"),
        {"anEventOfTheFuture": {"metadata": 1}},
        event("done", "delete", "drifted"),
        event("done", "same", "drifted"),
        *(event(kind, op, "vm") for op in replacement for kind in ("pre", "done")),
        event("pre", "create", "refused"),
        event("pre", "teleport", "hanging"),
        event("failed", "create", "refused"),
        {"diagnosticEvent": {"severity": "error", "message": "<{%fg 1%}>no\x1b[2J<{%reset%}>"}},
        {"cancelEvent": {}},
    ]
    (tmp_path / "log").write_text(
        lines(events) + lines([event("done", "teleport", "hanging")])[:30]
    )
    done = user.run("replay", tmp_path / "log", "--json")
    assert [(step["op"], step["state"]) for step in json.loads(done.stdout)["steps"]] == [
        ("refresh", "done"),
        *((op, "done") for op in replacement),
        ("create", "failed"),
        ("teleport", "unfinished"),
    ]
    assert "error: no\\x1b[2J\n" in done.stderr


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [(b"\x89PNG\xff\n", 2, "holds no events"), (b'{"version": 99}\n', 1, "Upgrade")],
)
def test_replay_refuses_what_it_cannot_read(user, tmp_path, content, status, words):
    (tmp_path / "log").write_bytes(content)
    assert words in user.run("replay", tmp_path / "log", status=status).stderr


def test_a_closed_pipe_gives_no_traceback(user, tmp_path):
    (tmp_path / "log").write_text(lines(event("pre", "create", n) for n in range(5000)))
    command = user.command("replay", tmp_path / "log")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


steps = st.builds(
    event, st.sampled_from([*KINDS]), st.sampled_from(["create", "replace"]), st.integers(0, 2)
)
anything = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.dictionaries(
        st.sampled_from([*KINDS.values(), "metadata", "op", "note", "message", "timestamp"]), inner
    ),
    max_leaves=4,
)


def test_neither_junk_nor_where_reads_end_changes_the_steps(tmp_path):
    path = tmp_path / "log"

    @given(st.lists(st.tuples(steps, anything), min_size=1), st.integers(1, 200), st.binary())
    def holds(pairs, chunk, torn):
        path.write_text(lines(step for step, _ in pairs))
        expected = replay(path).steps
        assert len(expected) == sum(KINDS["pre"] in step for step, _ in pairs)
        path.write_bytes(lines(each for pair in pairs for each in pair).encode() + b"{" + torn)
        reader, progress = JournalReader(path), Progress()
        while not reader.caught_up:
            for entry in reader.read(chunk):
                progress.add(entry)
        assert progress.steps == expected

    holds()


def test_a_journal_runs_while_its_writer_lives_and_a_torn_end_is_an_interruption(user):
    folder = FleetFolder(user.home, "lab")
    writer = JournalWriter(folder, Started("up", "lab"))
    path = journal_path(folder, writer.id)
    assert Follower(path).catch_up().outcome == "running"
    writer.write(event("pre", "create", "node-0"))
    writer.write(Entry(finished=Finished("succeeded")))
    writer.close()
    assert Follower(path).catch_up().outcome == "succeeded"
    path.write_bytes(path.read_bytes()[:-10])
    assert [past.outcome for past in past_operations(folder)] == ["interrupted"]
    user.save("lab")
    assert "node-0: creating" in user.run("logs", "lab").stdout


def test_only_the_newest_journals_and_backups_are_kept(user):
    folder = FleetFolder(user.home, "lab")
    state = user.home.state / "state" / ".pulumi"
    places = {
        folder.journals: ["2001{}-up.jsonl"],
        state / "backups/gpu-tui/lab": ["lab.{}.json"],
        state / "history/gpu-tui/lab": ["lab-{}.history.json", "lab-{}.checkpoint.json"],
    }
    for place, names in places.items():
        place.mkdir(parents=True)
        for number in range(100, 300):
            for name in names:
                (place / name.format(number)).touch()
    JournalWriter(folder, Started("up", "lab")).close()
    prune_backups(folder)
    assert len(journals(folder)) == KEPT_JOURNALS
    for place, names in list(places.items())[1:]:
        newest = {name.format(n) for name in names for n in range(300 - KEPT_BACKUPS, 300)}
        assert {path.name for path in place.iterdir()} == newest
