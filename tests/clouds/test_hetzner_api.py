import pytest

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds.cloud import RentedServer
from gpu_tui.clouds.hetzner.api import rented_servers
from gpu_tui.clouds.hetzner.provider import CLOUD
from gpu_tui.model.inventory import Inventory
from tests.clouds.api_server import Answer, serving
from tests.specs import spec_of


@pytest.fixture
def robot(monkeypatch):
    with serving(monkeypatch) as server:
        monkeypatch.setenv("GPU_TUI_ROBOT_API", server.url)
        monkeypatch.setenv("HETZNER_ROBOT_USER", "me")
        monkeypatch.setenv("HETZNER_ROBOT_PASSWORD", "s3cret")
        yield server


def error(status, code):
    return Answer(status, {"error": {"status": status, "code": code}})


def test_adopted_servers_need_no_call(robot):
    server = {"host": "203.0.113.7", "user": "ada", "port": 2222}
    api, spec = CLOUD.connect(), spec_of("hetzner", "servers", servers=[server])
    assert api.list_nodes(spec) == Inventory((CLOUD.node(spec, server),), 1)
    assert api.list_resources(spec) == api.preflight(spec) == robot.calls == []
    with pytest.raises(GpuTuiError, match="has no kubeconfig"):
        api.kubeconfig(spec)


def test_rented_servers_come_with_gpus_first(robot):
    robot.routes["/server"] = [
        {"server": {"server_ip": ip, "server_name": name, "product": product, "dc": "HEL1-DC2"}}
        for ip, name, product in [(None, "", "AX42"), ("203.0.113.7", "big", "GEX131")]
    ]
    assert rented_servers() == [
        RentedServer("203.0.113.7", "big", "GEX131", "HEL1-DC2"),
        RentedServer("", "", "AX42", "HEL1-DC2"),
    ]
    (call,) = robot.calls
    assert (call.method, call.headers["Authorization"]) == ("GET", "Basic bWU6czNjcmV0")


def test_an_account_without_servers_has_none(robot):
    robot.routes["/server"] = error(404, "SERVER_NOT_FOUND")
    assert rented_servers() == []


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "UNAUTHORIZED"), "refused the user or the password"),
        (error(403, "RATE_LIMIT_EXCEEDED"), "too many requests"),
        (Answer(404, b"no such page"), "no such page"),
    ],
)
def test_a_refusal_is_never_retried(robot, reply, words):
    robot.routes["/server"] = reply
    with pytest.raises(GpuTuiError, match=words):
        rented_servers()
    assert len(robot.calls) == 1


def test_missing_credentials_name_the_variables(robot, monkeypatch):
    monkeypatch.delenv("HETZNER_ROBOT_PASSWORD")
    with pytest.raises(GpuTuiError, match="HETZNER_ROBOT_PASSWORD"):
        rented_servers()
    assert robot.calls == []
