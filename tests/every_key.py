"""Every profile key is set, changed and removed on a running fleet, on any cloud.

Each time, what review said must be what the cloud then did. The cases come from the profile model,
so a new key fails them until it has an example here.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from gpu_tui.clouds.effects import Harm
from gpu_tui.clouds.registry import cloud_named
from gpu_tui.planning.shapes import unsupported_keys
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import keys
from tests.lab import Lab, promise_of
from tests.specs import public_key
from tests.user import wait_until

GOOGLES_ANSWERS = Path(__file__).parent / "rig" / "answers.json"
UNSEEN = "keys that no cloud sees"
PASSWORD_VARIABLE = "LAB_ROOT_PASSWORD"
_ANOTHER_FLEET = {"name"}  # changing it deploys a second fleet, and leaves this one alone
_SCRIPT_FILES = {"one.sh": "echo one\n", "two.sh": "echo two\n"}


@dataclass
class Example:
    """`values` are set in turn, and then the key is put back as it was."""

    values: list
    shows: list | None = None  # for each value, text that the cloud holds only while it is set
    needs: dict = field(default_factory=dict)  # other keys, set from the start
    beside: dict = field(default_factory=dict)  # other keys, set and put back with it
    is_unseen: bool = False  # by the cloud, so all such keys can share a fleet
    leaves_a_trace: bool = False  # in the cloud, once it is put back


def _plain(*values):
    return Example(list(values), [str(value) for value in values])


def _listed(*items):
    return Example([[item] for item in items], list(items))


def _unseen(value, **options):
    return Example([value], is_unseen=True, **options)


def examples(provider, kind):
    def by_cloud(gcp=None, linode=None, ovh=None):
        return {"gcp": gcp, "linode": linode, "ovh": ovh}[provider]

    is_cluster = kind == "kubernetes"
    cloud_scales = not cloud_named(provider).declares_nodes(kind)
    policy = _plain if (provider, kind) == ("gcp", "group") else _unseen
    ranges = ["203.0.113.0/24", "198.51.100.0/24"]
    h100 = {"node.gpu": "H100"} if provider == "ovh" else {}  # the one that two regions sell
    elsewhere = by_cloud("us-central1-b", "us-sea", "GRA9")
    own_account = {"gcp.service_account": "mine@lab.iam.gserviceaccount.com"}
    return {
        "version": _unseen(1),
        "provider": _unseen("linode" if provider != "linode" else "ovh"),
        "kind": _unseen("group" if kind != "group" else "kubernetes"),
        "location": Example([elsewhere], [elsewhere], needs=h100),
        "fallback_locations": _unseen([by_cloud("us-central1-b", "us-sea", "GRA11")]),
        "labels": Example([{"team": "robots"}, {"team": "speech"}], ["robots", "speech"]),
        "node.gpu": Example(
            [by_cloud("T4", "RTX-PRO-6000", "A100-80GB")],
            [by_cloud("tesla-t4", "blackwell", "a100-180")],
            needs={"location": "us-sea"} if provider == "linode" else {},
        ),
        "node.gpus": Example([2], [by_cloud("g2-standard-24", "rtx4000a2", "l4-180")]),
        "node.machine": by_cloud(
            _plain("g2-standard-8"), _plain("g2-gpu-rtx4000a1-m"), _unseen("l4-90")
        ),
        "node.spot": Example([True], ['"spot": true' if is_cluster else "SPOT"]),
        "node.pricing": (
            Example([["spot"]], ['"spot": true' if is_cluster else "SPOT"])
            if provider == "gcp"
            else _unseen(["spot", "on-demand"])
        ),
        "node.gpu_memory_gb": _unseen(16, beside={"node.gpu": None}),
        "node.disk_gb": _plain(237),
        "node.data_disk_gb": _plain(237, 238),
        "node.image": Example(
            [by_cloud("pytorch", "linode/ubuntu22.04", "Ubuntu 22.04")],
            [by_cloud("pytorch-2", "linode/ubuntu22.04", "Ubuntu 22.04")],
        ),
        "node.startup_script": Example(["echo one", "echo two"]),
        "node.startup_script_file": Example(list(_SCRIPT_FILES)),
        "node.kubernetes_version": Example(
            ["1.36"], needs={"node.kubernetes_version": "1.35"}, leaves_a_trace=True
        ),
        # A node that our watcher could remove stays until it does, and a Linode keeps its VLAN.
        "scale.count": Example(
            [1 if cloud_scales else 2],
            beside={"scale.min": None, "scale.max": None},
            leaves_a_trace=not cloud_scales and (kind == "group" or provider == "linode"),
        ),
        "scale.gpus": Example(
            [1 if cloud_scales else 2],
            beside={"scale.count": None, "scale.min": None, "scale.max": None},
            leaves_a_trace=not cloud_scales and (kind == "group" or provider == "linode"),
        ),
        "scale.min": Example([2], leaves_a_trace=not cloud_scales),
        "scale.max": Example([3], is_unseen=not cloud_scales),
        "scale.metric": policy("gpu") if policy is _unseen else Example(["gpu"], ["gpu/utiliz"]),
        "scale.target": policy(0.37),
        "scale.cooldown": policy("7m") if policy is _unseen else Example(["7m"], ["420"]),
        "search.order": _unseen("as-written"),
        "search.wait": _unseen("2h"),
        "access.ssh_keys": Example(
            [[public_key(1)], [public_key(2)]], [public_key(1)[-24:], public_key(2)[-24:]]
        ),
        "access.identity_file": _unseen("~/.ssh/other"),
        "access.allow_from": Example(
            [[each] for each in ranges], ranges, leaves_a_trace=is_cluster and provider != "ovh"
        ),
        "access.ports": Example(
            [[{"port": 8888, "from": [each]}] for each in ("0.0.0.0/0", ranges[0])],
            [None, ranges[0]],
        ),
        "node.auto_repair": _unseen(True),
        "limits.expires_after": _unseen("3650d"),
        "limits.idle_after": _unseen("3650d"),
        "limits.action": _unseen("destroy"),
        "limits.max_hourly": _unseen(1000),
        "gcp.project": _unseen("another-project"),
        "gcp.network": _unseen("existing"),
        "gcp.subnetwork": Example(["existing"], needs={"gcp.network": "existing"}),
        "gcp.tags": _listed("first-tag", "second-tag"),
        "gcp.roles": _listed("roles/storage.objectViewer", "roles/pubsub.viewer"),
        "gcp.service_account": _plain(own_account["gcp.service_account"]),
        "gcp.scopes": Example(
            [["https://www.googleapis.com/auth/devstorage.read_only"]],
            ["devstorage"],
            needs=own_account,
        ),
        "gcp.run_limit": Example(["2h", "3h"], ["7200", "10800"]),
        "gcp.reservation": Example(["first", "second"], ['["first"]', '["second"]']),
        "linode.tags": _listed("first-tag", "second-tag"),
        "linode.authorized_users": _listed("alice", "bobby"),
        "linode.stackscript_id": _plain(77777),
        "linode.stackscript_data": Example([{"a": "b"}], needs={"linode.stackscript_id": 77777}),
        "linode.root_pass_env": Example([PASSWORD_VARIABLE]),
        "ovh.project": _unseen("another-project"),
    }


def cases(provider, kind):
    """Return the keys that a shape takes, in groups that share a fleet, by the group's name."""
    cloud, known = cloud_named(provider), examples(provider, kind)
    every = [name for name, _ in (*keys(Profile), *keys(cloud.settings, f"{provider}."))]
    groups = {}
    for key in every:
        if key not in unsupported_keys(cloud, kind).keys() | _ANOTHER_FLEET:
            is_unseen = key in known and known[key].is_unseen
            groups.setdefault(UNSEEN if is_unseen else key, []).append(key)
    return groups


