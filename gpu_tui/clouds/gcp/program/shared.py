"""What every shape stands on: a network, its firewall rules and an identity."""

from typing import Any, NamedTuple

import pulumi
import pulumi_gcp as gcp
from pulumi_gcp import compute

from gpu_tui.clouds.gcp.machines import LOGIN
from gpu_tui.clouds.gcp.provider import needed_roles, settings_of
from gpu_tui.clouds.program import FleetComponent
from gpu_tui.model.spec import Spec, by_ip_version

# The image is named by family, and families move on. Programs ignore the image itself, and
# replace a node only when this metadata key, which holds the profile's choice, changes.
IMAGE_KEY = "gpu-tui-image"
_ALL_APIS = "https://www.googleapis.com/auth/cloud-platform"  # so that roles alone set the limit


class SharedResources(NamedTuple):
    network: pulumi.Input[str]
    subnetwork: str | None
    tags: list[str]
    account: pulumi.Input[str]
    scopes: list[str]
    ready: list[pulumi.Resource]  # what must exist before a node boots


def declare_shared(fleet: FleetComponent) -> SharedResources:
    spec, own = fleet.spec, settings_of(fleet.spec.profile)
    network: pulumi.Input[str] = (
        own.network
        or compute.Network(
            "network",
            compute.NetworkArgs(
                name=spec.prefix, project=spec.project, auto_create_subnetworks=True
            ),
            opts=fleet.child(),
        ).self_link
    )
    account, grants = (own.service_account, []) if own.service_account else _identity(fleet)
    return SharedResources(
        network=network,
        subnetwork=own.subnetwork,
        tags=[spec.prefix, *own.tags],
        account=account,
        scopes=list(own.scopes) or [_ALL_APIS],
        ready=[*_firewall(fleet, network), *grants],
    )


def key_metadata(spec: Spec) -> dict[str, str]:
    keys = "\n".join(f"{LOGIN}:{key} gpu-tui" for key in spec.keys)
    return {"ssh-keys": keys} if keys else {}


def node_metadata(spec: Spec) -> dict[str, str]:
    return {
        **key_metadata(spec),
        "enable-oslogin": "FALSE",  # OS Login would ignore the keys
        "user-data": spec.user_data,
        IMAGE_KEY: spec.image,
    }


def scheduling(spec: Spec) -> dict[str, Any]:
    """Arguments that a VM's and a template's scheduling share."""
    spot = spec.profile.node.spot
    ends_early = spot or settings_of(spec.profile).run_limit
    return {
        "on_host_maintenance": "TERMINATE",  # a GPU cannot be migrated live
        "provisioning_model": "SPOT" if spot else "STANDARD",
        "preemptible": spot,
        "automatic_restart": not spot,
        "instance_termination_action": "STOP" if ends_early else None,
    }


def _firewall(fleet: FleetComponent, network: pulumi.Input[str]) -> list[pulumi.Resource]:
    spec = fleet.spec

    def rule(name: str, allows: list[compute.FirewallAllowArgs], **source: Any) -> pulumi.Resource:
        args = compute.FirewallArgs(
            name=f"{spec.prefix}-{name}",
            project=spec.project,
            network=network,
            target_tags=[spec.prefix],
            allows=allows,
            **source,
        )
        # In an update, the provider would keep this one range beside whichever takes its place.
        is_open = fleet.existing.output(f"allow-{name}", "sourceRanges") == ["0.0.0.0/0"]
        options = fleet.child(replace_on_changes=["sourceRanges"] if is_open else [])
        return compute.Firewall(f"allow-{name}", args, opts=options)

    rules = []
    if spec.kind != "kubernetes":  # GKE writes its own rules for traffic between nodes
        everything = [compute.FirewallAllowArgs(protocol=name) for name in ("tcp", "udp", "icmp")]
        rules.append(rule("peers", everything, source_tags=[spec.prefix]))
    doors = [
        (f"port-{entry.port}", entry.port, entry.sources) for entry in spec.profile.access.ports
    ]
    if spec.keys:
        doors.insert(0, ("ssh", 22, spec.ssh_sources))
    for name, port, sources in doors:
        # One rule cannot hold both IP versions.
        for suffix, ranges in zip(("", "-v6"), by_ip_version(sources), strict=True):
            if ranges:
                allow = compute.FirewallAllowArgs(protocol="tcp", ports=[str(port)])
                rules.append(rule(name + suffix, [allow], source_ranges=ranges))
    return rules


def _identity(fleet: FleetComponent) -> tuple[pulumi.Input[str], list[pulumi.Resource]]:
    spec = fleet.spec
    account = gcp.serviceaccount.Account(
        "identity",
        gcp.serviceaccount.AccountArgs(
            account_id=spec.prefix, project=spec.project, display_name=f"gpu-tui {spec.name}"
        ),
        opts=fleet.child(),
    )
    # IAMMember adds one member. IAMBinding would strip the role from everybody else.
    member = pulumi.Output.concat("serviceAccount:", account.email)
    return account.email, [
        gcp.projects.IAMMember(
            role.removeprefix("roles/").replace("/", "-"),
            gcp.projects.IAMMemberArgs(project=spec.project, role=role, member=member),
            opts=fleet.child(),
        )
        for role in needed_roles(spec.profile)
    ]
