"""Every sample and shape goes up, stays as it is, and leaves nothing behind."""

import pytest

from gpu_tui.fleets.saved import samples
from tests.specs import SHAPES

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.slow]


def live_and_die(user, reference, name):
    user.run("up", reference, "--yes")
    assert user.record(name).state == "deployed"
    assert user.record(name).resources
    assert user.changes(name) == {}
    user.run("destroy", name, "--yes", "--delete-data")
    assert user.record(name).state == "destroyed"
    assert user.cloud() == {}


@pytest.mark.parametrize("sample", samples(), ids=lambda path: path.stem)
def test_sample(user, sample):
    live_and_die(user, sample, sample.stem)


@pytest.mark.parametrize(("provider", "kind"), SHAPES)
def test_shape(user, provider, kind):
    tables = {"access": {"allow_from": ["203.0.113.0/24"]}, "labels": {"team": "vision"}}
    if kind == "instances":
        tables["node"] = {"data_disk_gb": 50}
    elif kind == "kubernetes":
        tables["scale"] = {"count": 2}
    user.save("lab", provider, kind, **tables)
    live_and_die(user, "lab", "lab")
