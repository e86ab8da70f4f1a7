"""The texts inside a node's user data, so that a review can compare them."""

import base64
import re
import zlib
from collections.abc import Collection
from textwrap import dedent

SCRIPT = "node.startup_script"
REST = "cloud-config"
_SCRIPT_PATH = "/etc/gpu-tui/startup"
_INTERPRETER = "#!/bin/bash\n"  # which `boot_files` adds to a script that names none
_MOST_BYTES = 1 << 20  # unpacked. No cloud takes over a quarter of this.
# As `cloud_config.render` of any release writes a file.
_FILE = re.compile(
    r"^- path: (?P<path>\S+)\n  permissions: .*\n"
    r'(?:  encoding: \S+\n  content: "(?P<packed>.*)"\n'
    r"|  content: \|\n(?P<plain>(?:    .*\n|\n)*))",
    re.MULTILINE,
)
_KEYS = re.compile(r'^ssh_authorized_keys: \["(.*)"\]\n', re.MULTILINE)


def is_user_data(path: str) -> bool:
    return path.rpartition(".")[2] in ("user-data", "userData")


def parts(user_data: str, scripts: Collection[str]) -> dict[str, str]:
    """Return each file and the rest, by title. `scripts` are those that profiles have held."""
    document, found = _unpacked(user_data), {SCRIPT: ""}
    if not document.startswith("#cloud-config"):
        return {"user data": document}
    for file in _FILE.finditer(document):
        text = dedent(file["plain"]) if file["packed"] is None else _unpacked(file["packed"])
        if file["path"] != _SCRIPT_PATH:
            found[file["path"]] = text
        else:
            found[SCRIPT] = text if text in scripts else text.removeprefix(_INTERPRETER)
    if keys := _KEYS.search(document):
        found["SSH keys"] = keys[1].replace('", "', "\n")
    return found | {REST: _KEYS.sub("", _FILE.sub("", document))}


def _unpacked(text: str) -> str:
    """Return text without its base64 and gzip, or as it is if it is in neither."""
    try:
        data = base64.b64decode(text, validate=True)
        if data.startswith(b"\x1f\x8b"):
            data = zlib.decompressobj(wbits=31).decompress(data, _MOST_BYTES)
        return data.decode()
    except (ValueError, zlib.error):
        return text
