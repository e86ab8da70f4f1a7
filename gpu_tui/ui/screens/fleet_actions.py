"""The keys that act on a fleet, which are the same in the list and on its own page."""

from textual.binding import Binding

from gpu_tui.fleets.overview import Fleet
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.widgets.lines import Tone

STATE_TONES: dict[str, Tone] = {
    **dict.fromkeys(("busy", "searching"), "warning"),
    "deployed": "success",
    **dict.fromkeys(("degraded", "failed", "interrupted", "invalid", "damaged"), "error"),
    **dict.fromkeys(("saved", "destroyed"), "muted"),
}
_DEPLOYED = ("deployed", "stopped", "failed")
_EXISTS = ("parked", *_DEPLOYED)
_IDLE = ("saved", "destroyed", "interrupted", *_EXISTS)
_ANY = ("busy", *_IDLE)
_USED = tuple(set(_ANY) - {"saved"})
# The flow's name, key, label in the key bar and help, and the states that it applies to.
_CHANGES = (
    ("recover", "v", "recover", "Recover after a crash", _IDLE),
    ("cancel", "c", "cancel", "Cancel the running operation", ("busy",)),
    ("up", "u", "up", "Review and deploy the profile", _IDLE),
    ("edit", "e", "edit", "Edit the profile in a form", _ANY),
    ("new_job", "J", "job", "Start a job", _ANY),
    ("destroy", "ctrl+d", "destroy", "Destroy the fleet", ("interrupted", *_EXISTS)),
    ("scale", "s", "scale", "Scale", _DEPLOYED),
    ("up --rolling", "U", "roll", "Deploy the profile, one node at a time", _IDLE),
    ("park", "p", "park", "Park: delete all but the data disks", ("interrupted", *_DEPLOYED)),
    ("extend", "t", "extend", "Extend the time until it expires", _DEPLOYED),
    ("stop_or_start", "z", "stop/start", "Stop or start", _DEPLOYED),
    ("refresh", "r", "refresh", "Refresh: look for drift in the cloud", _EXISTS),
    ("edit_as_text", "E", "$EDITOR", "Edit the profile in $EDITOR", _ANY),
    ("duplicate", "y", "duplicate", "Duplicate the profile", _ANY),
    ("rename", "m", "rename", "Rename the profile", _ANY),
    ("delete_profile", "X", "delete", "Delete the profile", _ANY),
    ("run_everywhere", "R", "run", "Run a command on all nodes, or the selected", _DEPLOYED),
    ("copy_files", "C", "copy", "Copy files to or from nodes", _DEPLOYED),
    ("pulumi", "P", "pulumi", "Run Pulumi's own CLI", ("interrupted", *_EXISTS)),
)
_VIEWS = (
    ("logs", "l", "logs", "Open the latest operation", _USED),
    ("open_job", "L", "job log", "Open the running job, or the newest", _USED),
    ("export", "x", "export", "Export for ssh, MPI, Ansible, kubectl or Pulumi", _ANY),
)
_STATES = {name: states for name, _, _, _, states in (*_CHANGES, *_VIEWS)}
_STATES |= {"retry": _IDLE, "inspect": _ANY}  # on an operation's page only
_CHANGING = {name for name, *_ in _CHANGES} | {"retry"}
_ALWAYS_IN_BAR = ("cancel", "up", "edit", "logs", "destroy")  # the rest, on wide terminals
FLEET_BINDINGS = [
    Binding(key, f"fleet('{name}')", label, show=name in _ALWAYS_IN_BAR, tooltip=text)
    for name, key, label, text, _ in (*_CHANGES[:5], *_VIEWS[:2], *_CHANGES[5:], *_VIEWS[2:])
]


class FleetKeys(Page):
    @property
    def fleet(self) -> Fleet | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "fleet":
            return super().check_action(action, parameters)
        name, fleet = str(parameters[0]), self.fleet
        if not fleet or (self.app.read_only and name in _CHANGING):
            return False
        return fleet.state in _STATES[name]

    def shows_in_bar(self, binding: Binding) -> bool:
        if binding.action == "fleet('recover')":
            return bool(self.fleet and self.fleet.state == "interrupted")
        if self.fleet and binding.action in ("fleet('new_job')", "fleet('open_job')"):
            running = self.app.board.jobs.running.values()
            has_job = any(job.fleet == self.fleet.name for job in running)
            return self.fleet.state == "deployed" and has_job == ("open" in binding.action)
        return binding.show or (self.has_class("-wide") and bool(binding.tooltip))

    @flow
    async def action_fleet(self, name: str) -> None:
        if self.fleet:
            await self.app.run_flow(name, self.app.fleets.find(self.fleet.name))
            await self.app.reload()
