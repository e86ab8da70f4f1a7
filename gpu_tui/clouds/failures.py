"""From a cloud's error text to its cause and the next step."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from gpu_tui.base.errors import Failure

STOCKOUT = "stockout"
NOT_OFFERED = "not offered"  # unlike a stock-out, it will not pass
TRANSIENT = "transient"  # the same request may succeed in a moment
PROXY = "proxy"
# Refusals that a repeat of the request would meet again, until somebody follows the hint.
FINAL_KINDS = frozenset({
    "account", "api", "auth", "billing", "clock", "limit", "permission", "policy", "quota",
    NOT_OFFERED, PROXY,
})  # fmt: skip

TRY_LATER = "Try again later."
TRY_ELSEWHERE = (
    "Try again later, or choose another location or GPU; `fallback_locations` can do so."
)


class KnownError(Struct, frozen=True):
    """`cause` and `hint` may use the pattern's groups, as `\\1`.

    A hint that depends on this computer, as on the credentials in use, is a function.
    """

    kind: str
    pattern: str
    cause: str
    hint: str | Callable[[], str]


# The words of Go's HTTP client, which every provider plugin uses.
PROVIDER_ERRORS = (
    KnownError(
        PROXY,
        r'proxyconnect tcp|socks connect tcp|": Proxy Authentication Required',
        "Pulumi's provider cannot get through the proxy in HTTPS_PROXY or https_proxy.",
        "Check the proxy and its URL, or unset the variable. The provider takes http://, "
        "https://, socks5:// and socks5h://.",
    ),
)


def explain(text: str, known: Iterable[KnownError]) -> Failure:
    """Return the first match, with `text` as its detail. An unknown error is passed on whole."""
    for case in known:
        if found := re.search(case.pattern, text):
            hint = case.hint() if callable(case.hint) else found.expand(case.hint)
            return Failure(found.expand(case.cause), hint, text, case.kind)
    return Failure(text)
