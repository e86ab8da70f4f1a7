import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gpu_tui.model.inventory import Node
from gpu_tui.nodes.cluster import probe_cluster
from gpu_tui.nodes.ssh import Ssh
from tests.specs import spec_of
from tests.sshd import required


def member(name, ready="True", gpus=None, address="192.0.2.9"):
    status = {
        "conditions": [{"type": "Ready", "status": ready}],
        "addresses": [{"type": "ExternalIP", "address": address}],
        "allocatable": {"cpu": "4"} | ({"nvidia.com/gpu": gpus} if gpus else {}),
    }
    return {"metadata": {"name": name}, "status": status}


@pytest.fixture
def cluster():
    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status if self.path == "/api/v1/nodes" else 404)
            self.end_headers()
            self.wfile.write(json.dumps(server.answer).encode())

    required("kubectl")
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.status, server.answer = 200, {}
        config = {
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
            ],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        server.kubeconfig = json.dumps(config | {"current-context": "c"})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def readings(home, kubeconfig, nodes):
    spec = spec_of("linode", "kubernetes", node={"gpus": 2})
    return await probe_cluster(Ssh.of(home, spec), spec, nodes, kubeconfig)


async def test_ready_means_that_the_gpus_are_advertised(home, cluster):
    cluster.answer["items"] = [
        member("a", gpus="2"),
        member("b", gpus="1"),
        member("c"),
        member("d", "False"),
        member("e", "Unknown", "2"),
        member("named-otherwise", gpus="2", address="192.0.2.1"),
    ]
    nodes = [*map(Node, "abcde"), Node("f", address="192.0.2.1"), Node("g")]
    found = await readings(home, cluster.kubeconfig, nodes)
    assert [reading.state for reading in found] == [
        *("ready", "GPU missing", "driver installing"),
        *("booting", "unreachable", "ready", "booting"),
    ]
    assert [gpu.utilization for gpu in found[0].gpus] == [None, None]


async def test_an_outdated_node_is_held_to_its_own_gpus(home, cluster):
    cluster.answer["items"] = [member("old", gpus="1"), member("new", gpus="1")]
    former = spec_of("linode", "kubernetes", node={"gpus": 1}).template.machine
    found = await readings(home, cluster.kubeconfig, [Node("old", machine=former), Node("new")])
    assert [reading.state for reading in found] == ["ready", "GPU missing"]


@pytest.mark.parametrize(("status", "said"), [(200, "not understood"), (403, "cannot list")])
async def test_a_bad_answer_is_unknown(home, cluster, status, said):
    cluster.status = status
    (reading,) = await readings(home, cluster.kubeconfig, [Node("a")])
    assert reading.state == "unknown" and said in reading.detail


async def test_no_kubectl_is_unknown(home, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (reading,) = await readings(home, "", [Node("a")])
    assert reading.state == "unknown" and "kubectl is not installed" in reading.detail
