"""Whether an OVHcloud project would accept a fleet. Its quotas count cores and RAM, not GPUs."""

from functools import partial

from msgspec import field

from gpu_tui.clouds.cloud import Check
from gpu_tui.clouds.http import Refused, unless_missing
from gpu_tui.clouds.ovh.client import Client
from gpu_tui.clouds.ovh.errors import RAISE_QUOTA
from gpu_tui.clouds.ovh.replies import Flavor, Reply, Server
from gpu_tui.clouds.ovh.resources import SYSTEM_FLAVOR
from gpu_tui.clouds.ownership import named_for
from gpu_tui.clouds.preflight import Probe, Quota, describe_project, quota_check, run_checks
from gpu_tui.model.spec import Spec


class _Identity(Reply):
    account: str
    user: str | None = None


class _Project(Reply):
    status: str
    description: str | None = None


class _Compute(Reply):
    max_cores: int
    used_cores: int
    max_instances: int
    used_instances: int
    max_ram: int
    used_ram: int = field(name="usedRAM")


class _Quotas(Reply):
    instance: _Compute | None = None


def checks(client: Client, spec: Spec | None) -> list[Check]:
    probes: dict[str, Probe] = {}
    if spec and client.project:
        probes = {
            "Project": lambda: [project_check(client)],
            "Quota": partial(_place, client, spec),
        }
    return run_checks(client.http, partial(identity, client), probes)


def identity(client: Client) -> str:
    who = client.call("/auth/details", _Identity)
    where = describe_project(client.http.cloud, client.project)
    name = "/".join(filter(None, (who.account, who.user)))
    return f"{name} at {client.settings['endpoint']}; {where}"


def project_check(client: Client) -> Check:
    try:
        project = client.call(client.v1, _Project)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        hint = "Give the project's id, not its name: the control panel shows it under the name."
        return Check(
            "Project", "failed", f"OVHcloud cannot find the project {client.project}.", hint
        )
    name = project.description or client.project
    if project.status != "ok":
        hint = "See OVHcloud's control panel; a project needs a valid means of payment."
        return Check("Project", "failed", f"{name} is {project.status}.", hint)
    return Check("Project", "ok", name)


def _place(client: Client, spec: Spec) -> list[Check]:
    if missing := region_check(client, spec):
        return [missing]
    flavor = flavor_check(client, spec)
    return [flavor] if flavor.result == "failed" else [flavor, *quota_checks(client, spec)]


def _quotas(client: Client, region: str) -> _Quotas | None:
    return unless_missing(lambda: client.call(f"{client.v1}/region/{region}/quota", _Quotas))


def region_check(client: Client, spec: Spec) -> Check | None:
    """Return a failed check if the project lacks the region."""
    if _quotas(client, spec.location) is not None:
        return None
    hint = "Add the region under Quota & Regions in OVHcloud's control panel."
    return Check("Region", "failed", f"The project has no region {spec.location}.", hint)


def flavors_in(client: Client, region: str) -> dict[str, Flavor]:
    return {f.name: f for f in client.call(f"{client.v1}/flavor", list[Flavor], region=region)}


def _wanted(spec: Spec) -> list[str]:
    system = [SYSTEM_FLAVOR] if spec.kind == "kubernetes" else []
    return [spec.offer.machine] * spec.profile.scale.most + system


def flavor_check(client: Client, spec: Spec) -> Check:
    region, machine = spec.location, spec.offer.machine
    by_name = flavors_in(client, region)
    if absent := sorted({machine, *_wanted(spec)} - by_name.keys()):
        detail = f"OVHcloud offers this project no {' and no '.join(absent)} in {region}."
        return Check("Flavor", "failed", detail, "Choose another location or GPU.")
    if by_name[machine].available:
        return Check("Flavor", "ok", f"{machine} is in stock in {region}.")
    # Unknown rather than failed: the fleet may have its nodes already, or land elsewhere.
    return Check("Flavor", "unknown", f"{machine} is out of stock in {region} just now.")


def quota_checks(client: Client, spec: Spec) -> list[Check]:
    """Check the region's quotas, once `flavor_check` has found the fleet's flavors there."""
    region, wanted = spec.location, _wanted(spec)
    quotas, by_name = _quotas(client, region), flavors_in(client, region)
    by_id = {flavor.id: flavor for flavor in by_name.values()}
    servers = client.listed(f"{client.v1}/instance", Server)
    own = [by_id[s.flavor_id] for s in servers if named_for(spec, s.name) and s.flavor_id in by_id]
    needs, uses = _use([by_name[name] for name in wanted]), _use(own)
    limits: dict[str, Quota] = {}
    if q := quotas and quotas.instance:
        limits = {
            "instances": Quota(q.max_instances, q.used_instances),
            "cores": Quota(q.max_cores, q.used_cores),
            "MB of RAM": Quota(q.max_ram, q.used_ram),
        }
    return [
        quota_check(f"{name} in {region}", limits.get(name), needs[name], uses[name], RAISE_QUOTA)
        for name in needs
    ]


def _use(flavors: list[Flavor]) -> dict[str, int]:
    """A flavor's name ends in its RAM in GB, which is surer than the unit of its `ram` field."""
    gigabytes = (flavor.name.rpartition("-")[2] for flavor in flavors)
    return {
        "instances": len(flavors),
        "cores": sum(flavor.vcpus for flavor in flavors),
        "MB of RAM": 1000 * sum(int(size) for size in gigabytes if size.isdecimal()),
    }
