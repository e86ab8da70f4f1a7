"""A fleet's cloud-init document as files that a person can read and edit."""

import base64
import gzip
import json
import re
from collections.abc import Callable, Mapping
from textwrap import indent

from msgspec import Struct

CLOUD_INIT, STARTUP_SCRIPT = "cloud-init.yaml", "startup.sh"
SCRIPT_PLACEHOLDER = "@STARTUP_SCRIPT@"
_PACKED = re.compile(r'(?m)^  encoding: gz\+b64\n  content: "(.*)"$')
_SCRIPT = re.compile(r'(?m)(?<=^  encoding: b64\n  content: ").*(?="$)')
_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|[_-]key|apikey|[_-]pass)"
# Not a variable, a command's output, a path or the next flag.
_LITERAL = r"""["']?(?![$`/~.<-])[^\s"'$`]{6,}"""
_LOOKS_SECRET = re.compile(
    "|".join(
        (
            r"PRIVATE KEY-----",
            r"\b(?:hf_|gh[opsu]_|github_pat_|glpat-|sk-|xox[abp]-|tskey-|AIza|nvapi-)[\w-]{16,}",
            r"\bA[KS]IA[A-Z0-9]{16}\b",
            r"://[^\s/:@]+:[^\s/@$]+@",
            r"\bchpasswd\b|\bwandb login +[0-9a-f]{16}|hooks\.slack\.com/",
            rf"""(?i:{_SECRET_NAME}["']? *[=:] *{_LITERAL})""",
            rf"(?i:(?:\B--[a-z-]{{0,20}}(?:token|password|secret|api-key)|\bbearer) +{_LITERAL})",
        )
    )
)


class BootFiles(Struct, frozen=True):
    cloud_init: str  # with placeholders, which the exported program fills in
    script: str  # the user's own, if any


def boot_files(user_data: str, keys: Mapping[str, str], limit: int) -> BootFiles:
    """Return the files for a document of any release. `keys` are the SSH keys, by constant.

    Our scripts are unpacked, unless that would pass the cloud's `limit` in bytes. The program never
    packs them again: gzip's output varies between computers, and new user data replaces a node.
    """
    unpacked = _PACKED.sub(_as_block, user_data)
    document = unpacked if len(unpacked.encode()) <= limit else user_data
    script = base64.b64decode("".join(_SCRIPT.findall(document))).decode()
    document = _SCRIPT.sub(SCRIPT_PLACEHOLDER, document)
    for name, key in keys.items():
        document = document.replace(json.dumps(key), f'"@{name}@"')
    return BootFiles(document, script)


def _as_block(packed: re.Match[str]) -> str:
    text = gzip.decompress(base64.b64decode(packed[1])).decode()
    return "  content: |\n" + indent(text.rstrip("\n"), "    ")


def lines_with_secrets(script: str, scrub: Callable[[str], str]) -> list[str]:
    """Return the lines that look as if they hold a secret, or from which `scrub` removes one."""
    return [
        line for line in script.split("\n") if _LOOKS_SECRET.search(line) or scrub(line) != line
    ]
