"""From a checked profile to a spec, keeping what the deployed fleet has already settled."""

from msgspec.structs import replace

from gpu_tui.base.errors import InvalidFile, Mistake, UsageError
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.boot.cloud_config import boot_inputs, render
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.registry import cloud_named, cloud_of
from gpu_tui.model.spec import STAND_IN_PROJECT, Spec, resized
from gpu_tui.planning.select import NoOffer, pick_offer
from gpu_tui.planning.validate import Context, read_keys
from gpu_tui.profiles import ssh_keys
from gpu_tui.profiles.model import Profile, Server

# Stand-ins for the sandbox and `plan`. The key's 32 bytes are zeros: it has no private half.
STAND_IN_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
STAND_IN_ID = "000000"


def outline(profile: Profile, context: Context, fleet_id: str = STAND_IN_ID) -> Spec:
    """The machine and the size: enough to price a fleet, without reading any file."""
    cloud, deployed = cloud_named(profile.provider), context.deployed
    try:
        offer, *candidates = _offers(cloud, profile, context)
    except NoOffer as refusal:
        raise InvalidFile(profile.name, [refusal.mistake]) from None
    slots: tuple[int, ...] = ()
    if cloud.declares_nodes(profile.kind):
        had = deployed.slots if deployed else ()
        size = max(profile.scale.fewest, min(len(had), profile.scale.most))
        slots = resized(had, len(profile.servers) or size)
    return Spec(
        id=deployed.id if deployed else fleet_id,
        profile=profile,
        offer=offer,
        price_date=context.catalog.date(cloud.name),
        candidates=tuple(candidates),
        slots=slots,
        ever_autoscaled=profile.scale.autoscaled or bool(deployed and deployed.ever_autoscaled),
    )


def resolve(profile: Profile, context: Context, fleet_id: str) -> Spec:
    """Stand-ins fill in for a missing project or key; `missing_parts` says if any did."""
    spec = outline(profile, context, fleet_id)
    cloud, deployed = cloud_of(spec), context.deployed
    if deployed:
        spec = replace(spec, project=deployed.project)
    elif cloud.project_variables:
        project = profile.settings.get("project") if context.sandbox else cloud.project(profile)
        spec = replace(spec, project=project or STAND_IN_PROJECT)
    if profile.servers:
        spec = _with_settled_logins(spec, context)
    keys = _keys(profile, context)
    if profile.kind == "kubernetes":
        return replace(spec, keys=keys)
    boot = boot_inputs(cloud, profile, spec.offer, keys)
    if deployed and deployed.boot:
        was = deployed.profile.node
        same_driver = was.gpu == profile.node.gpu or deployed.boot.open_module == boot.open_module
        if was.image == profile.node.image and same_driver:
            boot = replace(boot, image=deployed.image, open_module=deployed.boot.open_module)
        boot = replace(boot, data_device=deployed.boot.data_device)
    if deployed and boot == deployed.boot:
        user_data = deployed.user_data
    else:
        user_data = render(boot, wait_for_data=bool(profile.node.data_disk_gb))
    return replace(spec, keys=keys, image=boot.image, boot=boot, user_data=user_data)


def missing_parts(spec: Spec) -> list[UsageError]:
    """What a real cloud needs and the sandbox does not."""
    cloud = cloud_of(spec)
    missing = []
    if spec.project == STAND_IN_PROJECT:
        missing.append(UsageError(f"No {cloud.title} project is set.", cloud.project_hint()))
    if STAND_IN_KEY in spec.keys:
        hint = "Make one with `ssh-keygen -t ed25519`, or set access.ssh_keys."
        missing.append(UsageError("There is no SSH key to put on the nodes.", hint))
    return missing


def _offers(cloud: Cloud, profile: Profile, context: Context) -> list[Offer]:
    """The fleet's offer, then those of its fallback locations."""
    node, deployed = profile.node, context.deployed
    if profile.kind == "servers":
        hourly, currency = profile.settings.get("hourly"), profile.settings.get("currency", "EUR")
        gpus = node.gpus or 0
        return [Offer(cloud.name, "", "", node.gpu, gpus, None, None, None, hourly, None, currency)]
    location, kept = profile.location, None
    if deployed:
        was = deployed.profile
        location = deployed.location if was.location == profile.location else location
        kept = deployed.offer.machine if was.node.machine == node.machine else None
    places = dict.fromkeys([location, profile.location, *profile.fallback_locations])
    offers = context.offers(cloud, node.gpu)
    return [pick_offer(cloud, offers, node, place, kept) for place in places]


def _with_settled_logins(spec: Spec, context: Context) -> Spec:
    """Fill in the user and port of each server for which ssh's configuration has no say.

    Those are the sandbox's, and any that release 0.1.0 adopted and whose entry is unchanged.
    """
    servers, deployed = spec.profile.servers, context.deployed
    if context.sandbox:
        servers = tuple(Server(*server.with_defaults) for server in servers)
    elif deployed and deployed.profile.servers and not deployed.servers_as_written:
        adopted = {each: each for each in deployed.profile.servers if each.user and each.port}
        servers = tuple(adopted.get(server, server) for server in servers)
    else:
        return replace(spec, servers_as_written=True)
    return replace(spec, profile=replace(spec.profile, servers=servers))


def _keys(profile: Profile, context: Context) -> tuple[str, ...]:
    entries, deployed = profile.access.ssh_keys, context.deployed
    if deployed and deployed.profile.access.ssh_keys == entries:
        return deployed.keys
    if not entries and profile.kind in ("kubernetes", "servers"):
        return ()
    if not entries and not context.sandbox:
        entries = tuple(map(str, ssh_keys.default_key_files()))
    keys, mistakes = read_keys(entries, context)
    if mistakes:
        raise InvalidFile(profile.name, [Mistake("access.ssh_keys", mistakes[0].problem)])
    return tuple(dict.fromkeys(keys)) or (STAND_IN_KEY,)
