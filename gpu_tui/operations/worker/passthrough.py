"""Pulumi's own CLI on a fleet's stack, in the foreground."""

import signal
import subprocess
from collections.abc import Sequence

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.operations.engine import Report
from gpu_tui.operations.worker.runner import Runner
from gpu_tui.operations.worker.situation import look
from gpu_tui.operations.worker.syncing import sync_fleet

_INSTALLERS = {"plugin", "package", "install", "new", "convert", "login"}


def run_pulumi(folder: FleetFolder, arguments: Sequence[str], report: Report) -> int:
    if folder.home.sandbox and _INSTALLERS & set(arguments):
        raise GpuTuiError(
            "The sandbox runs no Pulumi command that could fetch a real provider or log in.",
            "Run it without --sandbox.",
        )
    with Runner(folder.home) as runner:
        runner.prepare(report)
        seen = look(runner, folder)
        if not seen.snapshot.exists:
            raise GpuTuiError(f"{folder.name} has no stack yet.", "Deploy it first.")
        if seen.spec:
            seen.stack.use_cloud(seen.spec)
        environment = dict(seen.stack.workspace.env_vars or {}) | {"PULUMI_STACK": folder.name}
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is for Pulumi, which needs us alive
        with folder.held():
            done = subprocess.run([runner.command, *arguments], cwd=folder.work, env=environment)
        if seen.stack.snapshot().revision != seen.snapshot.revision:
            sync_fleet(runner, folder)
    return done.returncode
