"""An expiry that Google enforces: no watcher runs here, and only Google's clock is advanced."""

import time
from datetime import datetime

import pytest

from gpu_tui.fleets.history import past_operations
from gpu_tui.fleets.record import FleetFolder
from gpu_tui.fleets.spend import spend
from tests.capacity import DAY, FLEX, REGION
from tests.lab import Lab
from tests.rig.test_main_job import FIRST_ZONE, GPUS, ONE_NODE, running
from tests.user import wait_until

HOUR = 3600
EXPIRES = {"limits.expires_after": "2h"}
WITH_DATA = {"node.data_disk_gb": 50, "limits.action": "destroy"}
SCHEDULER = "cloudscheduler.googleapis.com"


@pytest.fixture
def make(user, google):
    return lambda kind, keys=(): Lab(user.home, google, "gcp", kind, EXPIRES | dict(keys))


def go_to(google, seconds):
    google.set(days_ahead=seconds / DAY)
    google.resources()  # time passes before a call


def statuses(google):
    return [vm["status"] for vm in google.gpu_vms()]


def run_times(google):
    return [datetime.fromisoformat(job["scheduleTime"]).timestamp() for job in google.all("jobs")]


def reported(lab):
    (found,) = spend(FleetFolder(lab.home, "lab"), lab.record, time.time())
    return found


def last_log(lab):
    return next(iter(past_operations(FleetFolder(lab.home, "lab")))).path.read_text()


@pytest.mark.core
def test_spot_vms_with_local_ssd_stop_at_the_extended_deadline_and_keep_their_data(make, google):
    lab = make("instances", GPUS["H100"] | WITH_DATA | {"scale.count": 2, "node.spot": True})
    lab.do()
    before = google.look()
    assert reported(lab).limits[0].enforced_by == "cloud"
    lab.do("extend", seconds=HOUR)
    assert [0 < at - lab.record.deadline <= 360 for at in run_times(google)] == [True, True]
    go_to(google, 2.9 * HOUR)
    assert google.look().machines == before.machines
    go_to(google, 3.2 * HOUR)
    wait_until(lambda: statuses(google) == ["TERMINATED"] * 2)
    assert google.look().data_disks == before.data_disks
    lab.do("destroy")
    assert google.resources() == {}


@pytest.mark.parametrize(
    "keys",
    [{}, {"location": REGION, "node.spot": True}, ONE_NODE, ONE_NODE | FLEX],
    ids=["autoscaled", "regional Spot", "fixed", "flex-start"],
)
def test_a_group_is_deleted_however_busy_and_the_rest_can_be_destroyed(make, google, keys):
    lab = make("group", keys)
    lab.do()
    google.keep_busy()
    assert reported(lab).worst_case.is_limited
    go_to(google, 2.2 * HOUR)
    wait_until(lambda: not google.all("autoscalers"))
    go_to(google, 2.3 * HOUR)  # the group's own call is repeated
    wait_until(lambda: not google.all("instanceGroupManagers") and not google.gpu_vms())
    lab.do("destroy")
    assert list(google.resources()) == [f"projects/{google.name}/roles/gpuTuiExpiry"]


def test_flex_start_vms_are_deleted_without_their_data(make, google):
    lab = make("instances", FLEX | WITH_DATA)
    lab.do()
    disks = google.look().data_disks
    go_to(google, 2.2 * HOUR)
    wait_until(lambda: not google.gpu_vms())
    assert google.look().data_disks == disks != set()


