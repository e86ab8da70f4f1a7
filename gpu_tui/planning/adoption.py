"""The spec of a lost fleet: what its cloud tells, and the profile for all the rest.

The spec must say what exists, not what is wanted. Else `scale` or the watcher would apply the
difference unasked, and `up` would not see it.
"""

import base64
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpu_tui.base.errors import InvalidFile, UsageError
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.boot.cloud_config import render
from gpu_tui.clouds.registry import cloud_named, cloud_of
from gpu_tui.clouds.scan import Labelled, offer_of
from gpu_tui.model.candidate import Candidate
from gpu_tui.model.spec import Spec
from gpu_tui.planning.context import Context
from gpu_tui.planning.lost import LostFleet
from gpu_tui.planning.resolve import candidates_of, outline, resolve
from gpu_tui.planning.shapes import why_not_stoppable
from gpu_tui.planning.validate import checked
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.references import is_same_script
from gpu_tui.profiles.scale import Scale

_SCRIPT = re.compile(r'- path: /etc/gpu-tui/startup\n.*\n  encoding: b64\n  content: "([\w+/=]*)"')


def spec_as_found(written: Profile, lost: LostFleet, context: Context) -> Spec:
    """Return the spec that declares what exists, or raise why the profile cannot be its."""
    _check_fit(written, lost, context)
    nodes, cloud = lost.by_slot("machine"), cloud_named(lost.provider)
    if not nodes:
        spec = _spec_for(written, lost, lost.maker or lost.by_slot("disk")[lost.slots[0]], context)
        return replace(spec, slots=lost.slots)
    specs = {slot: _spec_for(written, lost, node, context) for slot, node in nodes.items()}
    templates = [each.template for each in specs.values()]
    spec = max(specs.values(), key=lambda s: (s.written == written, templates.count(s.template)))
    former = tuple(dict.fromkeys(each for each in templates if each != spec.template))
    held_back = {n: former.index(s.template) for n, s in specs.items() if s.template in former}
    can_stop = not why_not_stoppable(cloud, spec.kind, spec.pricing)
    stopped = can_stop and all(node.is_released for node in nodes.values())
    return replace(spec, slots=lost.slots, former=former, held_back=held_back, stopped=stopped)


def _check_fit(written: Profile, lost: LostFleet, context: Context) -> None:
    if not lost.prefix:
        raise UsageError(
            f"Nothing with the id {lost.id} is named as a fleet's machine, disk, group or cluster.",
            "So it cannot be adopted. `scan` prints the commands that delete it.",
        )
    if replace(outline(written, context), id=lost.id).prefix != lost.prefix:
        raise UsageError(
            f"The fleet {lost.id} is named {lost.name}, and this profile {written.name}.",
            f'Its resources are found by that name. Put name = "{lost.name}" in the profile.',
        )
    is_alike = not lost.maker and cloud_named(lost.provider).declares_nodes(written.kind)
    if written.kind != lost.kind and not (is_alike and not lost.by_slot("disk")):
        raise UsageError(
            f"The fleet {lost.id} is of the kind {lost.kind}, and this profile {written.kind}.",
            f'Put kind = "{lost.kind}" in the profile.',
        )


