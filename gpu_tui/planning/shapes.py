"""The rules of each kind of fleet that hold on every cloud."""

from collections.abc import Iterator

from gpu_tui.base.errors import Mistake
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.boot.cloud_config import boot_inputs, render
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.model.spec import Spec, by_ip_version
from gpu_tui.profiles.model import NodeSettings, Pricing, Profile
from gpu_tui.profiles.schema import given
from gpu_tui.profiles.ssh_keys import existing_key_file

MAX_DECLARED_NODES = 256  # the engine rewrites all its state at each step, so time is quadratic
_POLICY = ("scale.metric", "scale.target", "scale.cooldown")
_AUTOSCALING = ("scale.min", "scale.max", *_POLICY)


def _because(reason: str, *keys: str) -> dict[str, str]:
    return dict.fromkeys(keys, reason)


_NOT_SERVERS = _because('only kind = "servers" adopts machines', "servers")
_NO_CLUSTER = _because('it is for kind = "kubernetes"', "node.kubernetes_version")
_NO_DATA_DISK = _because('only kind = "instances" has data disks', "node.data_disk_gb")
_UNSUPPORTED = {
    "instances": _NOT_SERVERS
    | _NO_CLUSTER
    | _because('instances have a fixed count; kind = "group" autoscales', *_AUTOSCALING),
    "group": _NOT_SERVERS | _NO_CLUSTER | _NO_DATA_DISK,
    "kubernetes": _NOT_SERVERS
    | _NO_DATA_DISK
    | _because("a pool scales on pending pods", *_POLICY)
    | _because(
        "the cloud manages a pool's nodes",
        *("node.image", "node.startup_script", "node.startup_script_file"),
    )
    | _because("the cloud repairs a pool's nodes", "node.auto_repair")
    | _because("a pool shrinks by itself when idle", "limits.idle_after"),
    "servers": _NO_CLUSTER
    | _NO_DATA_DISK
    | _because(
        "adopted servers stay as they are",
        *("location", "fallback_locations", "node.machine", "node.spot", "node.disk_gb"),
        *("node.image", "access.ssh_keys", "access.allow_from", "access.ports", "labels"),
        *("node.gpu_memory_gb", "node.pricing", "search.order", "search.wait"),
    )
    | _because("the list of servers is the size", "scale.count", "scale.gpus", *_AUTOSCALING)
    | _because(
        "releasing a server does not end its bill",
        *("limits.expires_after", "limits.idle_after", "limits.action"),
    ),
}


def unsupported_keys(cloud: Cloud, kind: str) -> dict[str, str]:
    """The dotted keys that a shape cannot honour, each with the reason."""
    no_spot = {} if cloud.sells_spot else {"node.spot": "this cloud sells no Spot machines"}
    return {**_UNSUPPORTED[kind], **no_spot, **cloud.unsupported(kind)}


def why_not_stoppable(cloud: Cloud, kind: str, pricing: Pricing = "on-demand") -> str:
    if cloud.stop_refusal:
        return cloud.stop_refusal
    if pricing == "flex-start":
        return "a flex-start node runs once, until its run ends or it is destroyed"
    if kind == "group" and not cloud.scales_groups:
        return "a group's nodes hold nothing to keep, so it is scaled down or destroyed instead"
    if kind != "instances":
        return f"the cloud would replace the stopped nodes of a {kind} fleet"
    return ""


def why_not_on_nodes(action: str, spec: Spec) -> tuple[str, str] | None:
    """Return why `reboot`, `replace` or `remove` has no meaning for a fleet, and what has."""
    if spec.parked:
        return f"{spec.name} is parked, or being parked.", "`up` brings its nodes back."
    if spec.stopped and action != "remove":
        return f"{spec.name} is stopped.", "`start` it first."
    if spec.kind == "servers" and action == "replace":
        return (
            "An adopted server cannot be replaced: gpu-tui never orders one.",
            "Ask its provider to repair it, or `remove` it and add another to the profile.",
        )
    if spec.kind == "group" and spec.pricing == "flex-start" and action != "reboot":
        return (
            "A flex-start group gets all its nodes at once, and cannot change one.",
            "`reboot` the node. `scale` asks for a whole new run.",
        )
    return None


