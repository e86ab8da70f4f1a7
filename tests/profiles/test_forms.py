"""A value survives its field, and the parts of a field survive an edit of another part."""

import re
import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpu_tui.base.properties import value_at
from gpu_tui.clouds.registry import clouds
from gpu_tui.profiles.forms import as_text, as_value
from gpu_tui.profiles.model import Profile
from gpu_tui.profiles.schema import keys
from gpu_tui.profiles.toml_out import edited
from gpu_tui.profiles.values import BadValue
from tests.clouds.drawing import profiles

KEYS = dict(keys(Profile))
for cloud in clouds().values():
    KEYS |= keys(cloud.settings, f"{cloud.name}.")
PAIRS, LIST, SCRIPT = "linode.stackscript_data", "access.ssh_keys", "node.startup_script"

AWKWARD = [*",=\"'\\\n\r\t #[]@:a\x1b\x7f\x85\x9b\xa0\u2028\u202e", '"""', "\r\n", "日本"]
texts = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=6).map("".join)
scalars = st.one_of(texts, texts, st.integers(0, 9), st.booleans(), st.dates())
servers = st.fixed_dictionaries(
    {"host": st.sampled_from(["a.example", "2001:db8::1", "10.0.0.1"])},
    optional={"user": st.sampled_from(["me", "root"]), "port": st.integers(1, 65535)},
)
ports = st.fixed_dictionaries(
    {"port": st.integers(1, 9), "from": st.lists(st.sampled_from(["::/0", "1.2.3.4"]), max_size=2)}
)
odd_rows = st.dictionaries(st.sampled_from(["host", "port", "from", "x"]), scalars, max_size=3)


def fields(by_path):
    return st.one_of(st.tuples(st.just(path), values) for path, values in by_path.items())


def saved(path, before, text):
    """The value in the file, once the field that showed `before` was changed to this text."""
    file = edited(edited("", {path: before}), {path: as_value(text, KEYS[path], before)})
    assert re.sub("[\n\t]", "", file).isprintable()
    return value_at(tomllib.loads(file), path)


@given(profiles())
def test_any_profile_typed_in_as_the_form_shows_it_is_the_same_profile(table):
    for path, key in KEYS.items():
        if (value := value_at(table, path)) is not None and value != {}:
            typed = as_value(as_text(value, key), key)
            assert typed == ([value] if key.entry == "list" and isinstance(value, str) else value)


@settings(max_examples=400)
@given(
    fields(
        {
            PAIRS: st.dictionaries(texts, texts, min_size=1, max_size=3),
            LIST: st.lists(texts, min_size=1, max_size=3),
            SCRIPT: texts,
            "access.identity_file": texts,
            "servers": st.lists(servers, min_size=1, max_size=3),
            "access.ports": st.lists(ports, min_size=1, max_size=3),
            "scale.target": st.floats(0, 1),
            "node.spot": st.booleans(),
        }
    )
)
@example((SCRIPT, '"""\x1b"""""'))
def test_any_value_is_shown_without_control_characters_and_reads_back(field):
    path, value = field
    text = as_text(value, KEYS[path])
    assert (re.sub("[\n\t]", "", text) if path == SCRIPT else text).isprintable()
    assert saved(path, None, text) == value


@settings(max_examples=200)
@given(st.dictionaries(texts, scalars, min_size=1, max_size=4), st.integers(0, 3), texts)
@example({"flags": "a=1,b=2", "user": "bob"}, 1, "eve")
def test_a_tables_other_values_survive_an_edit_of_one(before, index, new):
    name = list(before)[index % len(before)]
    after = before | {name: f"{new}!"}
    assert repr(saved(PAIRS, before, as_text(after, KEYS[PAIRS]))) == repr(after)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.data(), st.sampled_from(["insert", "replace", "remove"]))
