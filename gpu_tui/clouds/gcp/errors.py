"""Google's errors, as its provider prints them.

Quota, rate limits, APIs and billing all arrive as 403, so only the words tell them apart.
"""

import re
from functools import partial

from gpu_tui.clouds import failures
from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT, TRANSIENT, KnownError, Scope
from gpu_tui.clouds.gcp.sources import login_hint

RAISE_QUOTA = "Ask for more under IAM & Admin > Quotas in Google's console, or use less of it."
_OTHER_ZONE = "Waiting will not help. Choose another zone or machine, or list several."
_EXEMPTION = "Ask the organisation's administrator to exempt this project, or use another project."

_quota = partial(KnownError, "quota", hint=RAISE_QUOTA)
_not_offered = partial(KnownError, NOT_OFFERED, hint=_OTHER_ZONE)
_policy = partial(KnownError, "policy", hint=_EXEMPTION)
_permission = partial(KnownError, "permission")
_auth = partial(KnownError, "auth", hint=login_hint)
_billing = partial(KnownError, "billing")

_METRICS: dict[str, Scope] = {
    "GPUS_ALL_REGIONS|NETWORKS|SUBNETWORKS|FIREWALLS|ROUTES|INSTANCE_TEMPLATES": "cloud",
    r"\w*GPUS[\w-]*": "GPU in region",
    r"[\w-]+": "machine in region",  # fewer or smaller nodes may fit
}
_QUOTA = (
    *(
        _quota(pattern.format(metric), r"The project's \1 quota is too low.", scope=scope)
        for metric, scope in _METRICS.items()
        for pattern in (
            r"Quota '({})' exceeded",
            r"[Ii]nsufficient \w+ quota to satisfy request(?: for|:) resource:? \W*({})(?![\w-])",
        )
    ),
    _quota(
        r"dailyLimitExceeded|Quota exceeded for quota .* limit '[^']*per day",
        "The project has used up a daily quota of requests.",
        hint="Wait for it to reset, or ask for more under IAM & Admin > Quotas in the console.",
        scope="cloud",
    ),
    _quota(
        r"QUOTA_EXCEEDED|NOT_ENOUGH_QUOTA_AVAILABLE|[Ii]nsufficient (?:\w+ )?quota to satisfy"
        r"|Maximum number of service accounts on project reached"
        r"|(?m:^(?!.*per (?:minute|\d+ seconds)).*quotaExceeded)",
        "A project quota is too low.",
    ),
)

_CAPACITY = (
    _not_offered(
        r"configuration_availability",
        "The zone does not offer this combination of machine, GPUs and disks.",
    ),
    _not_offered(
        r"(?:Machine|Accelerator) type (?:with name )?\W+([\w-]+)\W+ does not exist in zone",
        r"The zone does not offer \1.",
    ),
    _not_offered(
        r"/(?:accelerator|machine)Types/([\w-]+)' was not found", r"The zone does not offer \1."
    ),
    KnownError(
        STOCKOUT,
        r"REGION_RESOURCE_(?:POOL_EXHAUSTED|STOCKOUT)"
        r"|The region '\S+' does not have enough resources|currently unavailable in the \S+ region",
        "The region is out of stock of this machine type.",
        failures.TRY_ELSEWHERE,
        "machine in region",
    ),
    KnownError(
        STOCKOUT,
        r"does not have enough resources available|currently unavailable in the \S+ zone"
        r"|ZONE_RESOURCE_(?:POOL_EXHAUSTED|STOCKOUT)|GCE_STOCKOUT"
        r"|POOL_CAPACITY_INSUFFICIENT|insufficientCapacity",
        "The zone is out of stock of this machine type.",
        failures.TRY_ELSEWHERE,
    ),
)

_PROJECT = (
    KnownError(
        "api",
        r"(?s)has not been used in project ([\w.:-]+).*?apis/api/([\w.]+)",
        r"The \2 API is off in project \1.",
        r"Turn it on: gcloud services enable \2 --project \1",
    ),
    _permission(  # it comes with the reason SERVICE_DISABLED, although the API may be on
        r"requires a quota project",
        "This API needs a quota project with a personal Google login.",
        "Act as a service account: export GOOGLE_IMPERSONATE_SERVICE_ACCOUNT=EMAIL",
    ),
    _billing(
        r"billing account is currently in the free tier|free.trial billing account",
        "The billing account is a free trial, which gets no GPUs.",
        "Upgrade it to a paid account, under Billing in Google's console.",
    ),
    _billing(
        r"billing account for the owning project is disabled in state (closed|delinquent)",
        r"The project's billing account is \1.",
        "Reopen or settle it under Billing in Google's console, or link another.",
    ),
    _billing(
        r"Billing must be enabled|requires billing to be enabled|BILLING_DISABLED"
        r"|UREQ_PROJECT_BILLING_NOT_FOUND|has billing disabled|in an inactive billing state"
        r"|billing account for the owning project is disabled",
        "Billing is off in this project.",
        "Link a billing account: gcloud billing projects link PROJECT --billing-account ACCOUNT",
    ),
    KnownError(
        "account",
        r"CONSUMER_SUSPENDED|Consumer '[^']*' has been suspended",
        "Google has suspended the project.",
        "Its owner has a notice from Google that says why, and how to appeal.",
    ),
    KnownError(  # after billing, whose errors can carry these reasons too
        "api",
        r"has not been used in project|SERVICE_DISABLED|accessNotConfigured",
        "An API is off in this project.",
        "`gpu-tui doctor FLEET` names each one, with the command that turns it on.",
    ),
)

