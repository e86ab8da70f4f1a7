import asyncio
import shutil

import pytest

from gpu_tui.operations.environment import local_stacks
from gpu_tui.ui import background
from gpu_tui.ui.app import GpuTui
from tests.released import RELEASES, restore


@pytest.fixture(autouse=True)
def quick_reloads(monkeypatch):
    monkeypatch.setattr(background, "RELOAD_EVERY_S", 0.1)


class ScriptedWorker:
    """Answers each request with `answer`, and without one never answers."""

    def __init__(self):
        self.answer, self.journal = None, None
        self.warmed, self.consents = [], []

    def warm(self, provider):
        self.warmed.append(provider)

    def close(self):
        pass

    async def review(self, request, report):
        return self.answer or await asyncio.Event().wait()

    async def apply(self, consent):
        self.consents.append(consent)
        return self.journal


@pytest.fixture
def no_worker(monkeypatch):
    """For tests of the screens alone: nothing may start Pulumi, or reach a real cloud."""
    worker = ScriptedWorker()
    monkeypatch.setattr(GpuTui, "take_worker", lambda app: worker)
    return worker


@pytest.fixture
def deployed(user):
    """Gives the user some fleets of a saved home, which takes no engine and no time."""

    def keep_only(*names):
        home = user.home
        restore(RELEASES / "0.1.0-ff65a2c", user)
        home.config_file.unlink()
        for path in (
            *home.profiles.iterdir(),
            *home.fleets.iterdir(),
            *local_stacks(home).iterdir(),
        ):
            if path.name.partition(".")[0] not in names:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        return user.record(names[0])

    return keep_only
