"""From a cloud's error text to its cause and the next step."""

import re
from collections.abc import Iterable

from msgspec import Struct

from gpu_tui.base.errors import Failure

STOCKOUT = "stockout"
NOT_OFFERED = "not offered"  # unlike a stock-out, it will not pass
TRY_ELSEWHERE = (
    "Try again later, or choose another location or GPU; `fallback_locations` can do so."
)


class Known(Struct, frozen=True):
    """`cause` and `hint` may use the pattern's groups, as `\\1`."""

    kind: str
    pattern: str
    cause: str
    hint: str


def explain(text: str, known: Iterable[Known]) -> Failure:
    """The first match wins. An unknown error is passed on whole."""
    for case in known:
        if found := re.search(case.pattern, text):
            return Failure(found.expand(case.cause), found.expand(case.hint), text, case.kind)
    return Failure(text)
