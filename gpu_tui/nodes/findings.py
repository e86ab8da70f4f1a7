"""What is wrong on a node, and what cures it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Cause = Literal["gpu", "driver", "program", "slowdown", "unknown"]
Remedy = Literal["none", "restart-program", "reboot", "replace"]

REPLACE_HINT = "Reboot the node, and replace it if that does not help."
_ADVICE: dict[Remedy, str] = {  # from the mildest
    "none": "",
    "restart-program": "The GPU is fine: restart the program.",
    "reboot": REPLACE_HINT,
    "replace": "Replace the node: a reboot does not fix this.",
}
_MOST_TOLD = 3


class Finding(Struct, frozen=True):
    """One fault. `status --json` prints it as it is."""

    cause: Cause
    remedy: Remedy
    text: str  # a sentence that says which GPU, and what happened
    gpu: int | None = None  # its index, if one GPU is meant and it is known
    xid: int | None = None

    @property
    def is_sick_gpu(self) -> bool:
        return self.cause == "gpu"


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    order = list(_ADVICE)
    return tuple(sorted(dict.fromkeys(findings), key=lambda each: -order.index(each.remedy)))


def describe(findings: Iterable[Finding]) -> str:
    """Return the worst findings as sentences, with the advice for the worst of all."""
    if not (ranked := worst_first(findings)):
        return ""
    worst, told = ranked[0], [each.text for each in ranked[:_MOST_TOLD]]
    if len(ranked) > _MOST_TOLD:
        told.append(f"`status --json` has {len(ranked) - _MOST_TOLD} more.")
    is_slow = worst.cause == "slowdown"
    advice = "If this lasts, replace the node." if is_slow else _ADVICE[worst.remedy]
    return " ".join(filter(None, (*told, advice)))
