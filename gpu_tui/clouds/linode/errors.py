"""Linode's errors."""

from gpu_tui.clouds.failures import STOCKOUT, TRY_ELSEWHERE, Known

LOGIN = "Make a token under API Tokens in Linode's Cloud Manager, then: export LINODE_TOKEN=..."

KNOWN = (
    Known("auth", r"Invalid Token", "Linode refused the token: it is wrong or has expired.", LOGIN),
    Known("auth", r"(?i)token is required|missing.{0,20}token", "There is no Linode token.", LOGIN),
    Known(
        "permission",
        r"token is not authorized to use this endpoint",
        "The Linode token lacks a scope.",
        "Make one that may write Linodes, Firewalls, Volumes and Kubernetes, and read Events.",
    ),
    Known(
        "limit",
        r"A limit on your account is preventing the deployment",
        "A limit on the Linode account forbids this plan.",
        "Open a support ticket with Linode and ask for access to GPU plans.",
    ),
    Known(
        "quota",
        r"reached a limit for the number of active services",
        "The Linode account has reached its limit of active services.",
        "Remove services that you no longer need, or ask Linode's support for a higher limit.",
    ),
    Known(
        STOCKOUT,
        r"not currently available in the selected region",
        "The region is out of stock of this plan.",
        TRY_ELSEWHERE,
    ),
)
