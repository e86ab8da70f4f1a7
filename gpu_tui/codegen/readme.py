"""The README of an exported project."""

from collections.abc import Iterator
from textwrap import fill

from msgspec.structs import replace

from gpu_tui.base.text import format_duration, hourly_price, printable
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.codegen.boot import CLOUD_INIT, STARTUP_SCRIPT
from gpu_tui.codegen.parameters import copy_name, node_count
from gpu_tui.model.spec import Spec

_LOGINS = {
    "gcp": "gcloud auth application-default login",
    "linode": "export LINODE_TOKEN=...",
    "ovh": "export OVH_ENDPOINT=ovh-eu OVH_APPLICATION_KEY=... OVH_APPLICATION_SECRET=... "
    "OVH_CONSUMER_KEY=...",
}
_FILES = {
    "__main__.py": "The resources. Check that the other arguments suit a constant that you change",
    CLOUD_INIT: "What a node does on first boot: it installs NVIDIA's driver and Docker",
    STARTUP_SCRIPT: "Your own script, which runs once after that, as root",
}
_CONFIG_HINT = "`pulumi config set` asks for the value, or reads it from `< FILE`."
_SECOND_STEPS = {
    "node_ids": """\
LKE makes its nodes outside the firewall. Put them behind it after `pulumi up`, and again whenever
the pool has new nodes:

```sh
linode-cli lke clusters-list
linode-cli lke pools-list CLUSTER_ID --json    # each node's instance_id
pulumi config set node_ids '[123, 456]'
pulumi up
```"""
}


def readme(
    spec: Spec,
    title: str,
    files: list[str],
    required: dict[str, str],
    secrets: dict[str, str],
    later: list[str],
) -> str:
    """Return the text. `required`, `secrets` and `later` are the configuration's keys."""
    cloud = cloud_of(spec)
    cost = replace(cloud.cost(replace(spec, parked=False)), stopped=False)
    if spec.slots:
        cost = replace(cost, fewest=node_count(spec), most=node_count(spec))
    commands = [
        _LOGINS[cloud.name],
        "pulumi login --local    # or any other backend",
        "pulumi install",
        "pulumi stack init dev",
        *(f"pulumi config set {key}    # {_comment(what)}" for key, what in required.items()),
        *(f"pulumi config set --secret {key}    # {_comment(w)}" for key, w in secrets.items()),
        "pulumi up",
        "pulumi stack output",
        "pulumi destroy    # deletes everything, data disks too",
    ]
    listed = (f"| `{path}` | {_FILES[path]} |" for path in files if path in _FILES)
    about = "" if cost.max_hourly is None else "about "
    parts = [
        f"# {copy_name(spec)}",
        _paragraph(
            f"{title} It costs {about}{hourly_price(cost.per_hour())}, at "
            f"the prices of {spec.price_date}, **until you destroy it**."
        ),
        _paragraph(
            f"This project was exported from the gpu-tui fleet `{spec.name}`, and does not need "
            f"gpu-tui. It makes new resources, whose names start with `{copy_name(spec)}`, with "
            "empty disks. It takes over nothing: if that fleet is up, both bill."
        ),
        "## Run it",
        "You need [Pulumi's CLI](https://www.pulumi.com/docs/install/) and Python 3.11 or later.",
        "\n".join(["```sh", *commands, "```"]),
        *([_CONFIG_HINT] if required or secrets else []),
        *(_SECOND_STEPS[key] for key in later),
        *map(printable, cloud.last_steps(spec)),
        _paragraph(
            "For a second stack in the same account, run `pulumi config set name NAME` before its "
            "first `up`, with at most 23 lower-case letters, digits and dashes."
        ),
        "\n".join(["| File | Holds |", "|---|---|", *listed]),
        "## What it does not do",
        "\n".join(_paragraph(f"- {each}", "  ") for each in _left_out(spec)),
    ]
    return "\n\n".join(parts) + "\n"


def _left_out(spec: Spec) -> Iterator[str]:
    expiry = spec.profile.limits.expires_after
    yield (
        "**Expire.** It has no expiry, idle limit or spending cap."
        + (f" The fleet's expiry of {format_duration(expiry)} does not apply." if expiry else "")
    )
    yield "**Repair.** Nothing checks the GPUs, and only the cloud's own groups bring back a node."
    yield f"**Search.** If {spec.location} is out of stock, `pulumi up` fails and tries no other."
    if spec.watcher_scales:
        yield "**Autoscale.** gpu-tui did that for this group. Here its size is `NODE_COUNT`."
    if spec.pricing == "flex-start":
        yield "**Outlive its run.** Google deletes flex-start nodes at `max_run_duration`."
    yield "**Guard your data.** Pulumi does not ask again before it deletes a disk."


def _paragraph(text: str, indent: str = "") -> str:
    return fill(printable(text), 100, subsequent_indent=indent, break_on_hyphens=False)


def _comment(text: str) -> str:
    """Return text that stays inert on one line, even in a shell that knows no comments."""
    return "".join(each if each.isalnum() or each in " ._-" else "_" for each in text)[:80]
