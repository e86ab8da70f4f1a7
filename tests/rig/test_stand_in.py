"""The stand-in is a judge only if it refuses, delays and pages as Google does."""

import pytest

from tests.user import wait_until

pytestmark = pytest.mark.core


@pytest.mark.parametrize(
    ("path", "body", "refusal"),
    [
        ("global/networks", {"name": "a", "autoSubnets": True}, 'Unknown name ."autoSubnets'),
        (
            "global/networks",
            {"name": "a", "routingConfig": {"routingMode": "NEAR"}},
            "Invalid value",
        ),
        ("global/networks?dryRun=1", {"name": "a"}, "Cannot bind query parameter"),
        ("global/routes", {"name": "a"}, "does not model"),
    ],
)
def test_it_refuses_what_googles_documents_do_not_allow(google, path, body, refusal):
    with pytest.raises(AssertionError, match=refusal):
        google.compute("POST", path, body)
    assert google.resources() == {}


def test_operations_end_later_and_lists_have_pages(google):
    started = [google.compute("POST", "global/networks", {"name": name}) for name in "abc"]
    assert {operation["status"] for operation in started} == {"RUNNING"}
    last = f"global/operations/{started[-1]['name']}"
    wait_until(lambda: google.compute("GET", last)["status"] == "DONE")
    first = google.compute("GET", "global/networks")
    second = google.compute("GET", f"global/networks?pageToken={first['nextPageToken']}")
    assert [[n["name"] for n in page["items"]] for page in (first, second)] == [["a", "b"], ["c"]]
