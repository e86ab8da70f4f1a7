"""Where things are kept. Nothing here creates a folder."""

import os
import time
from pathlib import Path

import platformdirs
from msgspec import Struct

APP = "gpu-tui"


class Home(Struct, frozen=True):
    """One user's folders, for either the real clouds or the sandbox."""

    config: Path
    data: Path
    cache: Path
    sandbox: bool = False

    @classmethod
    def locate(cls, sandbox: bool = False) -> "Home":
        if chosen := os.environ.get("GPU_TUI_HOME"):
            root = Path(chosen).expanduser().absolute()
            return cls(root, root, root / "cache", sandbox)
        folders = platformdirs.PlatformDirs(APP)
        return cls(
            folders.user_config_path, folders.user_state_path, folders.user_cache_path, sandbox
        )

    @classmethod
    def from_arguments(cls, arguments: list[str]) -> "Home":
        config, data, cache, sandbox = arguments
        return cls(Path(config), Path(data), Path(cache), sandbox == "sandbox")

    def as_arguments(self) -> list[str]:
        """Return the arguments from which a child process rebuilds this home."""
        return [
            *map(str, (self.config, self.data, self.cache)),
            "sandbox" if self.sandbox else "real",
        ]

    @property
    def profiles(self) -> Path:
        return self.config / "profiles"

    @property
    def themes(self) -> Path:
        return self.config / "themes"

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def state(self) -> Path:
        """The folder for all that is known about deployed fleets. The sandbox has its own."""
        return self.data / "sandbox" if self.sandbox else self.data

    @property
    def fleets(self) -> Path:
        return self.state / "fleets"

    @property
    def background_log(self) -> Path:
        return self.state / "background.log"

    @property
    def sandbox_cloud(self) -> Path:
        chosen = os.environ.get("GPU_TUI_SANDBOX_CLOUD")
        return Path(chosen).expanduser().absolute() if chosen else self.data / "sandbox" / "cloud"

    def now(self) -> float:
        """Return the time by which fleets expire, idle and bill. Only the sandbox's is movable."""
        return time.time() + (clock_offset(self.sandbox_cloud) if self.sandbox else 0)

    def command(self, words: str) -> str:
        """Return a command line to show the user, with `--sandbox` if this home needs it."""
        return f"{APP} --sandbox {words}" if self.sandbox else f"{APP} {words}"


def clock_offset(sandbox_cloud: Path) -> float:
    """Return the seconds by which a simulated cloud's clock has been advanced."""
    try:
        return float((sandbox_cloud / "clock").read_text())
    except (OSError, ValueError):  # it is usually missing, and no limit may fail for want of it
        return 0


def engine_folder() -> Path:
    """Return where Pulumi is installed: outside `GPU_TUI_HOME`, so that all homes share it."""
    return platformdirs.user_data_path(APP) / "engine"


def bundled(name: str) -> Path:
    """Return a data folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name
