"""Owns the engine's processes and the providers that we serve, so that both can be stopped."""

import os
import signal
import subprocess
import tempfile
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

from msgspec.structs import replace
from pulumi import automation
from pulumi.automation.errors import create_command_error
from semver import VersionInfo

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.files import private_folder
from gpu_tui.base.paths import Home
from gpu_tui.clouds.cloud import Plugin
from gpu_tui.nodes.plugin import serving
from gpu_tui.operations import cancel
from gpu_tui.operations.backends import own_providers
from gpu_tui.operations.engine import Engine, Report, ensure_engine
from gpu_tui.operations.environment import Scrubber, engine_environment, pulumi_home
from gpu_tui.operations.preflight import has_plugin, plugin_version
from gpu_tui.operations.reaper import MARKER, reap, reaper_on_crash


class Cancelled(GpuTuiError):
    def __init__(self) -> None:
        super().__init__("Cancelled.", kind="cancelled")


class EngineKilled(GpuTuiError):
    kind = "interrupted"


class Runner(automation.PulumiCommand, ExitStack):
    """Pulumi's CLI. The SDK's runner gives no pid, and starts a process just for the version."""

    def __init__(self, home: Home) -> None:
        ExitStack.__init__(self)
        self.home = home
        self.marker = os.urandom(8).hex()
        self.scrub = Scrubber()
        self.cancellations = 0
        self.on_cancel: Callable[[], None] = lambda: None
        self._engine: Engine | None = None
        self._providers = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._interruptible = False
        self._signals_sent = 0

    def _start(self) -> None:
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="gpu-tui-"))
        self.scratch = Path(scratch)
        self.enter_context(reaper_on_crash(self.marker, scratch))
        self._providers = ",".join(
            f"{package}:{self.enter_context(serving(resources))}"
            for package, resources in own_providers(self.home).items()
        )

    def prepare(self, report: Report) -> None:
        """Start our providers and find the engine, early enough for a failure to be reported."""
        if not self._providers:
            self._start()
        self._engine = self._engine or ensure_engine(report)
        self.command = str(self._engine.path)
        self.version = VersionInfo.parse(self._engine.version)

    def environment(self, backend: str | None) -> dict[str, str]:
        own = {MARKER: self.marker, "PULUMI_DEBUG_PROVIDERS": self._providers}
        return engine_environment(self.home, backend) | own

    def install_plugin(self, plugin: Plugin, report: Report, wanted: str = "") -> None:
        """Install the given version, by default the SDK's, even if a later one is there."""
        wanted = wanted or plugin_version(plugin)
        if has_plugin(self.home, plugin, wanted):
            return
        report(f"Installing Pulumi's {plugin.name} plugin {wanted}")
        server = ["--server", plugin.server] if plugin.server else []
        arguments = ["plugin", "install", "resource", plugin.name, wanted, "--exact", *server]
        try:
            self.run(arguments, str(self.scratch), self.environment(None))
        except automation.CommandError as error:
            raise GpuTuiError(
                f"Pulumi's {plugin.name} plugin {wanted} could not be installed.",
                "Check this computer's internet access, then try again.",
                str(error),
            ) from error

    def run(
        self,
        args: list[str],
        cwd: str,
        additional_env: Mapping[str, str],
        on_output: Any = None,
        on_error: Any = None,
    ) -> automation.CommandResult:
        """Run the CLI. Unlike in the SDK, `additional_env` is the whole environment."""
        private_folder(pulumi_home(self.home))
        with subprocess.Popen(
            [self.command, "--non-interactive", *args],
            cwd=cwd,
            env={**additional_env, "PULUMI_AUTOMATION_API": "true"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            self._process, self._interruptible, self._signals_sent = process, False, 0
            stdout, stderr = (text.decode(errors="replace") for text in process.communicate())
        self._process = None
        if process.returncode < 0 or self._signals_sent > 1:
            reap(self.marker)
        if process.returncode < 0:
            raise EngineKilled(f"Pulumi's engine was killed by signal {-process.returncode}.")
        result = automation.CommandResult(stdout, stderr, process.returncode)
        if process.returncode:
            raise create_command_error(result)
        return result

    def listen_for_cancel(self) -> None:
        for number in (cancel.GENTLY, cancel.AT_ONCE, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._cancel)

    def check_cancelled(self) -> None:
        if self.cancellations:
            raise Cancelled

    def allow_interrupts(self) -> None:
        """Start forwarding cancels. Before its first event the CLI would die holding the lock."""
        self._interruptible = True
        self._forward_cancel()

    def _cancel(self, number: int, _frame: FrameType | None) -> None:
        self.cancellations = max(self.cancellations, 2 if number == cancel.AT_ONCE else 1)
        self.on_cancel()
        self._forward_cancel()

    def _forward_cancel(self) -> None:
        process = self._process
        if process and self._interruptible and self._signals_sent < self.cancellations:
            self._signals_sent += 1  # one at a time: two at once would merge; events bring the next
            process.send_signal(signal.SIGINT)

    def failure_of(self, error: Exception) -> Failure:
        if isinstance(error, OSError | GpuTuiError):
            failure = Failure.of(error)
        else:
            trace = "".join(traceback.format_exception(error))
            failure = Failure(f"gpu-tui has a bug: {error!r}", "Please report it.", trace)
        return replace(
            failure, message=self.scrub(failure.message), detail=self.scrub(failure.detail)
        )