def walk(home, cloud, provider, kind, case):
    """Run one case. Returns what review said and what the cloud did, for each step."""
    known, group = examples(provider, kind), cases(provider, kind)[case]
    assert set(group) <= known.keys(), f"give {group} an example in {__name__}"
    lab = Lab(home, cloud, provider, kind, known[group[0]].needs)
    home.profiles.mkdir(parents=True, exist_ok=True)
    for name, script in _SCRIPT_FILES.items():
        (home.profiles / name).write_text(script)
    cloud.keep_busy()  # so that an autoscaled pool has grown past what Pulumi's state says
    lab.do()
    return {key: list(_walk_key(lab, key, known[key])) for key in group}


def _walk_key(lab, key, example):
    original, at_first = dict(lab.keys), _settled_sight(lab)
    shown = example.shows or [None] * len(example.values)
    edits = [original | example.beside | {key: value} for value in example.values]
    removed = original | {key: None} if key in example.needs else original
    showing = None
    for edited, shows in zip([*edits, removed], [*shown, None], strict=True):
        accepted, before = lab.keys, _settled_sight(lab)
        if edited == accepted:
            continue
        lab.keys = edited
        review, failure = lab.attempt()
        if failure:
            assert (failure.exit_status, lab.record.state) == (2, "deployed"), failure
            assert not (review and review.unexplained), failure
            assert lab.cloud.look().fate_since(before) == "nothing"
            lab.keys = accepted
            yield "refused"
            continue
        after = _settled_sight(lab)
        fate = after.fate_since(before)
        assert fate in _allowed_by(review), review.changes
        assert (fate == "nothing") == example.is_unseen or example.leaves_a_trace
        assert not shows or shows in after.settings
        # The fleet's random id may hold the same digits.
        assert not showing or showing not in after.settings.replace(lab.record.spec.id, "")
        showing = shows
        assert example.is_unseen or lab.is_settled()
        names = {c: c.title if c.title == "node" else c.name for c in review.changes}  # or random
        steps = sorted(f"{c.op} {name}: {c.harm.name.lower()}" for c, name in names.items())
        yield {"said": steps, "did": fate}
    if lab.keys == original and not example.leaves_a_trace:
        assert lab.cloud.look().settings.split(", ") == at_first.settings.split(", ")


def _allowed_by(review):
    """A new bound removes nodes only if there are any above it, and review says no more."""
    harmful = [change.effect.text for change in review.changes if change.harm >= Harm.WIPE]
    is_unsure = harmful and all("above the new size" in text for text in harmful)
    return {promise_of(review), *(["in place"] if is_unsure else [])}


def _settled_sight(lab):
    """Return the cloud once it runs all the machines that it means to."""
    spec = lab.record.spec
    expected = len(spec.slots) or spec.profile.scale.most

    def complete():
        sight = lab.cloud.look()
        return len(sight.machines) == expected and None not in sight.machines.values() and sight

    return wait_until(complete, f"{expected} machines", timeout=20)


def googles_answers():
    return json.loads(GOOGLES_ANSWERS.read_text())
