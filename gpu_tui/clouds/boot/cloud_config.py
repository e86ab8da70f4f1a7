"""A node's first-boot files, and the cloud-init document that carries them."""

import base64
import gzip
import json
import re
import shlex
from pathlib import Path
from textwrap import indent

from msgspec import Struct

from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.model.spec import Boot
from gpu_tui.profiles.model import Profile

# Volta and Pascal cannot use the open kernel module; Blackwell can use no other.
_CLOSED_MODULE_GPUS = ("V100", "V100S", "P100", "P4")
TUNE_PATH = "/etc/gpu-tui/tune"
_UNITS = "/etc/systemd/system"
_SETUP_UNIT = """\
[Unit]
Wants=network-online.target
After=network-online.target
ConditionPathExists=!/var/lib/gpu-tui/finished
[Service]
Type=exec
RemainAfterExit=yes
KillMode=process
ExecStart=/etc/gpu-tui/setup
[Install]
WantedBy=multi-user.target
"""
_DATA_UNIT = """\
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/etc/gpu-tui/data-disk
"""
# A path unit, so that a disk attached long after the first boot is mounted too.
_DATA_WATCH = "[Path]\nPathExistsGlob={device}\n[Install]\nWantedBy=multi-user.target\n"


class BootFile(Struct, frozen=True):
    path: str
    text: str
    mode: str = "0644"
    foreign: bool = False  # the user's text, which is sent as base64 to arrive unchanged


def takes_open_module(gpu: str) -> bool:
    return gpu.upper() not in _CLOSED_MODULE_GPUS


def boot_inputs(cloud: Cloud, profile: Profile, offer: Offer, keys: tuple[str, ...]) -> Boot:
    return Boot(
        image=cloud.image(profile, offer),
        open_module=takes_open_module(offer.gpu),
        startup_script=profile.node.startup_script or "",
        data_device=cloud.data_device if profile.kind == "instances" else "",
        keys=keys if cloud.keys_in_user_data else (),
        gpu_metrics_agent=cloud.scales_groups and profile.scale.metric == "gpu",
    )


def tune_file() -> BootFile:
    return BootFile(TUNE_PATH, _script("tune.sh"), "0755")


def writes_file(user_data: str, path: str) -> bool:
    """Return whether a document from `render`, of any release, writes this file."""
    return f"- path: {path}" in user_data.splitlines()


def boot_files(
    boot: Boot, *, wait_for_data: bool = False, install_driver: bool = True
) -> list[BootFile]:
    settings = {
        "IMAGE": boot.image,  # makes a change of image a change of user data
        "MODULE": "-open" if boot.open_module else "",
        "INSTALL_DRIVER": "yes" if install_driver else "no",
        "GPU_METRICS_AGENT": "yes" if boot.gpu_metrics_agent else "no",
        "WAIT_FOR_DATA": "yes" if wait_for_data else "no",
        "DATA_DEVICE": boot.data_device,
    }
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
    files = [
        BootFile("/etc/gpu-tui/settings", assignments),
        BootFile("/etc/gpu-tui/setup", _script("setup.sh"), "0755"),
        tune_file(),
        BootFile(f"{_UNITS}/gpu-tui-setup.service", _SETUP_UNIT),
    ]
    if boot.data_device:
        files += [
            BootFile("/etc/gpu-tui/data-disk", _script("data-disk.sh"), "0755"),
            BootFile(f"{_UNITS}/gpu-tui-data.service", _DATA_UNIT),
            BootFile(f"{_UNITS}/gpu-tui-data.path", _DATA_WATCH.format(device=boot.data_device)),
        ]
    if script := boot.startup_script:
        interpreter = "" if script.startswith("#!") else "#!/bin/bash\n"
        files.append(BootFile("/etc/gpu-tui/startup", interpreter + script, "0700", foreign=True))
    return files


def render(boot: Boot, *, wait_for_data: bool) -> str:
    lines = ["#cloud-config"]
    if boot.keys:
        lines.append(f"ssh_authorized_keys: {json.dumps(boot.keys)}")
    lines.append("write_files:")
    for file in boot_files(boot, wait_for_data=wait_for_data):
        lines += [f"- path: {file.path}", f'  permissions: "{file.mode}"', _content(file)]
    units = ["gpu-tui-setup.service", *(["gpu-tui-data.path"] if boot.data_device else [])]
    start = ["systemctl", "enable", "--now", "--no-block", *units]
    lines += ["runcmd:", "- [systemctl, daemon-reload]", f"- {json.dumps(start)}"]
    return "\n".join(lines) + "\n"


def _content(file: BootFile) -> str:
    """Return the YAML for a file's text. Ours is compressed where that is shorter, because on
    Linode it shares 16,384 bytes with the user's script."""
    data = file.text.encode()
    if file.foreign:
        return _encoded("b64", data)
    plain = "  content: |\n" + indent(file.text.rstrip("\n"), "    ")
    return min(plain, _encoded("gz+b64", gzip.compress(data, mtime=0)), key=len)


def _encoded(encoding: str, data: bytes) -> str:
    return f'  encoding: {encoding}\n  content: "{base64.b64encode(data).decode()}"'


def _script(name: str) -> str:
    """Return a script without its comment lines, except those that shellcheck reads."""
    text = (Path(__file__).parent / name).read_text()
    return re.sub(r"(?m)^ *# (?!shellcheck ).*\n", "", text)
