"""Answering a request with a review: Pulumi's preview, the cost, and all else that matters."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.clouds.resources import WIPES, WIPES_POOL
from gpu_tui.fleets import holdovers
from gpu_tui.fleets.record import FleetFolder, interruption
from gpu_tui.fleets.spend import cost_now
from gpu_tui.model.cost import Cost
from gpu_tui.model.inventory import CloudResource
from gpu_tui.model.spec import Spec
from gpu_tui.operations.engine import Report
from gpu_tui.operations.environment import Scrubber
from gpu_tui.operations.messages import Action, Change, Op, Request, Review
from gpu_tui.operations.preflight import plugin_version, preflight
from gpu_tui.operations.requests import refuse_unless_idle
from gpu_tui.operations.worker import (
    caps,
    guard,
    notes,
    power,
    preparation,
    recovery,
    state_repair,
    tuning,
)
from gpu_tui.operations.worker.current_state import CurrentState, load_state
from gpu_tui.operations.worker.engine import changes
from gpu_tui.operations.worker.engine.diagnosis import PASSPHRASE
from gpu_tui.operations.worker.engine.locks import in_use
from gpu_tui.operations.worker.engine.runner import Runner
from gpu_tui.operations.worker.specs import author, wanted_spec
from gpu_tui.planning.resolve import warnings

_EDIT = "Nothing was changed. Edit the profile, then run `up`."
_ALL_GONE = (
    "Everything seems gone. Credentials for another account would look the same, "
    "and Pulumi would then forget machines that are still billing."
)


class Proposal(Struct, frozen=True):
    request: Request
    current: CurrentState
    review: Review


def propose(
    runner: Runner, request: Request, report: Report, wait_for_sdk: Callable[[], None]
) -> Proposal:
    folder = FleetFolder(runner.home, request.name)
    runner.prepare(report)
    report("Reading the fleet's state")
    current = load_state(runner, folder, is_recovery=request.action == "recover")
    refuse_unless_idle(runner.home, current.record, request.action)
    if current.snapshot.pending_creates and request.action != "recover":
        raise Failed(in_use(current.stack) or interruption(runner.home, request.name))
    deploys = request.action in ("up", "scale", "stop", "start")
    if deploys:
        current = state_repair.with_outputs_corrected(current)
    spec = current.spec
    unseen: list[str] = []
    if deploys:
        spec = wanted_spec(
            runner.home,
            request,
            current.spec_at_real_size,
            has_made_nothing=current.has_made_nothing,
        )
        current, unseen = current.with_former_nodes(spec)
    review = Review(action=request.action, name=request.name, spec=spec, deployed=current.spec)
    if spec:
        cloud = cloud_of(spec)
        current.stack.use_cloud(spec)
        current.stack.existing = preparation.describe_existing(current)
        runner.scrub = Scrubber(cloud.secret_variables(spec.profile))
        if cloud.plugin and not runner.home.sandbox and request.action != "extend":
            named = current.snapshot.plugin_versions(cloud.plugin.name)
            for version in sorted({plugin_version(cloud.plugin), *named}):
                runner.install_plugin(cloud.plugin, report, version)
        before = cloud.cost(current.spec) if current.spec else None
        if current.is_remembered and current.record.live_spec:
            before = cost_now(current.record)
        after: Cost | None = holdovers.cost_with_holdovers(current.recorded(), spec)
        if request.action == "destroy" and spec.kind != "servers":  # which go on billing
            after = None
        elif request.action == "stop":
            after = power.cost_once_stopped(current, spec)
        review = replace(review, cost_before=before, cost_after=after, clock=current.clock(spec))
    if request.action == "recover":
        report("Looking for locks, and for pending creates in the cloud")
        wait_for_sdk()
        review = recovery.review(current, review)
    elif not spec:
        if request.action != "destroy":
            raise GpuTuiError(f"{request.name} is not deployed.")
        review = replace(review, needless=True)
    elif request.action == "extend":
        review = _extension(request, current, spec, review)
    else:
        report("Asking Pulumi what would change")
        if deploys:
            review = _deployment(request, current, spec, review, wait_for_sdk)
            review = replace(review, warnings=(*review.warnings, *unseen))
        else:
            review = _without_program(current, spec, review)
    return Proposal(request, current, review)


def _deployment(
    request: Request,
    current: CurrentState,
    spec: Spec,
    review: Review,
    wait_for_sdk: Callable[[], None],
) -> Review:
    home = current.stack.runner.home
    if current.spec and current.snapshot.is_empty:
        recovery.refuse_if_state_was_lost(current, current.spec)
    if not current.may_fall_back:
        spec = replace(spec, fallbacks=())
    current.stack.refreshes = power.must_ask_the_cloud(request.action, current, spec)
    with ThreadPoolExecutor(2) as background:
        wants_checks = not (request.reason or spec.stopped)  # the watcher reads none
        checks = background.submit(lambda: preflight(home, spec) if wants_checks else [])
        looking = background.submit(_orphans, current)
        if not current.snapshot.exists:
            current.stack.create_quickly()
        unasked = preparation.prepare(current, spec)
        wait_for_sdk()
        try:
            events = _preview(request.action, current, spec)
        except Failed as error:
            if error.failure.kind != PASSPHRASE or not current.snapshot.is_empty:
                raise
            current.stack.recreate()  # it holds nothing but a passphrase that was once mistyped
            events = _preview(request.action, current, spec)
    cloud, forced = cloud_of(spec), current.stack.replaces
    planned = changes.planned_changes(events, cloud, current.snapshot.deleted, forced)
    planned = guard.mark_unexplained(current, spec, planned, events)
    beside_the_point = warnings(replace(spec, stopped=False)) if request.action == "stop" else []
    cautions = [warning for warning in warnings(spec) if warning not in beside_the_point]
    if any(c.effect == WIPES_POOL or (c.effect, c.op) == (WIPES, "replace") for c in planned):
        cautions.insert(0, "Old nodes go before new ones run: a stock-out or quota can leave none.")
    overrides = _overrides(request, current, spec, planned)
    cautions[:0] = [overrides] if overrides else _whose(current)
    if request.action == "stop" and current.record.state == "failed":
        cautions.append("A stop leaves any failed change unfinished. Review `up` before `start`.")
    cautions += _staying_as_they_are(current, spec)
    orphans, orphan_cautions = looking.result()
    unexplained = replace(review, changes=planned).unexplained
    cautions[:0] = filter(None, (unexplained, *orphan_cautions, *unasked))
    impossible = changes.impossible_updates(events, cloud, spec) if request.action != "stop" else []
    refusal = (
        power.refusal(request.action, current, planned)
        or _blind_refresh(current, planned)
        or (Failure("\n".join(impossible), _EDIT, exit_status=2) if impossible else None)
        or (None if request.action == "stop" else caps.refusal(current, spec))
    )
    untuned = tuning.untuned_nodes(current.recorded()) if request.action == "up" else ()
    is_settled = current.record.state in ("deployed", "stopped") and not current.snapshot.is_empty
    refresh = home.command(f"refresh {spec.name}")
    drift_note = [f"Changes made in the cloud itself show only after `{refresh}`."]
    is_same = current.spec is not None and spec == replace(
        current.spec, author=spec.author, fallbacks=()
    )
    needless = is_settled and is_same and not planned and not untuned
    if request.action in power.ACTIONS:  # else applying it asks the cloud, and tells the truth
        needless = needless and not orphans and power.looks_done(current, spec)
    clock = None if current.restarts_clock(spec, review.clock) else review.clock
    return replace(
        review,
        spec=spec,
        changes=planned,
        unchanged=changes.unchanged_count(events),
        notes=(
            *drift_note * (needless and not current.stack.refreshes),
            *tuning.tuning_notes(untuned),
            *notes.fallback_notes(spec),
            *notes.limit_notes(spec, current.record.deadline_by(clock, spec)),
        ),
        warnings=tuple(cautions),
        untuned=untuned,
        overrides=overrides,
        checks=tuple(checks.result()),
        refusal=refusal or recovery.would_duplicate(current, spec, orphans),
        needless=needless,
    )


def _covers_all(current: CurrentState, found: tuple[Change, ...], op: Op) -> bool:
    """Return whether the fleet has resources, and each of them has a change of this kind."""
    existing = {resource["urn"] for resource in current.snapshot.resources}
    return bool(existing) and existing <= {change.urn for change in found if change.op == op}


def _blind_refresh(current: CurrentState, planned: tuple[Change, ...]) -> Failure | None:
    """Return why a deployment must not run, if its own refresh found nothing at all."""
    refresh = current.stack.runner.home.command(f"refresh {current.record.name}")
    hint = f"Check the credentials. If it really is gone, run `{refresh}` first."
    return Failure(_ALL_GONE, hint) if _covers_all(current, planned, "create") else None


def _preview(action: Action, current: CurrentState, spec: Spec) -> list[dict[str, Any]]:
    if action == "stop":
        return power.preview_stop(current, spec)
    events: list[dict[str, Any]] = []
    current.stack.preview(spec, events.append)
    return events


def _orphans(current: CurrentState) -> tuple[list[CloudResource], list[str]]:
    """What the fleet has in the cloud and not in its state, and the warnings for that."""
    try:
        found = recovery.find_orphans(current, current.spec) if current.spec else []
    except GpuTuiError as error:
        return [], [f"Whether Pulumi knows of all that exists cannot be checked. {error.message}"]
    return found, recovery.orphan_warnings(current, found)


def _staying_as_they_are(current: CurrentState, spec: Spec) -> list[str]:
    if not (current.spec and holdovers.outlast_a_change(spec)):
        return []
    after = holdovers.under(current.recorded(), spec)
    builds = [holdovers.build_of(after, holdovers.MAKER), *holdovers.holdovers(after).values()]
    if not any(b.offer.location == spec.location and not b.is_like(spec.build) for b in builds):
        return []
    return [
        "Nodes that exist keep their machine and its price until the group removes them. "
        f"{holdovers.describe(after)}".strip()
    ]


def _whose(current: CurrentState) -> list[str]:
    if not current.spec or current.spec.author in ("", author()):
        return []
    return [f"This fleet was last deployed or scaled by {current.spec.author}."]


def _overrides(
    request: Request, current: CurrentState, spec: Spec, planned: tuple[Change, ...]
) -> str:
    """A profile of the same name may be an old copy of the teammate's, or no relation at all."""
    if request.text is None or not current.spec or not current.changed_elsewhere:
        return ""
    theirs, ours = current.spec.profile, spec.profile
    harms = any(change.harm or change.op in ("replace", "delete") for change in planned)
    if ours == theirs or not (
        harms or (ours.limits, ours.access) != (theirs.limits, theirs.access)
    ):
        return ""
    return (
        f"{request.name} was last changed from another home, by {current.spec.author}, and the "
        "profile here differs from theirs in machines, limits or access."
    )


