"""The figures of simulated nodes, as `status --json` gives them."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("engine")]


def test_gpus_differ_and_drift_under_load_and_one_node_can_lag(user):
    def nodes():
        return user.json("status", "lab")["nodes"]

    def uses(node):
        return [gpu["utilization"] for gpu in node["gpus"]]

    user.up("lab", node={"gpus": 4, "data_disk_gb": 50})
    for node in nodes():
        assert (uses(node), node["cpu"], node["processes"]) == ([0] * 4, 0, [])
        assert [disk["name"] for disk in node["disks"]] == ["/", "/data"]
        assert node["disks"][1]["total"] == pytest.approx(50 * 1024)

    user.run("sandbox", "load", "lab", 90)
    user.run("sandbox", "load", "lab", 30, "--node", 1)
    busy, straggler = nodes()
    assert (max(uses(busy)), max(uses(straggler))) == (90, 30) and min(uses(busy)) > 80
    assert len({gpu["power"] for gpu in busy["gpus"]}) > 1
    assert [process["gpu"] for process in busy["processes"]] == [0, 1, 2, 3]
    assert busy["ram"]["total"] > busy["ram"]["used"] > straggler["ram"]["used"]
    user.let_pass(3)
    assert nodes()[0]["gpus"] != busy["gpus"]

    assert "no node" in user.run("sandbox", "load", "lab", 30, "--node", 7, status=2).stderr
    user.run("sandbox", "load", "lab", 0)
    assert [uses(node) for node in nodes()] == [[0] * 4] * 2
