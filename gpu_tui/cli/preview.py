"""`preview`: what `up` would change, and whether a fleet still is what its profile says."""

from collections.abc import Iterator

import click

from gpu_tui.base.errors import Failed, Failure
from gpu_tui.base.paths import Home
from gpu_tui.cli import operation
from gpu_tui.cli.candidates import shortlist_json
from gpu_tui.cli.common import command, find_fleet, fleet_argument
from gpu_tui.cli.failure_kinds import failure_json
from gpu_tui.cli.lifecycle import rolling_option
from gpu_tui.cli.output import print_err, print_failure, print_out
from gpu_tui.cli.result import current_result, result_option
from gpu_tui.fleets.overview import Fleet
from gpu_tui.model.actions import ActionName
from gpu_tui.operations.messages import Change, Request, Review
from gpu_tui.operations.requests import request_for

DRIFT_STATUS = 3


@command("gpu-tui preview trainers", "gpu-tui preview trainers.toml --check --json")
@fleet_argument()
@rolling_option
@click.option(
    "--check",
    is_flag=True,
    help=f"Check for drift: exit with {DRIFT_STATUS} if profile, fleet and cloud differ.",
)
@result_option
def preview(home: Home, fleet: str, action: ActionName, check: bool) -> None:
    """Show what `up` would change."""
    result, found = current_result(), find_fleet(home, fleet)
    review = operation.preview(home, found, request_for(home, found, action))
    result.extra |= _review_json(review)
    operation.print_review(review, review.refusal)
    if review.refusal:
        print_err("`up` would be refused:")
        print_failure(Failed(review.refusal))
    if check:
        _check(home, found, review)


def _check(home: Home, fleet: Fleet, review: Review) -> None:
    """Raise if the fleet differs from its profile, or from what the cloud has."""
    reasons, drift = list(_unapplied(fleet, review)), None
    hint = "`up` applies the profile."
    if review.deployed:
        drift = operation.preview(home, fleet, Request("refresh", fleet.name))
    if drift and drift.changes:
        operation.print_review(drift)
        reasons += [f"It was changed in the cloud: {drift.tally}", *drift.warnings]
        hint = "`refresh` records what changed in the cloud, and then `up` undoes it."
    current_result().extra["drift"] = [_step_json(each) for each in drift.changes] if drift else []
    if reasons:
        message = " ".join((f"{fleet.name} fails the check.", *reasons))
        raise Failed(Failure(message, hint, kind="drift", exit_status=DRIFT_STATUS))
    print_out(f"{fleet.name} matches its profile, in the cloud too.")


def _unapplied(fleet: Fleet, review: Review) -> Iterator[str]:
    if not (review.deployed and review.spec):
        yield "It is not deployed."
        return
    if fleet.state == "failed":
        yield "Its last change did not finish."
    if review.changes:
        yield f"`up` would change it: {review.tally}"
    elif review.spec.written != review.deployed.written:
        yield "Its profile has edits that are not applied, though they change no resource."


def _review_json(review: Review) -> dict[str, object]:
    diffs = [
        {"title": each.title, "steps": each.steps, "lines": each.lines, "note": each.note or None}
        for each in review.diffs
    ]
    return {
        "changes": review.counts,
        "steps": list(map(_step_json, review.changes)),
        "diffs": diffs,
        "refusal": review.refusal and failure_json(review.refusal, "refused"),
        "warnings": review.warnings,
        "checks": review.checks,
        "limits": review.limits,
        "worst_case": review.worst_case,
        **(shortlist_json(review.shortlist) if review.shortlist else {}),
    }


def _step_json(change: Change) -> dict[str, object]:
    return {
        "name": change.name,
        "op": change.op,
        "harm": change.harm.name.lower(),
        "effect": change.effect and change.effect.text,
        "unexplained": change.unexplained,
        "paths": [each.path for each in change.properties if change.op != "create"],
    }