def check_shape(cloud: Cloud, profile: Profile) -> Iterator[Mistake]:
    unsupported = unsupported_keys(cloud, profile.kind)
    written = [*given(profile), *(f"{cloud.name}.{key}" for key in profile.settings)]
    for key in written:
        if key in unsupported:
            yield Mistake(key, f"cannot be used: {unsupported[key]}. Remove it.")
    if profile.kind == "servers":
        yield from _check_servers(profile)
    else:
        yield from _check_size(cloud, profile)
        yield from _check_limits(cloud, profile)
        yield from _check_node(cloud, profile.node)


def check_any_shape(profile: Profile) -> Iterator[Mistake]:
    """What is a mistake whatever the cloud and the kind, so also when those are mistaken."""
    scale, node = profile.scale, profile.node
    if scale.gpus and (scale.count, scale.min, scale.max) != (None, None, None):
        yield Mistake("scale.gpus", "cannot be combined with count, min or max. Keep one size.")
    if node.gpu_memory_gb and node.gpu_models:
        yield Mistake("node.gpu_memory_gb", "conflicts with node.gpu. Remove one of them.")
    if node.spot and node.pricings != ("spot",):
        yield Mistake("node.pricing", 'cannot be combined with spot = true, which means ["spot"].')
    if scale.count is not None and (scale.min, scale.max) != (None, None):
        yield Mistake(
            "scale.count",
            "cannot be combined with min or max. Keep count for a fixed size, "
            "or min and max to autoscale.",
        )
    if scale.min is not None and scale.max is not None and scale.min > scale.max:
        yield Mistake("scale.min", f"{scale.min} is above max. Nearest: {scale.max}.")
    yield from _check_ports(profile)


def _check_servers(profile: Profile) -> Iterator[Mistake]:
    if len(profile.node.gpu_models) > 1:
        yield Mistake("node.gpu", "must be the one model that the servers have.")
    if not profile.servers:
        yield Mistake("servers", "is missing. Add a [[servers]] table with a host.")
    addresses = [(server.host.lower(), server.port) for server in profile.servers]
    if len(set(addresses)) < len(addresses):
        yield Mistake("servers", "names one server twice. Remove the repeat.")


def _check_size(cloud: Cloud, profile: Profile) -> Iterator[Mistake]:
    scale, kind = profile.scale, profile.kind
    bounds = [bound for bound in (scale.min, scale.max) if bound is not None]
    if scale.count is None and (not bounds or kind == "instances"):
        either = "" if kind == "instances" else ", or min and max to autoscale"
        yield Mistake("scale.count", f"is missing. Give a number of nodes{either}.")
    elif scale.count is not None:
        for key in given(scale, "scale."):
            if key in _POLICY and not bounds:
                yield Mistake(
                    key, "has no effect on a fixed count. Remove it, or give min and max."
                )
    elif scale.min is None or scale.max is None:
        missing = "scale.min" if scale.min is None else "scale.max"
        yield Mistake(missing, "is missing. Autoscaling needs both min and max.")
    elif scale.min == 0 and kind == "group":
        yield Mistake(
            "scale.min",
            "a group cannot scale to 0: with no node there is no load to measure. Nearest: 1. "
            + ("" if cloud.smallest_pool else 'kind = "kubernetes" can reach 0.'),
        )
    elif scale.min < cloud.smallest_pool:
        yield Mistake(
            "scale.min",
            f"a pool on {cloud.title} cannot scale to {scale.min}. Nearest: {cloud.smallest_pool}.",
        )
    size_key = "scale.count" if scale.count else "scale.max"
    if kind == "kubernetes" and cloud.largest_pool and scale.most > cloud.largest_pool:
        yield Mistake(size_key, f"is more than a pool holds. Nearest: {cloud.largest_pool}.")
    if cloud.declares_nodes(kind) and scale.most > MAX_DECLARED_NODES:
        better = "group" if cloud.scales_groups else "kubernetes"
        yield Mistake(
            size_key,
            f"{scale.most} separate machines would make every deploy very slow. "
            f"Allowed: up to {MAX_DECLARED_NODES}. "
            f'For more, use a cloud-side group: kind = "{better}".',
        )


