"""A search in the app, on the real engine."""

import pytest

from gpu_tui.sandbox import console
from tests.screen import opened
from tests.specs import need_text

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]


async def test_review_lists_the_candidates_and_the_search_is_shown_until_the_bell(user):
    need = need_text(location=["us-east4-a", "GRA11"], search={"wait": "2h"})
    user.save("lab").write_text(need)
    console.set_fault(user.cloud_folder, "stockout")
    async with opened(user.home) as screen:
        rings = []
        screen.app.bell = lambda: rings.append(user.record("lab").state)
        await screen.step("u", "Highest price: €1.50 per hour", "1 gcp us-east4-a", "2 ovh GRA11")
        await screen.step("l", "create node-0", "After $1.4")
        await screen.step("y", "Nothing is billing. Next round in", "gives up in 1h59m")
        await screen.sees("✗ ovh GRA11", "✗ gcp us-east4-a", "c cancel")
        await screen.step("escape", "Fleets", "searching")
        console.set_fault(user.cloud_folder, "none")
        user.let_pass(600)
        await screen.step("l", "succeeded", "✓ gcp us-east4-a")
        await screen.until(lambda: rings == ["deployed"], "the bell")
