"""Scratch homes to measure in."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.store import FleetStore
from tests.user import User


@contextmanager
def scratch_user(delay: float = 0) -> Iterator[User]:
    # An engine that has lost its worker may still be writing there.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        user = User(Path(folder), GPU_TUI_SANDBOX_DELAY=str(delay))
        try:
            yield user
        finally:
            user.end_background_processes()


@contextmanager
def user_with_fleets(count: int) -> Iterator[User]:
    """One fleet is really deployed; the others are copies of its profile and record."""
    with scratch_user() as user:
        user.up("fleet-000", "gcp", scale={"count": 4})
        record = user.record("fleet-000")
        for name in (f"fleet-{number:03}" for number in range(1, count)):
            shutil.copy(user.home.profiles / "fleet-000.toml", user.home.profiles / f"{name}.toml")
            spec = replace(record.spec, profile=replace(record.spec.profile, name=name))
            FleetStore(FleetFolder(user.home, name)).save_progress(
                replace(record, name=name, spec=spec)
            )
        yield user