def _check_node(cloud: Cloud, node: NodeSettings) -> Iterator[Mistake]:
    minor = ".".join(map(str, node.kubernetes_release))
    if node.kubernetes_version not in (None, minor) and not cloud.takes_patch_versions:
        yield Mistake("node.kubernetes_version", f"must be MAJOR.MINOR here. Nearest: {minor}.")
    if cloud.max_data_disk_gb and (node.data_disk_gb or 0) > cloud.max_data_disk_gb:
        yield Mistake("node.data_disk_gb", f"is too large. Nearest: {cloud.max_data_disk_gb}.")


def check_script_size(cloud: Cloud, profile: Profile, offer: Offer | None) -> Iterator[Mistake]:
    if offer and profile.node.startup_script:
        size = len(render(boot_inputs(cloud, profile, offer, ()), wait_for_data=True).encode())
        if size > cloud.max_user_data:
            yield Mistake(
                "node.startup_script",
                f"makes {size} bytes of user data. Allowed on {cloud.title}: "
                f"{cloud.max_user_data}. Shorten it, or have it download the rest.",
            )


def _check_ports(profile: Profile) -> Iterator[Mistake]:
    ports = [entry.port for entry in profile.access.ports if entry.port]
    if 22 in ports:
        yield Mistake("access.ports", "holds SSH's port, 22. Use access.allow_from for it.")
    if len(set(ports)) < len(ports):
        yield Mistake("access.ports", "names a port twice. Join the two `from` lists.")


def _check_limits(cloud: Cloud, profile: Profile) -> Iterator[Mistake]:
    limits = profile.limits
    refusal = why_not_stoppable(cloud, profile.kind, profile.node.pricings[0])
    if limits.action == "stop" and refusal:
        yield Mistake("limits.action", f'cannot be "stop": {refusal}. Allowed: destroy.')
    if limits.action == "park" and not profile.node.data_disk_gb:
        problem = 'cannot be "park" without node.data_disk_gb, which is all that parking keeps.'
        yield Mistake("limits.action", f"{problem} Allowed: destroy{'' if refusal else ', stop'}.")
    ends_itself = limits.expires_after or limits.idle_after
    if ends_itself and profile.node.data_disk_gb and not limits.action:
        yield Mistake(
            "limits.action",
            'must be written out when there is a data disk, which "destroy" deletes. '
            f"Allowed: destroy{'' if refusal else ', stop'}, park.",
        )


def _lacks_ipv4(ranges: tuple[str, ...]) -> bool:
    return bool(ranges) and not by_ip_version(ranges)[0]


def warnings(spec: Spec) -> Iterator[str]:
    cloud, profile = cloud_of(spec), spec.profile
    if spec.kind != "servers" and not profile.access.allow_from:
        door = "The cluster's API" if spec.kind == "kubernetes" else "SSH"
        yield f"{door} is open to the whole internet. Set access.allow_from to narrow it."
    if _lacks_ipv4(profile.access.allow_from):
        shut_out = "and gpu-tui reaches the nodes over IPv4 only"
        if spec.kind == "kubernetes":
            shut_out = "so the cluster's API is closed to every IPv4 client"
        yield f"access.allow_from names no IPv4 address, {shut_out}. Add yours."
    for entry in profile.access.ports:
        if _lacks_ipv4(entry.sources):
            yield f"Port {entry.port} is open to no IPv4 address, and nodes are reached over IPv4."
        if {"0.0.0.0/0", "::/0"} & set(entry.sources):
            yield f"Port {entry.port} is open to the whole internet."
    if profile.node.image and "ubuntu" not in spec.image.lower():
        yield "The nodes get their driver and script only if the image is Ubuntu with cloud-init."
    if (key_file := profile.access.identity_file) and not existing_key_file(key_file):
        yield f"There is no {key_file} here, so ssh will try its default keys instead."
    if cloud.cost(spec).max_hourly is None:
        yield "The price is unknown, which does not mean free."
    if profile.node.spot:
        yield "Spot nodes can be preempted at any time, and Spot prices are estimates."
    if spec.offer.in_stock is False:
        yield f"{spec.offer.machine} was out of stock in {spec.location} on {spec.price_date}."
    yield from cloud.warnings(spec)
