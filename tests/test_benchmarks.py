"""The benchmarks' baseline calls the product's internals, and no other check runs it."""

import pytest

from benchmarks.deploy import plain_script


@pytest.mark.slow
def test_the_baseline_script_previews_and_then_deploys(engine):
    previewed, deployed = plain_script()
    assert 0 < previewed < deployed
