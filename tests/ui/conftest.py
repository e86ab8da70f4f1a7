import asyncio

import pytest

from gpu_tui.ui.app import GpuTui


class IdleWorker:
    def warm(self, provider):
        pass

    def close(self):
        pass

    async def review(self, request, report):
        await asyncio.Event().wait()


@pytest.fixture
def no_worker(monkeypatch):
    """For screens that come before a review: nothing may start Pulumi, or reach a real cloud."""
    monkeypatch.setattr(GpuTui, "take_worker", lambda app: IdleWorker())
