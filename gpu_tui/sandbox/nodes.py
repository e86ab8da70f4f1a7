"""Simulated nodes. They answer in the words of real ones, and nothing is ever connected to."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from gpu_tui.model.inventory import Node
from gpu_tui.model.spec import Placement, Spec
from gpu_tui.nodes.probe import BOOT_LOG_COMMAND, PROBE_COMMAND
from gpu_tui.nodes.transport import NO_CONNECTION, Reply
from gpu_tui.sandbox.cloud import delay
from gpu_tui.sandbox.groups import is_member
from gpu_tui.sandbox.store import SimulatedResource, transaction

_BOOT_DELAYS = 4  # a boot takes this many times as long as a create


class SandboxNodes:
    """`spec` is None while a server is being adopted. `builds` are of nodes that differ."""

    def __init__(
        self, folder: Path, spec: Spec | None, builds: Mapping[str, Placement] = {}
    ) -> None:
        self._folder = folder
        self._spec = spec
        self._builds = builds

    async def run(self, node: Node, command: str, *, timeout: float, stdin: bytes = b"") -> Reply:
        with transaction(self._folder) as store:
            things = store.select("name = ?", node.name)
            load = store.setting(f"load {self._spec.name}", 0) if self._spec else 0
        adopted = not self._spec or self._spec.kind == "servers"
        if not things and not adopted:
            return Reply(NO_CONNECTION, stderr="ssh: connect to host: No route to host")
        booted = adopted or _has_booted(things[0])
        if command == BOOT_LOG_COMMAND:
            return Reply(
                0, f"This node is simulated. Its set-up {'is done' if booted else 'is running'}.\n"
            )
        if command != PROBE_COMMAND:
            return Reply(0)
        if not booted:
            missing = "timeout: failed to run command 'nvidia-smi': No such file or directory"
            return _probed("driver", 90, f"{missing}\n", 127)
        return _probed("done", load, self._gpus(node, load), 0)

    def _gpus(self, node: Node, load: float) -> str:
        offer = self._builds.get(node.name, self._spec.build).offer if self._spec else None
        name, count = (offer and offer.gpu) or "sandbox GPU", (offer and offer.gpus) or 1
        memory = ((offer and offer.gpu_memory_gb) or 24) * 1024
        return "".join(
            f"{index}, GPU-{index:04}, NVIDIA {name}, 580.95, {load:.0f}, "
            f"{memory * load / 110:.0f}, {memory}, {35 + load * 0.4:.0f}, "
            f"{30 + load * 2.5:.2f}, 300.00, [N/A]\n"
            for index in range(count)
        )

    async def kubernetes_nodes(self, kubeconfig: str) -> str:
        assert self._spec
        with transaction(self._folder) as store:
            members = filter(is_member, store.select("instr(name, ?)", self._spec.prefix))
        joined = []
        for member in filter(_has_booted, members):
            gpus = self._builds.get(member.name, self._spec.build).offer.gpus
            status = {
                "conditions": [{"type": "Ready", "status": "True"}],
                "allocatable": {"nvidia.com/gpu": str(gpus)},
            }
            joined.append({"metadata": {"name": member.name}, "status": status})
        return json.dumps({"items": joined})


def _probed(stage: str, cpu: float, smi: str, status: int) -> Reply:
    """Return probe.sh's answer. Nobody can log in to a simulated node, or start work on it."""
    ending = f"gpu-tui status={status} seconds=0 logins=0 work=0 manager= unit="
    return Reply(0, f"gpu-tui stage={stage} cpu={cpu}\n{smi}{ending}\n")


def _has_booted(thing: SimulatedResource) -> bool:
    return time.time() >= thing.created + _BOOT_DELAYS * delay()
