"""Changed scripts and lists in a review: as diffs, once, bounded, and without secrets."""

import base64
import gzip
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_tui.base.masking import masked
from gpu_tui.operations.worker import line_diff, user_data
from gpu_tui.operations.worker.line_diff import list_diff, text_diff
from tests.specs import PLACES, public_key, spec_of
from tests.test_servers import lab, owner, save_servers  # noqa: F401

SCRIPT = "".join(f"echo step {n}\n" for n in range(1, 41))
EDITED = SCRIPT.replace("echo step 20\n", "echo step twenty\n")
HUNK = [
    "@@ line 18", " echo step 18", " echo step 19", "-echo step 20", "+echo step twenty",
    " echo step 21", " echo step 22",
]  # fmt: skip


def diff(old, new):
    return text_diff("script", old, new, str)


@given(*[st.lists(st.sampled_from("abcd"), max_size=30)] * 2)
def test_the_old_lines_with_the_diff_are_the_new_ones(old, new):
    found = diff(*("".join(f"{line}\n" for line in lines) for lines in (old, new)))
    added, removed = (Counter(x[1:] for x in found.lines if x[0] == sign) for sign in "+-")
    assert Counter(old) + added == Counter(new) + removed
    assert bool(found.lines) == (old != new)


def test_control_characters_and_line_ends_are_shown_as_text():
    assert diff("a\n", "a\r\n\x1b[2J\n").lines[1:] == ("-a", "+a\\r", "+\\x1b[2J")
    assert diff("a", "a\n").added == 1


def test_a_long_diff_says_what_it_left_out():
    found = diff("old\n" * 300, "new\n" * 50)
    assert len(found.lines) == line_diff.MOST_LINES
    assert found.note == "Left out: 101 more lines removed, 50 added."


def test_a_long_line_is_cut_around_its_change():
    _, old, new = diff("x" * 9000 + "old" + "y" * 9000, "x" * 9000 + "new" + "y" * 9000).lines
    assert "xoldy" in old and "xnewy" in new and len(new) < 300
    assert new.startswith("+[…8960 characters]") and new.endswith("[…8803 characters]")


def test_changes_at_both_ends_of_a_huge_script_are_both_found():
    middle = "".join(f"{n}\n" for n in range(20_000))
    found = diff(f"a\n{middle}b\n", f"A\n{middle}B\n")
    assert found.lines == ("-a", "-b", "+A", "+B") and "Too long to align" in found.note


def test_a_list_shows_its_entries_or_that_only_their_order_differs():
    assert list_diff("ports", ["22", "80"], ["443", "22"], str).lines == ("-80", "+443")
    assert "order" in list_diff("ports", ["22", "80"], ["80", "22"], str).note


@pytest.mark.parametrize(
    "line",
    [
        "export HF_TOKEN=hunter2",
        "DB_PASSWORD='a hunter2'",
        "AWS_SECRET_ACCESS_KEY=hunter2 aws s3 ls",
        '{"apiKey": "hunter2"}',
        "vllm serve --api-key hunter2",
        "curl -H 'Authorization: token hunter2' x",
        "curl -u me:hunter2 x",
        "git clone https://me:hunter2@example.com/x",
        "docker login -u me -p hunter2",
        "wandb login hunter2",
        "wget 'https://example.com/x?X-Goog-Signature=hunter2'",
        "echo hf_hunter2abcdefghijklmnop > file",
        "aws configure set aws_secret_access_key /hunter2+AbC",
        "echo 'root:hunter2' | sudo chpasswd",
        "API_KEYS=a,hunter2",
        "password: my hunter2",
        "TOKEN=${TOKEN:-hunter2}",
        "curl https://hooks.slack.com/services/T0/B0/hunter2",
    ],
)
def test_a_secret_is_hidden(line):
    (shown,) = masked([line], str)
    assert "hunter2" not in shown and "[secret]" in shown


def test_only_the_value_is_hidden_also_on_the_next_line():
    lines = ["KEY='a; b'; rm -rf /data", "run --token \\", "  hunter2 --max_token_len=512 && ls"]
    shown = ["KEY=[secret]; rm -rf /data", lines[1], "  [secret] --max_token_len=512 && ls"]
    assert masked(lines) == shown


