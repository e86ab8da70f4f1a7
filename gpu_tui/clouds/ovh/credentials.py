"""Where OVHcloud's own tools look for an endpoint and credentials."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_tui.base.errors import Failed
from gpu_tui.clouds.ini import read_ini, short_path

if TYPE_CHECKING:
    from configparser import RawConfigParser

SYSTEM_FILE = Path("/etc/ovh.conf")
LOCAL_FILE = Path("ovh.conf")
# The three ways to log in.
KEYS = ("application_key", "application_secret", "consumer_key")
OAUTH = ("client_id", "client_secret")
TOKEN = ("access_token",)

_MAKE_KEYS = (
    "Make keys from any browser, on your account's page: https://www.ovh.com/auth/api/createToken "
    "(ovh-eu), https://ca.api.ovh.com/createToken/ (ovh-ca) or "
    "https://api.us.ovhcloud.com/createToken/ (ovh-us)."
)
LOGIN = (
    f"{_MAKE_KEYS} Then export OVH_ENDPOINT, OVH_APPLICATION_KEY, OVH_APPLICATION_SECRET and "
    "OVH_CONSUMER_KEY, or run `ovhcloud login`."
)


def read_settings() -> dict[str, str]:
    """Return the endpoint and the credentials that are set. A variable wins over the files."""
    files = read_ini(*_paths())
    endpoint = _setting(files, "default", "endpoint") or "ovh-eu"
    found = {key: _setting(files, endpoint, key) for key in (*KEYS, *OAUTH, *TOKEN)}
    return {"endpoint": endpoint} | {key: value for key, value in found.items() if value}


def default_project() -> str:
    """Return the project that OVHcloud's CLI uses, or an empty string."""
    try:
        return _setting(read_ini(*_paths()), "ovh-cli", "default_cloud_project")
    except Failed:
        return ""  # the check of the credentials names a damaged file


def login_hint() -> str:
    """Return the step that replaces the credentials in use."""
    try:
        settings = read_settings()
        endpoint = settings.pop("endpoint")
        sources = ", ".join(dict.fromkeys(_source(endpoint, key) for key in settings))
    except Failed as error:
        return f"{error.message} {error.hint}"
    if not sources:
        return LOGIN
    hint = f"Check that the endpoint is {endpoint}, and renew the credentials in {sources}."
    return f"{hint} {_MAKE_KEYS}" if settings.keys() & KEYS else hint


def _source(endpoint: str, key: str) -> str:
    """Return the variable or the file that gives a key."""
    holders = [path for path in _paths() if read_ini(path).has_option(endpoint, key)]
    is_exported = os.environ.get(variable(key), "").strip()
    return short_path(holders[-1].absolute()) if holders and not is_exported else variable(key)


def _paths() -> tuple[Path, ...]:
    return SYSTEM_FILE, Path.home() / ".ovh.conf", LOCAL_FILE


def _setting(files: "RawConfigParser", section: str, key: str) -> str:
    # OVHcloud's Go client, which reads the same files, allows quotes and a trailing comment.
    written = re.sub(r"\s+[;#].*", "", files.get(section, key, fallback="")).strip("\"'")
    return os.environ.get(variable(key), "").strip() or written


def variable(key: str) -> str:
    return f"OVH_{key.upper()}"
