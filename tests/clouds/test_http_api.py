import socket
import time
from email.utils import formatdate

import pytest

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds import http
from gpu_tui.clouds.linode.provider import CLOUD
from tests.clouds.api_server import SILENCE, Answer, everything_said, in_turn, serving


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


def test_a_rate_limit_is_waited_out_for_as_long_as_asked(server):
    server.routes["/"] = in_turn(Answer(429, {}, {"Retry-After": 1}), "fine")
    started = time.monotonic()
    assert http.Http(CLOUD).send(server.url).json() == "fine"
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_beyond_the_deadline_is_reported_at_once(server, as_date):
    wait = formatdate(time.time() + 3600, usegmt=True) if as_date else 3600
    server.routes["/"] = Answer(429, {}, {"Retry-After": wait})
    with pytest.raises(http.Refused, match=r"Try again in 3[56]\d\ds"):
        http.Http(CLOUD).send(server.url)
    assert len(server.calls) == 1


@pytest.mark.parametrize(("status", "calls"), [(503, http.ATTEMPTS), (403, 1), (302, 1)])
def test_only_passing_errors_are_retried_and_no_redirect_is_followed(server, status, calls):
    server.routes["/"] = Answer(status, b"<h1>No</h1>", {"Retry-After": "soon", "Location": "/x"})
    with pytest.raises(http.Refused, match=f"Linode answered {status} to GET /: <h1>No"):
        http.Http(CLOUD).send(server.url)
    assert len(server.calls) == calls


def test_a_server_that_never_answers_ends_at_the_deadline(server):
    server.routes["/"] = SILENCE
    with pytest.raises(GpuTuiError, match="did not answer in time"):
        http.Http(CLOUD, 0.1).send(server.url)


def test_a_closed_port_and_a_bad_url_are_named(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for url in (f"http://127.0.0.1:{unused.getsockname()[1]}", "http://127.0.0.1:port"):
            with pytest.raises(GpuTuiError, match=f"cannot be reached at {url}"):
                http.Http(CLOUD).send(url)


def test_an_error_shows_neither_secrets_nor_control_characters(server):
    server.routes["/"] = Answer(400, {"message": "bad s3cret \x1b[2J"})
    client = http.Http(CLOUD)
    client.secret("s3cret\n", "TOKEN")
    with pytest.raises(http.Refused) as caught:
        client.send(server.url)
    assert caught.value.message.endswith(r"bad [secret] \x1b[2J")
    with pytest.raises(GpuTuiError, match="TOKEN holds a line break") as caught:
        client.secret("other\nhalf", "TOKEN")
    assert "other" not in everything_said(caught.value).replace("another", "")


def test_netrc_does_not_replace_the_credentials(server, tmp_path):
    (tmp_path / "user/.netrc").write_text("default login me password mine\n")
    server.routes["/"] = {}
    http.Http(CLOUD).send(server.url, lambda _: {"Authorization": "Bearer ours"})
    assert server.calls[0].headers["Authorization"] == "Bearer ours"


def test_pages_that_never_end_are_an_error():
    with pytest.raises(GpuTuiError, match="incomplete"):
        http.Http(CLOUD).pages(lambda _: ([1], "more"))
