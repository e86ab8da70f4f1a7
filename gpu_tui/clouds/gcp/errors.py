"""Google's errors, as its provider prints them. Quota, API and billing all arrive as 403."""

from gpu_tui.clouds.failures import NOT_OFFERED, STOCKOUT, TRY_ELSEWHERE, Known

LOGIN = "gcloud auth application-default login --no-launch-browser"
RAISE_QUOTA = "Ask for more under IAM & Admin > Quotas in Google's console, or deploy fewer GPUs."

KNOWN = (
    Known("quota", r"Quota '(\w+)' exceeded", r"The project's \1 quota is too low.", RAISE_QUOTA),
    Known("quota", r"QUOTA_EXCEEDED|quotaExceeded", "A project quota is too low.", RAISE_QUOTA),
    Known(
        NOT_OFFERED,
        r"configuration_availability",
        "The zone does not offer this combination of machine, GPUs and disks.",
        "Waiting will not help. Choose another zone or machine; `fallback_locations` can do so.",
    ),
    Known(
        STOCKOUT,
        r"does not have enough resources available|is currently unavailable in the"
        r"|(?:ZONE|REGION)_RESOURCE_(?:POOL_EXHAUSTED|STOCKOUT)|GCE_STOCKOUT",
        "The zone is out of stock of this machine.",
        TRY_ELSEWHERE,
    ),
    Known(
        "api",
        r"(?s)has not been used in project.*?apis/api/([\w.]+)",
        r"The \1 API is off in this project.",
        r"Turn it on: gcloud services enable \1",
    ),
    Known(
        "api",
        r"has not been used in project|SERVICE_DISABLED|accessNotConfigured",
        "An API is off in this project.",
        "`gpu-tui doctor` names each one, with the command that turns it on.",
    ),
    Known(
        "billing",
        r"Billing must be enabled|requires billing to be enabled|BILLING_DISABLED"
        r"|UREQ_PROJECT_BILLING_NOT_FOUND",
        "Billing is off in this project.",
        "Link a billing account: gcloud billing projects link PROJECT --billing-account ACCOUNT",
    ),
    Known(
        "permission",
        r"(?:Required|Permission) '([\w.]+)' (?:permission for|denied)",
        r"Your account lacks the permission \1.",
        "Ask the project's owner for a role that holds it.",
    ),
    Known(
        "permission",
        r"The caller does not have permission",
        "Your account lacks a permission in this project, or the project does not exist.",
        "Check the project's id, and ask its owner for access.",
    ),
    Known(
        "auth",
        r"invalid_grant|rapt_required|invalid_rapt|invalid authentication credentials"
        r"|invalid_token|invalid_client|Reauthentication is needed",
        "Your Google credentials have expired.",
        f"Log in again: {LOGIN}",
    ),
    Known(
        "auth",
        r"Attempted to load application default credentials|could not find default credentials",
        "There are no Google credentials on this machine.",
        f"Log in: {LOGIN}",
    ),
)
