"""The list, the offers, themes, and what holds on every screen."""

import pytest

from gpu_tui.base.paths import bundled
from gpu_tui.ui.widgets.table import Table
from tests.screen import opened

pytestmark = pytest.mark.usefixtures("no_worker")


async def test_a_broken_profile_hides_no_other_and_its_text_stays_text(user):
    user.save("good")
    (user.home.profiles / "[b]x\x1b[2J.toml").write_text('provider = "[@click=app.quit]a[/]"')
    async with opened(user.home) as screen:
        await screen.sees("good linode", r"[b]x\x1b[2J", "invalid")
        await screen.step("u", "[@click=app.quit]a[/]")
        assert "\x1b" not in screen.text


async def test_the_list_filters_as_you_type_and_notices_new_files(user):
    user.save("alpha")
    async with opened(user.home) as screen:
        user.save("beta", "gcp")
        await screen.sees("beta gcp")
        await screen.press("/", *"gcp")
        await screen.stops_seeing("alpha")
        await screen.step("escape", "alpha")


def per_gpu_in_dollars(offer):
    return offer.hourly / offer.gpus * {"USD": 1, "EUR": 1.0939}[offer.currency]


async def test_offers_filter_sort_and_start_the_wizard(user):
    async with opened(user.home) as screen:
        await screen.step("o", "Per GPU↑", "Euros are ranked")
        table = screen.app.screen.query_one(Table)
        assert {row.key.provider for row in table.rows} == {"gcp", "linode", "ovh", "hetzner"}
        await screen.press("/", *"h100", "enter", "r")
        await screen.sees("Per GPU↓")
        priced = [row.key for row in table.rows if row.key.hourly]
        assert priced == sorted(priced, key=per_gpu_in_dollars, reverse=True)
        assert [row.key for row in table.rows[: len(priced)]] == priced
        await screen.press(">", ">")
        await screen.sees("vCPUs↓", "8×H100 80 $88.49", "208", "third-party price of")
        await screen.press("escape", "/")
        await screen.press(*"ovh l40s-180")
        await screen.press("enter")
        await screen.step("enter", "New fleet", "Price of 2×L40S, l40s-180, GRA11", "€2.80/h")


async def test_read_only_has_no_key_that_changes_anything(user):
    before = user.save("lab").read_text()
    async with opened(user.home, read_only=True) as screen:
        await screen.sees("read-only", "lab linode")
        await screen.press(*"nNueEymXvs", "ctrl+d")
        assert len(screen.app.screen_stack) == 1
        await screen.step("?", "Offers of all clouds")
        assert "Edit the profile" not in screen.text
        await screen.press("escape", "o", "enter")
        await screen.sees("Per GPU↑")
    assert (user.home.profiles / "lab.toml").read_text() == before


async def test_themes_are_ours_and_the_users_and_the_choice_is_remembered(user):
    user.home.themes.mkdir(parents=True)
    light = (bundled("themes") / "light.toml").read_text()
    (user.home.themes / "mine.toml").write_text(light)
    (user.home.themes / "broken.toml").write_text(light.replace("#fbfbf9", "mauvish"))
    user.home.config_file.write_text("# my settings\nmax_hourly = 5\n")
    async with opened(user.home) as screen:
        await screen.sees("'mauvish' is not a colour")
        assert set(screen.app.available_themes) == {
            "dark",
            "light",
            "high-contrast",
            "16-colour",
            "mine",
        }
        await screen.press(":", *"theme")
        await screen.sees("Choose the colours")
        await screen.step("enter", "high-contrast")
        await screen.press(*"mine")
        await screen.stops_seeing("high-contrast")
        await screen.press("enter")
        await screen.until(lambda: "mine" in user.home.config_file.read_text())
    assert user.home.config_file.read_text().startswith("# my settings\nmax_hourly = 5\n")
    async with opened(user.home) as screen:
        assert screen.app.theme == "mine"


async def test_the_palette_runs_this_screens_actions(user):
    async with opened(user.home) as screen:
        await screen.press("ctrl+p", *"offers")
        await screen.sees("Key: o")
        await screen.step("enter", "Per GPU↑")


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["", "o", "n", "N", "e", "$", "\r"])
async def test_every_screen_survives_resizing_and_says_when_it_is_too_small(user, keys):
    user.save("lab")
    async with opened(user.home) as screen:
        await screen.press(*["enter" if key == "\r" else key for key in keys])
        for size in ((200, 50), (40, 10), (80, 24)):
            await screen.pilot.resize_terminal(*size)
            await screen.sees("too small" if size[0] == 40 else "keys")
        assert "too small" not in screen.text
        assert "sandbox" in screen.text
