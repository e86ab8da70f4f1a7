"""What can go wrong with the computer that holds a home, and how its user would mend it."""

import errno
import multiprocessing
import os
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

from gpu_tui.base.paths import Home


class Clocks:
    """The wall clock and the time since boot, for this process and those forked from it."""

    def install(self) -> None:
        """Only gpu-tui sees them move: gRPC would compare them with its C library's clock."""
        self._wall, self._uptime = multiprocessing.RawValue("d"), multiprocessing.RawValue("d")

        def shifted(real, offset):
            def clock(*arguments):
                is_ours = sys._getframe(1).f_globals["__name__"].startswith("gpu_tui.")
                return real(*arguments) + (offset.value if is_ours else 0)

            return clock

        time.time = shifted(time.time, self._wall)
        time.clock_gettime = shifted(time.clock_gettime, self._uptime)

    def wait(self, seconds: float) -> None:
        self._wall.value += seconds
        self._uptime.value += seconds

    def jump(self, seconds: float) -> None:
        self._wall.value += seconds


CLOCKS = Clocks()


class Trouble:
    title = ""
    needs_recovery = False  # whether its user must run `recover` after mending it
    brings_expiry_forward = False

    def __init__(self, home: Home, dice: random.Random) -> None:
        self.home, self.dice = home, dice

    def __str__(self) -> str:
        return self.title

    def strike(self) -> None:
        raise NotImplementedError

    def mend(self) -> None:
        return


class FullDisk(Trouble):
    title = "full disk"

    def strike(self) -> None:
        with (self.home.data.parent / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def mend(self) -> None:
        (self.home.data.parent / "filler").unlink()


class ReadOnlyHome(Trouble):
    title = "read-only home"

    def strike(self) -> None:
        self._set_modes(0o500, 0o400)

    def mend(self) -> None:
        self._set_modes(0o700, 0o600)

    def _set_modes(self, of_folders: int, of_files: int) -> None:
        for folder, _, files in os.walk(self.home.data):
            for path in (Path(folder), *(Path(folder, name) for name in files)):
                with suppress(FileNotFoundError):  # the engine has just renamed it
                    path.chmod(of_folders if path.is_dir() else of_files)


class DamagedFile(Trouble):
    title = "damaged file"
    # Each group is equally likely, however many files it has.
    GROUPS = (
        "sandbox/fleets/*/record.json",
        "sandbox/fleets/*/[sw]*.json",
        "sandbox/fleets/*/journals/*.jsonl",
        "sandbox/fleets/*/work/Pulumi.yaml",
        "sandbox/fleets/*/work/Pulumi.*.yaml",
        "sandbox/state/.pulumi/meta.yaml",
        "sandbox/state/.pulumi/stacks/*/*.json",
        "sandbox/state/.pulumi/stacks/*/*.pulumi-tags",
        "sandbox/state/.pulumi/history/*/*/*.json",
        "sandbox/passphrase",
        "cache/*/**/*.json",
        "config.toml",
    )
    WAYS = ("emptied", "cut short", "zeroed", "garbled", "unreadable", "deleted")

    def __str__(self) -> str:
        return f"{self._path.relative_to(self.home.data)} {self._way}"

    def strike(self) -> None:
        groups = [sorted(self.home.data.glob(pattern)) for pattern in self.GROUPS]
        self._path = path = self.dice.choice(self.dice.choice(list(filter(None, groups))))
        self._way, self._before = self.dice.choice(self.WAYS), path.read_bytes()
        size = len(self._before)
        if self._way == "unreadable":
            path.chmod(0)
        elif self._way == "deleted":
            path.unlink()
        else:
            damaged = {"cut short": self._before[: size // 2], "zeroed": bytes(size)}
            damaged |= {"emptied": b"", "garbled": self.dice.randbytes(size)}
            path.write_bytes(damaged[self._way])

    def mend(self) -> None:
        """Restore only what the manual says to back up, and unreadable files' permissions."""
        path = self._path
        is_state = path.parent.parent.name == "stacks" and path.suffix == ".json"
        self.needs_recovery = is_state or path.name == "record.json"
        if path.exists():
            path.chmod(0o600)
        is_gone = is_state and not path.exists()
        if path.name in ("passphrase", "config.toml") or is_gone:
            path.write_bytes(self._before)


class ClockJump(Trouble):
    title = "clock jump"

    def __str__(self) -> str:
        return f"clock moved by {self._seconds:+} s"

    def strike(self) -> None:
        self._seconds = self.dice.choice((-1, -1, 1)) * self.dice.choice((90, 10_800, 40_000_000))
        self.brings_expiry_forward = self._seconds > 3600
        CLOCKS.jump(self._seconds)


ALL = (FullDisk, ReadOnlyHome, DamagedFile, ClockJump, DamagedFile)
