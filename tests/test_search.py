"""A search for capacity, through commands, on the real engine and the simulated cloud."""

import pytest

from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import load_ledger
from tests.specs import need_text
from tests.trouble import Gate, crash, serials, settled, worker_of
from tests.user import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]

# In the order of price: Google's Spot, then on demand OVHcloud and Google, and last Linode.
PLACES = ["us-east4-a", "GRA11", "us-sea"]
EVERYWHERE = {"location": PLACES, "node": {"gpu": ["L4", "RTX4000-Ada"]}}
AS_WRITTEN = {"search": {"order": "as-written"}, **EVERYWHERE}


def save(user, *shape, name="lab", **tables):
    user.save(name).write_text(need_text(*shape, **tables))


def fault(user, kind, *options):
    user.run("sandbox", "fault", kind, *options)


def clouds_in_use(user):
    return {thing.type.partition(":")[0] for thing in user.things()}


def tried(text):
    return [
        line.partition("trying ")[2].split(",")[0]
        for line in text.splitlines()
        if ": trying" in line
    ]


def next_round(user, after=0):
    """Return when the next round is, once the search pauses."""
    return wait_until(lambda: (at := user.record("lab").next_round or 0) > after and at, "a pause")


def test_it_fails_over_across_clouds_leaves_nothing_behind_and_then_stays(user):
    save(user, **AS_WRITTEN)
    fault(user, "stockout", "--provider", "gcp")
    fault(user, "stockout", "--provider", "ovh", "--allow", 1)
    said = user.run("up", "lab", "--yes").stdout
    assert tried(said) == ["gcp us-east4-a", "ovh GRA11", "linode us-sea"]
    assert "Highest price: €1.50 per hour, for ovh GRA11" in said
    assert clouds_in_use(user) == {"linode"}
    status = user.json("status", "lab")
    assert (status["provider"], len(status["nodes"]), status["hourly"]) == ("linode", 2, 1.04)

    fault(user, "none")
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout
    assert [each["provider"] for each in user.json("plan", "lab")["candidates"]] == ["linode"]
    usage = load_ledger(FleetFolder(user.home, "lab")).usage
    assert {(each.currency, each.end is None) for each in usage} == {("EUR", False), ("USD", True)}
    user.run("destroy", "lab", "--yes")
    assert user.things() == []


def test_stock_for_three_of_five_is_a_stock_out_and_the_network_is_kept(user):
    node = {"data_disk_gb": 20}
    user.save("lab", "gcp", scale={"count": 5}, node=node, fallback_locations=["us-central1-b"])
    fault(user, "stockout", "--location", "us-central1-a", "--allow", 3)
    gate = Gate(user, method="delete").reach("up", "lab", held=3)
    network = serials(user, "Network")
    gate.open()
    assert settled(user) == "deployed"
    assert [thing.place for thing in user.things() if thing.place] == ["us-central1-b"] * 10
    assert serials(user, "Network") == network != set()
    assert user.changes("lab") == {}


def test_spot_gives_way_to_on_demand_and_scaling_keeps_what_it_got(user):
    node = {"gpu": "L4", "pricing": ["spot", "on-demand"]}
    save(user, "gcp", "group", "us-east4-a", node=node, scale={"gpus": 1})
    fault(user, "stockout", "--pricing", "spot")
    user.run("up", "lab", "--yes")
    fault(user, "none")
    first = serials(user)
    user.run("scale", "lab", "--count", 2, "--yes")
    assert [node.machine.pricing for node in user.record("lab").nodes] == ["on-demand"] * 2
    assert first < serials(user)
    assert "gpus = 2" in (user.home.profiles / "lab.toml").read_text()
    assert "Nothing to do" in user.run("up", "lab", "--yes").stdout


def test_what_cannot_work_is_skipped_with_the_reason_and_never_tried(user):
    node = {"gpu": ["L4", "RTX4000-Ada", "H100"]}
    save(user, **AS_WRITTEN | {"node": node, "limits": {"max_hourly": 2}})
    fault(user, "auth", "--provider", "gcp")
    fault(user, "quota", "--provider", "ovh", "--gpu", "L4")
    skipped = {
        (s["provider"], s["gpu"]): s["reason"] for s in user.json("preview", "lab")["skipped"]
    }
    assert "login has expired" in skipped["gcp", "L4"]
    assert "quota of cores" in skipped["ovh", "L4"]
    assert "cap" in skipped["ovh", "H100"]
    assert tried(user.run("up", "lab", "--yes").stdout) == ["linode us-sea"]

    user.run("destroy", "lab", "--yes")
    fault(user, "auth", "--provider", "linode")
    said = user.run("up", "lab", "--yes", status=1).stderr
    assert "No candidate for lab can work" in said
    assert "Linode refused the token" in said


