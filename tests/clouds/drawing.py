"""Valid profiles from the whole catalog, drawn by what the docs allow and not by the checks."""

from hypothesis import strategies as st

from gpu_tui.catalog.offers import read_bundled
from tests.specs import public_key

OFFERS = {
    provider: [offer for offer in read_bundled(provider).offers if offer.location]
    for provider in ("gcp", "linode", "ovh")
}
SPOT_ONLY = ("a3-highgpu-1g", "a3-highgpu-2g", "a3-highgpu-4g", "a3-ultragpu-8g", "a4-highgpu-8g")
AWKWARD_SCRIPT = "echo \"$HOME\" '${x}' `id` \\\n\t%{y} größe 日本 \x1b[1m\n  - a: b\n\n"

names = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", fullmatch=True)
labels = st.dictionaries(
    st.from_regex(r"[a-z][a-z0-9_-]{0,23}", fullmatch=True),
    st.sampled_from(["a", "-", "0_", "x" * 25]),
    max_size=2,
)
ranges = st.lists(
    st.sampled_from(["203.0.113.0/24", "198.51.100.7", "2001:db8::/32"]), min_size=1, max_size=3
)
GOOGLE_SETTINGS = [
    {},
    {"network": "shared", "subnetwork": "gpus", "tags": ["web"]},
    {"roles": ["roles/storage.objectViewer"], "project": "example.com:lab"},
    {"service_account": "me@lab.iam.gserviceaccount.com", "scopes": ["storage-ro"]},
]
LINODE_SETTINGS = [
    {},
    {"tags": ["Web"], "authorized_users": ["ada"]},
    {"stackscript_id": 7, "stackscript_data": {"motd": AWKWARD_SCRIPT}},
]


def smallest_profile(offer, kind):
    node = {"gpu": offer.gpu, "gpus": offer.gpus, "machine": offer.machine}
    if offer.machine in SPOT_ONLY:
        node["spot"] = True
    return {
        "provider": offer.provider,
        "kind": kind,
        "location": offer.location,
        "node": node,
        "scale": {"count": 1},
    }


def kinds_for(offer):
    has_clusters = offer.location != "EU-WEST-PAR" and not offer.machine.startswith("g1-gpu-")
    return ["instances", "group", *(["kubernetes"] if has_clusters else [])]


@st.composite
def profiles(draw):
    def maybe(strategy):
        return draw(st.none() | strategy)

    provider = draw(st.sampled_from(list(OFFERS)))
    offer = draw(st.sampled_from(OFFERS[provider]))
    kind = draw(st.sampled_from(kinds_for(offer)))
    table = smallest_profile(offer, kind) | {"name": draw(names), "labels": draw(labels)}
    node, is_pool = table["node"], kind == "kubernetes"
    access = table["access"] = {"allow_from": maybe(ranges)}
    table["scale"] = {"count": draw(st.integers(1, 3))}
    table["limits"] = {"expires_after": maybe(st.sampled_from(["8h", "1d1h1s"]))}
    if kind != "instances" and draw(st.booleans()):
        fewest = draw(st.integers(0 if is_pool and provider != "linode" else 1, 2))
        table["scale"] = {"min": fewest, "max": draw(st.integers(2, 100))}
        if not is_pool:
            table["scale"] |= {"metric": draw(st.sampled_from(["cpu", "gpu"])), "cooldown": "90s"}
    if kind == "instances":
        node["data_disk_gb"] = maybe(st.integers(10, 10000))
        table["limits"]["action"] = "destroy"
    if not is_pool:
        node["startup_script"] = maybe(st.just(AWKWARD_SCRIPT))
    if not is_pool or provider == "gcp":
        access["ssh_keys"] = maybe(st.just([public_key(1), f"{public_key(2)} me"]))
    if not is_pool or provider != "ovh":
        access["ports"] = maybe(ranges.map(lambda sources: [{"port": 8000, "from": sources}]))
    if provider == "gcp":
        node["spot"] = node.get("spot") or draw(st.booleans())
        node["disk_gb"] = maybe(st.integers(100, 2000))
        table["gcp"] = dict(draw(st.sampled_from(GOOGLE_SETTINGS)))
        if kind == "instances":
            table["gcp"]["run_limit"] = maybe(st.just("8h"))
        if is_pool:
            access["allow_from"] = maybe(st.just("203.0.113.0/24"))
        elif offer.gpu not in ("V100", "P4"):
            node["image"] = maybe(st.just("pytorch"))
    elif provider == "linode" and not is_pool:
        table["linode"] = draw(st.sampled_from(LINODE_SETTINGS))
    return _without_none(table)


def _without_none(table):
    return {
        key: _without_none(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
