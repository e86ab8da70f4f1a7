"""Robot's errors. Those of adoption come from our own provider plugin, already explained."""

from gpu_tui.clouds.failures import HOURLY_LIMIT, KnownError

LOGIN = (
    "Make a webservice user in Robot's settings, then export HETZNER_ROBOT_USER and "
    "HETZNER_ROBOT_PASSWORD. hcloud's token is for Hetzner Cloud, and Robot does not take it."
)

KNOWN = (
    KnownError(
        "auth",
        r"Hetzner answered 401",
        "Robot refused the user or the password. Repeated tries can get this address blocked.",
        LOGIN,
    ),
    KnownError(
        HOURLY_LIMIT,
        r"Hetzner answered 403.*RATE_LIMIT_EXCEEDED",
        "Robot has had too many requests from this account.",
        "Try again later, or type in the server's address.",
    ),
)
