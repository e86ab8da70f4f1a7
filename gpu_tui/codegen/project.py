"""The files of a stand-alone Pulumi project that deploys a copy of a fleet."""

import base64
import json
from collections.abc import Callable
from importlib.metadata import version

from msgspec import Struct

from gpu_tui.base.masking import lines_with_secrets
from gpu_tui.base.text import pluralize, printable
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.codegen import boot
from gpu_tui.codegen.parameters import copy_name, key_names, parameterized
from gpu_tui.codegen.readme import readme
from gpu_tui.codegen.source import program_source
from gpu_tui.codegen.syntax import Code
from gpu_tui.codegen.trace import Trace
from gpu_tui.model.spec import Spec

_PULUMI_YAML = """\
name: {name}
description: {description}
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
"""
_SCRIPT_KEY = "startup_script"
_HELPERS = {
    "read": """\
def read(name: str) -> str:
    return (Path(__file__).parent / name).read_bytes().decode()""",
    "to_base64": """\
def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()""",
}


class Project(Struct, frozen=True):
    files: dict[str, str]
    warnings: list[str]


def project_for(spec: Spec, scrub: Callable[[str], str]) -> Project:
    """Return the project. `scrub` hides the secrets that this computer is known to hold."""
    cloud, name = cloud_of(spec), copy_name(spec)
    boot_files = boot.boot_files(spec.user_data, key_names(spec), cloud.max_user_data)
    suspects = lines_with_secrets(boot_files.script, scrub)
    exported, parameters = parameterized(spec)
    encoded = Code("user_data.apply(to_base64)" if suspects else "to_base64(user_data)")
    known = {base64.b64encode(spec.user_data.encode()).decode(): encoded} if spec.user_data else {}
    trace = Trace(exported, known)
    definitions = _HELPERS | _user_data(spec, boot_files, is_secret=bool(suspects))
    secrets = trace.secrets | ({_SCRIPT_KEY: "Your startup script"} if suspects else {})
    title = printable(f"{cloud.title}{spec.summary.removeprefix(cloud.name)}.")
    description = json.dumps(title, ensure_ascii=False)
    packages = ("pulumi", f"pulumi-{trace.package}")
    files = {
        "__main__.py": program_source(title, trace, parameters.constants, definitions),
        boot.CLOUD_INIT: boot_files.cloud_init,
        boot.STARTUP_SCRIPT: "" if suspects else boot_files.script,
        "Pulumi.yaml": _PULUMI_YAML.format(name=name, description=description),
        "requirements.txt": "".join(f"{each}=={version(each)}\n" for each in packages),
        ".gitignore": "venv/\n__pycache__/\n",
    }
    files = {path: text for path, text in files.items() if text}
    files["README.md"] = readme(
        spec, title, list(files), parameters.required, secrets, trace.settings
    )
    warnings = []
    if suspects:
        warnings.append(
            f"The startup script was left out: {pluralize(len(suspects), 'line')} of it may hold "
            f"a secret. Give it with `pulumi config set --secret {_SCRIPT_KEY} < FILE`."
        )
    elif boot_files.script:
        warnings.append(
            f"{boot.STARTUP_SCRIPT} is your own script. Check it for secrets before you share it."
        )
    if trace.settings:
        warnings.append("Its firewall guards no node until you take the README's second step.")
    return Project(files, warnings)


def _user_data(spec: Spec, files: boot.BootFiles, *, is_secret: bool) -> dict[str, str]:
    """Return the definitions that put the cloud-init document together."""
    document = f'read("{boot.CLOUD_INIT}")'
    values = {f"@{name}@": name for name in key_names(spec) if f"@{name}@" in files.cloud_init}
    if files.script:
        values[boot.SCRIPT_PLACEHOLDER] = "to_base64(startup_script)"
    if not values:
        return {"user_data": f"user_data = {document}"}
    *earlier, last = (f'text.replace("{mark}", {value})' for mark, value in values.items())
    function = [
        f"def cloud_init({'startup_script: str' if files.script else ''}) -> str:",
        f"    text = {document}",
        *(f"    text = {each}" for each in earlier),
        f"    return {last}",
    ]
    script = f'read("{boot.STARTUP_SCRIPT}")' if files.script else ""
    secret = f'config.require_secret("{_SCRIPT_KEY}").apply(cloud_init)'
    value = secret if is_secret else f"cloud_init({script})"
    return {"cloud_init": "\n".join(function), "user_data": f"user_data = {value}"}
