"""Whether a Google project would accept a fleet: identity, APIs and permissions."""

import re
from functools import partial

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
    return run_checks(client.http, partial(_identity, client), probes)


def _identity(client: Client) -> str:
    token = client.token()
    form = {"access_token": token.value}  # in the body, since proxies log URLs
    who = client.call("oauth2.googleapis.com/tokeninfo", _TokenInfo, "POST", data=form).email
    where = describe_project(client.http.cloud, client.project)
    return f"{who}, from {token.source}; {where}"


def _grants_roles(spec: Spec) -> bool:
    return bool(needed_roles(spec.profile)) and not settings_of(spec.profile).service_account


def _apis(client: Client, spec: Spec) -> list[Check]:
    """Each API is tried, since Service Usage, which could list them, may itself be off."""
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
            else:
                problems.append(error)
    if off:
        detail = "Off: " + ", ".join(api for apis in off.values() for api in apis)
        commands = (f"gcloud services enable {' '.join(a)} --project {p}" for p, a in off.items())
        return [Check("APIs", "failed", detail, "\n".join(commands))]
    if any(isinstance(error, Refused) and error.status == 404 for error in problems):
        hint = "`gcloud projects list` shows the ids of yours."
        return [Check("APIs", "failed", f"Google knows no project {client.project}.", hint)]
    if problems:
        raise problems[0]
    return [Check("APIs", "ok", "On: " + ", ".join(tries))]


def _permissions(client: Client, spec: Spec) -> list[Check]:
    """One telling permission of each role that the fleet needs."""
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
    path = f"{PROJECTS}/projects/{client.project}:testIamPermissions"
    held = client.call(path, _Held, "POST", json={"permissions": list(roles)}).permissions
    missing = {name: role for name, role in roles.items() if name not in held}
    if not missing:
        return [Check("Permissions", "ok", "Held: " + ", ".join(roles))]
    hint = f"Ask the project's owner for {', '.join(dict.fromkeys(missing.values()))}."
    if missing.keys() & {"iam.serviceAccounts.create", "resourcemanager.projects.setIamPolicy"}:
        hint += " With an existing account in gcp.service_account, nothing is made or granted."
    return [Check("Permissions", "failed", "Missing: " + ", ".join(missing), hint)]
