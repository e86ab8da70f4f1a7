"""Pulumi's own CLI on a fleet's stack, in the foreground."""

import signal
import subprocess
from collections.abc import Sequence

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.engine import Report
from gpu_tui.operations.worker.current_state import load_state
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.sync import sync_fleet

_INSTALLERS = {"plugin", "package", "install", "new", "convert", "login"}
# These run the fleet's program, which lives in gpu-tui's worker. By each name, what to use instead.
_NEED_THE_PROGRAM = {
    "preview": "preview",
    "pre": "preview",
    "up": "up",
    "update": "up",
    "watch": "up",
}
_FLAGS_WITH_VALUE = {
    "-C", "--cwd", "--color", "-v", "--verbose", "-s", "--stack", "--tracing", "--profiling",
}  # fmt: skip


def _refuse_running_the_program(folder: FleetFolder, arguments: Sequence[str]) -> None:
    pairs = zip(["", *arguments], arguments, strict=False)
    words = (word for before, word in pairs if word[:1] != "-" and before not in _FLAGS_WITH_VALUE)
    command = next(words, "")
    if command in _NEED_THE_PROGRAM and not {"-h", "--help"} & set(arguments):
        instead = folder.home.command(f"{_NEED_THE_PROGRAM[command]} {folder.name}")
        raise UsageError(
            f"`pulumi {command}` needs the fleet's program, which runs only inside gpu-tui.",
            f"Use `{instead}`.",
        )


def run_pulumi(folder: FleetFolder, arguments: Sequence[str], report: Report) -> int:
    _refuse_running_the_program(folder, arguments)
    if folder.home.sandbox and _INSTALLERS & set(arguments):
        raise GpuTuiError(
            "The sandbox runs no Pulumi command that could fetch a real provider or log in.",
            "Run it without --sandbox.",
        )
    with Runner(folder.home) as runner:
        runner.prepare(report)
        current = load_state(runner, folder)
        if not current.snapshot.exists:
            raise GpuTuiError(f"{folder.name} has no stack yet.", "Deploy it first.")
        if current.spec:
            current.stack.use_cloud(current.spec)
        environment = dict(current.stack.workspace.env_vars or {}) | {"PULUMI_STACK": folder.name}
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for Pulumi, which needs us alive
        with folder.locked():
            done = subprocess.run([runner.command, *arguments], cwd=folder.work, env=environment)
        if current.stack.snapshot().revision != current.snapshot.revision:
            for problem in sync_fleet(runner, folder):
                report(problem)
    return done.returncode
