"""Checks made before anything is created: in a review, and by `doctor`."""

import os
import subprocess
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from gpu_tui.base.paths import Home
from gpu_tui.clouds.api import Check
from gpu_tui.clouds.cloud import Cloud, Plugin
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.spec import Spec
from gpu_tui.operations.engine import find_engine
from gpu_tui.operations.environment import is_secret_name, pulumi_home
from gpu_tui.operations.far_end import cloud_api
from gpu_tui.profiles.ssh_keys import default_key_files


def plugin_version(plugin: Plugin) -> str:
    return version(f"pulumi-{plugin.name}")


def has_plugin(home: Home, plugin: Plugin) -> bool:
    folder = pulumi_home(home) / "plugins" / f"resource-{plugin.name}-v{plugin_version(plugin)}"
    return folder.is_dir() and not folder.with_name(f"{folder.name}.partial").exists()


def engine_check() -> Check:
    if engine := find_engine():
        return Check("Engine", "ok", f"Pulumi {engine.version}, {engine.path}")
    return Check("Engine", "failed", "Pulumi is not installed.", "Run `gpu-tui setup`.")


def cloud_checks(home: Home, cloud: Cloud, spec: Spec | None) -> list[Check]:
    checks = []
    if cloud.plugin and not home.sandbox:
        name = f"{cloud.plugin.name} {plugin_version(cloud.plugin)}"
        missing = Check(
            "Plugin", "unknown", f"{name} is not installed yet; the first review does so."
        )
        checks.append(Check("Plugin", "ok", name) if has_plugin(home, cloud.plugin) else missing)
    return [*checks, *cloud_api(home, cloud).preflight(spec)]


def preflight(home: Home, spec: Spec) -> list[Check]:
    watcher = watcher_checks(spec) if spec.is_watched and not home.sandbox else ()
    return [*cloud_checks(home, cloud_of(spec), spec), *watcher]


def watcher_checks(spec: Spec) -> Iterator[Check]:
    """Whether the watcher can work once the user has gone."""
    wanted = (*cloud_of(spec).credential_prefixes, "PULUMI_", "AWS_")
    variables = sorted(
        name for name in os.environ if name.startswith(wanted) and is_secret_name(name)
    )
    if variables:
        yield Check(
            "Watcher's credentials",
            "unknown",
            f"It inherits {', '.join(variables)} from this shell, and loses them at a reboot.",
            "Under cron or systemd, set them there too: `gpu-tui watch --systemd` shows where.",
        )
    if spec.profile.limits.idle_after or spec.watcher_scales:
        if key := next(
            (path for path in _identities(spec) if _public_half(path) in spec.keys), None
        ):
            yield Check("Watcher's SSH key", "ok", str(key))
        else:
            yield Check(
                "Watcher's SSH key",
                "failed",
                "No key file without a passphrase opens these nodes. An agent may die at logout, "
                "and the watcher could then see neither use nor idleness.",
                "Put such a key in access.identity_file, and its .pub in access.ssh_keys.",
            )


def _identities(spec: Spec) -> list[Path]:
    if chosen := spec.profile.access.identity_file:
        return [Path(os.path.expanduser(chosen))]  # noqa: PTH111 - Path's own can raise
    return [path.with_suffix("") for path in default_key_files()]


def _public_half(private_key: Path) -> str:
    """Empty if the key is missing or has a passphrase, or OpenSSH is not installed."""
    command = ["ssh-keygen", "-y", "-P", "", "-f", str(private_key)]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        return ""
    return " ".join(done.stdout.split()[:2])
