"""What a fleet allows and shows after something has failed or ended."""

import pytest

from tests.trouble import fails

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("linode", "instances"), ("ovh", "instances")),
        (("gcp", "group"), ("linode", "kubernetes")),
        (("ovh", "kubernetes"), ("gcp", "group")),
    ],
)
def test_a_first_deploy_that_made_nothing_can_go_to_another_cloud(user, first, second):
    user.save("lab", *first)
    fails(user, "auth", "up", "lab")
    assert user.record("lab").state == "failed" and not user.things()
    user.save("lab", *second)
    user.run("validate", "lab")
    user.run("up", "lab", "--yes")
    assert {thing.type.partition(":")[0] for thing in user.things()} == {second[0]}
    assert user.json("list")[0]["provider"] == second[0]
    user.run("destroy", "lab", "--yes")
    assert not user.things()
    assert user.run("list").stdout.split()[-2:] == ["destroyed", "-"]


@pytest.mark.slow
def test_one_that_made_something_cannot(user):
    user.save("lab")
    assert "only after the cause is fixed" in fails(user, "quota", "up", "lab", allow=1)
    user.save("lab", "ovh")
    assert "cannot change while" in user.run("up", "lab", "--yes", status=2).stderr


@pytest.mark.slow
def test_a_scale_whose_profile_cannot_be_saved_says_what_it_did(user, monkeypatch):
    user.up("lab", scale={"count": 1})
    user.home.profiles.chmod(0o500)
    without_privilege = ["unshare", "--map-root-user", "setpriv", "--bounding-set=-dac_override"]
    monkeypatch.setattr(user, "command", lambda *w, c=user.command: [*without_privilege, *c(*w)])
    for now in ("is being scaled anyway", "already has that size"):
        said = user.run("scale", "lab", "--count", 2, "--yes").stderr
        assert f"{user.home.profiles / 'lab.toml'}: Permission denied" in said and now in said
    assert len(user.things(":Instance")) == 2


@pytest.mark.parametrize(
    ("words", "instead"), [(["preview", "--diff"], "preview"), (["--color", "never", "up"], "up")]
)
def test_pulumi_commands_that_need_the_program_name_what_to_use(user, words, instead):
    user.save("lab")
    said = user.run("pulumi", "lab", "--", *words, status=2).stderr
    assert f"Use `gpu-tui --sandbox {instead} lab`" in said
