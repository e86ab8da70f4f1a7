"""The command line's side of an operation: printing its review and log, and asking for consent."""

import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failed, Failure, GpuTuiError, UsageError
from gpu_tui.base.paths import Home
from gpu_tui.base.text import hourly_price
from gpu_tui.cli.candidates import print_shortlist
from gpu_tui.cli.common import refuse_if_read_only, wait_for
from gpu_tui.cli.output import (
    ask,
    confirm,
    print_err,
    print_out,
    print_table,
    print_warning,
    ring_bell,
    was_warned,
)
from gpu_tui.cli.result import current_result
from gpu_tui.cli.streams import has_terminal
from gpu_tui.clouds.cloud import Check
from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import verb_for
from gpu_tui.fleets.history import Follower
from gpu_tui.fleets.overview import Fleet
from gpu_tui.model.candidate_text import price_range
from gpu_tui.operations.messages import SIGNS, Apply, Diff, Request, Review
from gpu_tui.watch.daemon import refresh_watcher

_DIFF_COLOURS = {"+": "green", "-": "red"}


class Answers(Struct, frozen=True):
    """The flags that answer questions in advance."""

    yes: bool = False
    detach: bool = False
    delete_data: bool = False
    break_lock: bool = False
    overwrite: bool = False
    allow_replace: bool = False


def print_checks(checks: Iterable[Check]) -> None:
    for check in checks:
        colour = {"failed": "red", "unknown": "yellow"}.get(check.result)
        print_out(f"  {check.result:8}{check.title}: {check.detail} {check.hint}".rstrip(), colour)


def print_review(review: Review, refusal: Failure | None = None) -> None:
    """Print a review, without the warnings that the refusal which follows it will repeat."""
    verb = verb_for(review.action, review.spec.profile.provider if review.spec else "")
    print_out(f"{verb} {review.name}" + (f": {review.spec.summary}" if review.spec else ""))
    for change in review.changes:
        effect = f": {change.effect.text}" if change.effect else ""
        colour = "red" if change.harm >= Harm.WIPE else "yellow" if change.harm else None
        step = f"{SIGNS[change.op]:2} {change.verb} {change.name}"
        print_out(f"  {step} ({change.title}){effect}", colour)
        if change.op != "create":
            for changed in change.properties:
                print_out(f"       {changed}")
    for diff in review.diffs:  # after the steps, so that those of many nodes do not scroll it away
        _print_diff(diff)
    for finding in (*review.holders, *review.pending):
        print_out(f"  {finding}")
    for line in (review.tally, *review.cost_lines):
        print_out(line)
    if review.shortlist:
        print_shortlist(review.shortlist)
    for line in review.notes:
        print_out(line)
    if review.checks:
        print_out("Preflight:")
        print_checks(review.checks)
    for warning in review.warnings_beside(refusal):
        print_warning(warning)


def _print_diff(diff: Diff) -> None:
    print_out(f"{diff.heading}:")
    for line in diff.lines:
        print_out(f"    {line}", _DIFF_COLOURS.get(line[0]))
    if diff.note:
        print_out(f"    {diff.note}", "yellow")


def preview(home: Home, fleet: Fleet, request: Request) -> Review:
    from gpu_tui.operations.client import Client

    current_result().default_kind = "other"
    with closing(Client(home, fleet, request, print_warning)) as client:
        return wait_for(client.review(print_err))


