"""Which spec comes next. Pure, so that each sequence of updates can be tested without an engine."""

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.base.errors import Failure
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT
from gpu_tui.model.inventory import Inventory
from gpu_tui.model.spec import Spec

_REASONS_TO_MOVE = {STOCKOUT: "is out of stock", NOT_OFFERED: "does not offer this machine"}


class NextStep(Struct, frozen=True):
    """A spec to apply in place of whatever the last step made."""

    spec: Spec
    reason: str


def next_step(goal: Spec, inventory: Inventory, failure: Failure | None) -> NextStep | None:
    """Return what to apply after an update towards `goal`, or None if the operation is over.

    A fleet moves to its next candidate only while it is certain to hold nobody's work.
    """
    why = _REASONS_TO_MOVE.get(failure.kind) if failure else None
    if not (why and goal.candidates) or inventory.has_run or inventory.is_uncertain:
        return None
    offer, *rest = goal.candidates
    reason = f"{goal.location} {why}. Clearing it, then trying {offer.location}."
    return NextStep(replace(goal, offer=offer, candidates=tuple(rest)), reason)


def succeeding(deployed: Spec, wanted: Spec, inventory: Inventory) -> Spec:
    """Return `wanted` with the deployed templates that nodes may still be from.

    They travel with the stack, so every computer prices an outdated node alike.
    """
    if not wanted.is_outdated(deployed.template.machine):
        return replace(wanted, former=deployed.former)
    machines = {node.machine for node in inventory.nodes if node.machine}
    in_use = [template for template in deployed.former if any(map(template.makes, machines))]
    outdated = (template for template in in_use if wanted.is_outdated(template.machine))
    return replace(wanted, former=(*outdated, deployed.template))