def test_a_search_that_finds_nothing_holds_nothing_and_starts_from_the_top(user):
    save(user, ["gcp", "linode"], **AS_WRITTEN, limits={"expires_after": "1h"})
    fault(user, "stockout")
    said = user.run("up", "lab", "--yes", status=1).stderr
    assert "No candidate was available in 2 attempts" in said
    record = user.record("lab")
    assert (user.things(), record.state, record.deadline) == ([], "failed", None)
    fault(user, "none")
    assert "not found capacity" in user.run("scale", "lab", "--count", 3, "--yes", status=1).stderr
    (user.home.profiles / "lab.toml").unlink()
    assert tried(user.run("up", "lab", "--yes").stdout) == ["gcp us-east4-a"]


def test_after_a_kill_between_attempts_it_starts_from_the_top_too(user):
    save(user, "gcp", "instances", ["us-east4-a", "europe-west2-a"])
    fault(user, "stockout", "--location", "us-east4-a", "--allow", 1)
    clearing = Gate(user, method="delete").reach("up", "lab", held=1)
    gate = Gate(user, after=False)
    clearing.open()
    gate.wait_for(2)
    crash(user)
    gate.open()
    user.run("recover", "lab", "--yes")
    assert (user.record("lab").spec.location, serials(user)) == ("europe-west2-a", set())
    assert "not found capacity" in user.run("start", "lab", "--yes", status=1).stderr
    fault(user, "none")
    assert tried(user.run("up", "lab", "--yes").stdout) == ["gcp us-east4-a"]


def test_review_warns_of_a_currency_that_the_shared_cap_leaves_out(user):
    save(user, **AS_WRITTEN)
    user.home.config_file.write_text("max_hourly = { USD = 1.2 }")
    said = user.run("preview", "lab").text
    assert "caps no EUR, so those candidates have no cap" in said
    assert "Over a spending cap" in said


def test_it_waits_holding_nothing_and_the_expiry_counts_from_the_landing(user, news):
    user.save("lab", "gcp", search={"wait": "2h"}, limits={"expires_after": "10m"})
    fault(user, "stockout")
    user.run("up", "lab", "--yes", "--detach")
    first = next_round(user)
    (listed,) = user.json("list")
    assert (user.things(), listed["state"], listed["hourly"], listed["deadline"]) == (
        [],
        "busy",
        0,
        None,
    )
    assert "searching" in user.run("list").stdout
    user.let_pass(3000)
    assert next_round(user, first) > first + 2900
    fault(user, "none")
    user.let_pass(30)
    log = user.run("logs", "lab", "--follow").stdout
    assert "next round in 15s" in log
    assert "next round in 30s" in log
    record = user.record("lab")
    assert record.state == "deployed"
    assert record.deadline > first + 2900 + 600
    assert user.json("status", "lab")["state"] == "deployed"
    assert min(u.start for u in load_ledger(FleetFolder(user.home, "lab")).usage) > first + 2900
    (landed,) = (each for each in news if each["event"] != "expiring")
    assert (landed["event"], "us-central1-a" in landed["text"]) == ("landed", True)


def test_no_attempt_begins_after_the_wait_is_over(user):
    user.save("lab", search={"wait": "1h"})
    fault(user, "stockout")
    user.run("up", "lab", "--yes", "--detach")
    next_round(user)
    fault(user, "none")
    user.let_pass(5 * 3600)  # as if this computer had slept
    assert "within 1h" in user.run("logs", "lab", "--follow", status=1).stderr
    assert user.things() == []


