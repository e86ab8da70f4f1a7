"""What scripts and running machines rely on, as data that two releases can be compared by."""

import json

import click

from gpu_tui.cli.commands import main
from gpu_tui.clouds.registry import clouds
from gpu_tui.fleets.journal import journals
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.profiles.config import Config
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import keys

# Their keys are data, such as months, or the provider's own.
_OPEN_TABLES = ("months", "inputs")


def commands(command=main, path="gpu-tui"):
    """Return each command's arguments, flags and allowed values, by the words that run it."""
    context = click.Context(command)
    found = {path: [fact for each in command.get_params(context) for fact in _facts(each, command)]}
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def _facts(parameter, command):
    if isinstance(parameter, click.Argument):
        position = [p for p in command.params if isinstance(p, click.Argument)].index(parameter)
        names = [f"argument {position + 1}{'...' if parameter.nargs < 0 else ''}"]
    else:
        names = [name if parameter.is_flag else f"{name} VALUE" for name in parameter.opts]
    yield from names
    yield from (f"{names[0]} = {choice}" for choice in getattr(parameter.type, "choices", ()))
    if parameter.required:
        yield f"needs {names[0]}"


def profile_keys():
    """Return every key of a profile and of config.toml."""
    tables = [(Profile, ""), (Config, "config:")]
    tables += [(cloud.settings, f"{cloud.name}.") for cloud in clouds().values()]
    found = [pair for model, prefix in tables for pair in keys(model, prefix)]
    rows = [pair for name, key in found if key.rows for pair in keys(key.rows, f"{name}[].")]
    return [name for name, _ in found + rows]


def json_keys(user):
    """Return the paths of all keys that each `--json` prints, in a saved release's home."""
    journal = journals(FleetFolder(user.home, "gcp-instances-plain"))[0]
    asked = {
        "offers": [],
        "plan": ["gcp-instances-plain"],
        "preview": ["never-deployed"],
        "list": [],
        "status": ["gcp-instances-plain"],
        "replay": [journal],
        "cost": [],
        "sandbox ls": [],
        "jobs": [],
    }
    return {
        command: sorted(set(_paths(user.json("--read-only", *command.split(), *arguments))))
        for command, arguments in asked.items()
    }


def _paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(_OPEN_TABLES):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")


def urns(user):
    """Return the URNs in each fleet's state, without those of providers, which hold a version."""
    found = {}
    for stack in sorted(user.home.data.glob("**/.pulumi/stacks/*/*.json")):
        latest = json.loads(stack.read_text())["checkpoint"].get("latest") or {}
        every = (resource["urn"] for resource in latest.get("resources") or ())
        found[stack.stem] = sorted(urn for urn in every if "pulumi:providers:" not in urn)
    return found
