"""A fleet's cloud-init document as files that a person can read and edit."""

import base64
import gzip
import json
import re
from collections.abc import Mapping
from textwrap import indent

from msgspec import Struct

CLOUD_INIT, STARTUP_SCRIPT = "cloud-init.yaml", "startup.sh"
SCRIPT_PLACEHOLDER = "@STARTUP_SCRIPT@"
_PACKED = re.compile(r'(?m)^  encoding: gz\+b64\n  content: "(.*)"$')
_SCRIPT = re.compile(r'(?m)(?<=^  encoding: b64\n  content: ").*(?="$)')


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
