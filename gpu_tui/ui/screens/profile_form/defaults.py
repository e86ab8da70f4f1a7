"""What applies to each key that a profile leaves out."""

from collections.abc import Iterable

from gpu_tui.base.text import format_duration, pluralize
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.gcp.capacity import run_seconds
from gpu_tui.clouds.hetzner.provider import Settings as HetznerSettings
from gpu_tui.clouds.registry import clouds
from gpu_tui.model.spec import STAND_IN_PROJECT
from gpu_tui.planning.context import Context
from gpu_tui.profiles.model import Limits, NodeSettings, Profile
from gpu_tui.profiles.scale import Scale
from gpu_tui.profiles.ssh_keys import default_key_files
from gpu_tui.ui.screens.profile_form.draft import KEYS, Draft, Outcome

_CONSTANT = {
    "node.disk_gb": str(NodeSettings().boot_disk_gb),
    "node.kubernetes_version": "the cloud's current version when it is made",
    "scale.metric": Scale().signal,
    "scale.target": f"{Scale().target_use:.0%}",
    "scale.cooldown": format_duration(Scale().cooldown_s),
    "search.order": "cheapest",
    "search.wait": "try each candidate once",
    "access.identity_file": "what ssh would use",
    "access.allow_from": "anywhere",
    "limits.expires_after": "never",
    "limits.idle_after": "never",
    "limits.action": Limits().ending,
    "gcp.network": "a new one, for this fleet",
    "gcp.service_account": "a new one, for this fleet",
    "linode.root_pass_env": "no password: keys only",
    "hetzner.hourly": "unknown",
    "hetzner.currency": HetznerSettings().currency,
}
_BY_ENTRY = {"flag": "false", **dict.fromkeys(("list", "pairs", "rows", "lines"), "none")}
# These follow from the rest of the profile, so while that has mistakes they are unknown.
_DEPENDENT = (
    "provider", "kind", "location", "node.gpu", "node.gpus", "node.machine", "node.spot",
    "node.pricing", "node.image", "node.startup_script", "scale.count", "gcp.scopes",
    "gcp.run_limit",
)  # fmt: skip


def defaults(draft: Draft, outcome: Outcome) -> dict[str, str]:
    """Return the value of each key if it is left out, or "" where that is not known."""
    found = {path: _BY_ENTRY.get(key.entry, "not set") for path, key in KEYS.items()}
    found |= _CONSTANT | {"name": draft.path.stem, "access.ssh_keys": _keys(draft.context, outcome)}
    for cloud in clouds().values():
        if cloud.project_variables:
            found[f"{cloud.name}.project"] = _project(cloud, draft.context)
    found |= _chosen(outcome) if outcome.spec else dict.fromkeys(_DEPENDENT, "")
    return found | {mistake.key: "" for mistake in outcome.mistakes}


def _chosen(outcome: Outcome) -> dict[str, str]:
    spec, candidates = outcome.spec, outcome.candidates
    assert spec
    profile, node, found = spec.written, spec.written.node, {}
    if node.startup_script:
        found["node.startup_script"] = "the text of startup_script_file"
    if spec.kind == "servers":
        return found
    images = [spec.image]
    if len(candidates) > 1:
        by_gpu = {(each.provider, each.offer.gpu): each.offer for each in candidates}
        images = [clouds()[offer.provider].image(profile, offer) for offer in by_gpu.values()]
    found |= {
        "node.gpu": _one_of(each.offer.gpu for each in candidates),
        "node.gpus": _one_of(map(str, sorted(each.offer.gpus for each in candidates))),
        "node.machine": _one_of(each.offer.machine for each in candidates),
        "node.pricing": ", ".join(node.pricings),
        "node.image": _one_of(images),
    }
    if node.pricing:
        found["node.spot"] = "as pricing says"
    if profile.scale.gpus:
        found["scale.count"] = _one_of(map(str, sorted(each.nodes for each in candidates)))
    if profile.settings_for("gcp").get("service_account"):
        found["gcp.scopes"] = "cloud-platform"
    if "flex-start" in node.pricings:
        found["gcp.run_limit"] = f"{format_duration(run_seconds(Profile()))} with flex-start"
    return found


def _one_of(values: Iterable[str]) -> str:
    first, *others = dict.fromkeys(values)
    if not others:
        return first
    listed = ", ".join([first, *others[:5]]) + (", …" if others[5:] else "")
    return f"the search chooses one of {len(others) + 1}: {listed}"


def _keys(context: Context, outcome: Outcome) -> str:
    deployed = context.deployed
    if outcome.spec and outcome.spec.kind in ("kubernetes", "servers"):
        return "none"
    if context.sandbox:
        return "the sandbox needs none"
    if deployed and not deployed.profile.access.ssh_keys:
        return f"the {pluralize(len(deployed.keys), 'key')} that it was deployed with"
    found = ", ".join(f"~/.ssh/{path.name}" for path in default_key_files())
    return found or "no key found: make one with ssh-keygen"


def _project(cloud: Cloud, context: Context) -> str:
    if context.deployed and context.deployed.profile.provider == cloud.name:
        return context.deployed.project
    if context.sandbox:
        return STAND_IN_PROJECT
    return cloud.project(Profile()) or f"none: give one, or set {cloud.project_variables[0]}"
