"""Every sample and shape goes up, stays as it is, and leaves nothing behind.

`test_edits.py` does the same for data disks and for pools of a fixed size.
"""

import pytest

from gpu_tui.fleets.saved import samples

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.slow]


def live_and_die(user, reference, name):
    user.run("up", reference, "--yes")
    assert user.record(name).state == "deployed"
    assert user.record(name).inventory.resources
    assert user.changes(name) == {}
    user.run("destroy", name, "--yes", "--delete-data")
    assert user.record(name).state == "destroyed"
    assert user.cloud() == {}


@pytest.mark.parametrize("sample", samples(), ids=lambda path: path.stem)
def test_sample(user, sample):
    live_and_die(user, sample, sample.stem)


@pytest.mark.parametrize("provider", ["linode", "ovh"])
def test_a_group_that_no_sample_shows(user, provider):
    user.save("lab", provider, "group", scale={"min": 2, "max": 4})
    live_and_die(user, "lab", "lab")
