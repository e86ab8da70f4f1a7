"""One fleet, reviewed and applied in this process, and judged by what its cloud then holds."""

import json
import re
import signal
from dataclasses import dataclass

import tomlkit

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.clouds.effects import Harm
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.messages import Apply, Request
from gpu_tui.operations.worker.actions import ACTIONS
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.execute import apply
from gpu_tui.sandbox import console
from gpu_tui.sandbox.groups import is_member
from tests.specs import PLACES

HARMS = {Harm.RESTART: "restarts", Harm.WIPE: "wipes", Harm.DATA: "loses data"}
_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)


@dataclass
class Sight:
    """A cloud at one moment."""

    machines: dict  # something that changes with each start, by something that no other one has
    data_disks: set
    settings: str  # of all that was declared, without ids, addresses and times

    def fate_since(self, before):
        if before.data_disks - self.data_disks:
            return HARMS[Harm.DATA]
        if before.machines.keys() - self.machines.keys():
            return HARMS[Harm.WIPE]
        if any(self.machines[machine] != start for machine, start in before.machines.items()):
            return HARMS[Harm.RESTART]
        return "in place" if self.settings != before.settings else "nothing"


def promise_of(review):
    """Return the worst that a review says will happen, in the words of `Sight.fate_since`."""
    harm = max((change.harm for change in review.changes), default=None)
    return "nothing" if harm is None else HARMS.get(harm, "in place")


class SandboxCloud:
    _FROM_STATE = re.compile(r'"(nodeCount|count|desiredNodes|masterVersion)": [^,}]+(, )?')
    _SERIALS = re.compile(r"(?<![\d.])(0{8})?1\d{3}\b")

    def __init__(self, home):
        self.folder = home.sandbox_cloud

    def things(self, type_ending=""):
        return [t for t in console.everything(self.folder) if t.type.endswith(type_ending)]

    def keep_busy(self):
        console.set_load(self.folder, "lab", 90)

    def look(self):
        def settings(thing):  # GKE adds some to a pool's; all other outputs are ids and addresses
            return thing.outputs if thing.type.endswith(":NodePool") else thing.inputs

        declared = sorted(
            json.dumps([thing.type, settings(thing)], sort_keys=True)
            for thing in self.things()
            if not is_member(thing)
        )
        return Sight(
            {thing.serial: thing.starts for thing in self.things("Instance")},
            {thing.serial for thing in self.things("Volume") + self.things(":Disk")},
            self._FROM_STATE.sub("", self._SERIALS.sub("N", "\n".join(declared))).replace(
                ", }", "}"
            ),
        )


class Lab:
    """`keys` are the profile's, dotted. In an edit, None removes one."""

    def __init__(self, home, cloud, provider, kind, keys=()):
        self.home, self.cloud = home, cloud
        location, gpu = PLACES[provider]
        size = {"scale.count": 1} if kind == "instances" else {"scale.min": 1, "scale.max": 2}
        self.keys = {"provider": provider, "kind": kind, "location": location, "node.gpu": gpu}
        self.keys |= size | dict(keys)

    @property
    def record(self):
        return FleetFolder(self.home, "lab").load()

    def text(self):
        tables = {}
        for key, value in self.keys.items():
            table, _, name = key.rpartition(".")
            if value is not None:
                (tables.setdefault(table, {}) if table else tables)[name] = value
        return tomlkit.dumps(tables)

    def save(self):
        self.home.profiles.mkdir(parents=True, exist_ok=True)
        (self.home.profiles / "lab.toml").write_text(self.text())

    def review(self, action="up", **options):
        with Runner(self.home) as runner:
            return self.action(runner, action, options).propose()

    def attempt(self, action="up", **options):
        """Return the review, if there was one, and why it was refused or failed, if it was."""
        handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        review = None
        try:
            with Runner(self.home) as runner:
                prepared = self.action(runner, action, options)
                review = prepared.propose()
                if review.refusal or not review.needless:
                    apply(prepared, review, Apply(delete_data=True), lambda operation: None)
        except GpuTuiError as error:
            return review, Failure.of(error)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        is_sound = action == "recover" and self.record.state != "interrupted"
        return review, None if is_sound else self.record.failure

    def do(self, action="up", **options):
        review, failure = self.attempt(action, **options)
        assert not failure, failure
        return review

    def edit(self, keys):
        self.keys |= keys
        return self.do()

    def is_settled(self):
        changes = self.review().changes
        assert not changes, changes
        return True

    def action(self, runner, action, options):
        text = self.text() if action == "up" else None
        request = Request(action, "lab", text, str(self.home.profiles / "lab.toml"), **options)
        return ACTIONS[action](runner, request, lambda message: None, lambda: None)
