"""The list of commands, and the options that all of them take."""

import gc
import io
from importlib import import_module
from itertools import dropwhile
from typing import Any

import click

from gpu_tui import __version__
from gpu_tui.base.paths import Home
from gpu_tui.cli.output import print_err

_OBJECTS_PER_COLLECTION = 50_000  # more than a quick command makes
# A command's module loads only when it is used.
_SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Plan": {"offers": ("offers",), "plan": ("validate", "plan")},
    "Deploy": {
        "up": ("up",),
        "preview": ("preview",),
        "lifecycle": ("scale", "stop", "start", "park", "refresh", "destroy"),
        "recover": ("cancel", "recover"),
    },
    "Nodes": {"lifecycle": ("reboot", "replace", "remove")},
    "Monitor": {"listing": ("list", "logs", "replay"), "status": ("status", "boot-log")},
    "Jobs": {"run": ("run",), "jobs": ("jobs", "job")},
    "Access": {"access": ("ssh", "exec", "cp", "export", "pulumi")},
    "Cost and limits": {"money": ("cost", "extend", "watch"), "scan": ("scan",)},
    "Setup": {"setup": ("setup", "doctor"), "sandbox": ("sandbox",)},
}
_MODULES = {
    name: module
    for section in _SECTIONS.values()
    for module, names in section.items()
    for name in names
}
_WORDS = f"{__name__}.words"  # in a context's `meta`: the command's name, and all that follows


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        defined = vars(import_module(f"{__package__}.{_MODULES[cmd_name]}")).values()
        return next(c for c in defined if isinstance(c, click.Command) and c.name == cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_WORDS] = list(dropwhile(lambda word: word.startswith("-"), args))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if "--json" in (words := ctx.meta[_WORDS]):
            from gpu_tui.cli.result import action_to_report, reported_as_json

            if action := action_to_report(self, ctx, words):
                with reported_as_json(action):
                    return super().invoke(ctx)
        return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            commands = (self.get_command(ctx, name) for names in section.values() for name in names)
            rows = [(c.name or "", c.get_short_help_str(66)) for c in commands if c]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    "gpu-tui",
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--sandbox", is_flag=True, help="Use a simulated cloud: no account, no bill.")
@click.option("--read-only", is_flag=True, help="View only: refuse every change.")
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def main(context: click.Context, sandbox: bool, read_only: bool) -> None:
    """Choose a GPU fleet, see its price, and watch Pulumi deploy it.

    With no command, opens the app. A fleet is a set of GPU machines (nodes), described by a TOML
    file (its profile). FLEET is a profile's path, or the name of a saved or deployed fleet.

    \b
    Examples:
      gpu-tui --sandbox
      gpu-tui up trainers.toml
    """
    home = context.obj = Home.locate(sandbox or context.invoked_subcommand == "sandbox")
    if context.invoked_subcommand:
        from gpu_tui.cli.common import check_watcher

        gc.freeze()  # what start-up made stays, so collections need not walk it
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        check_watcher(home, context.invoked_subcommand)
    else:
        raise click.UsageError("The app needs a terminal. Without one, give a command.")


def run_command() -> object:
    """Run the command in `sys.argv`, and return its exit status, if it has one."""
    try:
        return main.main(prog_name="gpu-tui", standalone_mode=False)
    except click.ClickException as error:
        error.show(usage := io.StringIO())  # it quotes arguments, which may hold anything
        print_err(usage.getvalue().rstrip("\n"))
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
