"""What the user asks of a new job: checking it, and reviewing it before anything is started."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_duration, format_time
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.health import run_end
from gpu_tui.fleets.overview import Fleet
from gpu_tui.fleets.record import Record
from gpu_tui.jobs.duties import FATES, KEEP_FAILED_S, Ending
from gpu_tui.jobs.model import GRACE_S, MOST_RESTARTS, RESTART_WAIT_S
from gpu_tui.jobs.transfer import checked_path
from gpu_tui.jobs.workdir import Code, survey
from gpu_tui.model.spec import Spec
from gpu_tui.nodes.execute import program_words
from gpu_tui.planning.shapes import why_not_stoppable
from gpu_tui.profiles.values import shown

WORK_FOLDER = "gpu-tui-work"  # in the login's home
MAX_TEXT_BYTES = 100_000  # Linux allows 128 KiB for an argument or a variable
READY_TIMEOUT_S = 20 * 60
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class JobRequest(Struct, frozen=True, kw_only=True):
    command: tuple[str, ...]
    workdir: Path | None = None
    excludes: tuple[str, ...] = ()
    env: tuple[str, ...] = ()  # each NAME or NAME=VALUE
    fetch: tuple[str, ...] = ()
    fetch_to: Path | None = None
    timeout: int = 0
    grace: int = GRACE_S
    restart: bool = False
    then: Ending | None = None
    delete_data: bool = False
    keep_failed: int = KEEP_FAILED_S
    ready_timeout: int = READY_TIMEOUT_S

    def __repr__(self) -> str:
        return "JobRequest(…)"  # keeps `env` out of a crash report


class JobReview(Struct, frozen=True):
    request: JobRequest
    code: Code | None
    variables: Mapping[str, str]
    results: Path
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def needs_consent(self) -> bool:
        return bool(self.request.then or (self.code and self.code.warnings))

    @property
    def watcher_note(self) -> str:
        """What depends on this computer once the job is detached."""
        request = self.request
        tasks = {
            "restarts it": request.restart,
            "fetches its results": request.fetch,
            "ends the fleet": request.then,
        }
        said = ", ".join(["saves its logs", *(task for task, is_due in tasks.items() if is_due)])
        return (
            f"the background watcher {' and '.join(said.rsplit(', ', 1))}. "
            "That needs this computer to be on."
        )

    @property
    def folder(self) -> str:
        """Where the job runs, in the login's home."""
        return _folder(self.code)

    def __repr__(self) -> str:
        return "JobReview(…)"


def review_job(home: Home, fleet: Fleet, request: JobRequest) -> JobReview:
    """Return what the job would do, or raise if it cannot. This reads the whole workdir."""
    if problem := fleet.record_problem or (None if fleet.spec else fleet.profile_problem):
        raise problem
    assert fleet.spec
    check_fleet(home, fleet.spec, request)
    if len(os.fsencode("".join(program_words(request.command)))) > MAX_TEXT_BYTES:
        raise UsageError("The command is over 100 kB.", "Put it in a script in --workdir.")
    if request.fetch_to and not request.fetch:
        raise UsageError("--to says where results go, and none are named.", "Add --fetch PATH.")
    variables = _variables(request.env)
    paths = tuple(map(checked_path, request.fetch))
    code = survey(request.workdir, request.excludes, paths) if request.workdir else None
    results = (request.fetch_to or request.workdir or Path()).resolve()
    _refuse_undecodable(*request.command, *paths, *request.excludes, results, code and code.folder)
    if paths and not _is_writable(results):
        raise UsageError(f"Results cannot be written to {results}.", "Give another with --to.")
    notes = _notes(fleet.spec, request, code, paths, results)
    warnings = (*(code.warnings if code else ()), *_warnings(fleet, request))
    return JobReview(request, code, variables, results, tuple(notes), warnings)


def check_fleet(home: Home, spec: Spec, request: JobRequest) -> None:
    """Raise if the fleet cannot take the job, or `--then` could not be done to it."""
    refuse_cluster(home, spec)
    has_disks = bool(spec.profile.node.data_disk_gb)
    if request.then == "stop" and (
        why := why_not_stoppable(cloud_of(spec), spec.kind, spec.pricing)
    ):
        raise UsageError(f"{spec.name} cannot be stopped: {why}.", "Use --then destroy.")
    if request.then == "park" and not has_disks:
        raise UsageError(
            f"{spec.name} has no data disk, so parking would keep nothing.", "Use --then destroy."
        )
    if request.then == "destroy" and has_disks and not request.delete_data:
        raise UsageError(
            f"--then destroy would delete the data disks of {spec.name} permanently.",
            "Use --then park to keep them, or add --delete-data.",
        )


