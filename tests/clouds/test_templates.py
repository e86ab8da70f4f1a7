"""Each node is declared from its own template, and a stop changes nothing but power."""

from functools import partial

import pytest
from msgspec.structs import replace
from pulumi.runtime.mocks import MockMonitor

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.clouds.program import Existing, Stop, program_for
from gpu_tui.operations import plan
from gpu_tui.sandbox import schema
from tests.specs import public_key, spec_of

OLD = {"node": {"data_disk_gb": 30}, "access": {"ssh_keys": [public_key(1)]}}
CHANGES = {
    "gcp": ("us-central1-b", {"gpu": "T4", "spot": True, "disk_gb": 200}),
    "linode": ("us-sea", {"gpus": 2, "image": "linode/ubuntu22.04"}),
    "ovh": ("GRA9", {"gpu": "H100", "image": "Ubuntu 22.04"}),
}


@pytest.fixture
def registered(monkeypatch):
    """What the engine would be sent about each resource, by name."""
    requests, register = {}, MockMonitor.RegisterResource

    def record(monitor, request):
        requests[request.name] = request
        return register(monitor, request)

    monkeypatch.setattr(MockMonitor, "RegisterResource", record)
    return requests


def inputs(spec, existing=None):
    return {each["name"]: each["inputs"] for each in plan.planned_resources(spec, existing)}


def holding_back_node_0(old, new):
    return replace(new, former=(old.template,), held_back={0: 0})


@pytest.mark.parametrize("provider", CHANGES)
def test_a_held_back_node_and_its_disk_keep_all_their_inputs(provider):
    location, node = CHANGES[provider]
    node = node | {"data_disk_gb": 40, "startup_script": "echo new"}
    old = spec_of(provider, **OLD)
    new = spec_of(provider, location=location, node=node, access={"ssh_keys": [public_key(2)]})
    before, after = inputs(old), inputs(new)
    kept = {name: before[name] for name in before if name.startswith(("node-0", "data-0"))}
    assert len(kept) == 2 and before["node-0"] != after["node-0"]
    regional = {name: before[name] for name in before if name.endswith("s-GRA11")}
    rest = {name: after[name] for name in after if not name.startswith(("node-0", "data-0"))}
    assert inputs(holding_back_node_0(old, new)) == rest | regional | kept


def test_an_ovh_key_is_not_deleted_first_while_a_held_back_node_has_it(registered):
    old, new = spec_of("ovh", **OLD), spec_of("ovh", access={"ssh_keys": [public_key(2)]})
    inputs(new)
    assert registered["ssh-key"].deleteBeforeReplace
    inputs(holding_back_node_0(old, new))
    assert not registered["ssh-key"].deleteBeforeReplace


def test_a_withdrawn_ovh_image_bars_only_the_nodes_that_would_be_made_from_it(monkeypatch):
    invoke = schema.invoke
    monkeypatch.setattr(schema, "invoke", lambda token, args: invoke(token, args | {"assumed": ()}))
    old = spec_of("ovh", node={"image": "Withdrawn 1.0"})
    mixed = holding_back_node_0(old, spec_of("ovh"))
    assert inputs(mixed, Existing(old))["node-0"]["imageId"] == "withdrawn"
    with pytest.raises(GpuTuiError, match=r"no 'Withdrawn 1\.0'"):
        inputs(mixed, Existing(replace(old, slots=(1,))))


def test_a_stop_ignores_every_input_but_power_even_one_that_is_now_unset(registered, monkeypatch):
    with_all = inputs(spec_of("gcp", node={"gpu": "T4", "data_disk_gb": 30}))["node-0"]
    monkeypatch.setattr(plan, "program_for", partial(program_for, stop=Stop((0,), {})))
    stopped = inputs(replace(spec_of("gcp"), stopped=True))["node-0"]
    assert stopped["desiredStatus"] == "TERMINATED"
    assert with_all.keys() - stopped.keys() == {"guestAccelerators", "attachedDisks"}
    applied = with_all.keys() - set(registered["node-0"].ignoreChanges)
    assert applied == {"desiredStatus", "allowStoppingForUpdate"}
