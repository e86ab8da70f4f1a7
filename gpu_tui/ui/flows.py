"""What each of a fleet's keys does: ask for what is missing, then open a screen or a command."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import get_args

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError, UsageError
from gpu_tui.base.files import write_atomically
from gpu_tui.fleets import saved
from gpu_tui.fleets.history import finishing_action
from gpu_tui.fleets.journal import journals
from gpu_tui.fleets.links import BrokenLink
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.model.actions import TRAITS, ActionName
from gpu_tui.operations import cancel as cancelling
from gpu_tui.operations.access import deployed_spec, login
from gpu_tui.operations.messages import Request
from gpu_tui.operations.requests import recovery_comes_first, request_for, scale_request
from gpu_tui.planning.candidates import is_a_search
from gpu_tui.profiles.values import duration
from gpu_tui.ui import terminal
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.dialogs import Prompt, Reader, confirmed
from gpu_tui.ui.exec_flow import run_on_nodes
from gpu_tui.ui.export_flow import export
from gpu_tui.ui.screens.deploy import DeployPage
from gpu_tui.ui.screens.fleet import FleetPage
from gpu_tui.ui.screens.review import ReviewPage
from gpu_tui.watch.alarms import extension


async def review(action: ActionName, app: BaseApp, fleet: Fleet) -> None:
    then = ""
    if recovery_comes_first(fleet) and not TRAITS[action].recovers:
        app.tell(f"An operation on {fleet.name} was interrupted, so it must be recovered first.")
        action, then = "recover", action
    await app.push_screen(ReviewPage(fleet, request_for(app.home, fleet, action), then))


async def inspect(app: BaseApp, fleet: Fleet) -> None:
    await app.switch_screen(FleetPage(fleet.name))


async def stop_or_start(app: BaseApp, fleet: Fleet) -> None:
    """Choose by the nodes' states, since the last stop or start may have failed."""
    any_runs = any(not node.is_released for node in fleet.record.nodes)
    await review("stop" if any_runs else "start", app, fleet)


async def retry(app: BaseApp, fleet: Fleet) -> None:
    await review(finishing_action(FleetFolder(app.home, fleet.name), fleet.spec), app, fleet)


async def scale(app: BaseApp, fleet: Fleet) -> None:
    def sized(text: str) -> Request:
        found = re.fullmatch(r"(\d{1,6})(?:\s*(?:-|–|to)\s*(\d{1,6}))?", text)
        if not found:
            raise UsageError("Give a count such as 4, or bounds such as 1-10.")
        first, most = int(found[1]), found[2]
        size = (None, first, int(most)) if most else (first, None, None)
        if most and spec.kind == "instances":
            raise UsageError("Instances do not autoscale.", "Give a count such as 4.")
        if not (size[0] or size[2]):
            raise UsageError("A fleet's maximum must be at least one node.", "Destroy it instead.")
        return scale_request(app.home, fleet, *size)

    spec = deployed_spec(fleet)
    text = "How many nodes?"
    if spec.kind != "instances":
        text += " For autoscaling, give bounds: 1-10."
    prompt = Prompt(f"Scale {fleet.name}", text, sized, spec.size.replace("–", "-"))
    if request := await app.push_screen_wait(prompt):
        await app.push_screen(ReviewPage(fleet, request))


async def extend(app: BaseApp, fleet: Fleet) -> None:
    if not fleet.record.deadline:
        raise GpuTuiError(f"{fleet.name} has no deadline to extend.")
    prompt = Prompt(f"Extend {fleet.name}", "How much more time?", duration, "1h")
    if seconds := await app.push_screen_wait(prompt):
        seconds = extension(fleet.record, seconds, app.home.now())
        request = replace(request_for(app.home, fleet, "extend"), seconds=seconds)
        await app.push_screen(ReviewPage(fleet, request))


async def cancel(app: BaseApp, fleet: Fleet) -> None:
    folder = FleetFolder(app.home, fleet.name)
    at_once = cancelling.is_cancelling(folder)
    gently = f"Cancel the operation on {fleet.name}? Steps that are running will finish."
    if fleet.record.is_searching and fleet.spec and is_a_search(fleet.spec.written):
        gently = f"Cancel the search for {fleet.name}? What its attempt has made will be deleted."
    question = f"{cancelling.STOPPING_AT_ONCE} Stop at once?" if at_once else gently
    if await confirmed(app, question):
        cancelling.cancel(folder, at_once=at_once)


async def logs(app: BaseApp, fleet: Fleet) -> None:
    if not (found := journals(FleetFolder(app.home, fleet.name))):
        raise GpuTuiError(f"No operation on {fleet.name} has run from this computer.")
    await app.push_screen(DeployPage(fleet.name, found[-1]))