_VIOLATED = r"(?:[Cc]onstraint\W+constraints/{0}\W+violated|violates constraint\W+constraints/{0})"
_POLICY = (
    _policy(
        _VIOLATED.format(r"compute\.(?:managed\.)?vmExternalIpAccess"),
        "An organisation policy forbids public addresses, which every node here needs.",
    ),
    _policy(
        _VIOLATED.format(r"compute\.(?:managed\.)?requireOsLogin"),
        "An organisation policy requires OS Login, which ignores the SSH keys that nodes here use.",
    ),
    _policy(
        _VIOLATED.format(r"gcp\.resourceLocations"),
        "An organisation policy forbids this location.",
        hint="Choose a zone that it allows; the organisation's administrator knows which.",
        scope="region",
    ),
    _policy(
        _VIOLATED.format(r"compute\.trustedImageProjects"),
        "An organisation policy forbids images from this image's project.",
        hint="Set node.image to one that it allows; the organisation's administrator knows which.",
    ),
    _policy(
        _VIOLATED.format(r"iam\.(?:managed\.)?disableServiceAccountCreation"),
        "An organisation policy forbids new service accounts.",
        hint="Name an existing one in gcp.service_account.",
    ),
    _policy(_VIOLATED.format(r"([\w.]*\w)"), r"The organisation policy \1\2 forbids this."),
    _policy(
        r"prohibited by organization's policy|denied by (?:custom )?org polic",
        "An organisation policy forbids this.",
    ),
)

_PERMISSION = (
    _permission(
        r"Required \W+([\w.]+)\W+ permission(?:\(s\))? for",
        r"Your account lacks the permission \1.",
        "Ask the project's owner for a role that holds it.",
    ),
    _permission(
        r"Permission '([\w.]+)' denied",
        r"Your account lacks the permission \1, or the resource does not exist.",
        "Check its name, and ask the project's owner for a role that holds the permission.",
    ),
    _permission(
        r"user does not have access to service account \W+([\w.-]+@[\w.-]+)",
        r"Your account may not use the service account \1, or it does not exist.",
        "Check its name, and ask the project's owner for roles/iam.serviceAccountUser.",
    ),
    _permission(
        r"Policy update access denied",
        "Your account may not grant roles in this project.",
        "Ask its owner for roles/resourcemanager.projectIamAdmin, or set gcp.service_account.",
    ),
    _permission(
        r"insufficient authentication scopes|ACCESS_TOKEN_SCOPE_INSUFFICIENT",
        "The Google credentials lack the cloud-platform scope.",
        login_hint,
    ),
    _permission(
        r"The caller does not have permission",
        "Your account lacks a permission in this project, or the project does not exist.",
        "Check the project's id, and ask its owner for access.",
    ),
)

# The token service says `invalid_grant` for all of the first four, so its description decides.
_CREDENTIALS = (
    KnownError(
        "clock",
        r"Invalid JWT:.*(?:short-lived token|iat and exp)",
        "This computer's clock is wrong, so Google refuses the service account's login.",
        "Set the clock, as with `sudo timedatectl set-ntp true`, then try again.",
    ),
    _auth(
        r"Invalid JWT Signature",
        "Google does not accept the service account's key. It may be deleted, disabled or expired.",
    ),
    _auth(
        r"rapt_required|invalid_rapt|Reauthentication is needed|Token has been expired or revoked",
        "Your Google login has expired or was revoked.",
    ),
    _auth(
        r"invalid_grant|invalid_token|(?:invalid|unauthorized|deleted|disabled)_client"
        r"|invalid authentication credentials",
        "Google refused the credentials.",
    ),
    _auth(
        r"error getting credentials using", "Pulumi's provider cannot read the Google credentials."
    ),
    _auth(
        r"Attempted to load application default credentials|could not find default credentials",
        "There are no Google credentials on this computer.",
    ),
)

_RATE_LIMIT = KnownError(
    TRANSIENT,
    r"[rR]ateLimitExceeded|RATE_LIMIT_EXCEEDED|RESOURCE_OPERATION_RATE_EXCEEDED"
    r"|Rate Limit Exceeded|Operation rate exceeded|Quota exceeded .*per (?:minute|\d+ seconds)",
    "Google is limiting the rate of requests.",
    failures.TRY_LATER,
)

_SUGGESTION = re.compile(r"Consider trying your request in the ([\w, -]+?) zone\(s\)")


def suggested_zones(text: str) -> list[str]:
    """Return the zones that a stock-out names as having room."""
    return [zone.strip() for zones in _SUGGESTION.findall(text) for zone in zones.split(",")]


# One update can meet several errors. The one that passes by itself comes last.
KNOWN = (*_QUOTA, *_CAPACITY, *_PROJECT, *_POLICY, *_PERMISSION, *_CREDENTIALS, _RATE_LIMIT)
