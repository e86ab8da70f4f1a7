"""The profile form's defaults and pickers."""

import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from gpu_tui.catalog.offers import Catalog
from gpu_tui.planning.context import Context
from gpu_tui.planning.resolve import resolve
from gpu_tui.planning.validate import read_profile
from gpu_tui.ui.screens.profile_form.choices import choices_for, has_picker
from gpu_tui.ui.screens.profile_form.defaults import defaults
from gpu_tui.ui.screens.profile_form.draft import KEYS, Draft, inapplicable
from tests.screen import opened
from tests.specs import SHAPES, need_text, profile_text, public_key, spec_of
from tests.ui.test_editor import go_to

pytestmark = pytest.mark.usefixtures("no_worker")
CATALOG = Catalog()


def draft_of(text, deployed=None):
    return Draft("lab", Path("lab.toml"), text, Context(CATALOG, deployed=deployed))


def defaults_of(text, deployed=None):
    draft = draft_of(text, deployed)
    return defaults(draft, draft.evaluate(draft.initial))


def offered(path, text):
    draft = draft_of(text)
    return [choice.value for choice in choices_for(path, draft.initial, draft.context)]


def saved(user, text):
    path = user.save("lab")
    path.write_text(text)
    return path


@pytest.fixture
def ssh():
    folder = Path.home() / ".ssh"
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(("id_ed25519.pub", "work.pub", "my key.pub")):
        (folder / name).write_text(public_key(number))
    (folder / "notes.pub").write_text("no key")
    return folder


@pytest.mark.parametrize("shape", SHAPES)
def test_the_defaults_are_what_a_deploy_uses(shape, ssh, monkeypatch):
    monkeypatch.setenv("GOOGLE_PROJECT", "ours")
    text, context = profile_text(*shape), Context(CATALOG)
    spec = resolve(read_profile(text, Path("lab.toml"), context), context, "abc234")
    shown = defaults_of(text)
    assert (shown["node.machine"], shown["node.image"]) == (spec.offer.machine, spec.image)
    assert shown["access.ssh_keys"] == ("~/.ssh/id_ed25519.pub" if spec.keys else "none")
    assert shown["gcp.project"] == "ours"


def test_no_default_is_guessed(ssh):
    assert defaults_of(need_text())["node.machine"].startswith("the search chooses one of 2: ")
    assert defaults_of(profile_text(location="mars"))["node.machine"] == ""
    shown = defaults_of(profile_text(), deployed=spec_of())
    assert shown["access.ssh_keys"] == "the 1 key that it was deployed with"
    (ssh / "id_ed25519.pub").unlink()
    assert defaults_of(profile_text())["access.ssh_keys"].startswith("no key found")


@pytest.mark.parametrize("shape", SHAPES)
def test_no_choice_is_refused_in_its_own_field(shape, ssh):
    draft = draft_of(profile_text(*shape))
    texts = draft.initial
    for path in set(filter(has_picker, KEYS)) - inapplicable(texts) - {"node.gpu_memory_gb"}:
        if path == "scale.metric" and shape[1] != "group":
            continue
        for choice in choices_for(path, texts, draft.context):
            edits = {path: choice.value, **dict(choice.sets + choice.needs)}
            mistakes = draft.evaluate({**texts, **edits}).mistakes
            assert path not in [each.key for each in mistakes], (choice, mistakes)


def test_the_choices_fit_the_other_fields():
    assert "H200" not in offered("node.gpu", profile_text("gcp"))
    assert "H200" in offered("node.gpu", profile_text("gcp", node={"spot": True}))
    assert "L4" not in offered("node.gpu", profile_text("linode"))
    assert offered("node.pricing", profile_text("ovh")) == ["on-demand"]
    assert offered("limits.action", profile_text("linode")) == ["destroy"]
    assert "hetzner" not in offered("provider", profile_text())
    assert offered("node.image", profile_text("ovh", node={"gpu": "V100S"})) == [
        "Ubuntu 24.04",
        "Ubuntu 22.04",
    ]
    sold = {o.location for o in CATALOG.offers("gcp") if (o.gpu, o.gpus) == ("V100", 1)}
    places = offered("location", profile_text("gcp", node={"gpu": "V100"}))
    assert {place for place in places if place[-2] == "-"} == sold
    assert offered("location", profile_text("gcp", node={"gpu": '"half'}))


