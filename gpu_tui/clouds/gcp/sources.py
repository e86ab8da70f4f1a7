"""Where Google credentials are looked for, and what gcloud has saved. gcloud itself never runs."""

import os
import shlex
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import Failed
from gpu_tui.clouds.ini import read_ini, short_path

LOGIN = "gcloud auth application-default login --no-launch-browser"
ACCESS_TOKEN = "GOOGLE_OAUTH_ACCESS_TOKEN"
KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
METADATA = "GPU_TUI_GCP_METADATA"
_VARIABLES = (
    ACCESS_TOKEN, "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON", KEY_FILE
)  # fmt: skip
_LOGIN_FILE = "application_default_credentials.json"


class Source(Struct, frozen=True):
    """`name` is a variable's or a file's, and `value` a token, a path or JSON."""

    name: str
    value: str


def find_source() -> Source | None:
    """Return the first source that is set, in the order of Pulumi's provider."""
    for name in _VARIABLES:
        if value := os.environ.get(name, "").strip():
            return Source(name, value)
    if os.access(login := _gcloud_folder() / _LOGIN_FILE, os.F_OK):
        return Source(short_path(login), str(login))
    return Source(METADATA, "") if os.environ.get(METADATA) == "1" else None


def provider_variables() -> dict[str, str]:
    """Return gcloud's login as a variable, since Google's Go libraries ignore CLOUDSDK_CONFIG."""
    source = find_source()
    return {KEY_FILE: source.value} if source and source.name not in (*_VARIABLES, METADATA) else {}


def login_hint() -> str:
    """Return the step that gets working credentials from the source in use."""
    source = find_source()
    if source is None:
        return _first_login_hint()
    if source.name == METADATA:
        return f"Check this VM's service account and its access scopes, or log in: {LOGIN}"
    if source.name == ACCESS_TOKEN:
        return f"Export a new {ACCESS_TOKEN}, as one lasts about an hour, or unset it."
    if source.value == str(_gcloud_folder() / _LOGIN_FILE):
        return f"Log in again: {LOGIN}"
    return f"Put valid credentials in {source.name}, or unset it: it overrides gcloud's own login."


def gcloud_property(name: str) -> str:
    """Return a `core` property of gcloud's active configuration, or an empty string."""
    if value := os.environ.get(f"CLOUDSDK_CORE_{name.upper()}", "").strip():
        return value
    folder = _gcloud_folder()
    try:
        active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or _active_name(folder) or "default"
        settings = read_ini(folder / "configurations" / f"config_{active}")
    except (OSError, ValueError, Failed):
        return ""  # these only feed suggestions, so a damaged file must stop nothing
    return settings.get("core", name, fallback="")


def _active_name(folder: Path) -> str:
    path = folder / "active_config"
    return path.read_text().strip() if path.is_file() else ""


def _gcloud_folder() -> Path:
    folder = os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud"
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (Path's can raise)


def _first_login_hint() -> str:
    """Name the logins that gcloud has elsewhere. They are not used: the account may be another."""
    folder = _gcloud_folder()
    others = (
        folder / "legacy_credentials" / gcloud_property("account") / "adc.json",  # of `auth login`
        Path.home() / ".config/gcloud" / _LOGIN_FILE,
    )
    lines = [f"Log in, which writes {short_path(folder / _LOGIN_FILE)}: {LOGIN}"]
    lines += [
        f"Or use a login that gcloud has saved: export {KEY_FILE}={shlex.quote(str(path))}"
        for path in others
        if os.access(path, os.F_OK)
    ]
    return "\n".join([*lines, f"On a Google VM, {METADATA}=1 uses the VM's service account."])
