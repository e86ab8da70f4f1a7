"""Every fleet by name: its saved profile, its record, or both."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError, InvalidFile, Mistake, UsageError, nearest
from gpu_tui.base.files import is_same_file
from gpu_tui.base.paths import Home
from gpu_tui.catalog.offers import Catalog
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets import copies, links
from gpu_tui.fleets.record import FleetFolder, Record, fleet_folders, interruption
from gpu_tui.model.cost import Cost
from gpu_tui.model.spec import Spec
from gpu_tui.planning.context import Context
from gpu_tui.profiles import references, toml_in
from gpu_tui.profiles.model import Profile, fleet_name
from gpu_tui.profiles.values import BadValue


class Fleet(Struct, frozen=True):
    name: str
    record: Record
    path: Path | None = None  # its profile
    profile: Profile | None = None  # None if there is none, or it has mistakes
    spec: Spec | None = None  # what is deployed, else an outline of what would be
    profile_problem: GpuTuiError | None = None
    record_problem: GpuTuiError | None = None
    linked_to: Path | None = None  # the same as `path`, if that is a linked file
    source_note: str = ""  # a sentence, if its link is broken or its copy differs from its origin
    sources: tuple[Path, ...] = ()  # the files that it was read from, and compared with
    wants_link: bool = False  # `up --link` was given, so `path` is to be linked and not copied

    @property
    def state(self) -> str:
        return self.record.state

    @property
    def cost(self) -> Cost | None:
        return cloud_of(self.spec).cost(self.spec) if self.spec else None

    @property
    def problem(self) -> GpuTuiError | None:
        return self.record_problem or self.profile_problem

    @property
    def source_warning(self) -> str:
        """The `source_note`, unless `problem` says it already."""
        return "" if isinstance(self.profile_problem, links.BrokenLink) else self.source_note

    def trouble(self, home: Home) -> Failure | None:
        """Return why it is `failed` or `interrupted`."""
        if self.record.foreign_lock:
            return self.record.foreign_lock
        if self.state == "interrupted" and not self.record_problem:
            cause = self.record.failure
            failure = interruption(home, self.name)
            return replace(failure, detail=cause.message) if cause else failure
        return self.record.failure if self.state == "failed" else None

    @property
    def has_unapplied_edits(self) -> bool:
        live = self.record.live_spec
        return bool(live and self.profile and self.profile != live.written)


class ProfileFile(Struct, frozen=True):
    path: Path
    table: dict[str, Any] | GpuTuiError
    origin: copies.Origin | None = None  # if it is a saved copy
    linked_as: str = ""  # the fleet's name, if it is a linked file

    @property
    def name(self) -> str:
        if self.linked_as or not isinstance(self.table, dict):
            return self.linked_as or self.path.stem
        return references.declared_name(self.table, self.path)

    @property
    def sources(self) -> tuple[Path, ...]:
        written = references.script_file_in(self.table) if isinstance(self.table, dict) else None
        script = references.script_path(written, self.path.parent) if written else None
        paths = (self.path, self.origin.path if self.origin else None, script)
        return tuple(path for path in paths if path and not toml_in.is_stream(path))

    @property
    def note(self) -> str:
        if isinstance(self.table, links.BrokenLink):
            return self.table.message
        if self.origin and isinstance(self.table, dict):
            return copies.divergence(self.name, copies.keys_of(self.table, self.path), self.origin)
        return ""


def _read(path: Path, *, is_saved: bool = False) -> ProfileFile:
    try:
        table = toml_in.parse(text := toml_in.read_text(path), path)
    except GpuTuiError as problem:
        return ProfileFile(path, problem)
    return ProfileFile(path, table, copies.origin_of(text) if is_saved else None)


def _read_linked(home: Home, name: str, path: Path) -> ProfileFile:
    file = _read(path)
    table = file.table
    if isinstance(table, GpuTuiError) and isinstance(table.__cause__, OSError):
        table = links.unreadable(home, name, path, table.__cause__)
    elif isinstance(table, dict) and file.name != name:
        table = links.renamed(home, name, path, file.name)
    return ProfileFile(path, table, linked_as=name)


def files_to_watch(home: Home, fleets: Iterable[Fleet]) -> list[Path]:
    """Return the files on which these fleets' profiles depend, and all links. Some may be gone."""
    return [*home.profiles.glob("*.link"), *(path for fleet in fleets for path in fleet.sources)]