async def edit(app: BaseApp, fleet: Fleet) -> None:
    from gpu_tui.ui.screens.editor import EditorPage

    try:
        page = EditorPage(fleet, saved.text_of(fleet))
    except BrokenLink:
        raise
    except UsageError as error:
        if await confirmed(app, f"{error}\n\nA form cannot show that. Open $EDITOR?"):
            await edit_as_text(app, fleet)
    else:
        await app.push_screen(page)


async def edit_as_text(app: BaseApp, fleet: Fleet) -> None:
    path = fleet.path or saved.saved_path(app.fleets, fleet.name)
    if fleet.linked_to and fleet.profile_problem and not path.is_file():
        raise fleet.profile_problem  # an editor would start an empty file where it once was
    if not fleet.path:
        write_atomically(path, saved.text_of(fleet))
    while True:
        terminal.edit_file(app, path)
        try:
            edited = app.fleets.find(str(path))
            saved.require_profile(edited)
        except UsageError as error:
            if not await confirmed(app, f"{error}\n\nEdit it again?"):
                return
        else:
            break
    if edited.name != fleet.name and fleet.record.live_spec:
        warning = f"The profile is now that of {edited.name}, and {fleet.name} is still deployed."
        await app.push_screen(Reader.of(Failure(warning, "It stays in the list until destroyed.")))
    elif edited.has_unapplied_edits:
        app.tell("Saved, and not yet applied: u reviews the change.")


async def duplicate(app: BaseApp, fleet: Fleet) -> None:
    copy = partial(saved.duplicate, app.fleets, fleet)
    text = "The copy's name:"
    if fleet.linked_to:
        text = f"The copy is saved with your other profiles, and is not linked.\n{text}"
    prompt = Prompt(f"Duplicate {fleet.name}", text, copy, f"{fleet.name}-copy")
    if path := await app.push_screen_wait(prompt):
        await app.reload(select=path.stem)


async def rename(app: BaseApp, fleet: Fleet) -> None:
    move = partial(saved.rename, app.fleets, fleet)
    text = "The new name:"
    if fleet.linked_to:
        text = f"This sets `name` in {fleet.linked_to}.\n{text}"
    prompt = Prompt(f"Rename {fleet.name}", text, move, fleet.name)
    if path := await app.push_screen_wait(prompt):
        await app.reload(select=path.stem)


async def delete_profile(app: BaseApp, fleet: Fleet) -> None:
    if not fleet.path:
        raise GpuTuiError(f"{fleet.name} has no profile on this computer.")
    stays = " The fleet stays deployed, billing and in this list." if fleet.record.live_spec else ""
    shared = " The sandbox and real fleets share their profiles." if app.home.sandbox else ""
    question = f"Delete {fleet.path}?"
    if fleet.linked_to:
        question = f"Unlink {fleet.name} from {fleet.linked_to}? That file is not touched."
    if await confirmed(app, f"{question}{stays}{shared}"):
        saved.delete(app.home, fleet)


async def _complete_and_run(app: BaseApp, title: str, text: str, value: str, *words: str) -> None:
    """Ask for the rest of a command's line, and give it to this computer's shell."""
    command = app.home.command(" ".join(words))
    text = f"{text}Your shell on this computer runs the line. It starts:\n{command}"
    if rest := await app.push_screen_wait(Prompt(title, text, str, value)):
        terminal.run_typed(app, *words, rest=rest)


async def copy_files(app: BaseApp, fleet: Fleet) -> None:
    login(app.home, deployed_spec(fleet))
    text = f"From and to. {fleet.name}:PATH is all nodes, {fleet.name}/0:PATH the first.\n"
    await _complete_and_run(app, "Copy files", text, f"data/ {fleet.name}:data/", "cp")


async def pulumi(app: BaseApp, fleet: Fleet) -> None:
    title = f"Pulumi on {fleet.name}"
    await _complete_and_run(app, title, "", "stack", "pulumi", fleet.name, "--")


async def new_job(app: BaseApp, fleet: Fleet) -> None:
    from gpu_tui.ui import job_flows

    await job_flows.new_job(app, fleet)


async def open_job(app: BaseApp, fleet: Fleet) -> None:
    from gpu_tui.ui import job_flows

    await job_flows.open_job(app, fleet)


FLOWS: dict[str, Callable[[BaseApp, Fleet], Awaitable[None]]] = {
    **{action: partial(review, action) for action in get_args(ActionName)},
    "scale": scale, "extend": extend,  # these two ask something before their review
    "stop_or_start": stop_or_start, "retry": retry, "cancel": cancel, "logs": logs,
    "inspect": inspect, "edit": edit, "edit_as_text": edit_as_text, "duplicate": duplicate,
    "rename": rename, "delete_profile": delete_profile, "export": export,
    "run_everywhere": run_on_nodes, "copy_files": copy_files, "pulumi": pulumi,
    "new_job": new_job, "open_job": open_job,
}  # fmt: skip
