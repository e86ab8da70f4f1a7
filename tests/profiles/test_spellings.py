"""Profiles as people write them: the clean file's result, or a message that names the cause."""

import codecs

import pytest

from gpu_tui.profiles.ssh_keys import public_keys
from gpu_tui.profiles.toml_in import MAX_BYTES, MAX_LINE
from tests.profiles.reading import mistakes, read
from tests.specs import profile_text, public_key

CLEAN = '''\
provider = "gcp"
kind = "group"
location = "us-central1-a"
fallback_locations = ["us-central1-b"]
[node]
gpu = "L4"
gpus = 2
machine = "g2-standard-24"
spot = true
startup_script = """
echo "größe"
"""
[scale]
min = 1
max = 10
target = 0.6
cooldown = "90m"
[access]
allow_from = ["203.0.113.7/32"]
ports = [{ port = 8000, from = ["10.0.0.0/8"] }]
[limits]
max_hourly = 20.5
'''


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


SAVED_AS = {
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-le"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "non-breaking spaces": CLEAN.replace(" = ", "\xa0=\xa0"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_how_the_file_was_saved_does_not_matter(tmp_path, how):
    assert read(tmp_path, SAVED_AS[how]) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(('"gcp"', f'"{word}"') for word in ("GCP", " gcp ", "google", "Google Cloud", "ｇｃｐ")),
        ('"group"', '" Group"'),
        ('"us-central1-a"', '"US-Central1-A "'),
        *(('"L4"', f'"{word}"') for word in ("l4", "nvidia-l4", "NVIDIA L4", "NVIDIA\xa0L4")),
        ('"g2-standard-24"', '"G2-Standard-24"'),
        ("gpus = 2", '  gpus   = " 2"  '),
        ("max = 10", "max = 10.0"),
        ("20.5", '"20.50"'),
        ("true", '"Yes"'),
        *(("0.6", f'"{word}"') for word in ("60%", "60 %", "0.6")),
        *(('"90m"', f'"{w}"') for w in ("1h30m", "90 min", "90\xa0min", "1.5H", "1 hour 30 mins")),
        ('["us-central1-b"]', '"us-central1-b"'),
        ('["203.0.113.7/32"]', '"203.0.113.7"'),
        ('[{ port = 8000, from = ["10.0.0.0/8"] }]', '{ port = "8000", from = "10.0.0.0/8" }'),
    ],
)
def test_a_spelling_means_the_same(tmp_path, old, new):
    assert read(tmp_path, changed(old, new)) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("provider", "written", "gpu", "meant"),
    [
        ("gcp", "google", "Tesla T4", "T4"),
        ("gcp", "gcp", "A100 80GB", "A100-80GB"),
        ("linode", "Akamai", "RTX 4000 Ada", "RTX4000-Ada"),
        ("ovh", "OVHcloud", "a100", "A100-80GB"),
    ],
)
def test_other_names_of_clouds_and_gpus(tmp_path, provider, written, gpu, meant):
    text = profile_text(provider, node={"gpu": gpu}).replace(f'"{provider}"', f'"{written}"')
    profile = read(tmp_path, text)
    assert (profile.provider, profile.node.gpu) == (provider, meant)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_as_texts_and_as_paths_beside_the_profile(tmp_path, encoding):
    key, file = public_key(1), tmp_path / "ssh-keys de José" / "my key.pub"
    file.parent.mkdir()
    file.write_text(f"{key} josé@laptop\r\n", encoding)
    for entry in (f"{key} me at home\n", f" {key}\tme", "ssh-keys de José/my key.pub"):
        (given,) = read(tmp_path, profile_text(access={"ssh_keys": entry})).access.ssh_keys
        assert public_keys(given) == [key]


@pytest.mark.parametrize(
    ("old", "new", "key", "said"),
    [
        ('"L4"', '"A100"', "node.gpu", "A100-40GB or A100-80GB"),
        ('"90m"', "90", "scale.cooldown", 'no unit. Write "90s", "90m"'),
        ('"90m"', '"1h30"', "scale.cooldown", "not a duration"),
        ("min = 1", "min = 1\ncount = 2", "scale.count", "cannot be combined with min"),
        ("0.6", "60", "scale.target", "Nearest: 0.6"),
        ("0.6", "60%", "", 'target = "60%"'),
        ("20.5", '"20,5"', "limits.max_hourly", "not a number"),
        ("gpus = 2", "gpus = 2.5", "node.gpus", "a whole number"),
        ("gpus = 2", "gpus = true", "node.gpus", "not a number"),
        ("7/32", "7/24", "access.allow_from", "the range 203.0.113.0/24 or the address"),
        ("203.0.113.7/32", "0.0.0.0", "access.allow_from", "For everyone, write 0.0.0.0/0"),
        ('["203.0.113.7/32"]', "[]", "access.allow_from", "is empty"),
        ('"gcp"', "“gcp”", "", "curly quotes"),
        ('"L4"', '"C:\\Users"', "", "single quotes"),
        ('provider = "gcp"', "# mine\nprovider: gcp", "", "YAML"),
        (CLEAN, f"```toml\n{CLEAN}```", "", "code fence"),
        (CLEAN, '{"provider": "gcp"}', "", "JSON"),
        ("[node]", "version = 2\nnovelty = 1\n[node]", "version", "Upgrade gpu-tui"),
        ("[limits]", '[google]\nproject = "p"\n[limits]', "google", "Nearest: [gcp]"),
        ("[limits]", '[limits]\nname = "x"', "limits.name", "at the top"),
        ("[limits]", "[limits]\ndisk_gb = 50", "limits.disk_gb", "under [node]"),
        ('echo "größe"', "./setup.sh", "node.startup_script", "no file is copied"),
        ('echo "größe"', "#cloud-config", "node.startup_script", "would not run"),
        ('{ port = 8000, from = ["10.0.0.0/8"] }', "80", "access.ports", "port = ..., from = ..."),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_ambiguous_is_named(tmp_path, old, new, key, said):
    found = mistakes(tmp_path, changed(old, new))
    assert list(found) == [key]
    assert said in found[key]


PAST_A_LIMIT = {
    "is too large": "#\n" * (MAX_BYTES // 2 + 1),
    "line 2 is too long": "\n#" + "x" * MAX_LINE,
    "nested too deeply": "a = " + "[" * 30000,
    "Allowed: 32 levels": "a" + ".a" * 30000 + " = 1",
    "is nested": "a = " + "[" * 40 + "]" * 40,
    "number that is too large": "version = 0x" + "f" * 9000,
    "at most 20": changed('["us-central1-b"]', str(["x"] * 21)),
    "line 11 is not UTF-8": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("said", PAST_A_LIMIT)
def test_limits_are_named(tmp_path, said):
    assert said in " ".join(mistakes(tmp_path, PAST_A_LIMIT[said]).values())
