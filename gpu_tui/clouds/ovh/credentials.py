"""Where OVHcloud's own tools look for an endpoint and credentials."""

import os
import re
from pathlib import Path

from gpu_tui.clouds.ini import read_ini

SYSTEM_FILE = Path("/etc/ovh.conf")
LOCAL_FILE = Path("ovh.conf")
# The three ways to log in.
KEYS = ("application_key", "application_secret", "consumer_key")
OAUTH = ("client_id", "client_secret")
TOKEN = ("access_token",)


def read_settings() -> dict[str, str]:
    """Return the endpoint and the credentials that are set. A variable wins over the files."""
    files = read_ini(SYSTEM_FILE, Path.home() / ".ovh.conf", LOCAL_FILE)

    def setting(section: str, key: str) -> str:
        # OVHcloud's Go client, which reads the same files, allows quotes and a trailing comment.
        written = re.sub(r"\s+[;#].*", "", files.get(section, key, fallback="")).strip("\"'")
        return os.environ.get(variable(key), "").strip() or written

    endpoint = setting("default", "endpoint") or "ovh-eu"
    found = {key: setting(endpoint, key) for key in (*KEYS, *OAUTH, *TOKEN)}
    return {"endpoint": endpoint} | {key: value for key, value in found.items() if value}


def variable(key: str) -> str:
    return f"OVH_{key.upper()}"
