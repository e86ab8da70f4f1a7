"""The export key: a fleet as text for another tool, or as a Pulumi project in a folder."""

import asyncio
import subprocess

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.codegen.folder import empty_folder
from gpu_tui.fleets.overview import Fleet
from gpu_tui.nodes.names import EXPORT_FORMATS, PROJECT_FORMAT
from gpu_tui.operations.access import deployed_spec, exported
from gpu_tui.operations.observe import list_nodes
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.dialogs import Chooser, Prompt, Reader
from gpu_tui.ui.terminal import own_command
from gpu_tui.ui.widgets.table import Column, Row


async def export(app: BaseApp, fleet: Fleet) -> None:
    """Ask for a format, and export. A fleet that is not deployed has only the project."""
    form: str | None = PROJECT_FORMAT
    if fleet.record.live_spec:
        rows = [Row(each, [each]) for each in (*EXPORT_FORMATS, PROJECT_FORMAT)]
        form = await app.push_screen_wait(Chooser(f"Export {fleet.name}", [Column("As")], rows))
    if form == PROJECT_FORMAT:
        await _write_project(app, fleet)
    elif form:
        await _show_text(app, fleet, form)


async def _show_text(app: BaseApp, fleet: Fleet, form: str) -> None:
    spec = deployed_spec(fleet)
    inventory = await list_nodes(app.home, fleet.record)
    if inventory.problem:
        app.tell(inventory.problem, "warning")
    text = await exported(app.home, spec, inventory.nodes, form)
    command = app.home.command(f"export {fleet.name} --as {form}")
    await app.push_screen(Reader.text(command, text))


async def _write_project(app: BaseApp, fleet: Fleet) -> None:
    """Ask for a folder, and run the command there, since Pulumi must not load in this process."""
    title, text = f"Export {fleet.name} as a Pulumi project", "A new or empty folder for it."
    folder = await app.push_screen_wait(Prompt(title, text, empty_folder, f"{fleet.name}-pulumi"))
    if not folder:
        return
    app.tell(f"Exporting {fleet.name}…")
    words = ["export", fleet.name, "--as", PROJECT_FORMAT, f"--to={folder.absolute()}"]
    command = own_command(app, ["--read-only", *words])
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    report, remarks = (
        each.decode(errors="replace").strip() for each in await process.communicate()
    )
    if process.returncode:
        raise GpuTuiError(remarks or f"The export ended with status {process.returncode}.")
    await app.push_screen(Reader.text(f"Exported {fleet.name}", f"{report}\n\n{remarks}".strip()))
