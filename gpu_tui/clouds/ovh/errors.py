"""OVHcloud's errors."""

from functools import partial

from gpu_tui.clouds.failures import STOCKOUT, TRANSIENT, TRY_ELSEWHERE, TRY_LATER, KnownError
from gpu_tui.clouds.ovh.credentials import login_hint

RAISE_QUOTA = "Raise it under Quota & Regions in OVHcloud's control panel."

_quota = partial(KnownError, "quota", hint=RAISE_QUOTA)
_auth = partial(KnownError, "auth", hint=login_hint)

KNOWN = (
    _quota(
        r"Quota exceeded for (?:resources: \[\W*)?(\w+)",
        r"The project's quota of \1 is too low in this region.",
    ),
    _quota(
        r"(\w+) quota (\d+) reached", r"The project's quota of \1, \2, is too low in this region."
    ),
    _quota(
        r"USER_QUOTA_ERROR|VolumeLimitExceeded|VolumeSizeExceedsAvailableQuota",
        "A quota of the project is too low in this region.",
    ),
    KnownError(
        STOCKOUT,
        r"No valid host was found",
        "The region is out of stock of this flavor.",
        TRY_ELSEWHERE,
    ),
    KnownError(
        "account",
        r"This [Ss]ervice is expired",
        "OVHcloud says that the project has expired.",
        "See OVHcloud's control panel; a project needs a valid means of payment.",
    ),
    _auth(
        r"can't use multiple authentication methods",
        "More than one kind of OVHcloud credentials is set.",
        hint="Keep one of: application keys, OVH_CLIENT_ID with its secret, or OVH_ACCESS_TOKEN. "
        "Those in ovh.conf count too.",
    ),
    _auth(
        r"unknown endpoint \W",
        "OVH_ENDPOINT is missing or wrong.",
        hint="Set it, or `endpoint` in ovh.conf, to ovh-eu, ovh-ca or ovh-us.",
    ),
    KnownError(
        "permission",
        r"missing IAM permissions|User not granted for this request",
        "No IAM policy lets the OVHcloud user make this call.",
        "Ask the account's owner for a policy that allows it on this Public Cloud project.",
    ),
    KnownError(
        "permission",
        r"This call has not been granted",
        "The OVHcloud keys may not make this call.",
        "Make keys with GET, POST, PUT and DELETE on /cloud/project/* and /publicCloud/project/*.",
    ),
    _auth(
        r"This application key is invalid",
        "OVHcloud does not know the application key. It may be for another endpoint.",
    ),
    _auth(
        r"This credential (?:is not valid|does not exist)|You must login first"
        r"|Invalid signature|invalid_client|missing authentication information"
        # The provider calls any failure of its first request so, even the network's.
        r"|OVH client seems to be misconfigured(?:\W*$|.*status code 40[013])",
        "The OVHcloud credentials are missing, wrong or expired.",
    ),
    KnownError(
        TRANSIENT, r"status code 429", "OVHcloud is limiting the rate of requests.", TRY_LATER
    ),
)
