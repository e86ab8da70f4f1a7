import pytest

from tests.screen import opened


@pytest.mark.usefixtures("no_worker")
async def test_the_table_keeps_its_room_and_a_warning_is_said_once(user, deployed):
    deployed("ovh-fleet", "ovh-group-plain", "ovh-instances-plain", "ovh-kubernetes")
    async with opened(user.home, read_only=True) as screen:
        await screen.step("$", "›all in EUR", "ovh-group-plain €", "no limit", "today")
        assert screen.words.count("these keep billing: ovh-fleet, ovh-group-plain") == 1
        await screen.step(
            "down", "Per day (UTC): ovh-fleet", "It keeps billing at up to €1.50 per hour"
        )
