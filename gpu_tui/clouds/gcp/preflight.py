"""Whether a Google project would accept a fleet: identity, APIs and permissions."""

import re
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from gpu_tui.base.errors import Failure, GpuTuiError
from gpu_tui.base.threads import on_thread
from gpu_tui.clouds.cloud import Check
from gpu_tui.clouds.gcp.client import CONTAINER, IAM, PROJECTS, Client
from gpu_tui.clouds.gcp.provider import needed_roles, settings_of
from gpu_tui.clouds.gcp.quota import quota_checks
from gpu_tui.clouds.gcp.replies import Reply
from gpu_tui.clouds.http import Refused
from gpu_tui.clouds.preflight import describe_project, run_checks
from gpu_tui.model.spec import Spec


class _TokenInfo(Reply):
    email: str = "an account that Google does not name"


class _Held(Reply):
    permissions: list[str] = []


def checks(client: Client, spec: Spec | None) -> list[Check]:
    asked = {"APIs": _apis, "Permissions": _permissions, "Quota": quota_checks}
    probes = {t: partial(ask, client, spec) for t, ask in asked.items() if spec and client.project}
    return run_checks(client.http, partial(identity, client), probes)


def identity(client: Client) -> str:
    token = client.token()
    form = {"access_token": token.value}  # in the body, since proxies log URLs
    who = client.call("oauth2.googleapis.com/tokeninfo", _TokenInfo, "POST", data=form).email
    where = describe_project(client.http.cloud, client.project)
    return f"{who}, from {token.source}; {where}"


def _grants_roles(spec: Spec) -> bool:
    return bool(needed_roles(spec.profile)) and not settings_of(spec.profile).service_account


def _apis(client: Client, spec: Spec) -> list[Check]:
    if failure := api_failure(client, spec):
        return [Check("APIs", "failed", failure.detail or failure.message, failure.hint)]
    return [Check("APIs", "ok", "On: " + ", ".join(_needed_apis(client, spec)))]


def _needed_apis(client: Client, spec: Spec) -> dict[str, str]:
    """Return a path to try for each API: Service Usage, which could list them, may be off."""
    project = f"projects/{client.project}"
    paths = [client.compute]
    if spec.kind == "kubernetes":
        paths.append(f"{CONTAINER}/{project}/locations/{spec.location}/clusters")
    if not settings_of(spec.profile).service_account:
        paths.append(f"{IAM}/{project}/serviceAccounts?pageSize=1")
    if _grants_roles(spec):
        paths.append(f"{PROJECTS}/{project}")
    if spec.profile.scale.metric == "gpu":
        paths.append(f"monitoring.googleapis.com/v3/{project}/metricDescriptors?pageSize=1")
    return {path.partition("/")[0]: path for path in paths}


def api_failure(client: Client, spec: Spec) -> Failure | None:
    """Return which needed APIs are off, or that there is no such project."""
    return apis_off(client, _needed_apis(client, spec).values())


def apis_off(
    client: Client, paths: Iterable[str], *, may_be_denied: bool = False
) -> Failure | None:
    """Try a path of each API. With `may_be_denied`, a lack of permission counts as being on."""
    tries = {p.partition("/")[0]: on_thread(partial(client.call, p, Reply)) for p in paths}
    off: dict[str, list[str]] = {}
    problems = []
    for api, attempt in tries.items():
        try:
            attempt.result()
        except GpuTuiError as error:
            if Failure.of(error).kind == "api":
                # A service account needs some APIs on in its own project; Google says which.
                named = re.search(r"has not been used in project ([\w.:-]+)", error.detail)
                off.setdefault(named[1] if named else client.project, []).append(api)
            elif not (may_be_denied and isinstance(error, Refused) and error.status == 403):
                problems.append(error)
    if off:
        names = ", ".join(api for apis in off.values() for api in apis)
        commands = (f"gcloud services enable {' '.join(a)} --project {p}" for p, a in off.items())
        return Failure(f"An API is off: {names}.", "\n".join(commands), f"Off: {names}", "api")
    if any(isinstance(error, Refused) and error.status == 404 for error in problems):
        hint = "`gcloud projects list` shows the ids of yours."
        return Failure(f"Google cannot find the project {client.project}.", hint, kind="account")
    if problems:
        raise problems[0]
    return None


def _permissions(client: Client, spec: Spec) -> list[Check]:
    if failure := permission_failure(client, spec):
        return [Check("Permissions", "failed", failure.detail, failure.hint)]
    return [Check("Permissions", "ok", "Held: " + ", ".join(_needed_permissions(spec)))]


def _needed_permissions(spec: Spec) -> dict[str, str]:
    """Return one telling permission of each role that the fleet needs, with the role."""
    own = settings_of(spec.profile)
    roles = {"compute.firewalls.create": "roles/compute.admin"}
    if spec.kind == "kubernetes":
        roles["container.clusters.create"] = "roles/container.admin"
    else:
        roles["compute.instances.create"] = "roles/compute.admin"
    if not own.service_account:  # the right to use one's own may be granted on that account alone
        roles["iam.serviceAccounts.create"] = "roles/iam.serviceAccountAdmin"
        roles["iam.serviceAccounts.actAs"] = "roles/iam.serviceAccountUser"
    if _grants_roles(spec):
        roles["resourcemanager.projects.setIamPolicy"] = "roles/resourcemanager.projectIamAdmin"
    return roles


def permission_failure(client: Client, spec: Spec) -> Failure | None:
    failure = missing_permissions(client, _needed_permissions(spec))
    if failure and re.search(r"serviceAccounts\.create|setIamPolicy", failure.detail):
        instead = "With an existing account in gcp.service_account, nothing is made or granted."
        return replace(failure, hint=f"{failure.hint} {instead}")
    return failure


def missing_permissions(client: Client, roles: dict[str, str]) -> Failure | None:
    """Return which of these permissions the login lacks. Each comes with a role that holds it."""
    path = f"{PROJECTS}/projects/{client.project}:testIamPermissions"
    held = client.call(path, _Held, "POST", json={"permissions": list(roles)}).permissions
    missing = {name: role for name, role in roles.items() if name not in held}
    if not missing:
        return None
    hint = f"Ask the project's owner for {', '.join(dict.fromkeys(missing.values()))}."
    names = ", ".join(missing)
    return Failure(f"Your account lacks {names}.", hint, f"Missing: {names}", "permission")