def _spec_for(written: Profile, lost: LostFleet, item: Labelled, context: Context) -> Spec:
    """Return the spec whose template is one resource's, with as few keys changed as will do."""
    candidate = _candidate(written, lost, item, context)
    offer, node = candidate.offer, written.node
    if item.machine and item.machine.disk_gb not in (None, node.boot_disk_gb):
        node = replace(node, disk_gb=item.machine.disk_gb)
    sizes = [disk.size_gb or node.data_disk_gb or 0 for disk in lost.by_slot("disk").values()]
    node = replace(node, data_disk_gb=max(sizes, default=None))
    if item.user_data:
        node = replace(node, startup_script=_script_in(item.user_data, node.startup_script))
    loose = replace(written, node=node, scale=_scale(written.scale, lost, offer.gpus))
    candidate = replace(candidate, nodes=(loose.scale.gpus or 0) // offer.gpus or loose.scale.most)
    node = replace(node.paid_as(candidate.pricing), written_gpu=offer.gpu, gpu_memory_gb=None)
    node = replace(node, gpus=offer.gpus, machine=node.machine and offer.machine)
    exact = replace(loose, node=node)
    problem = ""
    for profile in (loose, exact):
        spec = _with_boot(resolve(profile, context, lost.id, candidate), item)
        spec = replace(spec, ever_autoscaled=spec.ever_autoscaled or bool(item.bounds))
        if not (problem := _why_it_would_not_stay(spec, candidate, context)):
            return spec
    raise UsageError(
        f"This profile cannot describe {item.name}, which is {item.machine or item.location}.\n"
        + problem,
        "`scan` prints a profile that can.",
    )


def _candidate(written: Profile, lost: LostFleet, item: Labelled, context: Context) -> Candidate:
    """Return what a resource is. One that tells of no machine gets the profile's choice there."""
    cloud, machine = cloud_named(lost.provider), item.machine
    if not machine:
        if item.role == "machine":
            raise UsageError(f"{cloud.title} does not say what {item.name} is.", "Try again later.")
        here = replace(written, written_location=item.location, fallback_locations=())
        listed = candidates_of(here, context).candidates
        if found := next((each for each in listed if each.provider == cloud.name), None):
            return found
        raise UsageError(f"Nothing that the profile allows is sold in {item.location}.")
    machine = replace(machine, location=next(iter(item.zones), machine.location))
    offer: Offer | None = offer_of(machine, context.offers(cloud))
    if not offer:
        raise UsageError(
            f"{item.name} is {machine}, which is not among {cloud.title}'s offers.",
            "Run `gpu-tui offers --refresh`, and try again.",
        )
    return Candidate(replace(offer, location=item.location), 0, machine.pricing, zones=item.zones)


def _scale(written: Scale, lost: LostFleet, gpus_each: int) -> Scale:
    maker = lost.maker
    size = len(lost.slots) if not maker else maker.size or len(lost.machines)
    if maker and maker.bounds:
        fewest, size = maker.bounds
        if written.autoscaled or fewest != size:
            is_same = written.autoscaled and (written.fewest, written.most) == maker.bounds
            return (
                written
                if is_same
                else replace(written, count=None, gpus=None, min=fewest, max=size)
            )
    elif written.autoscaled and not maker:
        if written.fewest <= size <= written.most:
            return written
        return replace(written, min=min(written.fewest, size), max=max(written.most, size))
    is_same = size == written.count or size * gpus_each == written.gpus
    return written if is_same or not size else Scale(count=size)


def _script_in(user_data: str, written: str | None) -> str | None:
    """Return the start-up script in a node's user data, in the profile's words if it is that."""
    if not (found := _SCRIPT.search(user_data)):
        return None
    script = base64.b64decode(found[1] + "==").decode(errors="replace")
    return written if written and is_same_script(written, script) else script


def _with_boot(spec: Spec, item: Labelled) -> Spec:
    """Return the spec with the keys, image and user data that exist, which `up` then keeps."""
    keys, cloud = spec.keys, cloud_of(spec)
    if item.keys is not None:
        # Such a cloud tells only the first key. If that is the profile's, so are the rest.
        is_first = cloud.keys_in_user_data and item.keys == keys[:1]
        keys = keys if is_first else item.keys
    if not spec.boot:
        return replace(spec, keys=keys)
    boot = replace(spec.boot, image=item.image or spec.image, keys=keys if spec.boot.keys else ())
    user_data = item.user_data or render(boot, wait_for_data=bool(spec.profile.node.data_disk_gb))
    return replace(spec, keys=keys, image=boot.image, boot=boot, user_data=user_data)


def _why_it_would_not_stay(spec: Spec, candidate: Candidate, context: Context) -> str:
    """Return why an `up` of the spec's own profile would be refused, or choose another machine."""
    context = replace(context, deployed=spec)
    try:
        chosen = candidates_of(checked(spec.written, spec.name, context), context).candidates[0]
    except InvalidFile as error:
        return error.message
    is_same = _identity(chosen) == _identity(candidate)
    return "" if is_same else f"It would choose {chosen}."


def _identity(candidate: Candidate) -> tuple[object, ...]:
    offer = candidate.offer
    return offer.location, offer.machine, offer.gpu, offer.gpus, candidate.pricing, candidate.zones


def differences(written: Profile, spec: Spec) -> Iterator[str]:
    """Yield each way in which the profile differs from the fleet, and what `up` would do for it."""
    ours, found = written.node, spec.written.node
    chosen = ("written_gpu", "gpu_memory_gb", "machine", "pricings")
    if any(getattr(ours, key) != getattr(found, key) for key in chosen) or ours.gpus != found.gpus:
        yield (
            f"node: the fleet has {spec.template.machine}, which the profile does not allow. "
            "`up` would replace or resize its nodes."
        )
    if ours.boot_disk_gb != found.boot_disk_gb:
        yield f"node.disk_gb: the fleet has {found.boot_disk_gb}, the profile {ours.boot_disk_gb}."
    if ours.data_disk_gb != found.data_disk_gb:
        has, wants = found.data_disk_gb or "none", ours.data_disk_gb or "none"
        loss = "" if ours.data_disk_gb else " `up` would delete the data disks."
        yield f"node.data_disk_gb: the fleet has {has}, the profile {wants}.{loss}"
    if ours.startup_script != found.startup_script:
        yield "node.startup_script: the nodes were given another. `up` changes it for new nodes."
    if written.scale != spec.written.scale:
        wanted = (written.scale.gpus or 0) // spec.offer.gpus or written.scale.most
        loss = " `up` would delete nodes." if wanted < spec.profile.scale.most else ""
        size = f"{written.scale.gpus} GPUs" if written.scale.gpus else written.scale
        yield f"scale: the fleet's size is {spec.size}, the profile's {size}.{loss}"
    if spec.held_back:
        names = ", ".join(map(spec.node_name, spec.held_back))
        yield f"Not like the other nodes: {names}. `up` would replace or change those."
