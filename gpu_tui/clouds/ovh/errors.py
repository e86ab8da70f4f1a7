"""OVHcloud's errors."""

from gpu_tui.clouds.failures import STOCKOUT, TRY_ELSEWHERE, Known

LOGIN = (
    "Make keys from any browser, on your account's page: https://www.ovh.com/auth/api/createToken "
    "(ovh-eu), https://ca.api.ovh.com/createToken/ (ovh-ca) or "
    "https://api.us.ovhcloud.com/createToken/ (ovh-us). Then export OVH_ENDPOINT, "
    "OVH_APPLICATION_KEY, OVH_APPLICATION_SECRET and OVH_CONSUMER_KEY."
)
RAISE_QUOTA = "Raise it under Quota & Regions in OVHcloud's control panel."

KNOWN = (
    Known(
        "quota",
        r"Quota exceeded for (?:resources: \[')?(\w+)",
        r"The project's quota of \1 is too low in this region.",
        RAISE_QUOTA,
    ),
    Known(
        "quota",
        r"(\w+) quota (\d+) reached",
        r"The project's quota of \1, \2, is too low in this region.",
        RAISE_QUOTA,
    ),
    Known(
        STOCKOUT,
        r"No valid host was found",
        "The region is out of stock of this flavor.",
        TRY_ELSEWHERE,
    ),
    Known(
        "auth",
        r"can't use multiple authentication methods",
        "More than one kind of OVHcloud credentials is set.",
        "Keep one of: application keys, OVH_CLIENT_ID with its secret, or OVH_ACCESS_TOKEN.",
    ),
    Known(
        "auth",
        r"unknown endpoint",
        "OVH_ENDPOINT is missing or wrong.",
        "Set it to ovh-eu, ovh-ca or ovh-us.",
    ),
    Known(
        "permission",
        r"missing IAM permissions|This call has not been granted",
        "The OVHcloud credentials may not make this call.",
        "Grant them GET, POST, PUT and DELETE on /cloud/project/* and /publicCloud/project/*.",
    ),
    Known(
        "auth",
        r"OVH client seems to be misconfigured|This application key is invalid"
        r"|This credential (?:is not valid|does not exist)|You must login first"
        r"|Invalid signature|invalid_client",
        "The OVHcloud credentials are missing, wrong or expired.",
        LOGIN,
    ),
)
