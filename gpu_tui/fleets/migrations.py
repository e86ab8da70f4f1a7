"""Bringing the records of earlier releases up to date."""

from gpu_tui.base.formats import Document

_INVENTORY_KEYS = ("nodes", "resources", "wanted", "seen", "has_run")


def gather_inventory(record: Document) -> Document:
    """Take a record from version 1 to 2, in which it has an inventory and nodes have machines.

    Version 1 kept in `builds` the nodes that differed from the spec, and under the empty name
    what their group or pool made. The cloud's next answer takes the place of this.
    """
    inventory = {key: record[key] for key in _INVENTORY_KEYS if key in record}
    spec = record.get("spec")
    if spec and spec["profile"]["kind"] != "servers":
        profile = spec["profile"]
        keeps_nodes = (profile["provider"], profile["kind"]) == ("gcp", "group")
        is_whole = record.get("state") == "deployed" and not keeps_nodes
        builds = {} if is_whole else record.get("builds", {})
        usual = builds.get("") or {"offer": spec["offer"], "spot": profile["node"].get("spot")}
        inventory["nodes"] = [
            node | {"machine": _machine(builds.get(node["name"], usual))}
            for node in record.get("nodes", ())
        ]
    return record | {"inventory": inventory}


def _machine(build: Document) -> Document:
    offer = build["offer"]
    same = {key: offer[key] for key in ("location", "gpu", "gpus")}
    return same | {"type": offer["machine"], "pricing": "spot" if build["spot"] else "on-demand"}
