"""The key that runs one shell line on many nodes."""

import re
from collections.abc import Sequence

from gpu_tui.base.errors import UsageError
from gpu_tui.base.text import pluralize
from gpu_tui.fleets.overview import Fleet
from gpu_tui.operations.access import deployed_spec, login
from gpu_tui.ui import terminal
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.dialogs import Prompt
from gpu_tui.ui.live.node_view import short_name


def _remote_line(typed: str) -> list[str]:
    """Return `exec`'s arguments. The line stays one argument, so the node's shell reads it."""
    line = re.sub(r"^--detach(\s+--)?(\s+|$)", "", typed)
    if not line:
        raise UsageError("There is no command to run.")
    return ["--", line] if line == typed else ["--detach", "--", line]


async def run_on_nodes(app: BaseApp, fleet: Fleet, names: Sequence[str] = ()) -> None:
    """Ask for a line, and run it on the named nodes, or else on all."""
    login(app.home, deployed_spec(fleet))
    text = "A shell command for each node. Start with --detach to leave it running."
    if names:
        text += f"\nOn: {', '.join(map(short_name, names))}"
    which = pluralize(len(names), "selected node") if names else "all"
    prompt = Prompt(f"Run on {which} of {fleet.name}", text, _remote_line, "nvidia-smi")
    if arguments := await app.push_screen_wait(prompt):
        options = (f"--node={name}" for name in names)
        terminal.run_command(app, "exec", fleet.name, *options, *arguments)
