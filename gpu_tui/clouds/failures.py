"""From a cloud's error text to its cause and the next step."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from gpu_tui.base.errors import Failure

STOCKOUT = "stockout"
NOT_OFFERED = "not offered"  # unlike a stock-out, it will not pass
TRANSIENT = "transient"  # the same request may succeed in a moment
PROXY = "proxy"
NETWORK = "network"  # no answer came
HOURLY_LIMIT = "hourly limit"  # of requests, which a retry soon would meet again
# Refusals that a repeat of the request would meet again, until somebody follows the hint.
FINAL_KINDS = frozenset({
    "account", "api", "auth", "billing", "clock", "limit", "permission", "policy", "quota",
    HOURLY_LIMIT, NOT_OFFERED, PROXY,
})  # fmt: skip

# What an error rules out, beside the candidate that met it. Empty is nothing more.
Scope = Literal["", "machine in region", "GPU in region", "GPU", "region", "cloud"]
_SCOPES: dict[str, Scope] = {
    STOCKOUT: "",
    NOT_OFFERED: "",
    TRANSIENT: "",
    "quota": "machine in region",
}

TRY_LATER = "Try again later."
TRY_ELSEWHERE = (
    "Try again later. A new fleet can search: list more locations or GPUs, or set search.wait."
)


class KnownError(Struct, frozen=True):
    """`cause` and `hint` may use the pattern's groups, as `\\1`.

    A hint that depends on this computer, as on the credentials in use, is a function.
    """

    kind: str
    pattern: str
    cause: str
    hint: str | Callable[[], str]
    scope: Scope | None = None  # if it is not that of its kind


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
            scope = _SCOPES.get(case.kind, "cloud") if case.scope is None else case.scope
            return Failure(found.expand(case.cause), hint, text, case.kind, scope=scope)
    return Failure(text)
