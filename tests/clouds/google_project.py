"""An empty Google project on an `ApiServer`, and what tests put into it."""

from tests.clouds.api_server import Answer
from tests.specs import spec_of

COMPUTE = "/compute.googleapis.com/compute/v1/projects/proj"
ZONE = f"{COMPUTE}/zones/us-central1-a"
CLUSTERS = "/container.googleapis.com/v1/projects/proj/locations/{}/clusters"
ACCOUNTS = "/iam.googleapis.com/v1/projects/proj/serviceAccounts"
PROJECT = "/cloudresourcemanager.googleapis.com/v1/projects/proj"
TOKEN_INFO = "/oauth2.googleapis.com/tokeninfo"
TOKENS = "/oauth2.googleapis.com/token"
LINK = "https://www.googleapis.com/compute/v1/projects/proj"
TOKEN = "ya29.secret-token"
USER = {
    "type": "authorized_user",
    "client_id": "id",
    "client_secret": "client-s3cret",
    "refresh_token": "refresh-s3cret",
}


def open_project(server, monkeypatch):
    monkeypatch.setenv("GPU_TUI_GCP_API", server.url)
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", TOKEN)
    nothing = {"items": {"zones/us-east1-b": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}}
    for name in ("instances", "disks", "instanceGroupManagers", "autoscalers"):
        server.routes[f"{COMPUTE}/aggregated/{name}"] = nothing
    for name in ("networks", "firewalls", "instanceTemplates"):
        server.routes[f"{COMPUTE}/global/{name}"] = {}
    empty = (
        ACCOUNTS,
        PROJECT,
        f"{PROJECT}:getIamPolicy",
        COMPUTE,
        f"{COMPUTE}/regions/us-central1",
    )
    server.routes |= {path: {} for path in (*empty, *map(CLUSTERS.format, ("-", "us-central1-a")))}
    server.routes[TOKEN_INFO] = {"email": "ada@example.org"}
    server.routes[f"{PROJECT}:testIamPermissions"] = lambda call: call.body.encode()


def fleet(kind="instances", gcp=None, **tables):
    return spec_of("gcp", kind, gcp={"project": "proj", **(gcp or {})}, **tables)


def resource(collection, name, place="zones/us-central1-a", **more):
    return {"name": name, "selfLink": f"{LINK}/{place}/{collection}/{name}", **more}


def vm(name, status="RUNNING", zone="us-central1-a", gpu="nvidia-l4", **more):
    return resource(
        "instances",
        name,
        f"zones/{zone}",
        id="8812345678901234567",
        status=status,
        zone=f"{LINK}/zones/{zone}",
        networkInterfaces=[
            {"networkIP": "10.128.0.2", "accessConfigs": [{"natIP": "203.0.113.5"}]}
        ],
        guestAccelerators=[{"acceleratorType": f"{LINK}/x/{gpu}", "acceleratorCount": 1}],
        **more,
    )


def put_everywhere(server, collection, *items):
    """One item to a page."""

    def page(call):
        at = int(call.query.get("pageToken", 0))
        more = {"nextPageToken": str(at + 1)} if at + 1 < len(items) else {}
        return {"items": {"zones/any": {collection: items[at : at + 1]}}, **more}

    server.routes[f"{COMPUTE}/aggregated/{collection}"] = page


def refusal(status, message, reason="forbidden"):
    error = {"code": status, "message": message, "errors": [{"reason": reason}]}
    return Answer(status, {"error": error})


def api_off(api, project="proj"):
    return refusal(
        403,
        f"The API has not been used in project {project} before or it is disabled. Enable it by "
        f"visiting https://console.developers.google.com/apis/api/{api}/overview",
        "accessNotConfigured",
    )
