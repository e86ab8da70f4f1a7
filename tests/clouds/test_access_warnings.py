import pytest

from gpu_tui.planning.shapes import warnings
from tests.specs import SHAPES, spec_of

V4, V6 = "203.0.113.0/24", "2001:db8::/32"


def about_ipv4(provider, kind, **access):
    return [
        text for text in list(warnings(spec_of(provider, kind, access=access))) if "IPv4" in text
    ]


@pytest.mark.parametrize(("provider", "kind"), [s for s in SHAPES if s != ("gcp", "kubernetes")])
def test_allow_from_without_an_ipv4_address_is_warned_of_once(provider, kind):
    (warning,) = about_ipv4(provider, kind, allow_from=[V6])
    assert "access.allow_from" in warning
    assert about_ipv4(provider, kind, allow_from=[V6, V4]) == about_ipv4(provider, kind) == []


@pytest.mark.parametrize("provider", ["gcp", "linode", "ovh"])
def test_so_is_each_port_without_one(provider):
    ports = [{"port": 8888, "from": [V6]}, {"port": 6006, "from": [V4, V6]}]
    (warning,) = about_ipv4(provider, "instances", ports=ports)
    assert "8888" in warning
