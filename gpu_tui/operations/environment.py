"""Where Pulumi keeps a fleet's state, and the environment that its CLI runs in."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from gpu_tui.base.errors import Failed
from gpu_tui.base.files import locked, write_atomically
from gpu_tui.base.paths import Home
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.registry import clouds
from gpu_tui.model.spec import FLEET_COMPONENT
from gpu_tui.profiles.config import shared_backend

PROJECT = "gpu-tui"
_PASSPHRASE_VARIABLES = ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")
# The rest of the user's own Pulumi settings could skip checkpoints, or redirect a provider.
_KEPT = (*_PASSPHRASE_VARIABLES, "PULUMI_ACCESS_TOKEN")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSPHRASE$|PASS(WORD)?$|_KEY$|CREDENTIALS$|KEYFILE_JSON")
_secrets_from_files: set[str] = set()  # given to an engine, so its output may hold them


def local_state(home: Home) -> Path:
    return home.state / "state"


def local_stacks(home: Home) -> Path:
    return local_state(home) / ".pulumi" / "stacks" / PROJECT


def records_may_lag(home: Home) -> bool:
    """Return whether stacks may be newer than our records: shared, or restored from a backup."""
    return bool(shared_backend(home)) or any(
        not (home.fleets / stack.stem / "record.json").exists()
        and FLEET_COMPONENT.encode() in stack.read_bytes()
        for stack in local_stacks(home).glob("*.json")
    )


def passphrase_file(home: Home) -> Path:
    return home.state / "passphrase"


def pulumi_home(home: Home) -> Path:
    return home.cache / ("pulumi-sandbox" if home.sandbox else "pulumi")


def engine_environment(home: Home, backend: str | None) -> dict[str, str]:
    hidden = ["PULUMI_"]
    if home.sandbox:
        hidden += [prefix for cloud in clouds().values() for prefix in cloud.credential_prefixes]
    environment = {
        name: _absolute_if_file(name, value)
        for name, value in os.environ.items()
        if name in _KEPT or not name.startswith(tuple(hidden))
    }
    if not home.sandbox:
        for cloud in clouds().values():
            environment |= _credentials(cloud)
    if not any(name in environment for name in _PASSPHRASE_VARIABLES):
        environment["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(_ensure_passphrase(home))
    return environment | {
        "PULUMI_BACKEND_URL": _backend_url(home, backend),
        "PULUMI_HOME": str(pulumi_home(home)),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_LOG_ROTATION_MAX_TOTAL_MB": "20",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
        # Otherwise a mistyped passphrase writes a new salt, and the right one is then refused.
        "PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER": "true",
    }


def _credentials(cloud: Cloud) -> dict[str, str]:
    """Return a cloud's login as variables, since its provider runs in a folder of its own.

    An unusable login gives none. The engine may be running for another cloud, and this one's
    preflight names the fault.
    """
    try:
        variables = cloud.credentials()
    except Failed:
        return {}
    if not all(value.isprintable() for value in variables.values()):
        return {}
    secrets = (value for name, value in variables.items() if is_secret_name(name))
    _secrets_from_files.update(value for value in secrets if not value.startswith("/"))
    return variables


def _backend_url(home: Home, backend: str | None) -> str:
    """Return the backend's URL, with `.attrs` files turned off for a local one.

    The engine does not write them atomically, and an empty one makes the state unreadable.
    """
    url = backend or f"file://{quote(str(local_state(home)))}"
    if url.startswith("file://"):
        url += "&metadata=skip" if "?" in url else "?metadata=skip"
    return url


def _absolute_if_file(name: str, value: str) -> str:
    """Make a variable's file path absolute, since the engine runs in another folder."""
    names_a_file = name.endswith(("_FILE", "_CREDENTIALS", "_KEYFILE_JSON"))
    return os.path.abspath(value) if names_a_file and os.path.isfile(value) else value  # noqa: PTH100, PTH113


def _ensure_passphrase(home: Home) -> Path:
    path = passphrase_file(home)
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            write_atomically(path, os.urandom(32).hex() + "\n")
    return path


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


class Scrubber:
    """A filter that hides secrets in text. Pulumi hides only those that it was told about."""

    def __init__(self, variables: Iterable[str] = ()) -> None:
        named = {*variables, *filter(is_secret_name, os.environ)}
        values = (os.environ.get(name, "") for name in named)
        self._secrets = {value for value in values if not value.startswith("/")}

    def __call__(self, text: str) -> str:
        secrets = [secret for secret in self._secrets | _secrets_from_files if len(secret) >= 8]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text
