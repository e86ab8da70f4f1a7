"""The programs and documents that the rig is made of. Run this to put them in the cache."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from gpu_tui.base.files import locked

BRIDGE_VERSION = "3.120.0"
PROVIDER_VERSION = "7.33.0"
DISCOVERY_VERSION = "2.204.1"  # of google-api-python-client, which ships Google's documents
_BRIDGE_MODULE = "github.com/pulumi/pulumi-terraform-bridge/v3"
_SDK_FORK = "github.com/pulumi/terraform-plugin-sdk/v2 v2.0.0-20250923233607-7f1981c8674a"

CACHE = Path(os.environ.get("RIG_CACHE") or platformdirs.user_cache_path("gpu-tui-rig"))
BRIDGE = CACHE / f"bridge-{BRIDGE_VERSION}" / "dynamic-bridge"
PROVIDER = CACHE / f"provider-{PROVIDER_VERSION}" / "terraform-provider-google"
DISCOVERY = CACHE / f"discovery-{DISCOVERY_VERSION}" / "documents"


def build_bridge(scratch):
    (scratch / "go.mod").write_text(
        f"module rig\ngo 1.24\nrequire {_BRIDGE_MODULE} v{BRIDGE_VERSION}\n"
        f"replace github.com/hashicorp/terraform-plugin-sdk/v2 => {_SDK_FORK}\n"
    )
    unoptimised = "-gcflags=all=-N -l"  # which builds in about half the time
    command = ["go", "build", "-mod=mod", unoptimised, "-ldflags=-s -w", "-o", "bridge"]
    subprocess.run([*command, f"{_BRIDGE_MODULE}/dynamic"], cwd=scratch, check=True)
    return scratch / "bridge"


def fetch_provider(scratch):
    command = ["micromamba", "create", "--quiet", "--yes", "--always-copy", "--override-channels"]
    package = f"terraform-provider-google={PROVIDER_VERSION}"
    subprocess.run([*command, "-c", "conda-forge", "-p", scratch / "conda", package], check=True)
    found = (path for path in scratch.rglob("terraform-provider-google*") if path.is_file())
    return max(found, key=lambda path: path.lstat().st_size)


def fetch_discovery(scratch):
    command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--target"]
    package = f"google-api-python-client=={DISCOVERY_VERSION}"
    subprocess.run([*command, scratch, "--python", sys.executable, package], check=True)
    return scratch / "googleapiclient" / "discovery_cache" / "documents"


def install_missing():
    """Each tool appears whole or not at all."""
    sources = {DISCOVERY: fetch_discovery, PROVIDER: fetch_provider, BRIDGE: build_bridge}
    with locked(CACHE / "lock"):
        for target, make in sources.items():
            if not target.exists():
                print(f"Installing {target.parent.name} for the rig, once", file=sys.stderr)
                target.parent.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                    make(Path(scratch)).replace(target)


if __name__ == "__main__":
    install_missing()