def operate(
    home: Home, fleet: Fleet, request: Request, answers: Answers, on_leaving: str = ""
) -> None:
    from gpu_tui.operations.client import Client

    refuse_if_read_only()
    if not answers.yes and not has_terminal():
        raise UsageError(
            f"`{request.action}` asks before it acts, and there is no terminal to ask on.",
            "Add --yes. `preview` shows what `up` would change.",
            kind="refused",
        )
    result = current_result()
    result.default_kind = "other"
    with closing(Client(home, fleet, request, print_warning, on_begun=refresh_watcher)) as client:
        review = wait_for(client.review(print_err))
        print_review(review, _refusal(review, answers))
        if review.refusal:
            result.default_kind = "refused"
        journal = None
        if client.accept(review):
            journal = wait_for(client.apply(review, _consent(review, answers)))
    if not journal:
        print_out("Nothing to do.")
    else:
        way_back = f"This keeps running if you leave. To reattach: {_way_back(home, fleet.name)}"
        print_err(on_leaving or way_back)
        if not answers.detach:
            print_log(home, journal)
    result.default_kind = "not-ready"  # all that a command does afterwards is wait for the nodes


def _given_consent(answers: Answers) -> Apply:
    """Return what the flags allow. Without --yes, questions follow for the rest."""
    if answers.yes:
        spares = not answers.overwrite
        return Apply(answers.delete_data, answers.break_lock, spares, answers.allow_replace)
    return Apply(answers.delete_data, break_lock=True, allow_replace=True)


def _refusal(review: Review, answers: Answers) -> Failure | None:
    try:
        review.check_consent(_given_consent(answers))
    except GpuTuiError as error:
        return Failure.of(error)
    return None


def _consent(review: Review, answers: Answers) -> Apply:
    consent = _given_consent(answers)
    if answers.yes:
        return consent
    review.check_consent(consent)
    consent = replace(consent, break_lock=answers.break_lock)
    if review.has_foreign_lock and not consent.break_lock:
        _require(confirm("Are you sure that the process holding the lock is dead?"))
        consent = replace(consent, break_lock=True)
    if review.asks_for_name:
        _require(ask("Type the fleet's name to confirm") == review.name)
    else:
        _require(confirm(_question(review)))
    return consent


def _question(review: Review) -> str:
    """Return the question, with a search's dearest outcome: a long list may have scrolled away."""
    if not (review.shortlist and (candidates := review.shortlist.candidates)[1:]):
        return "Apply this?"
    return f"Try these {len(candidates)} candidates, at {hourly_price(price_range(candidates))}?"


def _require(agreed: bool) -> None:
    if not agreed:
        raise GpuTuiError("Declined. Nothing was changed.", kind="refused")


def _way_back(home: Home, name: str) -> str:
    return home.command(f"logs {name} --follow")


def print_log(home: Home, journal: Path, *, debug: bool = False, to_the_end: bool = True) -> None:
    """Print an operation's log. With `to_the_end`, wait for the end and raise its failure."""
    from gpu_tui.operations.client import follow

    follower, printed = Follower(journal), 0

    def print_new(_changed: bool = True) -> None:
        nonlocal printed
        for line in follower.catch_up().progress.log[printed:]:
            is_repeat = line.severity == "warning" and not line.resource and was_warned(line.text)
            if (debug or line.severity != "debug") and not is_repeat:
                print_out(f"{time.strftime('%H:%M:%S', time.localtime(line.at))} {line}")
        printed = len(follower.progress.log)

    try:
        print_new()
        if was_running := to_the_end and not follower.ended:
            wait_for(follow(follower, print_new))
    except (KeyboardInterrupt, OSError):
        if not follower.ended:
            name = journal.parent.parent.name
            print_err(f"\nIt is still running. To reattach: {_way_back(home, name)}")
            print_err(f"To stop it: {home.command(f'cancel {name}')}")
        raise
    if was_running and follower.progress.tried:
        ring_bell()
    if finished := follower.progress.finished:
        if finished.nodes:
            rows = ((n.name, n.address or "-", n.private_address or "-") for n in finished.nodes)
            print_table(("NODE", "ADDRESS", "PRIVATE"), rows)
        logged = {line.text for line in follower.progress.log if line.severity == "warning"}
        for remark in finished.remarks:
            if remark not in logged:
                print_out(remark)
    if failure := follower.failure(home):
        if to_the_end:
            raise Failed(failure)
        print_out(str(Failed(failure)))
