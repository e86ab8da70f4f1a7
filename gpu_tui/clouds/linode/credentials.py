"""Where Linode's provider looks for a token."""

import os
from pathlib import Path

from gpu_tui.clouds.ini import read_ini


def read_token() -> str:
    """Return the token, or an empty string. The variable wins over the file."""
    if token := os.environ.get("LINODE_TOKEN", "").strip():
        return token
    return read_ini(Path.home() / ".config/linode").get("default", "token", fallback="")


def token_source() -> str:
    return "LINODE_TOKEN" if os.environ.get("LINODE_TOKEN", "").strip() else "~/.config/linode"
