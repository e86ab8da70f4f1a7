"""Google credentials, loaded from their source and turned into a token.

`google.auth.default()` is not used: where it finds nothing, it probes the metadata address unasked.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import google.auth.exceptions
from google.auth import (
    aws,
    external_account_authorized_user,
    identity_pool,
    impersonated_credentials,
    pluggable,
)
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account
from msgspec import Struct

from gpu_tui.base.errors import Failed
from gpu_tui.clouds.gcp.sources import ACCESS_TOKEN, METADATA, find_source, login_hint
from gpu_tui.clouds.http import Http

_SCOPES = [
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/userinfo.email",
]
_KEPT_S = 120  # spares a poll its login, yet follows a change of account soon


class Token(Struct, frozen=True):
    value: str
    source: str
    kept_until: float
    quota_project: str = ""


class _Granted(Struct):
    access_token: str


def routed(url: str) -> str:
    """`GPU_TUI_GCP_API=BASE` sends each call for https://HOST/PATH to BASE/HOST/PATH."""
    base = os.environ.get("GPU_TUI_GCP_API", "").rstrip("/")
    return f"{base}/{url.removeprefix('https://')}" if base and url.startswith("https://") else url


def log_in(http: Http) -> Token:
    credentials, source = _find(http)
    if account := os.environ.get("GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"):
        impersonating: Any = impersonated_credentials.Credentials
        credentials = impersonating(credentials, account, _SCOPES)
    transport = Request()

    def bounded(url: str, *arguments: Any, **options: Any) -> Any:
        url = routed(url)
        options["timeout"] = http.begin(url)
        try:
            return transport(url, *arguments, **options)
        except (google.auth.exceptions.TransportError, OSError, ValueError) as error:
            raise http.unreachable(url, error) from None  # a bad proxy or CA file comes unwrapped

    try:
        if not credentials.valid:
            credentials.refresh(bounded)
    except (google.auth.exceptions.GoogleAuthError, ValueError, TypeError) as error:
        said = " ".join(part for part in error.args if isinstance(part, str)) or error
        raise Failed(http.explained(f"Logging in with {source} failed: {said}")) from None
    value, quota_project = http.secret(credentials.token, source), credentials.quota_project_id
    return Token(value, source, time.monotonic() + _KEPT_S, str(quota_project or ""))


def _find(http: Http) -> tuple[Any, str]:
    ready: Any = user_credentials.Credentials
    source = find_source()
    if source is None:
        raise http.bad_login("There are no Google credentials on this computer.", login_hint())
    if source.name == ACCESS_TOKEN:
        return ready(http.secret(source.value, source.name)), source.name
    if source.name == METADATA:
        return ready(_metadata_token(http)), "this VM's service account"
    return _load(http, source.value, source.name), source.name


def _load(http: Http, path_or_json: str, source: str) -> Any:
    """No error here quotes the value or the library: either may show a key."""
    hint = login_hint()
    try:
        inline = path_or_json.startswith("{")
        info = json.loads(path_or_json if inline else Path(path_or_json).expanduser().read_bytes())
        for holder in (info, info.get("source_credentials", {})):
            for key in ("refresh_token", "client_secret", "private_key"):
                http.hide(str(holder.get(key, "")))
        return _from_info(info)
    except OSError as error:
        raise http.bad_login(f"{source} cannot be read: {error.strerror}.", hint) from None
    except (
        google.auth.exceptions.GoogleAuthError,
        ValueError, TypeError, KeyError, AttributeError, RuntimeError,
    ):  # fmt: skip
        raise http.bad_login(f"{source} does not hold Google credentials.", hint) from None


def _from_info(info: dict[str, Any]) -> Any:
    loaders: dict[str, Any] = {
        "authorized_user": user_credentials.Credentials.from_authorized_user_info,
        "external_account_authorized_user": external_account_authorized_user.Credentials.from_info,
    }
    if info["type"] in loaders:  # a person's scopes were settled when they logged in
        return loaders[info["type"]](info)
    federated: Any = identity_pool.Credentials
    if "environment_id" in info.get("credential_source", {}):
        federated = aws.Credentials
    elif "executable" in info.get("credential_source", {}):
        federated = pluggable.Credentials
    loaders = {
        "service_account": service_account.Credentials.from_service_account_info,
        "external_account": federated.from_info,
        "impersonated_service_account": (
            impersonated_credentials.Credentials.from_impersonated_service_account_info
        ),
    }
    return loaders[info["type"]](info, scopes=_SCOPES)


def _metadata_token(http: Http) -> str:
    host = os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    response = http.send(
        f"http://{host}/computeMetadata/v1/instance/service-accounts/default/token",
        headers={"Metadata-Flavor": "Google"},
        direct=True,  # the token travels unencrypted
    )
    return http.hide(http.read(response, _Granted).access_token)
