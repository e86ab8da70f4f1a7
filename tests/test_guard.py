"""A plan that would destroy something for no known reason needs a person, or a flag."""

import json

import pytest

from gpu_tui.operations.environment import local_stacks
from gpu_tui.sandbox import console
from gpu_tui.sandbox.store import transaction
from tests.screen import opened
from tests.specs import public_key
from tests.trouble import Gate, serials, settled
from tests.watch.watching import check_until, no_watcher, watch_state

pytestmark = pytest.mark.usefixtures("engine")


def as_if_another_release_had_deployed_it(user, name, **declared):
    """Make the state say that a resource was declared with other inputs than today's."""
    path = local_stacks(user.home) / "lab.json"
    state = json.loads(path.read_text())
    (resource,) = (r for r in state["checkpoint"]["latest"]["resources"] if r["urn"].endswith(name))
    resource["urn"] = resource["urn"].removesuffix(name) + declared.pop("logical_name", name)
    for side in ("inputs", "outputs"):
        resource[side] |= declared
    path.write_text(json.dumps(state))


@pytest.fixture
def misled(user):
    """A fleet whose next plan replaces node-0. Returns its machines."""
    user.up("lab")
    as_if_another_release_had_deployed_it(user, "node-0", interfaceGeneration="linode")
    return serials(user)


@pytest.mark.slow
def test_yes_is_refused_with_the_property_and_the_flag(user, misled):
    user.save("lab", labels={"team": "a"})  # an edit, but none that explains it
    said = user.run("up", "lab", "--yes", status=2).stderr
    assert "replace node-0 because of interfaceGeneration" in said
    assert "--allow-replace" in said
    user.run("scale", "lab", "--count", 3, "--yes", status=2)
    assert [s["name"] for s in user.json("preview", "lab")["steps"] if s["unexplained"]] == [
        "node-0"
    ]
    assert serials(user) == misled
    user.run("up", "lab", "--yes", "--allow-replace")
    assert len(serials(user) & misled) == 1


@pytest.mark.slow
def test_a_replacement_that_the_profile_asks_for_anyway_goes_ahead(user, misled):
    user.up("lab", node={"image": "linode/ubuntu22.04"})
    assert not serials(user) & misled


@pytest.mark.slow
def test_an_edit_of_a_secret_property_can_be_finished_after_a_failure(user):
    user.up("lab", "ovh")
    before = serials(user)
    user.save("lab", "ovh", node={"startup_script": "echo edited"})  # user data is secret there
    Gate(user, method="delete", error="503: try again later")
    user.run("up", "lab", "--yes", status=1)
    assert serials(user) == before
    assert "replace node-" in user.run("up", "lab", "--yes").stdout
    assert len(serials(user) - before) == 2


@pytest.mark.slow
def test_a_person_must_type_the_name(user, misled):
    terminal = user.terminal("up", "lab")
    terminal.answer("because of interfaceGeneration")
    terminal.answer("Type the fleet's name", "lab\n")
    assert terminal.status() == 0
    assert len(serials(user) & misled) == 1


@pytest.mark.slow
async def test_the_app_says_why_and_asks_for_the_name(user, misled):
    async with opened(user.home) as screen:
        await screen.step("u", "y apply", "because of interfaceGeneration")
        await screen.step("y", "Type the fleet's name")
        await screen.press(*"lab")
        await screen.step("enter", "succeeded")
    assert settled(user) == "deployed"
    assert len(serials(user) & misled) == 1


@pytest.mark.slow
def test_a_machine_that_the_program_no_longer_declares_is_not_deleted(user):
    user.up("lab", "ovh", scale={"count": 1})
    before = serials(user)
    as_if_another_release_had_deployed_it(user, "node-0", logical_name="machine-0")
    assert "would delete machine-0" in user.run("up", "lab", "--yes", status=2).stderr
    assert serials(user) == before


@pytest.mark.slow
def test_the_watcher_refuses_too(user):
    with no_watcher(user):
        user.up("lab", "linode", "group", scale={"min": 1, "max": 2})
        as_if_another_release_had_deployed_it(user, "node-0", interfaceGeneration="linode")
        before = serials(user)
        console.set_load(user.home.sandbox_cloud, "lab", 100)
        check_until(user, lambda: watch_state(user).error)
        said = user.run("list").stderr
    assert "could not resize" in said
    assert user.record("lab").spec.slots == (0,)
    assert "interfaceGeneration" in said
    assert "--allow-replace" in said
    assert serials(user) == before


@pytest.mark.slow
def test_a_change_that_refresh_found_in_the_cloud_explains_it(user):
    size = {"count": 1}
    user.up("lab", "gcp", "kubernetes", scale=size, access={"ssh_keys": public_key(1)})
    with transaction(user.home.sandbox_cloud) as store:
        (pool,) = store.select("instr(name, '-gpu') AND type LIKE '%NodePool'")
        pool.outputs["nodeConfig"]["metadata"]["added"] = "in the console"
        store.put(pool)
    assert "run `refresh` first" in user.run("up", "lab", "--yes", status=2).stderr
    user.run("refresh", "lab", "--yes")
    assert "replace gpu-pool" in user.run("up", "lab", "--yes").stdout
    assert user.record("lab").drifted == {}


@pytest.mark.slow
def test_so_does_a_deletion_there_of_what_a_machine_refers_to(user):
    user.up("lab", scale={"count": 1})
    console.remove(user.home.sandbox_cloud, user.things(":Firewall")[0].id)
    user.run("refresh", "lab", "--yes")
    steps = user.json("preview", "lab")["steps"]
    assert [(s["name"], s["op"], s["unexplained"]) for s in steps] == [
        ("node-0", "replace", False),
        ("firewall", "create", False),
    ]


@pytest.mark.slow
def test_a_resource_that_is_new_for_no_reason_explains_nothing(user):
    user.up("lab", scale={"count": 1})
    path = local_stacks(user.home) / "lab.json"
    path.write_text(path.read_text().replace("Firewall::firewall", "Firewall::former"))
    assert "replace node-0 because of firewallId" in user.run("up", "lab", "--yes", status=2).stderr
