"""Instance templates, zonal managed groups, and autoscalers."""

import copy
import os
import time

from tests.rig.google.compute import ON_DELETE, ON_INSERT, create, operation, remove, scope_of
from tests.rig.google.instances import EXTERNAL_ADDRESS, require_stock
from tests.rig.google.project import (
    LINK,
    LateFailure,
    Refusal,
    fingerprint,
    handles,
    last,
    now,
    relative,
)

_RETRY_S = 1
_SIGNALS = {"cpuUtilization", "customMetricUtilizations", "loadBalancingUtilization"}
_next_try = {}  # by group's id


def _new_template(project, template):
    properties = template["properties"]
    properties["metadata"] = properties.get("metadata", {}) | {"fingerprint": fingerprint()}
    for index, disk in enumerate(properties["disks"]):
        named = {"deviceName": f"persistent-disk-{index}", "index": index}
        disk.update(named | {"mode": "READ_WRITE", "type": "PERSISTENT"} | disk)
    for index, nic in enumerate(properties["networkInterfaces"]):
        nic |= {"name": f"nic{index}", "network": project.get(nic["network"])["selfLink"]}
        for config in nic.get("accessConfigs", ()):
            config |= EXTERNAL_ADDRESS


def members(project, group):
    """Return a group's VMs, oldest first."""
    mark = {"key": "created-by", "value": relative(group["selfLink"])}
    found = (vm for vm in project.all("instances") if mark in vm["metadata"].get("items", ()))
    return sorted(found, key=lambda vm: int(vm["id"]))


def reconcile(project):
    """Let autoscalers size their groups, and groups make or remove VMs, as each does unasked."""
    for autoscaler in project.all("autoscalers"):
        policy, group = autoscaler["autoscalingPolicy"], project.get(autoscaler["target"])
        wish = policy["maxNumReplicas"] if project.conditions.busy else group["targetSize"]
        group["targetSize"] = min(max(wish, policy["minNumReplicas"]), policy["maxNumReplicas"])
    for group in project.all("instanceGroupManagers"):
        for vm in members(project, group)[group["targetSize"] :]:
            remove(project, vm["selfLink"])
        if _next_try.get(group["id"], 0) <= time.monotonic():
            for _ in range(group["targetSize"] - len(members(project, group))):
                _add_vm(project, group)


def _add_vm(project, group):
    """A failure shows only in the group's log of errors, and stays there."""
    template = project.get(group["versions"][0]["instanceTemplate"])
    vm = copy.deepcopy(template["properties"])
    vm["name"] = f"{group['baseInstanceName']}-{os.urandom(2).hex()}"
    origin = {"instance-template": template, "created-by": group}
    vm["metadata"].setdefault("items", []).extend(
        {"key": key, "value": relative(each["selfLink"])} for key, each in origin.items()
    )
    instances = f"{scope_of(group['zone'])}/instances"
    try:
        require_stock(project, group["zone"], vm["machineType"])
    except LateFailure as failure:
        _next_try[group["id"]] = time.monotonic() + _RETRY_S
        action = {"action": "CREATING", "instance": f"{LINK}{instances}/{vm['name']}"}
        error = {"code": failure.code, "message": str(failure)}
        entry = {"timestamp": now(), "error": error, "instanceActionDetails": action}
        project.group_errors.setdefault(group["id"], []).insert(0, entry)
    else:
        create(project, instances, vm)


def _settle_group(project, group):
    for version in group["versions"]:
        version["instanceTemplate"] = project.get(version["instanceTemplate"])["selfLink"]
    group["updatePolicy"] = {"replacementMethod": "SUBSTITUTE"} | group.get("updatePolicy", {})
    group.setdefault("targetSize", 0)
    group |= {
        "fingerprint": fingerprint(),
        "instanceGroup": f"{group['zone']}/instanceGroups/{group['name']}",
        "status": {
            "isStable": True,
            "versionTarget": {"isReached": True},
            "stateful": {"hasStatefulConfig": False, "perInstanceConfigs": {}},
        },
    }


def _remove_members(project, group):
    for vm in members(project, group):
        remove(project, vm["selfLink"])


@handles("compute.instanceGroupManagers.patch")
def patch_group(call):
    group = call.project.get(call.path)
    group.update(call.body)
    _settle_group(call.project, group)
    if group["updatePolicy"].get("type") == "PROACTIVE":
        _remove_members(call.project, group)
    return operation(call.project, call.path, "patch")


@handles("compute.instanceGroupManagers.resize")
def resize_group(call):
    if any(each["target"] == LINK + call.parent for each in call.project.all("autoscalers")):
        raise Refusal(412, "conditionNotMet", "A group that has an autoscaler cannot be resized.")
    call.project.get(call.parent)["targetSize"] = int(call.query["size"])
    return operation(call.project, call.parent, "resize")


@handles("compute.instanceGroupManagers.listManagedInstances")
def list_members(call):
    found, more = call.page(members(call.project, call.project.get(call.parent)))
    listed = [
        {
            "instance": vm["selfLink"],
            "name": vm["name"],
            "instanceStatus": vm["status"],
            "currentAction": "NONE" if vm["status"] == "RUNNING" else "CREATING",
        }
        for vm in found
    ]
    return {"managedInstances": listed, **more} if listed else {}


@handles("compute.instanceGroupManagers.listErrors")
def list_errors(call):
    found, more = call.page(call.project.group_errors.get(call.project.get(call.parent)["id"], []))
    return {"items": found, **more} if found else {}


def _settle_autoscaler(project, autoscaler):
    policy = autoscaler["autoscalingPolicy"]
    if not policy.keys() & _SIGNALS:
        policy["cpuUtilization"] = {"utilizationTarget": 0.6, "predictiveMethod": "NONE"}
    policy.setdefault("minNumReplicas", 1)
    autoscaler |= {"target": project.get(autoscaler["target"])["selfLink"], "status": "ACTIVE"}


@handles("compute.autoscalers.update")
def update_autoscaler(call):
    path = f"{call.path}/{last(call.query['autoscaler'])}"
    autoscaler = call.project.get(path)
    autoscaler.update(call.body | {"zone": autoscaler["zone"]})
    _settle_autoscaler(call.project, autoscaler)
    return operation(call.project, path, "update")


ON_INSERT.update(
    instanceTemplates=_new_template,
    instanceGroupManagers=_settle_group,
    autoscalers=_settle_autoscaler,
)
ON_DELETE["instanceGroupManagers"] = _remove_members