def test_ordinary_lines_are_not():
    lines = ["pip install tokenizers==0.2", "mkdir -p /data", "MAX_TOKENS=9", public_key(1)]
    assert masked(lines, str) == lines


def test_a_change_inside_a_private_key_shows_as_a_change_and_no_more():
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "body\n" * 9 + "{}\n" + "body\n" * 9
    lines = diff(key.format("old"), key.format("new")).lines[1:]
    assert Counter(lines) == {" [secret]": 4, "-[secret]": 1, "+[secret]": 1}


@pytest.mark.parametrize("script", [SCRIPT, f"#!/bin/bash\n{SCRIPT}"])
@pytest.mark.parametrize(
    "pack", [bytes, base64.b64encode, lambda x: base64.b64encode(gzip.compress(x))]
)
def test_user_data_is_unpacked_to_the_script_as_it_was_written(script, pack):
    document = spec_of(node={"startup_script": script}).user_data
    found = user_data.parts(pack(document.encode()).decode(), [script])
    assert found[user_data.SCRIPT] == script
    assert found["/etc/gpu-tui/setup"].startswith("#!")
    assert "content" not in found[user_data.REST]


@pytest.mark.slow
@pytest.mark.parametrize(("cloud", "kind"), [*((c, "instances") for c in PLACES), ("gcp", "group")])
def test_one_edited_line_is_shown_once(engine, user, cloud, kind):
    user.variables["MY_SECRET"] = "from-the-environment"
    user.up("lab", cloud, kind, node={"startup_script": SCRIPT})
    user.save("lab", cloud, kind, node={"startup_script": f"{EDITED}use from-the-environment\n"})
    done = user.run("preview", "lab", "--json")
    (found,) = user.json("preview", "lab")["diffs"]
    assert (found["title"], found["lines"][:7]) == ("node.startup_script", HUNK)
    assert found["steps"] == (["node-0", "node-1"] if kind == "instances" else ["template"])
    assert done.stderr.count("+echo step twenty") == 1 and "characters)" not in done.stderr
    assert found["lines"][-1] == "+use [secret]" and "from-the-environment" not in done.text


@pytest.mark.slow
@pytest.mark.parametrize("cloud", PLACES)
def test_keys_and_ranges_are_shown_as_entries(engine, user, cloud):
    def access(last, *ports):
        keys, ranges = [public_key(1), public_key(last)], ["10.0.1.0/24", f"10.0.{last}.0/24"]
        opened = [{"port": port, "from": ["10.9.0.0/16"]} for port in ports]
        return {"ssh_keys": keys, "allow_from": ranges, "ports": opened}

    user.up("lab", cloud, access=access(2, 8000))
    user.save("lab", cloud, access=access(3, 443, 8000))
    done = user.run("preview", "lab")
    changed = [line.strip() for line in done.stdout.splitlines() if line[:5] in ("    +", "    -")]
    for number, signs in {1: [], 2: ["-"], 3: ["+"]}.items():
        assert [line[0] for line in changed if public_key(number) in line] == signs
    assert not [line for line in changed if "8000" in line]
    assert [line[0] for line in changed if "10.0.3.0/24" in line] == ["+"]


@pytest.mark.slow
def test_no_warning_is_printed_twice(engine, user):
    user.up("lab")
    user.run("sandbox", "fault", "auth")
    text = user.run("scale", "lab", "--count", 3, "--yes", status=1).text
    warning = "The cloud cannot be asked for the nodes."
    assert (text.count(warning), user.run("logs", "lab").stdout.count(warning)) == (1, 1)


@pytest.mark.slow
def test_an_adopted_servers_script_is_shown_alike(lab, owner):  # noqa: F811
    servers = [lab().server()]
    save_servers(owner, lab, servers, node={"startup_script": SCRIPT})
    owner.run("up", "rack", "--yes")
    save_servers(owner, lab, servers, node={"startup_script": EDITED})
    (found,) = owner.json("preview", "rack")["diffs"]
    assert (found["title"], found["lines"]) == ("node.startup_script", HUNK)
