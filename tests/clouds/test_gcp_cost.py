import pytest

from gpu_tui.base.text import HOURS_PER_MONTH
from gpu_tui.clouds.gcp.machines import estimate
from tests.specs import spec_of

G4 = {"gpu": "RTX-PRO-6000"}


def monthly(per, location="asia-east1-a", **node):
    charges = estimate(spec_of("gcp", location=location, node=node)).charges
    return HOURS_PER_MONTH * sum(charge.hourly for charge in charges if charge.per == per)


@pytest.mark.parametrize(
    ("gigabytes", "dollars"),
    [(100, 8 + 3 + 6), (1000, 80 + 30 + 60), (2000, 160 + 60 + 90.4), (30000, 2400 + 785 + 90.4)],
)
def test_a_hyperdisk_is_priced_with_the_speed_that_it_gets_by_default(gigabytes, dollars):
    assert monthly("disk", data_disk_gb=gigabytes, **G4) == pytest.approx(dollars)


def test_so_is_a_boot_disk_and_a_persistent_disk_has_no_such_charge():
    assert monthly("node", disk_gb=1000, **G4) == pytest.approx(170)
    assert monthly("node", "us-central1-a", disk_gb=1000) == pytest.approx(100)
