"""Simulated nodes. They answer in the words of real ones, and nothing is ever connected to."""

import asyncio
import json
import time
from pathlib import Path

from gpu_tui.base.threads import in_background
from gpu_tui.model.inventory import Node
from gpu_tui.model.machine import Machine
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.nvidia import TIMED_OUT
from gpu_tui.nodes.probe import BOOT_LOG_COMMAND, PROBE_COMMAND
from gpu_tui.nodes.transport import NO_CONNECTION, Reply
from gpu_tui.sandbox import jobs, node_faults
from gpu_tui.sandbox.cloud import delay
from gpu_tui.sandbox.groups import is_member, machine_named, machine_of
from gpu_tui.sandbox.store import SimulatedResource, Store, transaction
from gpu_tui.sandbox.usage import SimulatedGpu, Usage

_BOOT_DELAYS = 4  # a boot takes this many times as long as a create
_BOOT_LOAD = 90
_SERVER_DISK_GB = 900
_Call = tuple[Node, str]  # with its command


class SandboxNodes:
    """The transport to a fleet's simulated nodes. `spec` is None while a server is adopted."""

    def __init__(self, folder: Path, spec: Spec | None) -> None:
        self._folder = folder
        self._spec = spec
        self._batch: tuple[list[_Call], asyncio.Task[list[Reply]]] | None = None

    async def run(self, node: Node, command: str, *, timeout: float, stdin: bytes = b"") -> Reply:
        """Answer a command. Those that come together share one transaction, off the event loop."""
        if not self._batch or self._batch[1].done():
            calls: list[_Call] = []
            self._batch = calls, asyncio.create_task(self._answer_all(calls))
        calls, replies = self._batch
        position = len(calls)
        calls.append((node, command))
        return (await asyncio.shield(replies))[position]

    async def _answer_all(self, calls: list[_Call]) -> list[Reply]:
        def answer() -> list[Reply]:
            with transaction(self._folder) as store:
                return [self._answer(store, node, command) for node, command in calls]

        self._batch = None
        return await in_background(answer)

    def _answer(self, store: Store, node: Node, command: str) -> Reply:
        if refusal := node_faults.connection_error(store, self._spec, node.name):
            return Reply(NO_CONNECTION, stderr=refusal)
        vm = machine_named(store, node.name)
        if command == BOOT_LOG_COMMAND:
            stage = "done" if not vm or _has_booted(vm) else "running"
            return Reply(0, f"This node is simulated. Its set-up is {stage}.\n")
        return Reply(0, self._probe(store, node, vm) if command == PROBE_COMMAND else "")

    def _probe(self, store: Store, node: Node, vm: SimulatedResource | None) -> str:
        """Return probe.sh's answer. Nobody can log in to a simulated node."""
        gpus = _working_gpus(store, vm, node.machine) if vm else self._servers_gpus()
        booted = not vm or _has_booted(vm)
        faults = node_faults.gpu_faults(store, vm) if vm and gpus and booted else []
        work = bool(self._spec and jobs.is_working(store, self._spec, node))
        load = self._load(store, node, work) if booted else _BOOT_LOAD
        usage = Usage(node.name, gpus, load, store.now)
        if not booted:
            smi = "timeout: failed to run command 'nvidia-smi': No such file or directory\n"
            status = 127
        elif not gpus:
            smi, status = "No devices were found\n", 6
        elif any(fault.symptoms.hangs for fault in faults):
            smi, status = "", TIMED_OUT
        else:
            smi, status = node_faults.health_lines(faults, len(gpus)) + usage.gpu_lines(), 0
        return (
            f"gpu-tui stage={'done' if booted else 'driver'} {usage.host_facts()}\n"
            f"{usage.disk_lines(*self._disk_sizes(node))}"
            f"{node_faults.kernel_lines(faults, len(gpus), store.now)}"
            f"gpu-tui log=read uptime={node_faults.UPTIME_S}\n{smi}"
            f"gpu-tui status={status} seconds=0 logins=0 work={int(work and not status)} "
            "manager= unit=\n"
        )

    def _load(self, store: Store, node: Node, has_job: bool) -> float:
        if not self._spec:
            return 0
        of_fleet = max(store.setting(f"load {self._spec.name}", 0), jobs.GPU_USE if has_job else 0)
        return float(store.setting(f"node loads {self._spec.name}", {}).get(node.name, of_fleet))

    def _disk_sizes(self, node: Node) -> tuple[int, int | None]:
        """Return the sizes of the boot disk and of any data disk, in GB."""
        if not self._spec or self._spec.kind == "servers":
            return _SERVER_DISK_GB, None
        wanted = self._spec.profile.node
        return (node.machine and node.machine.disk_gb) or wanted.boot_disk_gb, wanted.data_disk_gb

    def _servers_gpus(self) -> list[SimulatedGpu]:
        """Return those of an adopted server, which no cloud made: whatever its profile says."""
        offer = self._spec and self._spec.offer
        gpu = SimulatedGpu((offer and offer.gpu) or "sandbox GPU", 24)
        return [gpu] * ((offer and offer.gpus) or 1)

    async def kubernetes_nodes(self, kubeconfig: str) -> str:
        assert self._spec
        with transaction(self._folder) as store:
            members = filter(is_member, store.select("instr(name, ?)", self._spec.prefix))
            counts = {m.name: len(_working_gpus(store, m)) for m in members if _has_booted(m)}
        joined = []
        for name, gpus in counts.items():
            status = {
                "conditions": [{"type": "Ready", "status": "True"}],
                "allocatable": {"nvidia.com/gpu": str(gpus)},
            }
            joined.append({"metadata": {"name": name}, "status": status})
        return json.dumps({"items": joined})


def _working_gpus(
    store: Store, node: SimulatedResource, unrecorded: Machine | None = None
) -> list[SimulatedGpu]:
    """Return a node's GPUs. `unrecorded` serves for one whose machine release 0.1.0 forgot."""
    machine = machine_of(store, node) or unrecorded
    if not machine:
        return []
    offers = machine.listed_offers(node.type.partition(":")[0])
    memory_gb = next((offer.gpu_memory_gb for offer in offers), None) or 24
    return [SimulatedGpu(machine.gpu, memory_gb)] * ((machine.gpus or 0) - node.lost_gpus)


def _has_booted(resource: SimulatedResource) -> bool:
    return time.time() >= resource.created + _BOOT_DELAYS * delay()