async def test_the_price_follows_the_cursor_and_escape_restores(user):
    path = saved(user, text := profile_text())
    async with opened(user.home) as screen:
        await screen.step("e", "machine ▾ (g2-gpu-rtx4000a1-s)")
        await go_to(screen, "node.machine")
        await screen.sees("enter choose")
        await screen.step("enter", "(default) g2-gpu-rtx4000a1-s $1.04", "32 GB RAM $1.34")
        await screen.press("down")
        await screen.step("down", "$1.34/h", "+$0.30/h")
        await screen.step("escape", "› machine ▾ (g2-gpu-rtx4000a1-s)", "$1.04/h")
        await screen.step("ctrl+s", "Fleets")
    assert path.read_text() == text


async def test_several_are_marked_in_order_and_the_search_has_a_range(user):
    path = saved(user, profile_text("gcp"))
    async with opened(user.home, size=(200, 50)) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "location")
        await screen.press("enter", *"europe-west2-a ", *"us-east4-a ")
        await screen.sees("2 marked", "space mark", "Cheapest $1.45/h", "Priciest $1.65/h")
        await screen.step("enter", '+ location = ["europe-west2-a", "us-east4-a"]')
        await screen.step("enter", "2 marked")
        await screen.press("ctrl+x", "escape")
        await screen.step("ctrl+s", "Fleets")
    assert tomllib.loads(path.read_text())["location"] == ["europe-west2-a", "us-east4-a"]


async def test_a_gpu_brings_its_node_size_and_replaces_a_memory_size(user):
    path = saved(user, need_text("gcp", location="us-central1-a", node={"gpu_memory_gb": 16}))
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "node.gpu")
        await screen.step("enter", "H100 80 GB, sets gpus = 8")
        await screen.press(*"h100", "enter")
        await screen.step("ctrl+s", "Fleets")
    assert tomllib.loads(path.read_text())["node"] == {"gpu": "H100", "gpus": 8}


async def test_keys_are_picked_or_typed_and_a_closed_set_takes_no_text(user, ssh, tmp_path):
    path, typed = saved(user, profile_text()), tmp_path / "a [b], c.pub"
    typed.write_text(public_key(9))
    async with opened(user.home) as screen:
        await screen.step("e", "Edit lab")
        await go_to(screen, "kind")
        await screen.press("enter", *"qqq", "enter")
        await screen.sees("Nothing matches.")
        await screen.step("escape", "› kind ▾ instances")
        await go_to(screen, "access.ssh_keys")
        await screen.step("enter", "~/.ssh/work.pub ssh-ed25519")
        assert "notes.pub" not in screen.text
        await screen.press(*"work ", *str(typed), "tab", "enter")
        await screen.step("ctrl+s", "Fleets")
    assert tomllib.loads(path.read_text())["access"]["ssh_keys"] == ["~/.ssh/work.pub", str(typed)]


async def test_a_deployed_fleet_is_told_what_a_choice_changes(user):
    path = saved(user, profile_text())
    async with opened(user.home) as screen:
        fleet = screen.app.fleets.find("lab")
        record = replace(fleet.record, state="deployed", spec=spec_of())
        await screen.app.run_flow("edit", replace(fleet, record=record))
        await screen.sees("Edit lab")
        await go_to(screen, "kind")
        await screen.press("enter")
        await screen.step("down", "group Not allowed", "cannot change while the fleet is deployed")
        await screen.press("escape")
        await go_to(screen, "node.image")
        await screen.press("enter", *"22")
        await screen.sees("linode/ubuntu24.04 → linode/ubuntu22.04. That wipes each boot disk.")
    assert path.read_text() == profile_text()