def refuse_cluster(home: Home, spec: Spec) -> None:
    if spec.kind == "kubernetes":
        export = home.command(f"export {spec.name} --as kubeconfig")
        raise UsageError(
            f"{spec.name} is a Kubernetes cluster, which runs its own jobs.",
            f"Use kubectl, with the file from `{export}`.",
        )


def expiry_warning(home: Home, record: Record, timeout: int) -> str:
    """Return a warning if the fleet may end before a job that starts now does."""
    first = min(filter(None, (record.deadline, run_end(record.inventory))), default=None)
    if not (first and record.spec) or (timeout and home.now() + timeout < first):
        return ""
    when = f"at {format_time(first)}, in {format_duration(first - home.now())}"
    cut = "That ends the job if it still runs, and nothing is fetched."
    if first != record.deadline:
        return f"The cloud ends the flex-start run of {record.name} {when}. {cut}"
    fate, more = record.spec.profile.limits.fate, home.command(f"extend {record.name} 2h")
    return f"{record.name} expires and is {fate} {when}. {cut} For more time: {more}"


def _variables(given: Iterable[str]) -> dict[str, str]:
    variables = {}
    for position, text in enumerate(given, 1):
        name, has_value, value = text.partition("=")
        # Neither message repeats the text, which may be a secret that was given in a name's place.
        if not _NAME.fullmatch(name):
            raise UsageError(
                f"--env number {position} does not start with a variable's name.",
                "Write NAME to pass this shell's value, or NAME=VALUE.",
            )
        if not has_value and name not in os.environ:
            label = shown(name) if name.isupper() else f"The variable of --env number {position}"
            raise UsageError(f"{label} is not set here.", "Export it, or write NAME=VALUE.")
        variables[name] = value if has_value else os.environ[name]
    if len(os.fsencode("".join(variables.values()))) > MAX_TEXT_BYTES:
        raise GpuTuiError("The values of --env are over 100 kB.", "Send a file instead.")
    return variables


def _refuse_undecodable(*stored: object) -> None:
    for text in map(str, stored):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(
                f"{shown(text)} is not UTF-8, and a job is stored as text.",
                "Rename it, or put the command in a script in --workdir.",
            ) from None


def _is_writable(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _folder(code: Code | None) -> str:
    name = code and re.sub(r"[^A-Za-z0-9._-]+", "_", code.folder.name or "root")
    return f"{WORK_FOLDER}/{name}" if name else ""


def _notes(
    spec: Spec, request: JobRequest, code: Code | None, paths: tuple[str, ...], results: Path
) -> Iterator[str]:
    if code:
        yield f"Sends {code.summary} from {code.folder} to ~/{_folder(code)} on each node."
    if code and code.old_results:
        yield f"Does not send what --fetch names: {code.old_results}."
    if request.env:
        yield f"Passes {', '.join(text.partition('=')[0] for text in request.env)}."
    if request.timeout:
        limit, grace = map(format_duration, (request.timeout, request.grace))
        yield f"After {limit} it gets SIGTERM, and SIGKILL {grace} later."
    if request.restart:
        yield (
            f"If a node is lost it starts again, at most {MOST_RESTARTS} times, waiting up to "
            f"{format_duration(RESTART_WAIT_S)} for the nodes."
        )
    if paths:
        named = ", ".join(map(shown, request.fetch))
        yield f"Fetches {named} into {results}, over any files of the same name."
    if request.then:
        saved = "the results and logs are" if paths else "the logs are"
        has_disks = request.then == "destroy" and spec.profile.node.data_disk_gb
        fate = FATES[request.then] + (", with its data disks," if has_disks else "")
        yield (
            f"{spec.name} is {fate} once {saved} here; "
            f"{format_duration(request.keep_failed)} later if the job does not succeed."
        )


def _warnings(fleet: Fleet, request: JobRequest) -> Iterator[str]:
    spec = fleet.spec
    assert spec
    if request.then in ("destroy", "park") and not request.fetch and spec.kind != "servers":
        yield "Nothing is fetched, so what the job writes to a node's boot disk is deleted."
    if request.then and spec.kind == "servers":
        yield "Destroying only releases adopted servers. They go on billing."
    if request.restart and spec.slots and not spec.profile.node.auto_repair:
        yield "Without node.auto_repair a lost node stays down, and --restart waits for you."
    if spec.profile.scale.autoscaled:
        yield "The fleet autoscales. The job takes the present nodes, and is lost if one goes."
    if fleet.has_unapplied_edits and fleet.record.state != "parked":
        yield "The profile has edits that are not applied. The job runs on the fleet as it is."
