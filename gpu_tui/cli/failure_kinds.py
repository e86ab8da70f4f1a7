"""The kinds of failure that `--json` prints. Scripts branch on them, so they never change.

A `Failure` has a finer kind of its own, which steers searches and retries and is stored. It is
mapped here only when it is printed.
"""

from typing import Literal

from gpu_tui.base.errors import Failure, UsageError

Kind = Literal[
    "stockout", "quota", "not-offered", "credentials", "permission", "account", "unavailable",
    "backend", "cap", "invalid", "unknown-fleet", "refused", "busy", "interrupted", "not-ready",
    "job-failed", "drift", "cancelled", "aborted", "other",
]  # fmt: skip

_CAUSES: dict[Kind, tuple[str, ...]] = {
    "stockout": ("stockout",),
    "quota": ("quota", "limit"),
    "not-offered": ("not offered",),
    "credentials": ("auth", "clock"),
    "permission": ("permission", "policy"),
    "account": ("account", "api", "billing"),
    "unavailable": ("transient", "hourly limit", "network", "proxy"),
    "backend": ("backend", "passphrase", "damaged"),
    "cap": ("cap",),
    "unknown-fleet": ("unknown fleet",),
    "refused": ("refused",),
    "busy": ("busy", "locked", "stale"),
    "interrupted": ("interrupted",),
    "not-ready": ("not ready",),
    "job-failed": ("job failed",),
    "drift": ("drift",),
    "cancelled": ("cancelled",),
    "aborted": ("aborted",),
}
_KINDS = {cause: kind for kind, causes in _CAUSES.items() for cause in causes}


def kind_of(failure: Failure, default: Kind = "other") -> Kind:
    """Return a failure's public kind, or `default` if nothing names its cause."""
    is_invalid = failure.exit_status == UsageError.exit_status
    return _KINDS.get(failure.kind, "invalid" if is_invalid else default)


def failure_json(failure: Failure, default: Kind = "other") -> dict[str, str]:
    return {"kind": kind_of(failure, default), "message": failure.message, "hint": failure.hint}
