"""Why a request got no answer. requests chooses the proxy; an error names its variable."""

import os

import requests
from requests.utils import get_environ_proxies, select_proxy

from gpu_tui.base.errors import Failed, Failure
from gpu_tui.base.text import printable
from gpu_tui.clouds.failures import NETWORK, PROXY

_WRAPPERS = ("google.", "requests.", "urllib3.")


def proxy_variable(url: str) -> str:
    """Return the variable whose proxy requests uses for `url`, or an empty string."""
    try:
        requests.Request("GET", url).prepare()
        proxies = get_environ_proxies(url)
    except ValueError:
        return ""  # a bad URL never gets as far as a proxy
    # Given each proxy's key in place of its URL, requests returns the key that it would choose.
    key = select_proxy(url, {key: key for key in proxies})
    names = (n for n, value in os.environ.items() if value and n.lower() == f"{key}_proxy")
    return max(names, default="")  # the lower-case one wins


def connection_failure(subject: str, error: Exception, proxy: str, hint: str) -> Failed:
    """Return the error for a request that raised. `hint` is for one that used no proxy.

    It quotes neither URL: a webhook's is a secret, and a proxy's may hold a password.
    """
    cause = _root_cause(error)
    if isinstance(cause, OSError) and not isinstance(cause, requests.RequestException):
        reason = printable(str(cause))
    elif isinstance(cause, ValueError):
        reason = "the proxy's URL is not valid" if proxy else "its URL is not valid"
    else:
        reason = type(cause).__name__
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        hint = (
            "Check this computer's clock. If a proxy signs certificates, name its CA's file in "
            "REQUESTS_CA_BUNDLE and SSL_CERT_FILE."
        )
    elif proxy:
        hint = proxy_hint(proxy)
    route = f" through the proxy in {proxy}" if proxy else ""
    message = f"{subject}{route}: {reason.rstrip('.')}."
    return Failed(Failure(message, hint, kind=PROXY if proxy else NETWORK))


def proxy_hint(variable: str) -> str:
    return (
        f"Check the proxy and its URL, or unset {variable}. "
        "It takes http://, https://, socks5:// and socks5h://."
    )


def _root_cause(error: BaseException) -> BaseException:
    """Unwrap the libraries' exceptions, whose own texts repeat the URL."""
    while type(error).__module__.startswith(_WRAPPERS):
        if not (inner := error.__cause__ or error.__context__):
            break
        error = inner
    return error
