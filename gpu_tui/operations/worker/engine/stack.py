"""One fleet's stack, through the Automation API."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from pulumi import automation

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import private_folder, write_atomically
from gpu_tui.base.properties import reveal
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.program import Existing, Stop, program_for
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.progress import urn_name
from gpu_tui.fleets.record import Clock, FleetFolder
from gpu_tui.model.backstop import Backstop
from gpu_tui.model.spec import FLEET_COMPONENT, Spec
from gpu_tui.operations.environment import PROJECT, local_state
from gpu_tui.operations.worker.engine import diagnosis, files
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.engine.sdk import Event, LeanStack, Sink
from gpu_tui.operations.worker.engine.snapshot import Snapshot

KEPT_BACKUPS = 20
_OPTIONS: dict[str, Any] = {"color": "never", "parallel": 32, "suppress_progress": True}


def workspace(
    runner: Runner, folder: Path, backend: str | None, stack: str = ""
) -> automation.LocalWorkspace:
    files.write_project(folder)
    files.repair(runner.home, backend, stack)
    if not backend:
        private_folder(local_state(runner.home))
    return automation.LocalWorkspace(
        work_dir=str(folder), env_vars=runner.environment(backend), pulumi_command=runner
    )


class FleetStack:
    def __init__(self, runner: Runner, folder: FleetFolder, backend: str | None) -> None:
        self.runner = runner
        self.folder = folder
        self.backend = backend
        self.cloud: Cloud | None = None  # whose errors to expect
        self.existing = Existing()
        self.replaces: list[str] = []  # URNs that a deployment replaces, whatever its provider says
        self.refreshes = False  # whether a deployment refreshes the state first
        self.wait_for_sdk: Callable[[], None] = lambda: None
        self.workspace = workspace(runner, folder.work, backend, folder.name)
        self._stack = LeanStack(folder.name, self.workspace)
        self._local_file = files.state_file(folder)
        self._settings = folder.work / f"Pulumi.{folder.name}.yaml"
        self._plan = str(runner.scratch / "plan.json")
        self._planned: dict[str, Any] = {}
        self._errors: list[str] = []

    def use_cloud(self, spec: Spec) -> None:
        """Expect the errors of the spec's cloud, and give its provider the fleet's project."""
        self.cloud = cloud_of(spec)
        if self.cloud.project_variables:
            variables = dict(self.workspace.env_vars or {})
            self.workspace.env_vars = variables | {self.cloud.project_variables[0]: spec.project}

    @contextmanager
    def diagnosed(self) -> Iterator[None]:
        self._errors = []
        try:
            yield
        except automation.CommandError as error:
            raise diagnosis.diagnose(self.folder, self.cloud, self._errors, str(error)) from error

    def last_update_succeeded(self) -> bool:
        with self.diagnosed():
            history = self._stack.history(page_size=20, show_secrets=False)
        changes = [update for update in history if update.kind != "refresh"]
        return bool(changes) and changes[0].result == "succeeded"

    def _run(self, operation: Callable[..., object], sink: Sink, **options: Any) -> None:
        def on_event(event: Event) -> None:
            self.runner.allow_interrupts()
            if diagnostic := event.get("diagnosticEvent"):
                diagnostic["message"] = self.runner.scrub(diagnostic.get("message", ""))
                if diagnostic.get("severity") == "error":
                    self._errors.append(diagnostic["message"])
            if not self.backend:
                files.save_if_valid(self.folder)
            sink(event)

        self.runner.check_cancelled()
        self._stack.sink = on_event
        with self.diagnosed():
            operation(on_event=lambda event: None, **_OPTIONS, **options)
        self.runner.check_cancelled()  # cancelled among its deletions, the engine claims success

    def _events(self, preview: Callable[..., object], **options: Any) -> list[Event]:
        events: list[Event] = []
        self._run(preview, events.append, **options)
        return events

    def urn(self, token: str, name: str) -> str:
        return f"urn:pulumi:{self.folder.name}::{PROJECT}::{FLEET_COMPONENT}${token}::{name}"

    @property
    def _component(self) -> str:
        return f"urn:pulumi:{self.folder.name}::{PROJECT}::{FLEET_COMPONENT}::fleet"

    def preview(
        self, spec: Spec, *, only: list[str] | None = None, without: Sequence[str] = ()
    ) -> list[Event]:
        """Preview an update of the stored spec and of `only` these URNs, or else of all."""
        scope: dict[str, Any] = {"exclude": list(without)} if without else {}
        if only is not None:
            # As patterns, since the engine refuses a URN that its own refresh has just dropped.
            scope["target"] = [self._component, *(urn.replace("urn", "*", 1) for urn in only)]
        existing = replace(self.existing, remade=tuple(map(urn_name, self.replaces)))
        return self._preview(program=program_for(spec, existing), replace=self.replaces, **scope)

    def preview_stop(self, spec: Spec, nodes: list[str], stop: Stop) -> list[Event]:
        """Preview a stop. Only these URNs and the stored spec can change, in the next `up` too."""
        targets = [self._component, *nodes]
        return self._preview(program=program_for(spec, self.existing, stop), target=targets)

    def preview_spec_alone(self, spec: Spec) -> list[Event]:
        """Preview storing a spec. No resource of the cloud's can change, in the next `up` too."""
        fleet = f"urn:pulumi:{self.folder.name}::{PROJECT}::{FLEET_COMPONENT}::fleet"
        return self._preview(program=program_for(spec, self.existing), target=[fleet])

    def _preview(self, program: Callable[[], None], **options: Any) -> list[Event]:
        def once_loaded() -> None:
            self.wait_for_sdk()  # only now, so that the engine starts while the SDK loads
            program()

        self._planned = {"program": program, "plan": self._plan, "refresh": self.refreshes}
        self._planned |= options
        return self._events(self._stack.preview, **self._planned | {"program": once_loaded})

    def skip_preview(self, spec: Spec) -> None:
        """Have the next `up` apply a spec under no plan. Only for a stack that holds no machine."""
        self._planned = {"program": program_for(spec, self.existing)}
        self.refreshes = False

    @property
    def is_targeted(self) -> bool:
        """Whether the last preview left most resources alone."""
        return "target" in self._planned

    def preview_refreshed(self) -> list[Event]:
        """Repeat the last preview, with a refresh first."""
        self._planned["refresh"] = True
        return self._preview(**self._planned)

    def up(self, sink: Sink) -> None:
        """Apply the last preview's program, under the plan that it saved."""
        self._run(self._stack.up, sink, **self._planned)

    def saved_plan(self) -> dict[str, Any]:
        return msgspec.json.decode(Path(self._plan).read_bytes(), type=dict[str, Any])

    def preview_refresh(self, exclude: list[str]) -> list[Event]:
        return self._events(self._stack.preview_refresh, exclude=exclude)

    def refresh(self, sink: Sink) -> None:
        self._run(self._stack.refresh, sink)

    def preview_destroy(self) -> list[Event]:
        return self._events(self._stack.preview_destroy)

    def destroy(self, sink: Sink, only: list[str] | None = None) -> None:
        self._run(self._stack.destroy, sink, continue_on_error=True, target=only)

    def create(self) -> None:
        self._settings.unlink(missing_ok=True)
        with self.diagnosed():
            try:
                self.workspace.create_stack(self.folder.name)
            except automation.StackAlreadyExistsError:
                return  # somebody was quicker, and the revision check covers what they do with it

    def create_empty(self) -> None:
        """Create the stack. A local one is a one-line file, quicker to write without Pulumi."""
        if self.backend:
            self.create()
            return
        self._settings.unlink(missing_ok=True)
        name = f"organization/{PROJECT}/{self.folder.name}"
        empty = {"version": 3, "checkpoint": {"stack": name}}
        with self.folder.locked():
            if not self._local_file.exists():
                write_atomically(self._local_file, json.dumps(empty))

    def recreate(self) -> None:
        """Remove the stack and create it again. The engine refuses unless it is empty."""
        with self.diagnosed():
            self.workspace.remove_stack(self.folder.name)
        self.create()

    def use_salt(self, salt: str) -> None:
        """Write the salt to the stack's settings, so that a wrong passphrase fails the review."""
        if salt:
            files.write_salt(self._settings, salt)

    def snapshot(self) -> Snapshot:
        if self.backend:
            try:
                exported = self._stack._run_pulumi_cmd_sync(["stack", "export"]).stdout
            except automation.StackNotFoundError:
                return Snapshot(exists=False)
            except automation.CommandError as error:
                raise diagnosis.unreadable(self.backend, str(error)) from error
            state = json.loads(exported)
            return Snapshot(True, state["version"], state.get("deployment") or {})
        path = self._local_file
        try:
            state = msgspec.json.decode(path.read_bytes())
            return Snapshot(True, state["version"], state["checkpoint"].get("latest") or {})
        except FileNotFoundError:
            return Snapshot(exists=False)
        except (msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            recover = self.folder.home.command(f"recover {self.folder.name}")
            raise GpuTuiError(
                f"Pulumi's state in {path} is damaged ({error}).",
                f"`{recover}` goes back to its last valid copy, and finds what that lacks."
                if files.copy_to_restore(self.folder)
                else f"Restore it from a backup, or else move it away. Then run `{recover}`.",
                kind="damaged",
            ) from error

    def decrypted_inputs(self) -> dict[str, Any]:
        """Return each resource's stored inputs by URN, with their secrets in the clear."""
        with self.diagnosed():
            exported = self._stack._run_pulumi_cmd_sync(["stack", "export", "--show-secrets"])
        resources = json.loads(exported.stdout)["deployment"].get("resources") or ()
        return {r["urn"]: reveal(r.get("inputs")) for r in resources if not r.get("delete")}

    def rewrite(self, snapshot: Snapshot, resources: list[dict[str, Any]]) -> None:
        """Replace the resources and drop every pending operation, in one write."""
        deployment = snapshot.deployment | {"resources": resources, "pending_operations": []}
        with self.diagnosed():
            self._stack.import_stack(automation.Deployment(snapshot.version, deployment))

    def remove_locks(self) -> None:
        with self.diagnosed():
            self._stack.cancel()

    # A tag, because it can change without an update, and so without touching a machine.
    def stored_clock(self, spec: Spec) -> Clock | None:
        stored = self.tag(f"gpu-tui:clock:{spec.id}")
        return msgspec.json.decode(stored, type=Clock) if stored else None

    def store_clock(self, spec: Spec, clock: Clock) -> None:
        self.set_tag(f"gpu-tui:clock:{spec.id}", msgspec.json.encode(clock).decode())

    def stored_backstop(self, spec: Spec) -> Backstop | None:
        stored = self.tag(f"gpu-tui:backstop:{spec.id}")
        return msgspec.json.decode(stored, type=Backstop) if stored else None

    def store_backstop(self, spec: Spec, backstop: Backstop) -> None:
        brief = msgspec.structs.replace(backstop, problem="")  # a tag holds 256 characters
        self.set_tag(f"gpu-tui:backstop:{spec.id}", msgspec.json.encode(brief).decode())

    def tag(self, name: str) -> str | None:
        with self.diagnosed():
            listed = self._stack._run_pulumi_cmd_sync(
                ["stack", "tag", "ls", "--json", "--logtostderr"]
            )
        # The engine only logs this, and lists none. An extension would then pass unseen.
        if diagnosis.UNREADABLE_TAGS in listed.stderr:
            raise diagnosis.unreadable_tags(self.folder, listed.stderr)
        tags: dict[str, str] = json.loads(listed.stdout) or {}
        return tags.get(name)

    def set_tag(self, name: str, value: str) -> None:
        with self.diagnosed():
            self._stack.set_tag(name, value)

    def remove_tag(self, name: str) -> None:
        with self.diagnosed():
            self._stack.remove_tag(name)


def prune_backups(folder: FleetFolder) -> None:
    """Delete all but the newest backups. Pulumi keeps one of every operation, for ever."""
    root = local_state(folder.home) / ".pulumi"
    for kind, files_each in (("backups", 1), ("history", 2)):
        copies = sorted((root / kind / PROJECT / folder.name).glob("*.json"))
        for old in copies[: -KEPT_BACKUPS * files_each]:
            old.unlink()
