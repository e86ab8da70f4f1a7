"""The supported clouds, by name."""

from functools import cache
from importlib import import_module

from gpu_tui.base.errors import UsageError, choices
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.model import ANY, Profile
from gpu_tui.profiles.values import folded

_NAMES = ("gcp", "linode", "ovh", "hetzner")


@cache
def _load(name: str) -> Cloud:
    """Return a cloud, which loads only now: many commands need one, or none."""
    cloud: Cloud = import_module(f"{__package__}.{name}.provider").CLOUD
    return cloud


@cache
def clouds() -> dict[str, Cloud]:
    return {name: _load(name) for name in _NAMES}


def cloud_named(written: str) -> Cloud:
    if written in _NAMES:
        return _load(written)
    word = folded(written)
    for cloud in clouds().values():
        if word in cloud.spellings:
            return cloud
    raise UsageError(f"{written[:60]!r} is not a known provider. {choices(word, clouds())}")


def clouds_for(profile: Profile) -> list[Cloud]:
    """Return the clouds that a profile allows, in its order."""
    names = clouds() if profile.provider == ANY else profile.providers
    return [clouds()[name] for name in names if name in clouds()]


def cloud_of(spec: Spec) -> Cloud:
    return cloud_named(spec.profile.provider)


def verb_for(action: str, provider: str) -> str:
    """Return the word that users see for an action: adopted servers are released."""
    cloud = clouds().get(provider)
    return cloud.removal_word if cloud and action == "destroy" else action
