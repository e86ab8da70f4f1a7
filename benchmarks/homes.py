"""Scratch homes to measure in."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.store import FleetStore
from gpu_tui.sandbox.store import transaction
from tests.user import User

Stored = TypeVar("Stored", bound=msgspec.Struct)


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
    """One fleet is really deployed; the others are copies of its profile, record and machines."""
    with scratch_user() as user:
        user.up("fleet-000", "gcp", scale={"count": 4})
        record, resources = user.record("fleet-000"), user.things()
        for name in (f"fleet-{number:03}" for number in range(1, count)):
            shutil.copy(user.home.profiles / "fleet-000.toml", user.home.profiles / f"{name}.toml")
            FleetStore(FleetFolder(user.home, name)).save_progress(renamed(record, name))
            with transaction(user.cloud_folder) as store:
                for resource in resources:
                    store.put(renamed(resource, name))
        yield user


def renamed(original: Stored, name: str) -> Stored:
    text = msgspec.json.encode(original).replace(b"fleet-000", name.encode())
    return msgspec.json.decode(text, type=type(original))