def test_a_lists_other_entries_survive_an_edit_of_one(data, edit):
    path, entries, new = data.draw(
        st.sampled_from(
            [
                (LIST, scalars, "new, entry"),
                ("servers", servers | odd_rows | scalars, {"host": "new.example"}),
                ("access.ports", ports | odd_rows, {"port": 8000, "from": ["::1"]}),
            ]
        )
    )
    key = KEYS[path]
    before = data.draw(
        st.lists(entries, min_size=2, max_size=4, unique_by=lambda e: as_text([e], key))
    )
    at = data.draw(st.integers(0, len(before) - 1))
    after = [*before[:at], *[new] * (edit != "remove"), *before[at + (edit != "insert") :]]
    assert saved(path, before, as_text(after, key)) == after


LAYOUTS = [
    "[linode]\nstackscript_data = { a = '1', b = '2' }  # mine\ntags = ['a', 'b']\n",
    "linode = { stackscript_data = { a = '1', b = '2' }, tags = [ 'a' , 'b' , ] }\n",
    "linode = { stackscript_data.a = '1', tags = ['a', 'b'], stackscript_data.b = '2' }\n",
    "linode.stackscript_data.a = '1'\nkind = 'group'\nlinode.stackscript_data.b = '2'",
    "[linode.stackscript_data]\na = '1'\nb = '2'\n[node]\n[linode]\ntags = [\n'a', # 1\n'b' # 2\n]",
    "[linode]\ntags = ['a'\n, 'b'\n]\nstackscript_data = 3\n[access]\nports = []",
    "servers = [{ host = 'a' }, { host = 'b', port = 2 }]\naccess = { ports = { port = 1 } }\n",
    "[[servers]]\nhost = 'a'\n[[access.ports]]\nport = 1\n[node]\n[[servers]]\nhost = 'b'",
    "access.allow_from = '::1'\n[servers]\nhost = 'a'\n[[access.ports]]\nport = 1\n",
]
letters = st.sampled_from("abc")
hosts = st.fixed_dictionaries({"host": letters}, optional={"port": st.just(2)})
CHANGES = {
    PAIRS: st.dictionaries(letters | texts, st.sampled_from("12") | texts, min_size=1, max_size=3),
    "linode.tags": st.lists(letters, min_size=1, max_size=4),
    "servers": st.lists(hosts, min_size=1, max_size=3),
    "access.ports": st.lists(ports, min_size=1, max_size=2),
    "location": letters,
}


@pytest.mark.slow
@settings(max_examples=500)
@given(st.sampled_from(LAYOUTS), st.fixed_dictionaries({}, optional=CHANGES))
def test_lists_and_tables_can_be_edited_however_they_were_laid_out(layout, changes):
    expected = tomllib.loads(layout)
    for path, value in changes.items():
        table, _, name = path.rpartition(".")
        (expected.setdefault(table, {}) if table else expected)[name] = value
    assert tomllib.loads(edited(layout, changes)) == expected


SERVERS = """\
[[servers]]
host = 'a'  # the old one
port = "2222"

# Rented in May
[[servers]]
host = "b"
user = "bob"  # not root

[access]
ssh_keys = [
  'a.pub',  # Ada
  "b.pub",  # Bob
]
"""


@pytest.mark.parametrize(("path", "old", "new"), [("servers", "bob", "eve"), (LIST, "b.pub", "c")])
def test_comments_and_spellings_inside_a_list_stay(path, old, new):
    before = value_at(tomllib.loads(SERVERS), path)
    value = as_value(as_text(before, KEYS[path]).replace(old, new), KEYS[path], before)
    assert edited(SERVERS, {path: value}) == SERVERS.replace(old, new)


@pytest.mark.parametrize(
    ("path", "typed", "said"),
    [
        (PAIRS, "a=1,2", "double quotes"),
        (PAIRS, "a=1, a=2", "twice"),
        (PAIRS, 'a="1, b=2', "Close the quotes"),
        (LIST, '"a" b', "not one quoted text"),
        (SCRIPT, '"""a"""\nb = 1', "not one quoted text"),
    ],
)
def test_what_cannot_be_read_is_refused(path, typed, said):
    with pytest.raises(BadValue, match=said):
        as_value(typed, KEYS[path])


def test_true_is_not_taken_for_one():
    assert edited("[scale]\ncount = true\n", {"scale.count": 1}) == "[scale]\ncount = 1\n"