def test_the_account_is_on_no_node_reaches_nothing_else_and_spares_others_grants(make, google):
    project = f"projects/{google.name}"
    theirs = {"role": "roles/viewer", "members": ["user:bob@example.com"]}
    theirs["condition"] = {"title": "his", "expression": 'resource.name.startsWith("x")'}
    policy = google.api("POST", "cloudresourcemanager", f"{project}:getIamPolicy", {})
    policy |= {"version": 3, "bindings": [theirs]}
    google.api("POST", "cloudresourcemanager", f"{project}:setIamPolicy", {"policy": policy})
    lab = make("instances", WITH_DATA | {"gcp.roles": ["roles/storage.objectViewer"]})
    lab.do()
    assert lab.is_settled() and lab.review().needless
    (job,), (vm,) = google.all("jobs"), google.gpu_vms()
    identity = job["httpTarget"]["oauthToken"]
    assert identity["serviceAccountEmail"] not in str(vm)

    def status_of(verb, path):
        uri = f"https://compute.googleapis.com/compute/v1/{project}/zones/{FIRST_ZONE}/{path}"
        target = {"uri": uri, "httpMethod": verb, "oauthToken": identity}
        other = {"name": job["name"] + "-other", "schedule": "0 0 1 1 *", "httpTarget": target}
        google.api("POST", "cloudscheduler", job["name"].rpartition("/")[0], other)
        google.api("POST", "cloudscheduler", f"{other['name']}:run", {})
        google.api("DELETE", "cloudscheduler", other["name"])
        return [call["status"] for call in google.calls() if "account" in call][-1]

    assert status_of("GET", f"instances/{vm['name']}") == 200
    assert status_of("POST", "instances/somebody-elses-0/stop") == 403
    assert status_of("DELETE", f"disks/{vm['name']}-data") == 403
    lab.do("destroy")
    assert list(google.resources()) == [f"{project}/grants/viewer:user:bob@example.com"]


@pytest.mark.parametrize(
    ("conditions", "remedy"),
    [
        ({"apis_off": [SCHEDULER]}, f"gcloud services enable {SCHEDULER}"),
        ({"denied": ["cloudscheduler.jobs.create"]}, "roles/cloudscheduler.admin"),
    ],
)
def test_a_project_that_cannot_schedule_deploys_and_is_covered_by_a_later_up(
    make, google, conditions, remedy
):
    lab = make("instances")
    google.set(**conditions)
    review = lab.do()
    for said in (" ".join(review.notes), last_log(lab), reported(lab).limits[0].text):
        assert "only the background watcher" in said and remedy in said
    assert not reported(lab).worst_case.is_limited
    lab.do("extend", seconds=60)
    machines = running(google, 1)
    google.set(apis_off=[], denied=[])
    assert not lab.do().changes
    assert reported(lab).limits[0].enforced_by == "cloud"
    assert google.look().machines == machines


@pytest.mark.parametrize("verb", ["create", "delete"])
def test_an_extension_that_google_does_not_take_fails_and_moves_nothing(make, google, verb):
    lab = make("instances")
    lab.do()
    deadline, (at,) = lab.record.deadline, run_times(google)
    google.set(denied=[f"cloudscheduler.jobs.{verb}"])
    assert "could not be moved" in lab.attempt("extend", seconds=HOUR)[1].message
    assert (lab.record.deadline, min(run_times(google))) == (pytest.approx(deadline, abs=2), at)
    google.set(denied=[])
    lab.do("extend", seconds=HOUR)
    assert run_times(google) == [pytest.approx(at + HOUR, abs=60)]


def test_nothing_is_claimed_until_a_trial_call_works(make, google, monkeypatch):
    lab = make("instances")
    with monkeypatch.context() as briefly:
        briefly.setattr("gpu_tui.clouds.gcp.scheduler.TRIAL_TIMEOUT_S", 0)
        briefly.setattr("gpu_tui.clouds.gcp.scheduler._POLLS_PER_RUN", 1)
        google.set(slow_grants=True)
        lab.do()
    assert "trial call failed" in reported(lab).limits[0].text
    assert not reported(lab).worst_case.is_limited
    google.set(slow_grants=False)
    lab.do()
    assert reported(lab).worst_case.is_limited
    assert len(google.all("jobs")) == 1


def test_a_wrong_clock_schedules_nothing(make, google):
    lab = make("instances")
    go_to(google, HOUR)
    lab.do()
    assert "away from Google's" in reported(lab).limits[0].text
    assert not google.all("jobs")


def test_a_region_without_a_scheduler_uses_a_near_one_and_a_paused_job_is_mended(make, google):
    lab = make("instances", {"location": "europe-west4-a"})
    lab.do()
    (job,) = google.all("jobs")
    assert "/europe-west1/" in job["name"]
    google.api("POST", "cloudscheduler", f"{job['name']}:pause", {})
    lab.do("refresh")
    assert [each["state"] for each in google.all("jobs")] == ["ENABLED"]
