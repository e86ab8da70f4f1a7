"""What a review says about the idle limit and the watcher's scaling."""

from gpu_tui.operations.worker.notes import limit_notes
from tests.specs import spec_of


def notes(*shape, **tables):
    return " ".join(limit_notes(spec_of(*shape, **tables), None, 0))


def test_an_idle_limit_says_what_is_use_and_what_is_lost():
    said = notes(limits={"idle_after": "20m"})
    assert "is destroyed, with its boot disks" in said
    assert "a running `exec` or `cp` count as use" in said
    assert "Editor connections, a detached tmux and other CPU work do not." in said


def test_scaling_in_spares_cpu_work_too():
    assert "So does CPU work." in notes("linode", "group", scale={"min": 1, "max": 3})


def test_an_expiry_does_not_depend_on_use():
    assert "count as use" not in notes(limits={"expires_after": "1h"})
