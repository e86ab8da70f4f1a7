"""Finding a lost fleet, and what to tell the user before it is adopted."""

from collections.abc import Iterator

from msgspec import Struct

from gpu_tui.base.errors import Failure, GpuTuiError, UsageError, error_text
from gpu_tui.base.paths import Home
from gpu_tui.base.text import format_time
from gpu_tui.catalog.places import place_of
from gpu_tui.clouds.registry import cloud_of, clouds_for
from gpu_tui.clouds.scheduler import EndsMachines
from gpu_tui.model.backstop import Backstop
from gpu_tui.model.candidate import Candidate
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.backends import scanner, scheduler
from gpu_tui.operations.messages import Pending
from gpu_tui.operations.plan import planned_resources
from gpu_tui.operations.scan import list_project, place_title, project_for
from gpu_tui.operations.worker.matching import is_made_from
from gpu_tui.planning.adoption import differences
from gpu_tui.planning.context import Context
from gpu_tui.planning.lost import LostFleet, lost_fleets
from gpu_tui.planning.resolve import STAND_IN_KEY, resolve
from gpu_tui.profiles.model import Profile


def find_lost(home: Home, written: Profile, fleet_id: str) -> LostFleet:
    """Return the fleet of an id, from the clouds that the profile allows."""
    if written.kind == "servers":
        raise UsageError("Adopted servers have no fleet id.", "`up` adopts them again.")
    said = []
    for cloud in clouds_for(written):
        if not (cloud_scanner := scanner(home, cloud)):
            continue
        if not (project := project_for(home, cloud, written)) and cloud.project_variables:
            said.append(f"No {cloud.title} project is set. {cloud.project_hint()}")
            continue
        listing, where = list_project(cloud_scanner, project), place_title(cloud, project)
        its = (item for item in listing.found if item.fleet_id == fleet_id)
        problems = [f"{where}: {problem}" for problem in listing.problems]
        for lost in lost_fleets(cloud.name, project, its):
            if problems:
                heading = "Part of the fleet may be unseen, so nothing was adopted."
                raise GpuTuiError("\n".join([heading, *problems]))
            return lost
        said += problems or [f"{where} has no machine, disk, group or cluster with that id."]
    raise GpuTuiError(
        "\n".join([f"The fleet {fleet_id} was not found.", *said]),
        f"`{home.command('scan')}` prints each lost fleet's id, with the provider and project that "
        "its profile needs.",
    )


def warnings(written: Profile, lost: LostFleet, spec: Spec, context: Context) -> Iterator[str]:
    yield (
        "If a teammate still has this fleet's state, each of you can change or destroy it, and "
        "the limits of both apply."
    )
    if different := list(differences(written, spec)):
        heading = (
            "The profile differs from the fleet, which is adopted as it is. Before `up`, edit:"
        )
        yield "\n".join([heading, *(f"  {each}" for each in different)])
    places = (*written.locations, *written.fallback_locations)
    if not any(map(place_of(spec.offer.provider, spec.location).is_in, places)):
        yield f"It is in {spec.location}, not where the profile says. An edit of location moves it."
    if not (source := lost.maker or next(iter(lost.machines), None)):
        return
    candidate = Candidate(spec.offer, spec.profile.scale.most, spec.pricing, zones=spec.zones)
    fresh, title = resolve(spec.written, context, spec.id, candidate), cloud_of(spec).title
    if not written.access.allow_from:
        yield (
            "The profile has no access.allow_from. If the fleet had one, add it first: the next "
            "`up` or `scale` would open it to all addresses."
        )
    if fresh.image != spec.image:
        yield f"The nodes have the image {spec.image}, and keep it until node.image is edited."
    lacking = [key for key in fresh.keys if key not in (*spec.keys, STAND_IN_KEY)]
    if lacking:
        yield (
            "The nodes do not have this computer's SSH key, so it cannot log in, and `up` keeps "
            "their keys. Restore the old key. Or put this one's text in access.ssh_keys: `preview` "
            f"then shows whether that replaces nodes, as on some clouds it does.\n  {lacking[0]}"
        )
    untold = ["SSH keys"] if source.keys is None and spec.keys else []
    untold += ["start-up script"] if spec.boot and not source.user_data else []
    if untold:
        yield (
            f"{title} does not report the nodes' {' or '.join(untold)}, so the profile is "
            "assumed to be right. Where it is wrong, only new nodes get what it says."
        )


class Match(Struct, frozen=True):
    """What exists of a fleet, beside what its program declares."""

    adopted: tuple[Pending, ...]
    undeclared: list[CloudResource]
    absent: list[str]

    def notes(self) -> list[str]:
        said = f"Not in the cloud, so the next `up` or `scale` makes: {', '.join(self.absent)}."
        return [said] if self.absent else []

    def refusal(self, spec: Spec) -> Failure | None:
        """Return why not to adopt a part: `scan` would then pass over the rest."""
        if not self.undeclared:
            return None
        cloud = cloud_of(spec)
        listing = (
            f"  {cloud.resource_type(f.type).title} {f.name} ({f.id})" for f in self.undeclared
        )
        return Failure(
            "\n".join(["Nothing was adopted. The profile would not make these:", *listing]),
            "Add the keys that made them, such as access.ports, access.allow_from or gcp.roles. "
            f"Or delete them in {cloud.title}'s console.",
            exit_status=2,
        )


def match(spec: Spec, exists: list[CloudResource]) -> Match:
    """Pair resources with the program's by name, as the adoption will. It needs no engine."""
    cloud, ids = cloud_of(spec), {each.id for each in exists}
    has_pool = not cloud.declares_nodes(spec.kind)
    left = [e for e in exists if not (has_pool and cloud.resource_type(e.type).role == "node")]
    adopted, absent = [], []
    for declared in planned_resources(spec):
        resource = declared | {"urn": declared["name"]}
        for found in left:
            # One that is named by its parent's id is the only one of its type.
            is_by_id = found.name in ids and not found.name.startswith(spec.prefix)
            if is_made_from(spec, found, resource) or (is_by_id and found.type == declared["type"]):
                adopted.append(Pending("", declared["name"], found.id))
                left.remove(found)
                break
        else:
            absent.append(declared["name"])
    return Match(tuple(adopted), left, absent)


def inherited_deadline(home: Home, spec: Spec) -> tuple[Backstop, list[str]]:
    """Return the deadline that the lost computer left with the cloud, and warnings of it.

    Once the record holds it, the operation's end moves it to the new one, or withdraws it.
    """
    cloud = cloud_of(spec)
    if not isinstance(cloud, EndsMachines) or spec.kind == "kubernetes":
        return Backstop(), []
    try:
        jobs_api = scheduler(home, cloud, spec)
        location = jobs_api.locate()
        at = min((job.at for job in jobs_api.jobs(location)), default=None)
    except GpuTuiError as error:
        if Failure.of(error).kind == "api":  # it is off, and so runs no job
            return Backstop(), []
        unknown = (
            f"Whether {cloud.title} holds an earlier deadline, and would act on it, is unknown."
        )
        return Backstop(), [f"{unknown} {error_text(error)}"]
    if at is None:
        return Backstop(location if spec.has_backstop else ""), []
    fate = "moves that to the profile's" if spec.has_backstop else "withdraws that: it has no"
    said = f"{cloud.title} holds a deadline for it, {format_time(at)}. Adopting it {fate} expiry."
    return Backstop(location, at), [said]
