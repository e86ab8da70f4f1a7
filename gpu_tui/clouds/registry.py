"""The clouds: every folder here that has a `provider.py`."""

from functools import cache
from importlib import import_module
from pathlib import Path

from gpu_tui.base.errors import UsageError, choices
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.model.spec import Spec
from gpu_tui.profiles.values import folded


@cache
def clouds() -> dict[str, Cloud]:
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/provider.py"))
    found: list[Cloud] = [import_module(f"{__package__}.{name}.provider").CLOUD for name in folders]
    return {cloud.name: cloud for cloud in sorted(found, key=lambda cloud: cloud.plugin is None)}


def cloud_named(written: str) -> Cloud:
    word = folded(written)
    for cloud in clouds().values():
        if word in cloud.spellings:
            return cloud
    raise UsageError(f"{written[:60]!r} is not a known provider. {choices(word, clouds())}")


def cloud_of(spec: Spec) -> Cloud:
    return cloud_named(spec.profile.provider)


def verb_for(action: str, provider: str) -> str:
    """Adopted servers are released, not destroyed."""
    cloud = clouds().get(provider)
    return cloud.removal_word if cloud and action == "destroy" else action