def test_the_cap_is_checked_for_each_attempt(user):
    user.save("lab", search={"wait": "1h"})
    user.home.config_file.write_text("max_hourly = 2")
    fault(user, "stockout", "--location", "us-ord")
    user.run("up", "lab", "--yes", "--detach")
    next_round(user)
    user.up("other", location="us-sea")  # a search that pauses holds no share
    fault(user, "none")
    user.let_pass(600)
    wait_until(lambda: "over the cap" in user.run("logs", "lab").stdout, "the cap's refusal")
    assert {thing.fleet for thing in user.things()} == {"other"}
    user.run("cancel", "lab", "--yes")
    assert settled(user) == "failed"
    assert user.record("lab").failure.kind == "cancelled"


def test_a_cancel_in_the_middle_of_an_attempt_deletes_what_it_made(user):
    save(user, **AS_WRITTEN)
    gate = Gate(user, "Firewall").reach("up", "lab", held=1)
    user.run("cancel", "lab", "--yes")
    wait_until(lambda: "cancelling" in user.run("logs", "lab").stdout, "the cancel")
    gate.open()
    assert "Nothing of the fleet exists" in user.run("logs", "lab", "--follow", status=1).stderr
    assert user.things() == []


def test_an_attempt_that_cannot_be_cleared_ends_the_search_on_its_cloud(user):
    save(user, **AS_WRITTEN)
    fault(user, "stockout", "--provider", "gcp", "--allow", 1)
    gate = Gate(user, method="delete", error="Internal error")
    said = user.run("up", "lab", "--yes", status=1).text
    assert "may have left something" in said
    assert "lab now has 1 node" in said
    assert (clouds_in_use(user), user.record("lab").spec.offer.provider) == ({"gcp"}, "gcp")
    gate.open()
    user.run("destroy", "lab", "--yes")
    assert user.things() == []


def test_a_create_whose_answer_was_lost_ends_the_search(user):
    save(user, **AS_WRITTEN)
    Gate(user, name="-0", error="connection reset by peer", after=True)
    assert "recover lab" in user.run("up", "lab", "--yes", status=1).stderr
    assert (clouds_in_use(user), user.record("lab").state) == ({"gcp"}, "interrupted")


def test_a_kill_on_the_second_cloud_loses_no_machine(user):
    save(user, **AS_WRITTEN)
    fault(user, "stockout", "--provider", "gcp")
    gate = Gate(user, "CloudInstance").reach("up", "lab")
    crash(user)
    gate.open()
    made = serials(user)
    user.run("recover", "lab", "--yes")
    fault(user, "none")
    user.run("up", "lab", "--yes")
    assert (clouds_in_use(user), serials(user)) == ({"ovh"}, made)


def test_a_teammates_deploy_during_a_pause_ends_the_search(user, tmp_path):
    shared = {"GPU_TUI_SANDBOX_CLOUD": str(user.cloud_folder), "PULUMI_CONFIG_PASSPHRASE": "ours"}
    mate = type(user)(tmp_path / "mate", **shared)
    user.variables |= shared
    (tmp_path / "backend").mkdir()
    user.save("lab", search={"wait": "1h"})
    mate.save("lab", location="us-sea")
    for each in (user, mate):
        each.home.config_file.write_text(f'sandbox.backend = "file://{tmp_path / "backend"}"')
    fault(user, "stockout", "--location", "us-ord")
    user.run("up", "lab", "--yes", "--detach")
    next_round(user)
    (worker := worker_of(user)).suspend()
    mate.run("up", "lab", "--yes")
    theirs = serials(user)
    fault(user, "none")
    user.let_pass(600)
    worker.resume()
    assert "changed from elsewhere" in user.run("logs", "lab", "--follow", status=1).stderr
    assert serials(user) == theirs


def test_the_question_names_the_price_range_and_the_bell_rings_at_the_landing(user):
    save(user, **AS_WRITTEN)
    terminal = user.terminal("up", "lab")
    terminal.answer("Try these 3 candidates, at $1.04 to €1.50 per hour?", "y\n")
    terminal.answer("\a")
    assert terminal.status() == 0


def test_a_kill_between_two_rounds_leaves_nothing_and_up_searches_again(user):
    save(user, **AS_WRITTEN | {"search": {"order": "as-written", "wait": "1h"}})
    fault(user, "stockout", "--allow", 1)
    user.run("up", "lab", "--yes", "--detach")
    next_round(user)
    worker_of(user).kill()
    assert (settled(user), user.things()) == ("interrupted", [])
    user.run("recover", "lab", "--yes")
    fault(user, "none")
    assert tried(user.run("up", "lab", "--yes").stdout) == ["gcp us-east4-a"]