def _without_program(current: CurrentState, spec: Spec, review: Review) -> Review:
    events: list[dict[str, Any]] = []
    if review.action == "destroy":
        if not current.snapshot.is_empty:
            current.stack.preview_destroy(events.append)
        planned = changes.planned_changes(events, cloud_of(spec))
        cautions = [*_orphans(current)[1], *_whose(current), *notes.removal_notes(spec)]
        return replace(review, changes=planned, warnings=tuple(cautions))
    gone = state_repair.unreadable_if_gone(current, spec)
    current.stack.preview_refresh(events.append, exclude=[resource["urn"] for resource in gone])
    found = changes.drift(events, cloud_of(spec), gone)
    cautions = [_ALL_GONE] if _covers_all(current, found, "delete") else []
    unchanged = len(current.snapshot.resources) - len(found)
    return replace(review, changes=found, unchanged=unchanged, warnings=tuple(cautions))


def _extension(request: Request, current: CurrentState, spec: Spec, review: Review) -> Review:
    if not spec.profile.limits.expires_after or not review.clock or review.clock.paused:
        raise GpuTuiError(f"{request.name} has no deadline to extend.")
    clock = replace(review.clock, extra=review.clock.extra + request.seconds)
    running = replace(spec, stopped=False)  # a stop may have been asked for, and have failed
    deadline = current.record.deadline_by(clock, spec)
    return replace(review, clock=clock, notes=tuple(notes.limit_notes(running, deadline)))
