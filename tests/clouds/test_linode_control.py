import json

import pytest

from gpu_tui.base.errors import Failed, GpuTuiError
from gpu_tui.clouds import http
from gpu_tui.clouds.linode.provider import CLOUD
from gpu_tui.model.inventory import Node
from tests.clouds.api_server import SILENCE, Answer, in_turn, linode_pages, serving
from tests.specs import spec_of

INSTANCE, CLUSTER, EVENTS = "/v4/linode/instances/12", "/v4/lke/clusters/7", "/v4/account/events"
NODE, MEMBER = Node("lke7-1-b", "12"), f"{CLUSTER}/nodes/1-b"
POOL = spec_of("linode", "kubernetes")


def events(*statuses, message=None):
    """An earlier reboot that went well is always listed."""
    new = [{"id": 9, "status": status, "message": message} for status in statuses]
    return {"data": [*new, {"id": 3, "status": "finished"}]}


def refusal(status, reason):
    return Answer(status, {"errors": [{"reason": reason}]})


@pytest.fixture
def linode(monkeypatch):
    with serving(monkeypatch) as server:
        monkeypatch.setenv("LINODE_URL", server.url)
        monkeypatch.setenv("LINODE_TOKEN", "s3cret")
        monkeypatch.setattr(http, "POLL_S", 0.001)
        nodes = [{"id": "1-a", "instance_id": 11}, {"id": "1-b", "instance_id": 12}]
        clusters = [{"id": 6, "label": "other"}, {"id": 7, "label": "lab-abc234"}]
        server.routes |= {
            INSTANCE: {"label": NODE.name, "status": "running"},
            EVENTS: in_turn(events(), events(), events("started"), events("finished")),
            "/v4/lke/clusters": linode_pages(clusters),
            f"{CLUSTER}/pools": linode_pages([{"count": 2, "nodes": nodes}]),
        }
        for path in (f"{INSTANCE}/reboot", f"{INSTANCE}/boot", MEMBER, f"{MEMBER}/recycle"):
            server.routes[path] = {}
        yield server


def changes(linode):
    return [(call.method, call.path) for call in linode.calls if call.method != "GET"]


@pytest.mark.parametrize(("status", "verb"), [("running", "reboot"), ("offline", "boot")])
def test_a_reboot_suits_the_status_and_waits_for_its_own_event(linode, status, verb):
    linode.routes[INSTANCE]["status"] = status
    CLOUD.node_control().reboot(spec_of(), NODE)
    assert changes(linode) == [("POST", f"{INSTANCE}/{verb}")]
    asked = [json.loads(call.headers["X-Filter"]) for call in linode.asked(EVENTS)]
    assert [(each["entity.id"], each["action"]) for each in asked] == [(12, f"linode_{verb}")] * 4


def test_a_failed_boot_gives_linodes_reason(linode):
    linode.routes[EVENTS] = in_turn(events(), events("failed", message="No host has room"))
    with pytest.raises(Failed, match="No host has room"):
        CLOUD.node_control().reboot(spec_of(), NODE)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (refusal(404, "Not found"), "is gone"),
        ({"label": "other", "status": "running"}, "no longer the same machine"),
        ({"label": NODE.name, "status": "migrating"}, "while its status is migrating"),
    ],
)
def test_another_linode_or_one_in_transition_is_left_alone(linode, answer, said):
    linode.routes[INSTANCE] = answer
    with pytest.raises(GpuTuiError, match=said):
        CLOUD.node_control().reboot(spec_of(), NODE)
    assert not changes(linode)


def test_a_pools_node_is_recycled_or_deleted_by_its_id_in_the_cluster(linode):
    control = CLOUD.node_control()
    control.recreate(POOL, NODE)
    control.remove(POOL, NODE)
    for change in (control.recreate, control.remove):
        with pytest.raises(GpuTuiError, match="not in the fleet's group or pool"):
            change(POOL, Node(NODE.name, "13"))
    assert changes(linode) == [("POST", f"{MEMBER}/recycle"), ("DELETE", MEMBER)]
    assert control.outdated(POOL) == []


def test_a_pools_last_node_stays(linode):
    pool = {"count": 1, "nodes": [{"id": "1-b", "instance_id": 12}]}
    linode.routes[f"{CLUSTER}/pools"] = linode_pages([pool])
    with pytest.raises(GpuTuiError, match="cannot be empty"):
        CLOUD.node_control().remove(POOL, NODE)
    assert not changes(linode)


@pytest.mark.parametrize("answer", [refusal(502, "Bad gateway"), refusal(408, "Late"), SILENCE])
def test_a_change_that_may_have_been_made_is_not_sent_again(linode, monkeypatch, answer):
    def begin(self, url, **_):
        return 0.2 if url.endswith("/recycle") and answer is SILENCE else 30

    monkeypatch.setattr(http.Http, "begin", begin)
    linode.routes[f"{MEMBER}/recycle"] = answer
    with pytest.raises(GpuTuiError, match="may have taken effect"):
        CLOUD.node_control().recreate(POOL, NODE)
    assert len(changes(linode)) <= 1


def test_a_change_that_was_turned_away_is_sent_again_and_a_refusal_is_explained(linode):
    busy, denied = refusal(400, "Linode busy."), refusal(403, "Unauthorized")
    linode.routes[f"{MEMBER}/recycle"] = in_turn(refusal(429, "Too many requests"), busy, denied)
    with pytest.raises(Failed) as raised:
        CLOUD.node_control().recreate(POOL, NODE)
    assert (len(changes(linode)), raised.value.failure.kind) == (3, "permission")
