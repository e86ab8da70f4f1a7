"""Records of deployed fleets, built without an engine."""

from msgspec.structs import replace

from gpu_tui.clouds.gcp.resources import GROUP, INSTANCE
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.record import Record
from gpu_tui.model.inventory import CloudResource, Inventory, Node
from tests.specs import spec_of

BIG, SMALL, SPOT = {"gpus": 4}, {"gpus": 1}, {"spot": True}


def machine(node, cloud="gcp", **tables):
    return spec_of(cloud, node=node, **tables).template.machine


def price(*nodes, cloud="gcp"):
    """Of so many running nodes, each as a fleet of its own would cost."""
    specs = [spec_of(cloud, node=node) for node in nodes]
    return round(sum(cloud_of(spec).cost(spec).hourly(1) for spec in specs), 6)


def nodes_of(*machines):
    return tuple(Node(f"n-{i}", str(i), machine=each) for i, each in enumerate(machines))


def record_of(spec, *machines, state="deployed", **inventory):
    nodes = nodes_of(*machines)
    resources = [CloudResource(INSTANCE, node.name, node.id) for node in nodes]
    if not spec.slots:
        resources = [CloudResource(GROUP, spec.prefix, "group")]
    seen = Inventory(nodes, len(nodes), resources=tuple(resources), seen=1000, has_run=True)
    return Record(name=spec.name, state=state, spec=spec, inventory=replace(seen, **inventory))
