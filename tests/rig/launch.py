"""Runs a command against the stand-in. `scripts/rig` starts this in the rig's namespaces."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import platformdirs

from tests.rig import tools
from tests.rig.google.server import serve

ROOT = Path(__file__).parent.parent.parent
_HIDDEN = (
    "GOOGLE_",
    "GCLOUD_",
    "CLOUDSDK_",
    "GPU_TUI_",
    "XDG_",
    "PULUMI_",
    "SSH_AUTH",
    "PYTHONPATH",
)


def google_variables(url):
    """Return the variables that send the provider's calls, and gpu-tui's own, to the stand-in."""
    endpoints = {
        "COMPUTE": "compute.googleapis.com/compute/v1",
        "CONTAINER": "container.googleapis.com/v1",
        "IAM": "iam.googleapis.com/v1",
        "IAM_BETA": "iam.googleapis.com/v1",
        "RESOURCE_MANAGER": "cloudresourcemanager.googleapis.com/v1",
    }
    return {
        **{f"GOOGLE_{api}_CUSTOM_ENDPOINT": f"{url}/{path}/" for api, path in endpoints.items()},
        "GPU_TUI_GCP_API": url,
        # With a token the provider looks for no other credentials, nor for a metadata server.
        "GOOGLE_OAUTH_ACCESS_TOKEN": "not-a-real-token",
        "GCE_METADATA_HOST": url.removeprefix("http://"),
        "HTTPS_PROXY": url,  # which refuses at once what would else be retried for minutes
        "NO_PROXY": "127.0.0.1,localhost",
    }


def adapter_command():
    adapter = [sys.executable, "-P", Path(__file__).with_name("plugin.py")]
    return list(map(str, [*adapter, tools.BRIDGE, tools.PROVIDER, version("pulumi-gcp")]))


def install_plugin(home, port=None):
    """Put our adapter where the engine looks for pulumi-resource-gcp.

    With a `port`, the engine is sent to one that is already running there.
    """
    folder = home / "cache" / "pulumi" / "plugins" / f"resource-gcp-v{version('pulumi-gcp')}"
    folder.mkdir(parents=True, exist_ok=True)
    start = f'exec {shlex.join(adapter_command())} "$@"'
    script = folder / "pulumi-resource-gcp"
    script.write_text(f"#!/bin/sh\n{f'echo {port}; exec sleep infinity' if port else start}\n")
    script.chmod(0o755)


def make_ssh_key(user_folder):
    (user_folder / ".ssh").mkdir(mode=0o700, parents=True)
    key = user_folder / ".ssh" / "id_ed25519"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)


def require_no_network():
    if [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        raise RuntimeError("The rig runs only where loopback is the one network: use scripts/rig.")


def _is_up(interface):
    listed = subprocess.run(
        ["ip", "-o", "link", "show", "up", "dev", interface], capture_output=True
    )
    return bool(listed.stdout)


def main(scratch, command):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    require_no_network()
    server = serve()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, home = f"http://127.0.0.1:{server.server_port}", scratch / "home"
    install_plugin(home)
    (home / "profiles").mkdir()
    make_ssh_key(scratch / "user")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(_HIDDEN) or name.lower().endswith("_proxy"))
    }
    own = {
        "RIG_URL": url,
        "RIG_CACHE": tools.CACHE,
        "GOOGLE_PROJECT": "rig-project",
        "GPU_TUI_HOME": home,
        "HOME": scratch / "user",
        "XDG_DATA_HOME": platformdirs.user_data_path(),  # where the engine is
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for the command
    environment = kept | google_variables(url) | {name: str(value) for name, value in own.items()}
    try:
        return subprocess.run(command, env=environment).returncode
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