class Fleets:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.catalog = Catalog(home.cache)

    def context(self, deployed: Spec | None = None) -> Context:
        return Context(self.catalog, self.home.sandbox, deployed)

    def all(self, *, checks_deployed: bool = True) -> list[Fleet]:
        """Return every fleet. Without `checks_deployed` it is quicker, and those that are deployed
        lack their `profile` and its mistakes."""
        files = self._saved_files()
        names = {*files, *(folder.name for folder in fleet_folders(self.home))}
        in_order = sorted(names, key=str.casefold)
        fleets = [self._join(name, files.get(name, []), checks_deployed) for name in in_order]
        return [fleet for fleet in fleets if fleet.path or fleet.state != "saved"]

    def find(self, reference: str) -> Fleet:
        """Return the fleet for a profile's path, or for a saved or deployed fleet's name."""
        if "/" in reference or reference.endswith(".toml"):
            path = Path(reference).expanduser() if reference.startswith("~/") else Path(reference)
            return self._at(path)
        if fleet := self.named(reference):
            return fleet
        for name, saved in self._saved_files().items():
            if any(file.path.stem == reference for file in saved):
                return self._join(name, saved)
        similar = nearest(reference, [fleet.name for fleet in self.all()], cutoff=0.5)
        raise UnknownFleet(
            f"There is no fleet named {reference[:80]!r}.",
            f"Did you mean {similar}?" if similar else f"`{self.home.command('list')}` shows them.",
        )

    def named(self, name: str) -> Fleet | None:
        fleet = self._join(name, self.files_of(name))
        return fleet if fleet.path or fleet.state != "saved" else None

    def files_of(self, name: str) -> list[ProfileFile]:
        """Return a fleet's linked file and its saved ones. More than one is a mistake."""
        return self._saved_files().get(name, [])

    def _at(self, path: Path) -> Fleet:
        """Return the fleet of a file. A linked one that cannot be read still leads to its fleet."""
        file, linked = _read(path), links.linked_files(self.home)
        names = [name for name, target in linked.items() if is_same_file(target, path)]
        if isinstance(file.table, GpuTuiError):
            if len(names) != 1:
                raise file.table
        else:
            names = [name for name in names if name == file.name]
        file = _read_linked(self.home, names[0], linked[names[0]]) if names else file
        return self._join(file.name, [file])

    def _saved_files(self) -> dict[str, list[ProfileFile]]:
        files = defaultdict(list)
        for name, target in links.linked_files(self.home).items():
            files[name].append(_read_linked(self.home, name, target))
        for path in sorted(self.home.profiles.glob("[!.]*.toml")):
            file = _read(path, is_saved=True)
            files[file.name].append(file)
        return files

    def _join(self, name: str, files: list[ProfileFile], checks_deployed: bool = True) -> Fleet:
        record, record_problem = self._record(name)
        spec, profile, problem = record.live_spec, None, None
        try:
            if checks_deployed or not spec:
                profile = self._profile(name, files, record.binding_spec)
                spec = spec or (self._outline(profile) if profile else record.spec)
        except GpuTuiError as error:
            problem = error
        fleet = Fleet(name, record, None, profile, spec, problem, record_problem)
        if not files:
            return fleet
        file = files[0]
        linked_to = file.path if file.linked_as else None
        return replace(
            fleet, path=file.path, linked_to=linked_to, source_note=file.note, sources=file.sources
        )

    def _outline(self, profile: Profile) -> Spec:
        from gpu_tui.planning.resolve import outline

        return outline(profile, self.context())

    def _record(self, name: str) -> tuple[Record, GpuTuiError | None]:
        try:
            return FleetFolder(self.home, fleet_name(name)).load(), None
        except BadValue:  # no fleet can have this name, and it must not be used as a path
            return Record(name=name), None
        except GpuTuiError as problem:
            return Record(name=name, state="interrupted"), problem

    def _profile(
        self, name: str, files: list[ProfileFile], deployed: Spec | None
    ) -> Profile | None:
        from gpu_tui.planning.validate import profile_from_table  # `--help` needs no planning

        if not files:
            return None
        first, *others = files
        if others:
            problem = f"{name!r} is also the name of {others[0].path}. Rename or remove one."
            raise InvalidFile(str(first.path), [Mistake("name", problem)])
        if isinstance(first.table, GpuTuiError):
            raise first.table
        return profile_from_table(first.table, first.path, self.context(deployed))


class UnknownFleet(UsageError):
    pass
