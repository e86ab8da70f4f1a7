"""Every key of every shape, in the sandbox. For Google, it must answer as the rig did."""

import pytest

from tests.every_key import PASSWORD_VARIABLE, cases, examples, googles_answers, walk
from tests.lab import SandboxCloud
from tests.specs import SHAPES

# Off Google, a group is the program of `instances`, so only the keys that size it are walked again.
CASES = [
    (provider, kind, case)
    for provider, kind in SHAPES
    for case, keys in cases(provider, kind).items()
    if provider == "gcp" or kind != "group" or any(key.startswith("scale.") for key in keys)
]


@pytest.mark.parametrize(("provider", "kind"), SHAPES)
def test_no_key_is_left_out(provider, kind):
    taken = {key for group in cases(provider, kind).values() for key in group}
    assert taken - examples(provider, kind).keys() == set()
    if provider == "gcp":
        assert taken == googles_answers()[kind].keys(), "record them: see docs/rig.md"


@pytest.mark.slow
@pytest.mark.parametrize(("provider", "kind", "case"), CASES)
def test_review_says_what_then_happens(user, in_process, monkeypatch, provider, kind, case):
    monkeypatch.setenv(PASSWORD_VARIABLE, "correct horse battery")
    answers = walk(user.home, SandboxCloud(user.home), provider, kind, case)
    if provider == "gcp":
        assert answers == {key: googles_answers()[kind][key] for key in answers}
