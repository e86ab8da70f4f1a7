"""Where Linode's provider, and then linode-cli, look for a token."""

import os
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import Failed
from gpu_tui.clouds.ini import read_ini, short_path

LOGIN = (
    "Make a token under API Tokens in Linode's Cloud Manager, then: export LINODE_TOKEN=... "
    "Or run `linode-cli configure`."
)


class Token(Struct, frozen=True):
    """`value` is empty if there is none. `source` is a variable's name or a file's."""

    value: str
    source: str


def find_token() -> Token:
    """Return the first token that is set. Each tool's variable wins over its file."""
    if token := os.environ.get("LINODE_TOKEN", "").strip():
        return Token(token, "LINODE_TOKEN")
    path = Path.home() / ".config/linode"
    if token := read_ini(path).get("default", "token", fallback=""):
        return Token(token, short_path(path))
    if token := os.environ.get("LINODE_CLI_TOKEN", "").strip():
        return Token(token, "LINODE_CLI_TOKEN")
    path = _cli_file()
    saved = read_ini(path)
    user = saved.get("DEFAULT", "default-user", fallback="DEFAULT")  # old files have no users
    return Token(saved.get(user, "token", fallback=""), short_path(path))


def login_hint() -> str:
    """Return the step that replaces the token in use."""
    try:
        token = find_token()
    except Failed as error:
        return f"{error.message} {error.hint}"
    if not token.value:
        return LOGIN
    return f"Make a token under API Tokens in Linode's Cloud Manager, and put it in {token.source}."


def _cli_file() -> Path:
    if chosen := os.environ.get("LINODE_CLI_CONFIG"):
        return Path(os.path.expanduser(chosen))  # noqa: PTH111 (Path's can raise)
    if os.access(legacy := Path.home() / ".linode-cli", os.F_OK):
        return legacy
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "linode-cli"
