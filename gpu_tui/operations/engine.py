"""Finding Pulumi's CLI, and installing a pinned one if there is none."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.files import locked, private_folder, try_lock
from gpu_tui.base.paths import engine_folder

PINNED = "3.277.0"
OLDEST = (3, 272, 0)  # as new as the SDK
_OLDEST_TEXT = ".".join(map(str, OLDEST))
_ENGINE_VARIABLE = "GPU_TUI_PULUMI"
_RELEASES = "https://github.com/pulumi/pulumi/releases/download"
_MODULE = "github.com/pulumi/pulumi"
_GO_PACKAGES = 1734
_MANUAL_INSTALL_HINT = (
    f"Install Pulumi {_OLDEST_TEXT} or later yourself "
    "(https://www.pulumi.com/docs/install/) and put it on PATH, or install Go and try again."
)
Report = Callable[[str], None]


class Engine(Struct, frozen=True):
    path: Path
    version: str


def find_engine() -> Engine | None:
    """Return the engine in $GPU_TUI_PULUMI, else the pinned one, else a recent one on PATH."""
    if named := os.environ.get(_ENGINE_VARIABLE):
        if engine := _engine_at(os.path.expanduser(named)):  # noqa: PTH111
            return engine
        raise UsageError(
            f"{_ENGINE_VARIABLE} is {named!r}, which is not Pulumi {_OLDEST_TEXT} or a later 3.x.",
            "Give the path of the `pulumi` program, or unset it.",
        )
    return (
        Engine(_installed_path(), PINNED) if _installed_path().is_file() else _engine_at("pulumi")
    )


def ensure_engine(report: Report) -> Engine:
    return find_engine() or _install_pinned(report)


def set_up_engine(report: Report) -> Engine:
    """Install the pinned engine, unless it is there or $GPU_TUI_PULUMI names another."""
    found = find_engine()
    if found and (found.version == PINNED or os.environ.get(_ENGINE_VARIABLE)):
        return found
    try:
        return _install_pinned(report)
    except GpuTuiError as error:
        if not found:
            raise
        report(f"{error.message}\nThe one on PATH is used instead; {PINNED} is the tested one.")
        return found


def _engine_at(program: str | Path) -> Engine | None:
    """Return the engine with this name or path, if it runs and is recent enough."""
    if not (path := shutil.which(program)):
        return None
    try:
        printed = subprocess.run(
            [path, "version"],
            env={**os.environ, "PULUMI_SKIP_UPDATE_CHECK": "true"},
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=30,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None  # a binary that cannot run is no engine
    found = re.match(rb"v?(3)\.(\d+)\.(\d+)", printed)
    version = tuple(map(int, found.groups())) if found else ()
    return Engine(Path(path).absolute(), ".".join(map(str, version))) if version >= OLDEST else None


def _install_pinned(report: Report) -> Engine:
    """Install the pinned version. This is atomic, and safe to run twice at once."""
    sources: dict[str, Callable[[Path, Report], None]] = {"release": _download, "go": _build}
    if chosen := os.environ.get("GPU_TUI_PULUMI_FROM"):
        if chosen not in sources:
            raise UsageError(f"GPU_TUI_PULUMI_FROM is {chosen!r}.", "Allowed: release, go.")
        sources = {chosen: sources[chosen]}
    lock = engine_folder() / "lock"
    with try_lock(lock) as free:
        if not free:
            report("Waiting for another gpu-tui that is installing Pulumi")
    with locked(lock):
        if not _installed_path().is_file():
            _install(sources, report)
    return Engine(_installed_path(), PINNED)


def _installed_path() -> Path:
    return engine_folder() / PINNED / "bin" / "pulumi"


def _install(sources: dict[str, Callable[[Path, Report], None]], report: Report) -> None:
    for abandoned in engine_folder().glob("partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    problems = []
    for name, fetch in sources.items():
        with tempfile.TemporaryDirectory(prefix="partial-", dir=engine_folder()) as staging:
            binary = Path(staging, "pulumi")
            try:
                fetch(binary, report)
                if not _engine_at(binary):
                    raise GpuTuiError("the program does not run on this computer")
            except GpuTuiError as error:
                problems.append(f"From {name}: {error.message}")
                report(f"Pulumi could not be installed from {name}")
            else:
                private_folder(_installed_path().parent)
                binary.replace(_installed_path())
                return
    raise GpuTuiError(
        "\n".join(["Pulumi could not be installed.", *problems]), _MANUAL_INSTALL_HINT
    )


def _download(binary: Path, report: Report) -> None:
    cpu = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    name = f"pulumi-v{PINNED}-{platform.system().lower()}-{cpu}.tar.gz"
    release = f"{os.environ.get('GPU_TUI_PULUMI_MIRROR', _RELEASES)}/v{PINNED}"
    archive = binary.with_name(name)
    report(f"Downloading Pulumi {PINNED}")
    try:
        listing = b"".join(_fetch(f"{release}/pulumi-{PINNED}-checksums.txt"))
        checksums = listing.decode(errors="replace").split()
        with archive.open("w+b") as file:
            for chunk in _fetch(f"{release}/{name}"):
                file.write(chunk)
                report(f"Downloading Pulumi {PINNED}: {file.tell() >> 20} MiB")
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if (digest, name) not in zip(checksums[::2], checksums[1::2], strict=False):
            raise GpuTuiError(f"{name} does not match its published checksum")
        with tarfile.open(archive) as tar, binary.open("wb") as file:
            member = tar.extractfile("pulumi/pulumi")
            assert member
            shutil.copyfileobj(member, file)
    except (OSError, tarfile.TarError, KeyError, ValueError) as error:
        raise GpuTuiError(f"the download failed ({error})") from error
    binary.chmod(0o755)


def _fetch(url: str) -> Iterator[bytes]:
    import requests  # only here, since it is slow to load

    from gpu_tui.clouds.network import connection_failure, proxy_variable

    try:
        with requests.get(url, stream=True, timeout=30) as reply:
            if not reply.ok:
                raise GpuTuiError(f"the download failed (HTTP {reply.status_code})")
            yield from reply.iter_content(10 << 20)
    except (OSError, ValueError) as error:
        raise connection_failure("the download failed", error, proxy_variable(url), "") from error


def _build(binary: Path, report: Report) -> None:
    """Build Pulumi as a tool of an empty module, since `go install` refuses its `replace` lines."""
    if not shutil.which("go"):
        raise GpuTuiError("Go is not installed")
    command = f"{_MODULE}/pkg/v3/cmd/pulumi"
    link = f"-s -w -X {_MODULE}/sdk/v3/go/common/version.Version=v{PINNED}"
    report(f"Fetching Pulumi {PINNED} as a Go module; building it takes about five minutes, once")
    _go(binary.parent, ["mod", "init", "engine"])
    _go(binary.parent, ["get", "-tool", f"{command}@v{PINNED}"])
    _go(binary.parent, ["get", f"{_MODULE}/sdk/v3@v{PINNED}"])

    flags = ["-v", "-tags", "osusergo,grpcnotrace", "-gcflags=all=-dwarf=false", "-ldflags", link]
    _go(binary.parent, ["build", *flags, "-o", str(binary), command], report)


def _go(folder: Path, arguments: list[str], report: Report | None = None) -> None:
    last_lines: deque[str] = deque(maxlen=8)
    with subprocess.Popen(
        ["go", *arguments],
        cwd=folder,
        env={**os.environ, "CGO_ENABLED": "0", "GOGC": "400", "GOWORK": "off"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            for count, line in enumerate(process.stdout or (), 1):
                last_lines.append(line)
                if report and count % 100 == 1:  # `go build -v` prints a line per package
                    report(f"Building Pulumi: package {count} of about {_GO_PACKAGES}")
            process.wait()
        finally:
            process.kill()
    if process.returncode:
        raise GpuTuiError(f"`go {arguments[0]}` failed:\n{''.join(last_lines).rstrip()}")
